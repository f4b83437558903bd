"""A card as a run keeps it, in fitted/card.json, and applied to new applicants."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.binning.bins import number_text
from foldstack.cache.store import Store
from foldstack.config.competition import ROWS
from foldstack.core.table import Table
from foldstack.runs.saved import FITTED, read_versioned_json
from foldstack.scorecard import exports
from foldstack.scorecard.card import Card
from foldstack.scorecard.card_file import FORMAT_VERSION, SavedCardRecord
from foldstack.scorecard.inputs import Inputs, period_column
from foldstack.scorecard.monitoring import Bands, periods_of, stability

FILE = "card.json"


@dataclass(frozen=True)
class SavedCard:
    """`origins` maps the card's features to their blocks."""

    card: Card
    bands: Bands
    origins: dict[str, str]
    reasons: int
    period: str | None
    period_unit: str

    def save(self, run: Path) -> None:
        content = SavedCardRecord.model_validate(self, from_attributes=True).model_dump()
        text = json.dumps({"format": FORMAT_VERSION, **content}, indent=1, ensure_ascii=False)
        (run / FITTED / FILE).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def open(cls, run: Path) -> "SavedCard":
        with read_versioned_json(run / FITTED / FILE, FORMAT_VERSION) as content:
            record = SavedCardRecord.model_validate(content)
        card, bands = Card.from_plain(content["card"]), Bands(record.bands.cuts, record.bands.rows)
        return cls(card, bands, record.origins, record.reasons, record.period, record.period_unit)


@dataclass(frozen=True)
class Scored:
    """One file's applicants, in the file's order."""

    saved: SavedCard
    inputs: Inputs
    table: Table
    columns: list[pl.Series]
    positions: np.ndarray

    @classmethod
    def of(
        cls, saved: SavedCard, inputs: Inputs, tables: Mapping[str, Table], store: Store
    ) -> "Scored":
        columns = inputs.columns(tables, store)
        positions = saved.card.locate(inputs.features(columns), tables[ROWS].height)
        return cls(saved, inputs, tables[ROWS], columns, positions)

    def probabilities(self) -> np.ndarray:
        card = self.saved.card
        return card.scale.probability(card.scores(self.positions))[:, None]

    def stability(self, whole: str) -> list[dict[str, Any]]:
        """Of all these rows, under the name `whole`, and of each period if there are several."""
        saved, periods = self.saved, {whole: np.arange(self.table.height)}
        if saved.period:
            own = periods_of(period_column(self.table, saved.period), saved.period_unit) or {}
            periods |= {f"{name} (new)": rows for name, rows in own.items() if len(own) > 1}
        return stability(saved.card, saved.bands, self.positions, periods)

    def unseen(self) -> list[str]:
        """A sentence for each feature with rows in a bin that was empty in training."""
        found = []
        for one, own in zip(self.saved.card.characteristics, self.positions, strict=True):
            counts = np.bincount(own, minlength=len(one.bins)).tolist()
            found += [
                f"{one.name} is {new.label} in {count:,} of the rows scored, but in no training "
                f"row. They get {number_text(new.points)} points for it."
                for new, count in zip(one.bins, counts, strict=True)
                if count and not new.rows
            ]
        return found

    def write(self, ids: pl.DataFrame, order: np.ndarray, folder: Path) -> None:
        """`ids` are those of the rows in `order`."""
        card, positions = self.saved.card, self.positions[:, order]
        table = exports.applicants(card, ids, positions, self.saved.reasons)
        exports.write_for_spreadsheet(table, folder / exports.APPLICANTS)
        if self.inputs.derived:
            own = pl.DataFrame([*self.table.select(self.inputs.ids(self.table)), *self.columns])
            own[order].cast({pl.Float32: pl.Float64}).write_parquet(folder / exports.INPUTS)
