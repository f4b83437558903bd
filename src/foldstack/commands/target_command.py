"""A command as one of several targets sees it, so that the usual steps can run on that target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from foldstack.commands.command import Command
from foldstack.config.competition import Competition
from foldstack.config.models import ModelSpec
from foldstack.data.files import DataFolder
from foldstack.data.shared_rows import SharedRows
from foldstack.errors import UserError, suggest
from foldstack.runs.catalogue import Catalogue
from foldstack.runs.folders import RunFolder
from foldstack.runs.several_targets import TARGET_MARK, select_target
from foldstack.stacking.totals import Factors
from foldstack.system.stopwatch import Stopwatch
from foldstack.system.terminal import Terminal


class SharedTerminal(Terminal):
    """A terminal that says once what each target would say again, and never the `muted` lines."""

    def __init__(self, *muted: str) -> None:
        super().__init__()
        self._muted, self._said = muted, set[object]()

    def say(self, heading: str, text: str = "", style: str = "bold") -> None:
        if heading not in self._muted and self._is_new((heading, text)):
            super().say(heading, text, style)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        if self._is_new((tuple(header), cells := tuple(map(tuple, rows)))):
            super().table(header, cells)

    def _is_new(self, line: object) -> bool:
        is_new = line not in self._said
        self._said.add(line)
        return is_new


@dataclass(frozen=True)
class TargetCatalogue(Catalogue):
    """The runs of all the targets, each of which reads as a run of one `target`."""

    target: str

    def find_run(self, *arguments: Any, **options: Any) -> RunFolder:
        whole = Catalogue(self.output_dir, self.competition)
        return select_target(whole.find_run(*arguments, **options), self.target)

    def list_runs(self, *arguments: Any, **options: Any) -> list[RunFolder]:
        runs = Catalogue(self.output_dir, self.competition).list_runs(*arguments, **options)
        return [
            select_target(run, self.target)
            for run in runs
            if "targets" not in run.scores or "models" in run.scores["targets"].get(self.target, ())
        ]


@dataclass
class TargetCommand(Command):
    """One target's share of a command.

    With a `page_folder`, a step's files go there. `factors` scale the stack's predictions.
    """

    shared: SharedRows = field(kw_only=True)
    page_folder: Path | None = None
    factors: Factors | None = None

    def open_folder(self) -> DataFolder:
        return self.shared.open_folder(super().open_folder())

    @property
    def catalogue(self) -> Catalogue:
        target = str(self.settings.competition.target)
        return TargetCatalogue(self.output_dir, self.shared.competition, target)

    def widen(self, resolved: Competition) -> Competition:
        """Return the competition of all the targets, given the resolved one of this target."""
        given = self.shared.competition
        own = {"target": None, "task": given.task, "positive": given.positive, "cv": given.cv}
        return resolved.model_copy(update=own)


def narrow_command(
    command: Command, shared: SharedRows, target: str, terminal: Terminal
) -> TargetCommand:
    """Return the command for one target, with its own clock and the whole command's stores."""
    changes = {
        "competition": shared.competition.model_copy(update={"target": target}),
        "models": _select_models(command.settings.models, target, shared.competition.targets),
    }
    settings, clock = (
        command.settings.model_copy(update=changes),
        Stopwatch(command.stopwatch.started),
    )
    narrow = TargetCommand(
        settings, command.frames, clock, terminal, command.cleanup, command.origins, shared=shared
    )
    scheduler = replace(command.workspace.scheduler, watch=terminal.progress)
    narrow.location, narrow.workspace = (
        command.location,
        replace(command.workspace, scheduler=scheduler),
    )
    command.cleanup.callback(terminal.close)
    return narrow


def _select_models(
    specs: dict[str, ModelSpec], target: str, targets: Sequence[str]
) -> dict[str, ModelSpec]:
    """Select the models for all targets, and those named TARGET/NAME for this one alone."""
    selected = {}
    for key, spec in specs.items():
        owner, _, name = key.rpartition(TARGET_MARK)
        if owner and owner not in targets:
            raise UserError(f"The model {key} is for no target. {suggest(owner, targets)}")
        if owner in ("", target):
            is_spare = spec.spare or len(targets) > (spec.max_targets or len(targets))
            selected[name] = spec.model_copy(update={"spare": is_spare})
    return selected
