"""Run folders: finding earlier ones, and adding one without ever replacing another."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from foldstack.errors import UserError, suggestion
from foldstack.installation import program
from foldstack.overrides import as_literals
from foldstack.runs.names import names
from foldstack.runs.saved import is_trained
from foldstack.settings import Settings
from foldstack.store import publish, staging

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

    def _read(self, name: str, parse: Callable[[bytes], Any], needed: str) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError, TypeError, yaml.YAMLError):
            if needed in (content := dict(parse((self.path / name).read_bytes()))):
                return content
        raise UserError(f"{self.path / name} is damaged. Restore it, or remove that run.")


def _all_runs(output_dir: Path, competition: str) -> list[RunFolder]:
    folders = [output_dir / "submissions" / name for name in (competition, f"{competition}_demo")]
    return [RunFolder(file.parent) for folder in folders for file in folder.glob(f"*/{SCORES}")]


def earlier_runs(output_dir: Path, competition: str, trained: bool = True) -> list[RunFolder]:
    """Oldest first, with runs on generated data before all real ones.

    A run that scored no predictions, as `step=eda` does not, is never among them.
    """
    runs = _all_runs(output_dir, competition)
    runs = [run for run in runs if is_trained(run.path) or (not trained and run.is_scored)]
    return sorted(runs, key=lambda run: (not run.scores["demo"], run.scores["created"]))


def find_run(
    output_dir: Path, competition: str, name: str | None, trained: bool = True
) -> RunFolder:
    """The run of that name, or the latest."""
    runs = earlier_runs(output_dir, competition, trained)
    by_name = {run.name: run for run in runs}
    if name is not None and name not in by_name:
        for run in _all_runs(output_dir, competition):
            if run.name == name and not run.is_scored:
                raise UserError(
                    f"The run {name} is a report, with no model or predictions. Name another run."
                )
    if not runs:
        raise UserError(
            f"There is no run of {competition} in {output_dir / 'submissions'}. Train one first, "
            "or set output_dir."
        )
    if name is not None and name not in by_name:
        kind = "trained run" if trained else "run"
        raise UserError(
            f"{competition} has no {kind} {name}. {suggestion(name, reversed(by_name))}"
        )
    return runs[-1] if name is None else by_name[name]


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
    config = {key: value for key, value in settings.plain().items() if key not in machine}
    # Even at its default, since a thorough run would otherwise repeat the folds.
    config["competition"].setdefault("cv", {})["repeats"] = settings.competition.cv.repeats
    write_yaml(folder / CONFIG, CONFIG_COMMENT, config)


def write_yaml(file: Path, comment: str, content: Mapping[str, Any]) -> None:
    """Through OmegaConf, which quotes the texts, such as 1e5, that it would read as numbers."""
    text = OmegaConf.to_yaml(as_literals(content))
    file.write_text(f"# {comment}\n{text}", encoding="utf-8")
