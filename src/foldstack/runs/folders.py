"""Run folders: finding earlier ones, and adding one without ever replacing another."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import yaml
from omegaconf import OmegaConf

from foldstack.commands.settings import Settings
from foldstack.config.overrides import as_literals
from foldstack.errors import UserError, suggestion
from foldstack.runs.names import names
from foldstack.runs.saved import is_trained
from foldstack.system.installation import program
from foldstack.system.staging import publish, staging

SUBMISSION, SCORES, CONFIG = "submission.csv", "scores.json", "config.yaml"
OOF, REPORT, COMPETITION = "oof.parquet", "report.html", "competition.yaml"
CONFIG_COMMENT = f"To repeat this run: {program()} config=THIS_FILE"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def scores(self) -> dict[str, Any]:
        return self._read(SCORES, json.loads, "created")

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._read(CONFIG, yaml.safe_load, "competition")

    @property
    def is_scored(self) -> bool:
        return "stack" in self.scores

    @property
    def oof(self) -> pl.DataFrame:
        with suppress(FileNotFoundError, pl.exceptions.PolarsError):
            return pl.read_parquet(self.path / OOF, glob=False)
        raise self._damaged(OOF)

    def copy_to(self, folder: Path, names: Iterable[str]) -> None:
        """Those of these files that it still has: predicting needs none of them."""
        for name in names:
            if (self.path / name).exists():
                shutil.copyfile(self.path / name, folder / name)

    def _read(self, name: str, parse: Callable[[bytes], Any], needed: str) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError, TypeError, yaml.YAMLError):
            if needed in (content := dict(parse((self.path / name).read_bytes()))):
                return content
        raise self._damaged(name)

    def _damaged(self, name: str) -> UserError:
        return UserError(f"{self.path / name} is damaged. Restore it, or remove that run.")


def _all_runs(output_dir: Path, competition: str) -> list[RunFolder]:
    folders = [output_dir / "submissions" / name for name in (competition, f"{competition}_demo")]
    return [RunFolder(file.parent) for folder in folders for file in folder.glob(f"*/{SCORES}")]


def earlier_runs(output_dir: Path, competition: str, trained: bool = True) -> list[RunFolder]:
    """One or more, oldest first, with runs on generated data before all real ones.

    A run that scored no predictions, as `step=eda` does not, is never among them.
    """
    if runs := _usable(_all_runs(output_dir, competition), trained):
        return runs
    raise UserError(
        f"There is no run of {competition} in {output_dir / 'submissions'}. Train one first, "
        "or set output_dir."
    )


def find_run(
    output_dir: Path, competition: str, name: str | None, trained: bool = True
) -> RunFolder:
    """The latest, or the run of that name, which opens even if another is damaged."""
    named = [run for run in _all_runs(output_dir, competition) if run.name == name]
    if usable := _usable(named, trained):
        return usable[-1]
    if not all(run.is_scored for run in named):
        raise UserError(
            f"The run {name} is a report, with no model or predictions. Name another run."
        )
    runs = earlier_runs(output_dir, competition, trained)
    if name is None:
        return runs[-1]
    hint = suggestion(name, (run.name for run in reversed(runs)))
    raise UserError(f"{competition} has no {'trained run' if trained else 'run'} {name}. {hint}")


def _usable(runs: list[RunFolder], trained: bool) -> list[RunFolder]:
    runs = [run for run in runs if is_trained(run.path) or (not trained and run.is_scored)]
    return sorted(runs, key=lambda run: (not run.scores["demo"], run.scores["created"]))


def check_name_is_free(parent: Path, name: str | None) -> None:
    if name is not None and (parent / name).exists():
        raise UserError(f"The run {parent / name} exists already. Choose another name for run.")


def add_run(parent: Path, name: str | None, fill: Callable[[Path], None]) -> Path:
    """If another process took the name meanwhile, a number is added to it."""
    with staging(parent) as staged:
        fill(staged)
        paths = (parent / each for each in names(name))
        return next(path for path in paths if not path.exists() and publish(staged, path))


def write_scores(folder: Path, scores: Mapping[str, Any]) -> None:
    stamped = {**scores, "created": datetime.now(UTC).isoformat(timespec="microseconds")}
    text = json.dumps(stamped, indent=2, ensure_ascii=False, allow_nan=False)
    (folder / SCORES).write_text(text + "\n", encoding="utf-8")


def write_config(folder: Path, settings: Settings) -> None:
    """Without what belongs to this machine and this run alone."""
    machine = ("output_dir", "run", "threads", "memory", "cluster", "sweep")
    config = {key: value for key, value in settings.to_plain().items() if key not in machine}
    # Even at its default, since a thorough run would otherwise repeat the folds.
    config["competition"].setdefault("cv", {})["repeats"] = settings.competition.cv.repeats
    write_yaml(folder / CONFIG, CONFIG_COMMENT, config)


def write_yaml(file: Path, comment: str, content: Mapping[str, Any]) -> None:
    """Through OmegaConf, which quotes the texts, such as 1e5, that it would read as numbers."""
    text = OmegaConf.to_yaml(as_literals(content))
    file.write_text(f"# {comment}\n{text}", encoding="utf-8")
