"""The folders under output_dir, and finding the runs that are saved there."""

import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import polars as pl
import yaml

from foldstack.errors import UserError, suggest
from foldstack.runs.saved import is_trained
from foldstack.runs.scores import RunScores

SUBMISSION, SCORES, CONFIG = "submission.csv", "scores.json", "config.yaml"
OOF, REPORT, COMPETITION = "oof.parquet", "report.html", "competition.yaml"


@dataclass(frozen=True)
class OutputFolders:
    """A competition's folders. Work on generated data is kept apart from work on real data."""

    root: Path
    competition: str
    is_demo: bool = False

    @property
    def features(self) -> Path:
        return self._under("features")

    @property
    def models(self) -> Path:
        return self._under("models")

    @property
    def runs(self) -> Path:
        return self._under("submissions")

    def _under(self, kind: str) -> Path:
        return self.root / kind / f"{self.competition}{'_demo' if self.is_demo else ''}"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def scores(self) -> RunScores:
        return cast(RunScores, self._read(SCORES, json.loads, "created"))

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
        raise self._damage_error(OOF)

    def copy_to(self, folder: Path, names: Iterable[str]) -> None:
        """Copy those of these files that the run still has; predicting needs none of them."""
        for name in names:
            if (self.path / name).exists():
                shutil.copyfile(self.path / name, folder / name)

    def _read(self, name: str, parse: Callable[[bytes], Any], needed: str) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError, TypeError, yaml.YAMLError):
            if needed in (content := dict(parse((self.path / name).read_bytes()))):
                return content
        raise self._damage_error(name)

    def _damage_error(self, name: str) -> UserError:
        return UserError(f"{self.path / name} is damaged. Restore it, or remove that run.")


def _list_all(output_dir: Path, competition: str) -> list[RunFolder]:
    folders = [output_dir / "submissions" / name for name in (competition, f"{competition}_demo")]
    return [RunFolder(file.parent) for folder in folders for file in folder.glob(f"*/{SCORES}")]


def list_runs(output_dir: Path, competition: str, trained: bool = True) -> list[RunFolder]:
    """List one or more runs, oldest first, with those on generated data before all real ones.

    A run that scored no predictions, as `step=eda` does not, is never among them.
    """
    if runs := _sort_usable(_list_all(output_dir, competition), trained):
        return runs
    raise UserError(
        f"There is no run of {competition} in {output_dir / 'submissions'}. Train one first, "
        "or set output_dir."
    )


def find_run(
    output_dir: Path, competition: str, name: str | None, trained: bool = True
) -> RunFolder:
    """Find the latest run, or the one of that name, which opens even if another is damaged."""
    named = [run for run in _list_all(output_dir, competition) if run.name == name]
    if usable := _sort_usable(named, trained):
        return usable[-1]
    if not all(run.is_scored for run in named):
        raise UserError(
            f"The run {name} is a report, with no model or predictions. Name another run."
        )
    runs = list_runs(output_dir, competition, trained)
    if name is None:
        return runs[-1]
    hint = suggest(name, (run.name for run in reversed(runs)))
    raise UserError(f"{competition} has no {'trained run' if trained else 'run'} {name}. {hint}")


def _sort_usable(runs: list[RunFolder], trained: bool) -> list[RunFolder]:
    runs = [run for run in runs if is_trained(run.path) or (not trained and run.is_scored)]
    return sorted(runs, key=lambda run: (not run.scores["demo"], run.scores["created"]))
