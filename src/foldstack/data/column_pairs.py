"""The columns that the training and test files share, side by side and of one type."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from foldstack.config.competition import Competition
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.infer_columns import ID_NAME
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.reading import type_frame
from foldstack.errors import UserError

MAX_CELLS_AT_ONCE = 10_000_000


@dataclass(frozen=True)
class ColumnPair:
    """One column of both files. A key is an id, is named like one, or joins a side table."""

    name: str
    train: pl.Series
    test: pl.Series
    is_id: bool
    is_key: bool


@dataclass(frozen=True)
class FilePair:
    """The two files, which are read a few columns at a time so that they take little memory."""

    competition: Competition
    file: RawFile
    train: Table
    test: Table

    @cached_property
    def names(self) -> list[str]:
        competition = self.competition
        copies = map(name_id_copy, competition.id or ())
        skipped = {*competition.label_columns, competition.weight, *copies}
        skipped |= {name for name, entry in self.train.schema.items() if "companion_of" in entry}
        return [
            name for name in self.train.schema if name in self.test.schema and name not in skipped
        ]

    def __iter__(self) -> Iterator[ColumnPair]:
        width = max(MAX_CELLS_AT_ONCE // (self.train.height + self.test.height), 1)
        for start in range(0, len(self.names), width):
            names = self.names[start : start + width]
            yield from filter(
                None, map(self._match, self.train.select(names), self.test.select(names))
            )

    def _match(self, train: pl.Series, test: pl.Series) -> ColumnPair | None:
        """Give two columns one type, or return None if their values cannot be compared."""
        competition, name = self.competition, train.name
        is_id = name in (competition.id or ())
        is_joined = name in competition.join_columns
        if test.dtype == pl.String != train.dtype:  # An excluded column is left as text.
            try:
                like = {name: self.train.schema[name]}
                test = type_frame(test.to_frame(), self.file.name, self.file.options, like)[0][name]
            except UserError:
                return None
        if train.dtype.is_numeric() and test.dtype.is_numeric() and train.dtype != test.dtype:
            train, test = train.cast(pl.Float64), test.cast(pl.Float64)
        if train.dtype != test.dtype or not train.count() or not test.count():
            return None
        return ColumnPair(
            name, train, test, is_id, is_id or is_joined or bool(ID_NAME.search(name))
        )

    def parse(self, pair: ColumnPair) -> ColumnPair:
        """Type an id, which was read as text. If it has no other type, return it as it is."""
        both = pl.concat([pair.train, pair.test]).to_frame()
        try:
            typed = type_frame(both, self.file.name, self.file.options)[0].to_series()
        except UserError:
            return pair
        rows = len(pair.train)
        return ColumnPair(pair.name, typed[:rows], typed[rows:], pair.is_id, pair.is_key)
