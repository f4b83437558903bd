"""A file's applicants, placed in a saved card's bins."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.bins import format_number
from foldstack.cache.store import Store
from foldstack.config.competition import ROWS
from foldstack.core.table import Table
from foldstack.data.spreadsheets import write_for_spreadsheet
from foldstack.scorecard import exports, stability
from foldstack.scorecard.inputs import Inputs
from foldstack.scorecard.periods import Periods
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

    def measure_stability(
        self, title: str, outcomes: stability.KnownOutcomes | None = None
    ) -> list[stability.PeriodFigures]:
        """Measure all these rows, under `title`, and each period if there are several."""
        saved, periods = self.saved, {title: np.arange(self.table.height)}
        if saved.period:
            new = Periods.read(self.table, saved.period, saved.period_unit).rows
            periods |= {f"{name} (new)": rows for name, rows in new.items() if len(new) > 1}
        return stability.measure_periods(saved.card, saved.bands, self.positions, periods, outcomes)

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
        table = exports.list_applicants(self.saved, ids, self.positions[:, order])
        write_for_spreadsheet(table, folder / exports.APPLICANTS)
        if self.inputs.derived:
            frame = self.table.select(self.inputs.list_ids(self.table))
            frame = pl.DataFrame([*frame, *self.columns])
            frame[order].cast({pl.Float32: pl.Float64}).write_parquet(folder / exports.INPUTS)
