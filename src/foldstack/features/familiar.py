"""A short cut for a few rows that hold only what training saw.

Reading a column takes polars a millisecond or so, however few its rows. A number of a usual size,
a level that is spelt as in training and a plain date come through that unchanged and pass every
check, so they can skip it. Any other value sends its rows the usual way.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foldstack.blocks import dates
from foldstack.cache.recipe import Recipe
from foldstack.config.competition import RAW, ROWS
from foldstack.core.matrix import Column, Matrix
from foldstack.core.schema import ColumnSchema
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import type_frame
from foldstack.data.tables.zones import DATETIME
from foldstack.features.automatic import DATES, DATES_BLOCK
from foldstack.features.blocks import normalise_feature
from foldstack.features.column_values import ColumnValues, load_values
from foldstack.features.encoding import Layout
from foldstack.features.plan import FeaturePlan
from foldstack.features.ruined import MANY_ROWS, find_safe_sizes

MAX_ROWS = MANY_ROWS - 1
# A column with any other key has units, commas, words or times, which reading must judge.
PLAIN_KEYS = {"type", "boolean", "digits", "empty", "plain_spaces", "within_one", "yes_no"}
# These blocks make each of their features from one of their `columns`.
BY_COLUMN = ("foldstack.blocks.text.features", "foldstack.blocks.codes.parts")
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
EXACT_IN_FLOAT64 = 2.0**53
PLAIN_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}:[0-9]{2})?")
USUAL_YEARS = range(1900, 2100)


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
    def create(cls, plan: FeaturePlan, takes_dates: bool = False) -> "FamiliarReader | None":
        """Return None if no rows can be familiar, as when the run joins other tables."""
        competition, schema = plan.competition, plan.schemas[ROWS]
        if competition.tables or competition.read.to_plain() or "values" not in plan.layout:
            return None
        unused = competition.unused(plan.hidden_columns[ROWS])
        values = {column.name: column for column in load_values(plan.layout["values"])}
        needed = {name: entry for name, entry in schema.items() if name not in unused}
        for name, entry in needed.items():
            is_plain = entry.keys() <= PLAIN_KEYS or (takes_dates and _has_plain_dates(entry))
            if name not in values or not is_plain:
                return None
        if "salt" not in plan.layout:  # No check goes by the levels of a column of rare ones.
            for (name,), part in plan.layout["levels"].group_by("column"):
                if name in values and not values[name].levels:
                    values[name] = replace(values[name], levels=part["level"].to_list())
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
                if kind is str and int in types and PLAIN_NUMBER.fullmatch(cell):
                    cells[place], cell, kind = float(cell), float(cell), float
                if cell is None or ((kind is float or datetime in types) and _is_nan(cell)):
                    cells[place] = None
                elif datetime in types:
                    cells[place] = _read_date(cell)
                    if cells[place] is None:
                        return None
                elif kind in types:
                    if cell and not least <= abs(cell) <= greatest:
                        return None
                elif kind is not str or cell not in levels:
                    return None
        return columns


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float | datetime) and cell != cell  # pandas' NaT is a datetime.


def _has_plain_dates(entry: ColumnSchema) -> bool:
    return entry.keys() == {"type", "zoned", "years"} and not entry["zoned"]


def _read_date(cell: object) -> datetime | None:
    """Return a time with no zone, if the cell plainly is one."""
    if isinstance(cell, date):
        cell = cell.isoformat()
    if isinstance(cell, str) and PLAIN_DATE.fullmatch(cell) and int(cell[:4]) in USUAL_YEARS:
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    return None


def _make_rule(values: ColumnValues, entry: ColumnSchema) -> _Rule:
    if _has_plain_dates(entry):
        return _Rule(types=(datetime,))
    if entry["type"] in ("integer", "number"):
        least, greatest = find_safe_sizes(values)
        types = (bool,) if "boolean" in entry else (int, float)
        return _Rule(frozenset(), types, least, min(greatest, EXACT_IN_FLOAT64))
    if entry["type"] != "text" or not values.levels:
        return _Rule()
    levels = pl.Series("level", values.levels)
    read, _ = type_frame(levels.to_frame(), values.name, ReadOptions(), {"level": entry})
    return _Rule(frozenset(levels.filter(levels == read["level"])))


class _LevelFeatures(NamedTuple):
    """The features at these `places` of the matrix, which follow from one column's level."""

    places: list[int]
    rows: dict[str | None, int]
    values: np.ndarray


@dataclass(frozen=True)
class FamiliarEncoder:
    """The matrix of familiar rows, if each feature is a column's number or follows from its level.

    The latter are made beforehand for every level, by the usual blocks and encoding. Those of
    dates, which are at the `date_places`, are made in that way for each call.
    """

    reader: FamiliarReader
    columns: tuple[Column, ...]
    numbers: dict[str, int]
    offsets: np.ndarray
    by_level: dict[str, _LevelFeatures]
    date_places: list[int]
    date_layout: Layout

    @classmethod
    def create(cls, reader: FamiliarReader, plan: FeaturePlan) -> "FamiliarEncoder | None":
        if plan.details or plan.raw_columns:
            return None
        columns, knots = Layout(plan.layout).columns, plan.layout.get("knots", {})
        dated = {name for name, rule in reader.rules.items() if datetime in rule.types}
        made = _make_date_features({name: [] for name in dated})
        if DATES in plan.competition.blocks and plan.competition.blocks[DATES] != DATES_BLOCK:
            return None
        at_dates = [at for at, column in enumerate(columns) if (column.source, column.name) in made]
        numbers = {
            column.name: place
            for place, column in enumerate(columns)
            if column.source == RAW and column.name in reader.rules
            if not column.levels and column.name not in knots and column.name not in dated
        }
        texts = {name: rule.levels for name, rule in reader.rules.items() if not rule.types}
        by_level = {name: _encode_levels(plan, name, levels) for name, levels in texts.items()}
        covered = {
            *numbers.values(),
            *at_dates,
            *(at for each in by_level.values() for at in each.places),
        }
        if len(covered) < len(columns) or numbers.keys() & texts.keys():
            return None
        offsets = np.array([columns[place].offset for place in numbers.values()])
        return cls(
            reader,
            columns,
            numbers,
            offsets,
            by_level,
            at_dates,
            Layout(plan.layout).select(at_dates),
        )

    def encode(self, records: Records) -> Matrix | None:
        if (cells := self.reader.read(records)) is None:
            return None
        values = np.empty((len(records.rows), len(self.columns)), dtype=np.float32)
        numbers = np.array([cells[name] for name in self.numbers], dtype=float)
        values[:, list(self.numbers.values())] = numbers.reshape(-1, len(values)).T - self.offsets
        for name, (places, rows, features) in self.by_level.items():
            values[:, places] = features[[rows[cell] for cell in cells[name]]]
        if self.date_places:
            rules = self.reader.rules
            made = _make_date_features({n: cells[n] for n in rules if datetime in rules[n].types})
            used = (made[column.source, column.name] for column in self.date_layout.columns)
            values[:, self.date_places] = self.date_layout.encode(used, len(values)).values
        return Matrix(values, self.columns)


def _make_date_features(cells: Mapping[str, Sequence[Any]]) -> dict[tuple[str, str], pl.Series]:
    """Return the dates and what the automatic block makes of them, by source and name."""
    given = pl.DataFrame(dict(cells), dict.fromkeys(cells, DATETIME))
    made = {(DATES, each.name): normalise_feature(DATES, each) for each in dates.features(given)}
    return made | {(RAW, column.name): column for column in given}


def _encode_levels(plan: FeaturePlan, name: str, levels: frozenset[str]) -> _LevelFeatures:
    layout, column = Layout(plan.layout), pl.Series(name, [*levels, None], dtype=pl.String)
    features = {(RAW, name): column}
    for source, block in plan.competition.blocks.items():
        described = block.recipe.arguments.get("columns", ())
        if block.target in BY_COLUMN and not block.key and name in described:
            arguments = block.recipe.arguments | {"columns": {name: described[name]}}
            made = Recipe(block.target, arguments)(column.to_frame())
            features |= {(source, each.name): normalise_feature(source, each) for each in made}
    places = [at for at, c in enumerate(layout.columns) if (c.source, c.name) in features]
    used = (features[layout.columns[at].source, layout.columns[at].name] for at in places)
    values = layout.select(places).encode(used, len(column)).values
    return _LevelFeatures(places, {level: row for row, level in enumerate(column)}, values)
