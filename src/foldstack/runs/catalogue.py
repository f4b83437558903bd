"""Finding a competition's saved runs, and keeping apart those on different data sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from foldstack.config.competition import Competition
from foldstack.errors import UserError, format_names, suggest
from foldstack.runs.folders import SCORES, OutputFolders, RunFolder
from foldstack.runs.saved import is_trained

# Any data set may be run under this name, whereas another name stands for one.
ANY_DATA = "custom"


@dataclass(frozen=True)
class Catalogue:
    """The runs of the competition that a command names."""

    output_dir: Path
    competition: Competition

    def list_runs(self, trained: bool = True) -> list[RunFolder]:
        """List one or more runs, oldest first, with those on generated data before all real ones.

        A report such as that of `step=eda` is never among them. If some were trained on the files
        that the command names, the others are left out.
        """
        runs = _sort_usable(self._list_all(), trained)
        if not runs:
            raise UserError(
                f"There is no run of {self.competition.name} in {self.output_dir / 'submissions'}. "
                "Train one first, or set output_dir."
            )
        named = [run for run in runs if self._is_on_named_files(run)]
        return [run for run in runs if any(self.is_same_data(run, n) for n in named)] or runs

    def group_by_data(self, runs: Sequence[RunFolder]) -> list[list[RunFolder]]:
        """Group runs by their data set, the latest group first and each in the order given."""
        groups: list[list[RunFolder]] = []
        for run in reversed(runs):
            same = (g for g in groups if any(self.is_same_data(run, other) for other in g))
            if (group := next(same, None)) is None:
                groups.append(group := [])
            group.insert(0, run)
        return groups

    def is_same_data(self, run: RunFolder, other: RunFolder) -> bool:
        """Return whether two runs have the same rows, or the same file, which may have grown."""
        if self.competition.name != ANY_DATA:
            return True
        ours, theirs = run.data_set, other.data_set
        if (
            ours["rows"]
            and theirs["rows"]
            and (ours["rows"] == theirs["rows"] or not ours["folder"])
        ):
            return ours["rows"] == theirs["rows"]
        return {**ours, "rows": None} == {**theirs, "rows": None}

    def find_run(
        self,
        name: str | None,
        trained: bool = True,
        suits: Callable[[RunFolder], bool] = lambda run: True,
    ) -> RunFolder:
        """Find the run of that name, which opens even if another is damaged, or else the latest.

        Among several data sets, the latest run of exactly one must be the one that `suits`.
        """
        if name is not None:
            return self._find_named(name, trained)
        latest = [group[-1] for group in self.group_by_data(self.list_runs(trained))]
        suited = list(filter(suits, latest)) if len(latest) > 1 else latest
        if len(suited) != 1:
            choices = (f"{run.name} ({describe_data(run)})" for run in suited or latest)
            raise UserError(
                f"The runs in {self.output_dir / 'submissions'} are of different data sets. "
                f"Set run=NAME; the latest of each is {format_names(choices)}."
            )
        return suited[0]

    def _find_named(self, name: str, trained: bool) -> RunFolder:
        named = [run for run in self._list_all() if run.name == name]
        if usable := _sort_usable(named, trained):
            return usable[-1]
        if not all(run.has_predictions for run in named):
            raise UserError(
                f"The run {name} is a report, with no model or predictions. Name another run."
            )
        hint = suggest(name, (run.name for run in reversed(self.list_runs(trained))))
        kind = "trained run" if trained else "run"
        raise UserError(f"{self.competition.name} has no {kind} {name}. {hint}")

    def _is_on_named_files(self, run: RunFolder) -> bool:
        given, data = self.competition, run.data_set
        if not (given.data_dir or given.train) or not data["folder"]:
            return False
        train = Path(given.train or data["train"] or "").expanduser()
        folder = Path(given.data_dir).expanduser() if given.data_dir else train.parent
        is_same_file = (folder.resolve(), train.name) == (
            Path(data["folder"]),
            Path(data["train"] or "").name,
        )
        return is_same_file and given.target in (None, data["target"])

    def _list_all(self) -> list[RunFolder]:
        parents = (
            OutputFolders(self.output_dir, self.competition.name, demo) for demo in (False, True)
        )
        return [
            RunFolder(file.parent) for each in parents for file in each.runs.glob(f"*/{SCORES}")
        ]


def group_by_scoring(runs: Sequence[RunFolder]) -> list[list[RunFolder]]:
    """Group runs that share their rows, folds and metric, the latest group first."""
    groups: dict[tuple[str, str], list[RunFolder]] = {}
    for run in reversed(runs):
        groups.setdefault((run.scores["fingerprint"], run.scores["metric"]), []).insert(0, run)
    return list(groups.values())


def find_main_group(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """Return the largest such group, preferring real data to generated."""
    return max(group_by_scoring(runs), key=lambda group: (not group[0].scores["demo"], len(group)))


def describe_data(run: RunFolder) -> str:
    data = run.data_set
    place = (
        Path(data["folder"]).name
        if data["folder"]
        else f"frames {(data['rows'] or '')[:6]}".strip()
    )
    return f"{data['target']} in {place}"


def _sort_usable(runs: list[RunFolder], trained: bool) -> list[RunFolder]:
    runs = [run for run in runs if is_trained(run.path) or (not trained and run.has_predictions)]
    return sorted(runs, key=lambda run: (not run.scores["demo"], run.scores["created"]))
