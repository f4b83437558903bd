"""The folders under output_dir, and reading the files of one saved run."""

import io
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import polars as pl
import yaml

from foldstack.cache.store import Entry
from foldstack.errors import UserError
from foldstack.runs.checksums import explain_damage, read_checked
from foldstack.runs.provenance import Provenance
from foldstack.runs.saved import FITTED, SavedRun, open_run
from foldstack.runs.scores import DataSet, RunScores, is_tuned

SUBMISSION, SCORES, CONFIG = "submission.csv", "scores.json", "config.yaml"
OOF, REPORT, COMPETITION = "oof.parquet", "report.html", "competition.yaml"
TEST_PREDICTIONS, PROVENANCE = "test_predictions.parquet", f"{FITTED}/provenance.json"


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

    @cached_property
    def provenance(self) -> Provenance | None:
        """The digests of its rows, which a run of format 1 lacks."""
        if "data" not in self.scores:
            return None
        return cast(Provenance, self._read(PROVENANCE, json.loads, "rows"))

    @property
    def data_set(self) -> DataSet:
        keys = self.config["competition"] if "data" not in self.scores else {}
        place = {"folder": keys.get("data_dir"), "train": keys.get("train")}
        return self.scores.get("data") or cast(
            DataSet, {**place, "target": keys.get("target"), "rows": None}
        )

    @property
    def has_predictions(self) -> bool:
        return "stack" in self.scores or "predicted_from" in self.scores

    @property
    def is_tuned(self) -> bool:
        return is_tuned(self.scores)

    @property
    def oof(self) -> pl.DataFrame:
        return self.read_table(OOF)

    def open(self, held: dict[str, Entry] | None = None) -> SavedRun:
        if "targets" in self.scores:
            raise UserError(
                f"The run {self.name} has several targets ({self.data_set['target']}), and this "
                "command has one. Give it the same targets, or name another run."
            )
        for file in (self.path / FITTED).glob("*.json"):
            read_checked(self.path, f"{FITTED}/{file.name}")
        return open_run(self.path, held=held)

    def read_table(self, name: str) -> pl.DataFrame:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_parquet(io.BytesIO(read_checked(self.path, name)))
        raise explain_damage(self.path / name)

    def copy_to(self, folder: Path, names: Iterable[str]) -> None:
        """Copy those of these files that the run still has; predicting needs none of them."""
        for name in names:
            if (self.path / name).exists():
                (folder / name).write_bytes(read_checked(self.path, name))

    def _read(self, name: str, parse: Callable[[bytes], Any], needed: str) -> dict[str, Any]:
        with suppress(ValueError, TypeError, yaml.YAMLError):
            if needed in (content := dict(parse(read_checked(self.path, name)))):
                return content
        raise explain_damage(self.path / name)
