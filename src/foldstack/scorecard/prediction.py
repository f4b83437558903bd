"""Scoring applicants with a saved scorecard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.bins import format_number
from foldstack.cache.store import Store
from foldstack.config.competition import ROWS, Competition
from foldstack.core.table import Table
from foldstack.data.patterns import escape_pattern
from foldstack.data.spreadsheets import write_for_spreadsheet
from foldstack.runs.folders import RunFolder
from foldstack.runs.new_rows import read_new_rows
from foldstack.runs.prediction import Prediction, check_new_rows
from foldstack.runs.reference_rows import check_unchanged
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import SavedRun
from foldstack.runs.scores import RunScores
from foldstack.scorecard import exports, monitoring
from foldstack.scorecard.inputs import Inputs, read_periods
from foldstack.scorecard.saved import SavedCard


@dataclass(frozen=True)
class ScoredRows:
    """One file's applicants in its order, with the `positions` of their bins."""

    saved: SavedCard
    inputs: Inputs
    table: Table
    columns: list[pl.Series]
    positions: np.ndarray

    @classmethod
    def score(
        cls, saved: SavedCard, inputs: Inputs, tables: Mapping[str, Table], store: Store
    ) -> "ScoredRows":
        columns = inputs.build_columns(tables, store)
        positions = saved.card.locate(inputs.to_features(columns), tables[ROWS].height)
        return cls(saved, inputs, tables[ROWS], columns, positions)

    @property
    def probabilities(self) -> np.ndarray:
        card = self.saved.card
        return card.scale.to_probability(card.score(self.positions))[:, None]

    def measure_stability(self, title: str) -> list[monitoring.PeriodFigures]:
        """Measure all these rows, under `title`, and each period if there are several."""
        saved, periods = self.saved, {title: np.arange(self.table.height)}
        if saved.period:
            column = read_periods(self.table, saved.period)
            new = monitoring.group_by_period(column, saved.period_unit) or {}
            periods |= {f"{name} (new)": rows for name, rows in new.items() if len(new) > 1}
        return list(monitoring.measure_stability(saved.card, saved.bands, self.positions, periods))

    def describe_unseen(self) -> Iterator[str]:
        """Yield a sentence for each bin that has rows here, but had none in training."""
        for feature, bins in zip(self.saved.card.characteristics, self.positions, strict=True):
            for bin_, count in zip(feature.bins, np.bincount(bins), strict=False):
                if count and not bin_.rows:
                    yield (
                        f"{feature.name} is {bin_.label} in {count:,} of the rows scored, but in "
                        f"no training row. They get {format_number(bin_.points)} points for it."
                    )

    def write(self, ids: pl.DataFrame, order: np.ndarray, folder: Path) -> None:
        """Write applicants.csv, and the inputs if any is derived, for the rows in `order`."""
        card, positions = self.saved.card, self.positions[:, order]
        table = exports.list_applicants(card, ids, positions, self.saved.reasons)
        write_for_spreadsheet(table, folder / exports.APPLICANTS)
        if self.inputs.derived:
            frame = self.table.select(self.inputs.list_ids(self.table))
            frame = pl.DataFrame([*frame, *self.columns])
            frame[order].cast({pl.Float32: pl.Float64}).write_parquet(folder / exports.INPUTS)


def predict_with_card(
    run: SavedRun, folder: RunFolder, given: Competition, source: RowSource
) -> Prediction:
    (branch,), saved, store = run.branches, SavedCard.open(folder.path), source.workspace.features
    plan, inputs = branch.plan, Inputs(branch.plan, saved.origins)
    rows = read_new_rows(plan, folder.name, run.submission_format, given, source)
    unused = [escape_pattern(name) for name in plan.schemas[ROWS] if name not in saved.origins]
    check_new_rows(run, branch, rows, [*given.allow, *unused], source)
    with plan.use_code():
        if inputs.derived:
            check_unchanged(branch.reference, plan, [], folder.name, store)
        scored = ScoredRows.score(saved, inputs, rows.tables, store)
    periods = scored.measure_stability("the new rows")
    shifts = monitoring.describe_shifts(saved.card, saved.bands, periods)
    for note in [*scored.describe_unseen(), *shifts]:
        source.terminal.note(note)
    ids, task = rows.test.ids, run.stack.model.task
    values = scored.probabilities
    submission = run.submission_format.fill(ids, values, task, run.thresholds)

    def write_files(new: Path) -> None:
        scored.write(ids, rows.test.order, new)
        folder.copy_to(new, (exports.PAGE, exports.CSV, exports.SQL))

    scores: RunScores = {"scorecard": {"new_rows": periods}}
    return Prediction(rows.file, values, submission, write_files, scores, (exports.APPLICANTS,))
