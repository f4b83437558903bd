"""Inferring the key by which a table joins a parent, and whether it is a look-up or a child."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import polars as pl

from foldstack.config.competition import ROWS, TableSpec
from foldstack.core.schema import ColumnSchema, Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.infer_columns import ID_NAME
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.levels import to_text
from foldstack.data.tables.names import UNNAMED, normalise_name
from foldstack.features.discovery.candidates import Candidate
from foldstack.features.keys import combine_key, simplify

KEY_NAME = re.compile(
    rf"{ID_NAME.pattern}|(?i:(nbr|code|key|[ _](no|num|number)|.{{4}}(?<![aiopuv])id)$)"
)
TIME_NAME = re.compile(
    r"(?i)(year|month|week|day|date|time|period|ts)(_?(id|num|no|block_num))?|.*time_?stamp"
)
ROW_IDS = ("id", "index")
# Columns link two tables if this share of either's values is among the other's.
MIN_OVERLAP = 0.5
NEARLY_ALL = 0.95
# A column of another name is taken for the parent's id if it has this share of those ids.
MIN_SHARE_OF_IDS = 0.3
# A table whose keys are far commoner among the test rows holds predictions or answers for them.
MIN_TRAINING_TO_TEST = 0.1
# A look-up may have a few keys twice by mistake, and many rows twice by a careless export.
MIN_DISTINCT_SHARE, MIN_DISTINCT_SHARE_WITH_COPIES = 0.99, 0.9
MIN_ENTITIES = 20
MAX_KEY_COLUMNS, MAX_COLUMNS_TRIED = 4, 7
FIRST_ROWS = 10_000


class Match(NamedTuple):
    """A table's column, and the parent's column that it may equal."""

    own: str
    parent: str


class Overlap(NamedTuple):
    """The shares of the distinct keys that are on both sides."""

    of_training: float
    of_test: float
    of_own: float

    @property
    def is_link(self) -> bool:
        is_for_training = self.of_training > MIN_TRAINING_TO_TEST * self.of_test
        return is_for_training and max(self.of_training, self.of_own) >= MIN_OVERLAP


@dataclass(frozen=True)
class Parent:
    """A table that others may join: its training rows, then any test rows, and usable columns."""

    name: str
    tables: Sequence[Table]
    schema: Schema
    ids: tuple[str, ...] = ()
    may_have_children: bool = True
    other_ids: tuple[str, ...] = ()  # These names refer to the rows of other tables in the folder.


def may_join(header: Sequence[str], name: str, parent: Parent) -> bool:
    """Return whether the header alone leaves a link possible, so that the file is worth reading."""
    is_calendar = parent.name == ROWS and any(re.search("(?i)date|day", c) for c in header)
    return is_calendar or any(_match_names(header, name, parent))


def infer_link(table: Candidate, parent: Parent) -> TableSpec | None:
    """Return the table's key and kind under this parent, or None if nothing links them."""
    linker = _Linker(table, parent)
    matches = linker.find_matches()
    by_id = [match for match in matches if match.parent in parent.ids]
    if parent.ids and len(by_id) == len(parent.ids) and linker.measure(by_id).is_link:
        return linker.as_lookup(by_id) or linker.as_child(by_id)
    for size in range(1, MAX_KEY_COLUMNS + 1):
        for key in combinations(matches[:MAX_COLUMNS_TRIED], size):
            if (spec := linker.as_lookup(key)) and linker.measure(key).is_link:
                return spec
    key_of_child = linker.choose_child_key(matches) if parent.may_have_children else []
    return linker.as_child(key_of_child) if key_of_child else None


def list_keys(rows: pl.DataFrame) -> pl.Series:
    """List the distinct keys, spelt so that those of two tables can be compared."""
    distinct = rows.drop_nulls().unique()
    return simplify(
        to_text(distinct.select(combine_key(rows.columns, rows.schema)).to_series())
    ).unique()


def name_ids(table: str) -> list[str]:
    """List the names by which other tables may refer to this one's rows."""
    return [f"{stem}_id" for stem in _name_row(table)]


def _name_row(table: str) -> list[str]:
    return [table, table.removesuffix("s"), table.removesuffix("es"), table[:-3] + "y"]


def _match_without_suffix(header: Sequence[str], table: str, parent: Parent) -> Iterator[Match]:
    """Match `seller_id`, or the `id` of sellers, to the parent's `seller`, and the reverse."""
    for name in header:
        if normalise_name(name) == "id":
            others = _name_row(table)
        elif find_column(name, parent.schema):
            continue
        else:
            others = [re.sub(r"(?i)[ _]?id$", "", name), f"{name}_id"]
        columns = (find_column(n, parent.schema) for n in others if not find_column(n, header))
        if column := next(filter(None, columns), None):
            yield Match(name, column)


def _match_names(header: Sequence[str], table: str, parent: Parent) -> Iterator[Match]:
    """Match columns of one name, `id` to the parent's `store_id`, and `loan_id` to its `id`."""
    referring = next(filter(None, (find_column(n, parent.schema) for n in name_ids(table))), None)
    main_id = parent.ids[0] if list(map(normalise_name, parent.ids)) == ["id"] else None
    parent_id = find_column("id", parent.schema) if parent.name != ROWS else None
    for name in (name for name in header if name != UNNAMED or name in parent.ids):
        if referring and normalise_name(name) == "id" and not find_column(referring, header):
            yield Match(name, referring)
        elif column := find_column(name, parent.schema):
            # Two side tables that each have an `id` number their own rows.
            if parent.name == ROWS or normalise_name(name) not in ROW_IDS:
                yield Match(name, column)
        elif main_id and KEY_NAME.search(name):
            yield Match(name, main_id)
        elif parent_id and find_column(name, name_ids(parent.name)):
            yield Match(name, parent_id)
    yield from _match_without_suffix(header, table, parent)


class _Linker:
    """One table beside one parent. It reads only the columns that they may share."""

    def __init__(self, table: Candidate, parent: Parent) -> None:
        self.table, self.parent = table, parent
        self._overlaps: dict[tuple[Match, ...], Overlap] = {}

    def find_matches(self) -> list[Match]:
        """List the columns whose values overlap too, those named like keys first."""
        schema, parent = self.table.schema, self.parent
        named = list(_match_names(list(schema), self.table.name, parent)) or self._match_calendar()
        matches = [
            match
            for match in sorted(named, key=lambda match: not self._is_named_key(match))
            if all(
                _may_be_key(s[c]) for s, c in ((schema, match.own), (parent.schema, match.parent))
            )
            if parent.name == ROWS or self._is_named_key(match) or match.own == next(iter(schema))
        ]
        matches = [m for m in matches[: 2 * MAX_COLUMNS_TRIED] if self.measure([m]).is_link]
        matches = [match for match in matches if match == self._choose_namesake(match, matches)]
        on_id = [
            m for m in matches if m.parent in parent.ids and normalise_name(m.parent) in ROW_IDS
        ]
        others = [match for match in matches if match not in on_id]
        return self._choose_for_row_id(on_id, others) + others

    def _choose_namesake(self, match: Match, matches: Sequence[Match]) -> Match:
        """Choose among one column's matches. Any small numbers are among the parent's row ids."""
        rivals = [other for other in matches if other.own == match.own]

        def is_by_chance(rival: Match) -> bool:
            if rival.parent not in self.parent.ids:
                return False
            overlap = self.measure([rival])
            is_best = all(self.measure([m]).of_own < MIN_OVERLAP for m in rivals if m != rival)
            return not is_best or min(overlap.of_training, overlap.of_own) < NEARLY_ALL

        return min(rivals, key=is_by_chance)

    def _match_calendar(self) -> list[Match]:
        own, theirs = (
            [name for name, entry in schema.items() if entry["type"] == "date"]
            for schema in (self.table.schema, self.parent.schema)
        )
        is_plain = self.parent.name == ROWS and len(own) == len(theirs) == 1
        match = [Match(own[0], theirs[0])] if is_plain else []
        return match if match and self.as_lookup(match) else []

    def _choose_for_row_id(self, on_id: list[Match], others: list[Match]) -> list[Match]:
        """Choose the column with the parent's `id`. The table's own may only count its rows."""
        same = [match for match in on_id if normalise_name(match.own) in ROW_IDS]
        if same and min((both := self.measure(same)).of_training, both.of_own) >= NEARLY_ALL:
            return same[:1]
        renamed = [
            match
            for match in on_id
            if match not in same and self.measure([match]).of_training >= self._require_share(match)
            if self.measure([match]).of_own >= NEARLY_ALL
            or self.table.schema[match.own]["type"] == "text"
        ]
        if renamed:
            return [max(renamed, key=lambda match: self.measure([match]).of_training)]
        if not same or not self._is_unique(same[0].own):
            return same[:1]
        if others and not self.measure([same[0], others[0]]).is_link:
            return []  # Rows of one id disagree, so they are not the same rows.
        return [] if self._counts_rows(same[0].own) else same[:1]

    def _require_share(self, match: Match) -> float:
        is_others = find_column(match.own, self.parent.other_ids) and not find_column(
            match.own, name_ids(self.table.name)
        )
        return NEARLY_ALL if is_others or self._counts_rows(match.own) else MIN_SHARE_OF_IDS

    def _is_unique(self, column: str) -> bool:
        return all(t.select([column]).n_unique() == t.height for t in self.table.tables)

    def _counts_rows(self, column: str) -> bool:
        values = self.table.tables[0].select([column]).to_series()
        return values.dtype.is_integer() and values[0] in (0, 1) and values.diff().eq(1).all()

    def _is_named_key(self, match: Match) -> bool:
        return match.parent in self.parent.ids or bool(KEY_NAME.search(match.own))

    def read_parent(self, key: Sequence[Match]) -> list[pl.DataFrame]:
        is_date = {match: self.table.schema[match.own]["type"] == "date" for match in key}
        typed = self.parent.tables[0].schema
        columns = [
            name_id_copy(m.parent) if is_date[m] and name_id_copy(m.parent) in typed else m.parent
            for m in key
        ]
        return [table.select(columns) for table in self.parent.tables]

    def measure(self, key: Sequence[Match]) -> Overlap:
        if tuple(key) not in self._overlaps:
            own = list_keys(self.table.select([match.own for match in key]))
            theirs = list(map(list_keys, self.read_parent(key)))
            shares = _share_in(theirs[0], own), _share_in(theirs[-1], own)
            self._overlaps[tuple(key)] = Overlap(*shares, _share_in(own, pl.concat(theirs)))
        return self._overlaps[tuple(key)]

    def as_lookup(self, key: Sequence[Match]) -> TableSpec | None:
        """Return a look-up on this key if, but for slips, each file has one row for each."""
        columns, keep_first = [match.own for match in key], False
        compared = [name for name in self.table.schema if name != UNNAMED or name in columns]
        # One further column that never varies within a key may be a child's only level.
        least = MIN_DISTINCT_SHARE_WITH_COPIES if len(compared) < len(key) + 2 else 0
        if len(compared) == len(key):
            return None  # All that it says is whether a key is there, which a count gives.
        for table in self.table.tables:
            rows = table.scan().select(pl.selectors.by_name(compared)).drop_nulls(columns)
            first = rows.head(FIRST_ROWS).unique().select(columns).collect()
            if first.n_unique() < MIN_DISTINCT_SHARE_WITH_COPIES * first.height:
                return None
            keys = rows.select(columns).collect()
            if (distinct := keys.n_unique()) == keys.height:
                continue
            records = rows.select(pl.struct(pl.all()).hash().n_unique()).collect().item()
            if distinct < least * keys.height or distinct < MIN_DISTINCT_SHARE * records:
                return None
            keep_first |= distinct < records
        if keep_first and (theirs := self.read_parent(key)[0]).height < 2 * theirs.n_unique():
            return None  # About one row for each of the parent's is a child with few events.
        return self.as_child(key).model_copy(update={"lookup": True, "keep_first": keep_first})

    def as_child(self, key: Sequence[Match]) -> TableSpec:
        own, theirs = (tuple(side) for side in zip(*key, strict=True))
        file, *test_file = (raw.name for raw in self.table.files)
        return TableSpec(
            file=file,
            test_file=next(iter(test_file), None),
            pooled=bool(test_file) and self._needs_pooling(key),
            key=own,
            parent=self.parent.name,
            parent_key=() if theirs == own else theirs,
        )

    def _needs_pooling(self, key: Sequence[Match]) -> bool:
        """Return whether the two files are one table cut elsewhere than the main files were."""
        own = [list_keys(table.select(match.own for match in key)) for table in self.table.tables]
        theirs = list(map(list_keys, self.read_parent(key)))
        # Keys that start again in the test files stand for other things there.
        if _share_in(own[0], own[1]) or (len(theirs) > 1 and _share_in(theirs[0], theirs[1])):
            return False
        return bool(_share_in(theirs[0], own[1]) or (theirs[1:] and _share_in(theirs[1], own[0])))

    def choose_child_key(self, matches: Sequence[Match]) -> list[Match]:
        """Choose the columns that say whose each row is. A time is left for the cut-off."""
        schema = self.table.schema
        times = [
            m for m in matches if schema[m.own]["type"] == "date" or TIME_NAME.fullmatch(m.own)
        ]
        if times and len(times) == len(matches) == 1 and self.parent.name == ROWS:
            return times if schema[times[0].own]["type"] == "date" else []
        keys = {m: self.read_parent([m])[0] for m in matches if m not in times}
        counts = {match: values.n_unique() for match, values in keys.items()}
        if self.parent.name != ROWS:
            return [m for m in keys if self._is_named_key(m) and counts[m] == keys[m].height][:1]
        first = next(name for name in schema if name != UNNAMED)
        named = [match for match in keys if self._is_named_key(match)] or [
            match
            for match in keys
            if match.own == first
            or (schema[match.own]["type"] == "text" and counts[match] >= MIN_ENTITIES)
        ]
        named = sorted(named, key=lambda match: -counts[match])[:MAX_KEY_COLUMNS]
        # Further columns help only if they divide the first, as a shop does a customer's orders.
        if (
            named[1:]
            and self.read_parent(named)[0].n_unique() > counts[named[0]]
            and self.measure(named).of_training >= MIN_OVERLAP
        ):
            return named
        return named[:1]


def _may_be_key(column: ColumnSchema) -> bool:
    return column["type"] != "number" and not column.get("empty") and "companion_of" not in column


def _share_in(keys: pl.Series, others: pl.Series) -> float:
    return int(keys.is_in(others.implode()).sum()) / max(len(keys), 1)
