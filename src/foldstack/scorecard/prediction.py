"""Scoring applicants with a saved scorecard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.bins import format_number
from foldstack.binning.sample import read_cells
from foldstack.cache.store import Store
from foldstack.config.competition import ROWS, Competition
from foldstack.core.table import Table
from foldstack.data.patterns import escape_pattern
from foldstack.data.spreadsheets import write_for_spreadsheet
from foldstack.features.familiar import FamiliarReader, Records
from foldstack.runs.folders import RunFolder
from foldstack.runs.new_rows import NewRows, read_new_rows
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


class CardPredictor:
    """A saved scorecard. A submission comes with the card's own files, copied from `folder`."""

    def __init__(self, run: SavedRun, saved: SavedCard, folder: RunFolder) -> None:
        self.run, self.saved, self.folder, self.is_checked = run, saved, folder, False
        self.inputs = Inputs(run.branches[0].plan, saved.origins)

    def score_file(
        self, given: Competition, source: RowSource, has_ids: bool
    ) -> tuple[NewRows, ScoredRows]:
        run, saved, name, store = self.run, self.saved, self.folder.name, source.workspace.features
        (branch,), plan = run.branches, self.inputs.plan
        rows = read_new_rows(plan, name, run.submission_format if has_ids else None, given, source)
        unused = [escape_pattern(each) for each in plan.schemas[ROWS] if each not in saved.origins]
        check_new_rows(run, branch, rows, [*given.allow, *unused], source)
        with branch.use_code():
            if self.inputs.derived and not self.is_checked:
                check_unchanged(branch.reference, plan, [], name, store)
                self.is_checked = True
            scored = ScoredRows.score(saved, self.inputs, rows.tables, store)
        for note in scored.describe_unseen():
            source.terminal.note(note)
        return rows, scored

    def predict_file(self, given: Competition, source: RowSource, has_ids: bool) -> Prediction:
        (rows, scored), run, saved = self.score_file(given, source, has_ids), self.run, self.saved
        ids, values = rows.test.ids, scored.probabilities
        if not has_ids:
            return Prediction(rows.file, values, pl.DataFrame())
        periods = scored.measure_stability("the new rows")
        for note in monitoring.describe_shifts(saved.card, saved.bands, periods):
            source.terminal.note(note)
        submission = run.submission_format.fill(ids, values, run.stack.model.task, run.thresholds)

        def write_files(new: Path) -> None:
            scored.write(ids, rows.test.order, new)
            self.folder.copy_to(new, (exports.PAGE, exports.CSV, exports.SQL))

        scores: RunScores = {"scorecard": {"new_rows": periods}}
        return Prediction(rows.file, values, submission, write_files, scores, (exports.APPLICANTS,))

    @cached_property
    def _reader(self) -> FamiliarReader | None:
        return None if self.inputs.derived else FamiliarReader.create(self.inputs.plan)

    def score_familiar(self, records: Records) -> np.ndarray | None:
        """Return the points of rows that need no reading, or None if these do or deserve a note."""
        if not self._reader or (columns := self._reader.read(records)) is None:
            return None
        card, rows = self.saved.card, len(records.rows)
        schema = self.inputs.plan.schemas[ROWS]
        features = [
            read_cells(c.name, columns[c.name], c.kind, schema[c.name].get("boolean", ()))
            for c in card.characteristics
        ]
        positions = card.locate(features, rows)
        by_feature = zip(card.characteristics, positions.tolist(), strict=True)
        is_seen = all(each.bins[at].rows for each, places in by_feature for at in places)
        return card.score(positions) if is_seen else None

    def predict_familiar(self, records: Records) -> np.ndarray | None:
        points = self.score_familiar(records)
        return None if points is None else self.saved.card.scale.to_probability(points)[:, None]
