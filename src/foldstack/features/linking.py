"""Linking side tables to one set of main rows, by keys and by the cut-off."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import polars as pl

from foldstack.blocks.column_names import AGE, CUTOFF, OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.spill import collect_columns
from foldstack.cache.store import digest
from foldstack.config.competition import ROWS, Competition, TableSpec
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.tables.columns import DTYPES
from foldstack.data.tables.id_values import name_id_copy
from foldstack.errors import UserError
from foldstack.features.keys import as_key, combine_key, find_respellings, keep_keys
from foldstack.features.times import TimeColumn, to_days


class ColumnOrigin(NamedTuple):
    """A column's name in its file, and the tables that it was joined through, that file's first."""

    name: str
    tables: list[str]


@dataclass(frozen=True)
class LinkedTables:
    """A main table, and the side tables cut down to the rows that belong to it.

    `hidden` columns read as null, in their types in the training `schemas`, and `emptied` tables
    have no rows. With a cut-off, rows that share a key may each see different children, so blocks
    get the parent's row number as the key, and need know nothing about time.

    Runs of format 1 are not `is_strict`: they keep rows at the cut-off, blank no date, and match
    keys only as they are spelt.
    """

    competition: Competition
    entries: Mapping[str, Table]
    hidden: Mapping[str, Sequence[str]] = field(default_factory=dict)
    emptied: Sequence[str] = ()
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    is_strict: bool = True

    def compute_key(self, name: str) -> str:
        """Return a cache key that changes with anything that changes the table as blocks get it."""
        competition = self.competition
        hidden = (self.hidden.get(name, ()), sorted(competition.not_features))
        below = [t.joins_on for t in competition.children(name).values()]
        return digest(self._digest_links(name), hidden, below, self.is_strict, code_key(__name__))

    def _digest_links(self, name: str) -> str:
        table = self.competition.tables.get(name)
        link = table and (table.link, self._digest_links(table.parent))
        return digest(self._digest_table(name), link, self.competition.cutoff)

    def _digest_table(self, name: str) -> str:
        lookups = self.competition.lookups(name)
        joined = [
            (n, t.link, self.hidden.get(n, ()), self._digest_table(n)) for n, t in lookups.items()
        ]
        return digest(self.entries[name].key, name in self.emptied, joined)

    def collect_schema(self, name: str) -> pl.Schema:
        """Return a table's columns, with those of its look-up tables."""
        # With the tables emptied and no spellings of keys to match, no rows are read.
        return (
            replace(self, emptied=list(self.entries), is_strict=False)
            .scan_joined(name)
            .collect_schema()
        )

    def trace_columns(self, name: str) -> dict[str, ColumnOrigin]:
        """Return the origin of each column of a table and of its look-up tables."""
        columns = self.entries[name].scan_empty().collect_schema()
        origins = {c: ColumnOrigin(c, [name]) for c in columns}
        for lookup, table in self.competition.lookups(name).items():
            for column, (first_name, tables) in self.trace_columns(lookup).items():
                if column not in table.key_columns:
                    joined = f"{column}_{lookup}" if column in origins else column
                    origins[joined] = ColumnOrigin(first_name, [*tables, name])
        return origins

    def describe_times(self, name: str) -> dict[str, TimeColumn]:
        """Describe each column of a table and of its look-up tables as one that may hold times."""
        origins = self.trace_columns(name)
        trained = self.schemas or {table: entry.schema for table, entry in self.entries.items()}
        schemas = {c: trained[o.tables[0]].get(o.name, {}) for c, o in origins.items()}
        local = {(origins[c].tables[0], s.get("companion_of")): c for c, s in schemas.items()}
        return {
            column: TimeColumn(column, schemas[column], local.get((origin.tables[0], origin.name)))
            for column, origin in origins.items()
            if "companion_of" not in schemas[column]
        }

    @cached_property
    def cutoff(self) -> TimeColumn:
        return self.describe_times(ROWS)[str(self.competition.cutoff)]

    def find_latest_time(self, name: str) -> pl.Expr:
        """Return the moment that must precede a cut-off for a row of a child table to count."""
        time = self.describe_times(name)[str(self.competition.tables[name].time)]
        latest = time.find_latest(self.cutoff) if self.is_strict else pl.col(time.name)
        # The cast is for a file with no rows, whose columns are taken for numbers.
        return latest.cast(DTYPES["date"]) if self.cutoff.is_date else latest

    def precedes_cutoff(self, latest: pl.Expr) -> pl.Expr:
        """Compare with the column CUTOFF. A missing time gives null, as it may be later too."""
        return latest < pl.col(CUTOFF) if self.is_strict else latest <= pl.col(CUTOFF)

    def read_frames(self, names: Sequence[str]) -> list[pl.DataFrame]:
        """Read the tables that one block takes, with their keys made to match."""
        return [self._scan_for_block(name, names).collect() for name in names]

    def scan_main(self) -> pl.LazyFrame:
        """Scan the main table, without the ids, the target and other columns with a role."""
        roles = pl.selectors.by_name(list(self.competition.not_features), require_all=False)
        return self._scan_for_block(ROWS, ()).drop(roles)

    def read_main(self) -> pl.DataFrame:
        return self.scan_main().collect()

    def read_main_columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Yield those of these columns that `scan_main` has, without holding them all."""
        wanted = self.scan_main().select(pl.selectors.by_name(names, require_all=False))
        return collect_columns(wanted, self.entries[ROWS].height)

    def read_main_keys(self, key: str, names: Sequence[str], dtype: pl.DataType) -> pl.Series:
        """Return each main row's `key` as a block that reads the tables `names` would see it."""
        children = self.competition.children(ROWS)
        read = {name: table for name, table in children.items() if name in names}
        child = next((n for n, t in read.items() if key in (t.key, t.joins_on)), None)
        rows = self.scan_joined(ROWS)
        if child and self.competition.cutoff:
            return rows.select(pl.row_index().cast(dtype)).collect().to_series()
        if child:
            rows = rows.select(self.select_parent_key(rows, child).alias(key))
        if key not in (schema := rows.collect_schema()):
            raise UserError(f"A block's key {key} is not a column of the main table. Set its key.")
        return rows.select(as_key(pl.col(key), schema[key], dtype)).collect().to_series()

    def scan_linked(self, name: str) -> pl.LazyFrame:
        """Scan the table's rows that belong to some main row, ignoring the cut-off."""
        rows = self._scan(name)
        return rows if name == ROWS else keep_keys(rows, [self.scan_keys(name)])

    def scan_keys(self, name: str) -> pl.LazyFrame:
        """Scan the values of the table's key that belong to some main row."""
        parent = self.scan_with_lookups(self.competition.tables[name].parent, until=name)
        return parent.select(self.match_key(parent, name))

    def scan_with_lookups(self, name: str, until: str = "") -> pl.LazyFrame:
        """Scan the rows of `scan_linked`, with the columns of the look-ups before `until`."""
        return self._join_lookups(self.scan_linked(name), name, until)

    def _scan_for_block(self, name: str, beside: Sequence[str]) -> pl.LazyFrame:
        competition = self.competition
        frame = self._link_to_parent(name)
        children = {n: t for n, t in competition.children(name).items() if n in beside}
        keys = {
            table.joins_on: pl.row_index().cast(pl.Int64)
            if competition.cutoff
            else self.match_key(frame, child)
            for child, table in children.items()
        }
        table = competition.tables.get(name)
        nulls = self.blank(name, frame, {*keys, *([table.key] if table else competition.id or ())})
        if table and table.time in nulls:
            nulls[AGE] = pl.lit(None, pl.Float64)
        frame = frame.with_columns(**keys, **nulls)
        roles = (*competition.label_columns, competition.weight, competition.cv.column)
        labels = () if table else roles
        return frame.drop(pl.selectors.by_name(*filter(None, labels), CUTOFF, require_all=False))

    def blank(self, name: str, frame: pl.LazyFrame, kept: Collection[str]) -> dict[str, pl.Expr]:
        """Return nulls for the table's hidden columns, but for those that are `kept`."""
        trained = {c: DTYPES[entry["type"]] for c, entry in self.schemas.get(name, {}).items()}
        dtypes = {**frame.collect_schema(), **trained}
        hidden = [column for column in self.hidden.get(name, ()) if column not in kept]
        return {column: pl.lit(None, dtypes.get(column, pl.Float64)) for column in hidden}

    def _link_to_parent(self, name: str) -> pl.LazyFrame:
        rows, cutoff = self.scan_joined(name), self.competition.cutoff
        table = self.competition.tables.get(name)
        if table is None:
            if not cutoff:
                return rows
            return self.blank_later_dates(name, rows.with_columns(pl.col(cutoff).alias(CUTOFF)))
        if table.lookup:
            return rows
        parent = self._link_to_parent(table.parent)
        key = self.match_key(parent, name)
        if not cutoff:
            rows = keep_keys(rows, [parent.select(key)])
            if not table.time:
                return rows
            age = _days_to_last(table) if self.counts_from_last(name) else -pl.col(table.time)
            return rows.with_columns(age.alias(AGE))
        # A grandchild may repeat its grandparent's key, which must be renumbered alike.
        above = self.competition.tables.get(table.parent)
        repeated = [above.key] if above and above.key in rows.collect_schema() else []
        owners = parent.select(key, CUTOFF, *repeated).with_row_index(OWNER)
        rows = rows.drop(repeated).join(owners, on=table.key, maintain_order="left_right")
        rows = rows.with_columns(pl.col(OWNER).cast(pl.Int64).alias(table.key)).drop(OWNER)
        if table.time:
            rows = rows.filter(self.precedes_cutoff(self.find_latest_time(name)))
            rows = rows.with_columns(self.measure_age(name, table.time).alias(AGE))
        return self.blank_later_dates(name, rows)

    def counts_from_last(self, name: str) -> bool:
        """Return whether a child has dates but no cut-off, so that ages end at a key's last row."""
        time = self.competition.tables[name].time
        if self.competition.cutoff or not time:
            return False
        return self.entries[name].scan_empty().collect_schema()[time] == pl.Datetime

    def measure_age(self, name: str, column: str) -> pl.Expr:
        time = self.describe_times(name)[column]
        values = time.convert(self.cutoff) if self.is_strict else pl.col(column)
        if not self.cutoff.is_date:
            return pl.col(CUTOFF) - values
        return to_days(pl.col(CUTOFF) - values.cast(DTYPES["date"]))

    def blank_later_dates(self, name: str, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Blank the side tables' dates that do not precede the cut-off, such as a later closing."""
        conditions = self.find_blanked_dates(name).items()
        return rows.with_columns(pl.when(known).then(pl.col(date)) for date, known in conditions)

    def find_blanked_dates(self, name: str) -> dict[str, pl.Expr]:
        """Return the table's dates that a cut-off may hide, each with when it does not."""
        if not self.is_strict or not self.cutoff.is_date:
            return {}
        tables, origins = self.competition.tables, self.trace_columns(name)
        keys = {c for t in self.competition.children(name).values() for c in t.parent_columns}
        keys |= {*tables[name].key_columns, tables[name].time or ""} if name in tables else set()
        blanked: dict[str, pl.Expr] = {}
        for column, time in self.describe_times(name).items():
            table = tables.get(origins[column].tables[0])
            if time.is_date and table and not table.is_timeless and column not in keys:
                is_earlier = self.precedes_cutoff(time.find_latest(self.cutoff))
                blanked |= dict.fromkeys(filter(None, (column, time.local)), is_earlier)
        return blanked

    def scan_joined(self, name: str) -> pl.LazyFrame:
        """Scan all of a table's rows, with the columns of its look-up tables."""
        return self._join_lookups(self._scan(name), name)

    def _join_lookups(self, frame: pl.LazyFrame, name: str, until: str = "") -> pl.LazyFrame:
        tables = self.competition.tables.values()
        links = [column for t in tables if t.parent == name for column in t.parent_columns]
        for child, table in self.competition.lookups(name).items():
            if child == until:
                break
            lookup = self.scan_joined(child)
            lookup = lookup.with_columns(**self.blank(child, lookup, [table.key, *links]))
            keyed = frame.with_columns(self.match_key(frame, child).alias(OWNER))
            lookup = lookup.rename({table.key: OWNER}).drop(table.key_columns, strict=False)
            joined = keyed.join(
                lookup, OWNER, how="left", suffix=f"_{child}", maintain_order="left"
            )
            frame = joined.drop(OWNER)
        return frame

    def match_key(self, parent: pl.LazyFrame, child: str) -> pl.Expr:
        """Return the parent's key in the child's type, and under the child's name for it."""
        table = self.competition.tables[child]
        key = self.select_parent_key(parent, child)
        dtype = parent.select(key).collect_schema()[table.joins_on]
        other = self._scan(child).collect_schema()[table.key]
        return as_key(key, dtype, other).alias(table.key)

    def select_parent_key(self, parent: pl.LazyFrame, child: str) -> pl.Expr:
        """Return what the child joins on, as one column of its parent's rows."""
        table, schema = self.competition.tables[child], parent.collect_schema()
        own = self.entries[child].scan_empty().collect_schema()
        # An id is read as text, so it meets a date by its typed copy.
        columns = [
            name_id_copy(name) if name_id_copy(name) in schema and own[key] == pl.Datetime else name
            for key, name in zip(table.key_columns, table.parent_columns, strict=True)
        ]
        return combine_key(columns, schema).alias(table.joins_on)

    def scan_keyed(self, name: str, is_empty: bool = False) -> pl.LazyFrame:
        """Scan a table's rows as in its file, with any composite key added as one column."""
        entry, table = self.entries[name], self.competition.tables.get(name)
        rows = entry.scan_empty() if is_empty else entry.scan()
        if table is None or not table.is_composite:
            return rows
        key = combine_key(table.key_columns, rows.collect_schema())
        return rows.with_columns(key.alias(table.key))

    def _scan(self, name: str) -> pl.LazyFrame:
        if name in self.emptied:
            return self.scan_keyed(name, is_empty=True)
        return self.respell(name, self.scan_keyed(name))

    def respell(self, name: str, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Spell the key of rows of the table `name` as its parent does."""
        table = self.competition.tables.get(name)
        if table is None or table.exact_keys or not self.is_strict:
            return frame
        if name not in self._respellings:
            keys = self.scan_keyed(name).select(table.key)
            self._respellings[name] = find_respellings(keys, self.scan_parent_keys(name))
        if not self._respellings[name]:
            return frame
        text = as_key(pl.col(table.key), frame.collect_schema()[table.key], pl.String())
        return frame.with_columns(text.replace(self._respellings[name]).alias(table.key))

    def scan_parent_keys(self, name: str) -> pl.LazyFrame:
        """Scan the column that the table joins on, in all the rows of its parent."""
        table = self.competition.tables[name]
        parent = self._scan(table.parent)
        if not set(table.parent_columns) <= set(parent.collect_schema()):
            parent = self._join_lookups(parent, table.parent, until=name)
        return parent.select(self.select_parent_key(parent, name))

    @cached_property
    def _respellings(self) -> dict[str, dict[str, str]]:
        return {}


def _days_to_last(table: TableSpec) -> pl.Expr:
    time = pl.col(str(table.time))
    return to_days(time.max().over(table.key) - time)
