"""A short cut for a few rows that hold only what training saw.

Reading a column takes polars a millisecond or so, however few its rows. A number of a usual size
and a level that is spelt as in training come through that unchanged and pass every check, so they
can skip it. Any other value sends its rows the usual way.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldstack.config.competition import RAW, ROWS
from foldstack.core.matrix import Column, Matrix
from foldstack.core.schema import ColumnSchema
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import type_frame
from foldstack.features.column_values import ColumnValues, load_values
from foldstack.features.encoding import Layout
from foldstack.features.plan import FeaturePlan
from foldstack.features.ruined import MANY_ROWS, find_safe_sizes

MAX_ROWS = MANY_ROWS - 1
# A column with any other key in its schema has units, words or times, which reading must judge.
PLAIN_KEYS = {
    "type",
    "boolean",
    "decimal",
    "digits",
    "empty",
    "plain_spaces",
    "within_one",
    "yes_no",
}
WHOLE_NUMBER = re.compile("[0-9]{1,15}")
EXACT_IN_FLOAT64 = 2.0**53


class Records(NamedTuple):
    """Up to MAX_ROWS rows of Python values, in the order of their columns' `names`."""

    names: Sequence[str]
    rows: Sequence[Sequence[Any]]


class _Rule(NamedTuple):
    """A column's familiar values: its `levels`, or numbers of these `types` and sizes."""

    levels: frozenset[str] = frozenset()
    types: tuple[type, ...] = ()
    least: float = 0
    greatest: float = 0


@dataclass(frozen=True)
class FamiliarReader:
    """The rule of each column that rows to predict must have."""

    rules: dict[str, _Rule]

    @classmethod
    def create(cls, plan: FeaturePlan) -> "FamiliarReader | None":
        """Return None if no rows can be familiar, as when the run joins other tables."""
        competition, schema = plan.competition, plan.schemas[ROWS]
        if competition.tables or competition.read.missing or "values" not in plan.layout:
            return None
        unused = competition.unused(plan.hidden_columns[ROWS])
        values = {column.name: column for column in load_values(plan.layout["values"])}
        needed = {name: entry for name, entry in schema.items() if name not in unused}
        if not all(name in values and entry.keys() <= PLAIN_KEYS for name, entry in needed.items()):
            return None
        return cls({name: _make_rule(values[name], entry) for name, entry in needed.items()})

    def read(self, records: Records) -> dict[str, list[Any]] | None:
        """Return the columns with None for missing, or None unless every value is familiar."""
        given = dict(zip(records.names, zip(*records.rows, strict=True), strict=True))
        if len(given) < len(records.names) or not self.rules.keys() <= given.keys():
            return None
        columns = {}
        for name, (levels, types, least, greatest) in self.rules.items():
            columns[name] = cells = list(given[name])
            for place, cell in enumerate(cells):
                kind = type(cell)
                if kind is str and int in types and WHOLE_NUMBER.fullmatch(cell):
                    cells[place], cell, kind = int(cell), int(cell), int
                if cell is None or (kind is float and cell != cell):
                    cells[place] = None
                elif kind in types:
                    if cell and not least <= abs(cell) <= greatest:
                        return None
                elif kind is not str or cell not in levels:
                    return None
        return columns


def _make_rule(values: ColumnValues, entry: ColumnSchema) -> _Rule:
    if entry["type"] in ("integer", "number"):
        least, greatest = find_safe_sizes(values)
        types = (bool,) if "boolean" in entry else (int, float)
        return _Rule(frozenset(), types, least, min(greatest, EXACT_IN_FLOAT64))
    if entry["type"] != "text" or not values.levels:
        return _Rule()
    levels = pl.Series("level", values.levels)
    read, _ = type_frame(levels.to_frame(), values.name, ReadOptions(), {"level": entry})
    return _Rule(frozenset(levels.filter(levels == read["level"])))


@dataclass(frozen=True)
class FamiliarEncoder:
    """The matrix of familiar rows, for a plan whose features are all the file's own columns."""

    reader: FamiliarReader
    columns: tuple[Column, ...]
    codes: dict[str, dict[str, float]]
    offsets: np.ndarray

    @classmethod
    def create(cls, reader: FamiliarReader, plan: FeaturePlan) -> "FamiliarEncoder | None":
        layout = Layout(plan.layout)
        columns = layout.columns
        is_plain = all(column.source == RAW and column.name in reader.rules for column in columns)
        if plan.details or plan.raw_columns or plan.layout.get("knots") or not is_plain:
            return None
        levels, codes = layout.split_levels(), {}
        for column in (column for column in columns if column.levels):
            known = pl.Series(list(reader.rules[column.name].levels), dtype=pl.String)
            encoded = layout.encode_levels(known, column, levels[column.name,])
            codes[column.name] = dict(zip(known, encoded.tolist(), strict=True))
        return cls(reader, columns, codes, np.array([column.offset for column in columns]))

    def encode(self, records: Records) -> Matrix | None:
        if (cells := self.reader.read(records)) is None:
            return None
        for name, codes in self.codes.items():
            cells[name] = list(map(codes.get, cells[name]))
        values = np.array([cells[column.name] for column in self.columns], dtype=float).T
        return Matrix((values - self.offsets).astype(np.float32, order="C"), self.columns)
