"""A run of several targets as it is saved, and each target's part of it as a run of one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import polars as pl
from pydantic import BaseModel

from foldstack.cache.store import Entry
from foldstack.data.files import RawFile
from foldstack.data.long_submission import LongFormat
from foldstack.data.tables.names import UNNAMED
from foldstack.errors import UserError, format_names
from foldstack.runs.checksums import read_checked
from foldstack.runs.folders import OOF, RunFolder
from foldstack.runs.provenance import Provenance
from foldstack.runs.run_file import FORMAT_VERSION
from foldstack.runs.saved import FITTED, INDEX, SavedRun, open_run, read_versioned_json, save_run
from foldstack.runs.scores import RunScores
from foldstack.runs.writer import DECISIONS
from foldstack.stacking.totals import Total

# It stands between a target and a model, in the columns of oof.parquet and the keys of `models`.
TARGET_MARK = "/"


class SavedTargets(BaseModel):
    """The stored form of fitted/run.json, beside which each learned target has a file of its own.

    `columns` are the submission's, and `outputs` has each target's. `constants` are the
    predictions of the targets that were not learned. `outcome` is the key of an entry with `y` and
    `scored` as rows by targets. Unless the training file `has_ids`, its rows are numbered. A
    `long` submission has a row for each id and target, and `total` scales the predictions.
    """

    columns: list[str]
    outputs: dict[str, str]
    constants: dict[str, float | str]
    outcome: str
    has_ids: bool
    long: LongFormat | None = None
    total: Total | None = None

    @property
    def learned(self) -> list[str]:
        return [target for target in self.outputs if target not in self.constants]

    def name_file(self, kind: str, target: str) -> str:
        """Name a target's file by its position, since a target's name may be any text."""
        return f"{kind}-{list(self.outputs).index(target)}.json"

    def join_submissions(
        self, submissions: Mapping[str, pl.DataFrame], sample: RawFile | None = None
    ) -> pl.DataFrame:
        """Join the learned targets' submissions, whose rows are in the same order."""
        columns = {column.name: column for each in submissions.values() for column in each}
        joined = pl.DataFrame(columns).with_columns(
            pl.lit(value).alias(self.outputs[target]) for target, value in self.constants.items()
        )
        wide = pl.DataFrame(
            {n: joined[n] for n in ("" if c == UNNAMED else c for c in self.columns)}
        )
        return self.long.unpivot(wide, sample) if self.long else wide

    def write_decisions(
        self,
        submissions: Mapping[str, pl.DataFrame],
        runs: Mapping[str, SavedRun],
        scores: Mapping[str, RunScores],
        folder: Path,
    ) -> None:
        """Write each target's class under its threshold, if the user asked for thresholds."""
        classes: dict[str, pl.Series] = {}
        for target, run in runs.items():
            if "threshold" in scores[target] and run.thresholds is None:
                task, at = run.stack.model.task, scores[target]["threshold"]["at"]
                decided = run.submission_format.apply_threshold(submissions[target], task, at)
                classes |= decided.drop("probability").rename({"decision": target}).to_dict()
        if classes:
            pl.DataFrame(classes).write_csv(folder / DECISIONS)


def save_targets(
    saved: SavedTargets,
    outcome: Entry,
    runs: Mapping[str, tuple[SavedRun, Provenance | None]],
    folder: Path,
) -> None:
    outcome.save_to(folder / FITTED / outcome.key)
    for target, (run, provenance) in runs.items():
        save_run(run, folder, saved.name_file("run", target))
        file = folder / FITTED / saved.name_file("provenance", target)
        if provenance:
            file.write_text(json.dumps(provenance), encoding="utf-8")
    index = {"format": FORMAT_VERSION, "targets": saved.model_dump()}
    (folder / FITTED / INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")


def open_targets(run: RunFolder) -> SavedTargets:
    read_checked(run.path, f"{FITTED}/{INDEX}")
    with read_versioned_json(run.path / FITTED / INDEX, FORMAT_VERSION) as index:
        return SavedTargets.model_validate(index["targets"])


@dataclass(frozen=True)
class TargetRun(RunFolder):
    """One learned target of a run, which reads as a run of that target alone would."""

    whole: RunFolder
    saved: SavedTargets = field(compare=False)
    target: str

    @cached_property
    def scores(self) -> RunScores:
        whole = {key: value for key, value in self.whole.scores.items() if key != "targets"}
        return cast(RunScores, whole | self.whole.scores["targets"][self.target])

    @cached_property
    def config(self) -> dict[str, Any]:
        config = self.whole.config
        return config | {"competition": config["competition"] | {"target": self.target}}

    @cached_property
    def provenance(self) -> Provenance | None:
        name = self.saved.name_file("provenance", self.target)
        return cast(Provenance, self._read(f"{FITTED}/{name}", json.loads, "rows"))

    def open(self, held: dict[str, Entry] | None = None) -> SavedRun:
        name = self.saved.name_file("run", self.target)
        read_checked(self.path, f"{FITTED}/{name}")
        return open_run(self.path, name, held)

    def read_table(self, name: str) -> pl.DataFrame:
        whole, prefix = self.whole.read_table(name), self.target + TARGET_MARK
        own = {c.name.removeprefix(prefix): c for c in whole if c.name.startswith(prefix)}
        if name != OOF:
            return pl.DataFrame({"id": whole["id"], **own})
        table = pl.DataFrame({"id": whole["id"], "fold": whole["fold"], **own}).drop_nulls("target")
        numbers = pl.int_range(pl.len()).cast(pl.String)
        return table if self.saved.has_ids else table.with_columns(id=numbers)


def select_target(run: RunFolder, target: str) -> RunFolder:
    """Return a run's part for one target. A run of one target is its own part."""
    if "targets" not in run.scores:
        return run
    if target not in (saved := open_targets(run)).learned:
        raise UserError(
            f"The run {run.name} has no model of {target}, only of {format_names(saved.learned)}. "
            "Name a run of the same targets."
        )
    return TargetRun(run.path, run, saved, target)


def name_columns(target: str, table: pl.DataFrame) -> dict[str, pl.Series]:
    """Name one target's columns of predictions as they are named beside the other targets'."""
    return {target + TARGET_MARK + c.name: c for c in table if c.name not in ("id", "fold")}
