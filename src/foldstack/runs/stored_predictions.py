"""The predictions that earlier runs stored, lined up with the present rows for stacking."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS
from foldstack.data.classes import find_class_by_figure
from foldstack.data.loading import CompetitionData
from foldstack.data.submission_format import locate_ids
from foldstack.errors import UserError, format_names
from foldstack.runs.folders import OOF, TEST_PREDICTIONS, RunFolder
from foldstack.runs.imports import ImportedPredictions
from foldstack.runs.new_rows import read_new_rows
from foldstack.runs.prediction import BranchPredictor, check_new_rows
from foldstack.runs.provenance import Provenance, list_differing, list_test_ids, record_provenance
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import Branch, SavedRun

FORMAT_1_REFERENCE_ROWS = 32
ByModel = dict[str, np.ndarray]


class Unstackable(UserError):
    """A run that cannot join a stack. `reason` is a few words, which other runs may share."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class ImportedRun:
    """A run's models, named `run/model`, and the digests of the rows behind their predictions."""

    models: list[ImportedPredictions]
    branches: list[Branch]
    provenance: Provenance

    def select(self, names: Collection[str]) -> "ImportedRun":
        """Keep these models, and the branches that any of them needs."""
        branches = [
            replace(branch, models={n: m for n, m in branch.models.items() if n in names})
            for branch in self.branches
        ]
        # Predictions from files are in no branch, but a run needs one to describe its rows.
        needed = [branch for branch in branches if branch.models] or branches[:1]
        return replace(self, models=[m for m in self.models if m.name in names], branches=needed)


def import_run(run: RunFolder, data: CompetitionData, source: RowSource) -> ImportedRun:
    saved, present = run.open(), record_provenance(data)
    if "scorecard" in run.scores:
        message = f"The run {run.name} is a card. To stack one, train model=scorecard."
        raise Unstackable(message, "a scorecard")
    stored = run.provenance
    is_same = stored and (stored["rows"], stored["folds"]) == (present["rows"], present["folds"])
    if not (is_same or _has_same_fingerprint(saved, data)):
        raise Unstackable(
            f"The run {run.name} has other rows, labels or folds than this command, so a stack "
            "would leak. Use the same data and cv settings as its config.yaml, or leave it out.",
            "other folds"
            if stored and stored["rows"] == present["rows"]
            else "other rows or labels",
        )
    oof, test = _line_up(run.read_table(OOF), data.ids, saved), ByModel()
    provenance = stored or present
    if data.test and stored and _has_same_test_rows(run, stored, present, data):
        test = _line_up(run.read_table(TEST_PREDICTIONS), list_test_ids(data), saved)
    elif data.test:
        test = predict_test_rows(run, saved, data, source)
        provenance = {**provenance, "test": present["test"]}
    models = [
        ImportedPredictions(f"{run.name}/{name}", values, test.get(name, values[:0]))
        for name, values in oof.items()
        if name in test or not data.test
    ]
    branches = [
        replace(
            branch,
            models={f"{run.name}/{n}": model for n, model in branch.models.items()},
        )
        for branch in saved.branches
    ]
    return ImportedRun(models, branches, provenance)


def _has_same_fingerprint(saved: SavedRun, data: CompetitionData) -> bool:
    """Allow for format 1, which stored a class such as 1.10 or 36 months as a number."""
    stored, classes = saved.stack.model.task.classes, data.labels.task.classes
    meant = tuple(find_class_by_figure(name, classes) for name in stored)
    return meant == classes and saved.fingerprint == data.compute_fingerprint(stored)


def _line_up(table: pl.DataFrame, ids: pl.Series, saved: SavedRun) -> ByModel:
    ordered = table[locate_ids(ids, table["id"], "this command", "the run", "Train it again.")]
    return {name: ordered[name].to_numpy().reshape(len(ids), -1) for name in saved.inputs}


def _has_same_test_rows(
    run: RunFolder, stored: Provenance, present: Provenance, data: CompetitionData
) -> bool:
    """Compare the ids, and the columns that mean the same here as they did in the run."""
    alike = [name for name, value in stored["train"].items() if present["train"].get(name) == value]
    shared = [name for name in alike if name in stored["test"] and name in present["test"]]
    if not (run.path / TEST_PREDICTIONS).exists() or list_differing(
        stored["test"], present["test"], shared
    ):
        return False
    return run.read_table(TEST_PREDICTIONS)["id"].sort().equals(list_test_ids(data).sort())


def predict_test_rows(
    run: RunFolder, saved: SavedRun, data: CompetitionData, source: RowSource
) -> ByModel:
    """Predict test rows that the run stored nothing for, if their columns are of the run's kind."""
    if changed := _list_changed_columns(run, saved, data):
        raise UserError(
            f"The run {run.name} has no stored predictions for these test rows, and was trained on "
            f"other values of {format_names(changed)}, so it cannot predict them. Give the files "
            "that it was trained on, or train it again with this test file."
        )
    predicted: ByModel = {}
    for branch in saved.branches:
        layout = saved.submission_format
        rows = read_new_rows(branch.plan, run.name, layout, data.competition, source)
        check_new_rows(saved, branch, rows, data.competition.allow, source)
        predicted |= BranchPredictor(branch, run.name).predict(rows.tables, source)
    return predicted


def _list_changed_columns(run: RunFolder, saved: SavedRun, data: CompetitionData) -> list[str]:
    if data.train.is_derived:
        return []  # Each run makes this table again from the same files, with its own blocks.
    if stored := run.provenance:
        return list_differing(stored["train"], record_provenance(data)["train"], stored["train"])
    # A run of format 1 has no digests, but it kept evenly spaced rows of its training table.
    stride = max(2, data.train.height // FORMAT_1_REFERENCE_ROWS)
    rows = data.train.scan().gather_every(stride).collect()
    kept = [column for b in saved.branches for column in b.reference.tables[ROWS].read()]
    return [c.name for c in kept if c.name not in rows or not c.equals(rows[c.name])]
