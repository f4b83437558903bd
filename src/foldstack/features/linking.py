"""One set of main rows with the other tables cut down to the rows that belong to them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from foldstack.blocks.column_names import AGE
from foldstack.cache.source_code import code_key
from foldstack.cache.store import digest
from foldstack.config.competition import ROWS, Competition, TableSpec
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.tables.columns import DTYPES
from foldstack.errors import UserError

_CUTOFF, _OWNER = "_cutoff", "_owner"


class ColumnOrigin(NamedTuple):
    """A column's name in its file, and the tables that it was joined through, that file's first."""

    name: str
    tables: list[str]


def as_key(column: pl.Expr, own: pl.DataType, other: pl.DataType) -> pl.Expr:
    """A key in another table's type. One that would change, like 007, matches nothing."""
    if own == other:
        return column
    if own.is_float():
        whole = column.cast(pl.Int64, strict=False)
        return pl.when(whole == column).then(whole).cast(other)
    if own == pl.String and other.is_numeric():
        return pl.when(~column.str.contains(r"^0\d")).then(column.cast(other, strict=False))
    return column.cast(other, strict=False)


@dataclass(frozen=True)
class LinkedTables:
    """`hidden` columns read as null, in the types that the training `schemas` give them, and
    `emptied` tables as having no rows.

    With a cut-off, rows that share a key may each see other children. The keys that blocks get are
    then replaced by the parent's row number, so that a block need know nothing about time.
    """

    competition: Competition
    entries: Mapping[str, Table]
    hidden: Mapping[str, Sequence[str]] = field(default_factory=dict)
    emptied: Sequence[str] = ()
    schemas: Mapping[str, Schema] = field(default_factory=dict)

    def key(self, name: str) -> str:
        """Changes with anything that changes `frames([name])`."""
        competition = self.competition
        own = (self.hidden.get(name, ()), sorted(competition.not_features))
        below = [t.joins_on for t in competition.children(name).values()]
        return digest(self._link_key(name), own, below, code_key(__name__))

    def _link_key(self, name: str) -> str:
        table = self.competition.tables.get(name)
        link = table and (table.key, table.joins_on, table.time, self._link_key(table.parent))
        return digest(self._own_key(name), link, self.competition.cutoff)

    def _own_key(self, name: str) -> str:
        lookups = self.competition.lookups(name)
        joined = [
            (n, t.key, t.joins_on, self.hidden.get(n, ()), self._own_key(n))
            for n, t in lookups.items()
        ]
        return digest(self.entries[name].key, name in self.emptied, joined)

    def schema(self, name: str) -> pl.Schema:
        """A table's columns, with those of its look-up tables."""
        return self._with_lookups(name).collect_schema()

    def homes(self, name: str) -> dict[str, Any]:
        """For each column of `schema`: its name in its file, and the tables it came through."""
        homes = {c: ColumnOrigin(c, [name]) for c in self._scan(name).collect_schema()}
        for lookup, table in self.competition.lookups(name).items():
            for column, (first_name, tables) in self.homes(lookup).items():
                if column != table.key:
                    joined = f"{column}_{lookup}" if column in homes else column
                    homes[joined] = ColumnOrigin(first_name, [*tables, name])
        return homes

    def frames(self, names: Sequence[str]) -> list[pl.DataFrame]:
        """The tables that one block reads, their keys made to match."""
        return [self._frame(name, names).collect() for name in names]

    def features(self) -> pl.DataFrame:
        """The main table's columns, without those that play another role."""
        frame = self._frame(ROWS, ()).collect()
        return pl.DataFrame([c for c in frame if c.name not in self.competition.not_features])

    def owner_keys(self, key: str, names: Sequence[str], dtype: pl.DataType) -> pl.Series:
        """For each main row, the value that the `key` column of a block over `names` has for it."""
        children = self.competition.children(ROWS)
        read = [table for name, table in children.items() if name in names]
        child = next((t for t in read if key in (t.key, t.joins_on)), None)
        rows = self._with_lookups(ROWS)
        if child and self.competition.cutoff:
            return rows.select(pl.row_index().cast(dtype)).collect().to_series()
        name = child.joins_on if child else key
        if name not in (schema := rows.collect_schema()):
            raise UserError(f"A block's key {key} is not a column of the main table. Set its key.")
        return rows.select(as_key(pl.col(name), schema[name], dtype)).collect().to_series()

    def belonging(self, name: str) -> pl.LazyFrame:
        """The table's rows, as read, that some main row leads to."""
        own = self._scan(name)
        return own if name == ROWS else among(own, [self.keys_to(name)])

    def keys_to(self, name: str) -> pl.LazyFrame:
        """The values of the table's key that some main row leads to."""
        above = self.competition.tables[name].parent
        parent = self._joined(self.belonging(above), above, until=name)
        return parent.select(self._parent_key(parent, name))

    def _frame(self, name: str, beside: Sequence[str]) -> pl.LazyFrame:
        competition = self.competition
        frame = self._linked(name)
        children = {n: t for n, t in competition.children(name).items() if n in beside}
        keys = {
            table.joins_on: pl.row_index().cast(pl.Int64)
            if competition.cutoff
            else self._parent_key(frame, child)
            for child, table in children.items()
        }
        table = competition.tables.get(name)
        nulls = self._nulls(name, frame, {*keys, *([table.key] if table else competition.id or ())})
        if table and table.time in nulls:
            nulls[AGE] = pl.lit(None, pl.Float64)
        frame = frame.with_columns(**keys, **nulls)
        labels = () if table else (competition.target, competition.weight, competition.cv.column)
        return frame.drop(pl.selectors.by_name(*filter(None, labels), _CUTOFF, require_all=False))

    def _nulls(self, name: str, frame: pl.LazyFrame, kept: Collection[str]) -> dict[str, pl.Expr]:
        trained = {c: DTYPES[entry["type"]] for c, entry in self.schemas.get(name, {}).items()}
        dtypes = {**frame.collect_schema(), **trained}
        hidden = [column for column in self.hidden.get(name, ()) if column not in kept]
        return {column: pl.lit(None, dtypes.get(column, pl.Float64)) for column in hidden}

    def _linked(self, name: str) -> pl.LazyFrame:
        own, cutoff = self._with_lookups(name), self.competition.cutoff
        table = self.competition.tables.get(name)
        if table is None:
            return own.with_columns(pl.col(cutoff).alias(_CUTOFF)) if cutoff else own
        if table.lookup:
            return own
        parent = self._linked(table.parent)
        key = self._parent_key(parent, name)
        if not cutoff:
            own = among(own, [parent.select(key)])
            return own.with_columns((-pl.col(table.time)).alias(AGE)) if table.time else own
        # A grandchild may repeat its grandparent's key, which must be renumbered alike.
        above = self.competition.tables.get(table.parent)
        repeated = [above.key] if above and above.key in own.collect_schema() else []
        owners = parent.select(key, _CUTOFF, *repeated).with_row_index(_OWNER)
        own = own.drop(repeated).join(owners, on=table.key, maintain_order="left_right")
        own = own.with_columns(pl.col(_OWNER).cast(pl.Int64).alias(table.key)).drop(_OWNER)
        return _before_cutoff(own, table) if table.time else own

    def _with_lookups(self, name: str) -> pl.LazyFrame:
        return self._joined(self._scan(name), name)

    def _joined(self, frame: pl.LazyFrame, name: str, until: str | None = None) -> pl.LazyFrame:
        links = [t.joins_on for t in self.competition.tables.values() if t.parent == name]
        for child, table in self.competition.lookups(name).items():
            if child == until:
                break
            lookup = self._with_lookups(child)
            lookup = lookup.with_columns(**self._nulls(child, lookup, [table.key, *links]))
            keyed = frame.with_columns(self._parent_key(frame, child).alias(_OWNER))
            frame = keyed.join(
                lookup.rename({table.key: _OWNER}),
                on=_OWNER,
                how="left",
                suffix=f"_{child}",
                maintain_order="left",
            ).drop(_OWNER)
        return frame

    def _parent_key(self, parent: pl.LazyFrame, child: str) -> pl.Expr:
        table = self.competition.tables[child]
        own = parent.collect_schema()[table.joins_on]
        other = self._scan(child).collect_schema()[table.key]
        return as_key(pl.col(table.joins_on), own, other).alias(table.key)

    def _scan(self, name: str) -> pl.LazyFrame:
        frame = self.entries[name].scan()
        return frame.clear() if name in self.emptied else frame


def among(frame: pl.LazyFrame, keys: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    """The rows whose key is one of `keys`. Unlike a join, a filter spares decoding the others."""
    known = pl.concat(keys).collect().to_series()
    return frame.filter(pl.col(known.name).is_in(known.implode()))


def _before_cutoff(frame: pl.LazyFrame, table: TableSpec) -> pl.LazyFrame:
    """A row with no time may be from the future, so it goes too."""
    time, dtype = pl.col(str(table.time)), frame.collect_schema()[_CUTOFF]
    age = pl.col(_CUTOFF) - time
    if dtype.is_temporal():
        # The cast is for a file with no rows, whose columns are taken for numbers.
        age = (pl.col(_CUTOFF) - time.cast(dtype)).dt.total_seconds(fractional=True) / 86_400
    return frame.with_columns(age.alias(AGE)).filter(pl.col(AGE) >= 0)
