"""Choosing a few rows whose features are computed again, and comparing their values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any, cast

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.core.arrays import split_nulls
from foldstack.core.matrix import Column
from foldstack.core.table import Table
from foldstack.errors import UserError, format_names
from foldstack.features.linking import LinkedTables
from foldstack.features.numbers import as_float

SPACED_ROWS, MAX_REFERENCE_ROWS, MAX_SEARCHED_ROWS = 32, 1000, 200_000
_NEXT = "_next"
TOLERANCE = (1e-5, 1e-7)  # Relative, then absolute.
Values = Collection[Any]  # An array or a series for each column, or None if it is gone.


def space_rows(count: int) -> np.ndarray:
    return np.arange(0, count, max(2, count // SPACED_ROWS))


def choose_reference_rows(count: int, candidates: Iterable[np.ndarray]) -> np.ndarray:
    """Choose evenly spaced rows, and then rows from each list of candidates in turn."""
    return np.sort(take_in_turn(candidates, space_rows(count)))


def take_in_turn(lists: Iterable[Iterable[int]], first: Iterable[int] = ()) -> np.ndarray:
    """Take the `first` rows, and then one from each list in turn, until there are enough."""
    taken: dict[int | None, None] = {None: None}  # A list that has ended gives None.
    for row in chain(first, chain.from_iterable(zip_longest(*lists))):
        taken[row] = None
        if len(taken) > MAX_REFERENCE_ROWS:
            break
    return np.array(list(taken)[1:], dtype=np.int64)


def cover_values(columns: Iterable[pl.Series]) -> np.ndarray:
    """List each column's extremes, and then a row of each of its levels, the rarest first."""
    return take_in_turn(map(_cover_column, columns))


def _cover_column(column: pl.Series) -> Iterator[int]:
    """Yield lazily, since among many columns no turn may be left for the levels.

    A column in which most values differ has no levels.
    """
    values = as_float(column) if column.dtype.is_float() else column
    if values.null_count() < len(values):
        yield from _find_extremes(values)
    if values.has_nulls():
        yield cast(int, values.is_null().arg_max())
    max_levels = min(len(values) // 2, MAX_REFERENCE_ROWS)
    if values.head(10 * max_levels).n_unique() <= max_levels:
        levels = values.to_frame("level").with_row_index("row").group_by("level")
        yield from levels.agg(pl.first("row"), pl.len()).sort("len", "row")["row"]


def _find_extremes(values: pl.Series) -> list[int]:
    if not values.dtype.is_float():
        return [cast(int, find()) for find in (values.arg_min, values.arg_max)]
    # Polars finds a column's ends several times as fast as it finds their places.
    numbers, is_known = split_nulls(values)
    return [int(((numbers == end) & is_known).argmax()) for end in (values.min(), values.max())]


def cover_features(features: pl.DataFrame) -> np.ndarray:
    """List the main rows that cover a block's features, which may be those of details."""
    rows = cover_values(column for column in features if column.name != OWNER)
    return features[OWNER].gather(rows).to_numpy() if OWNER in features else rows


def cover_table(tables: LinkedTables, name: str, store: Store) -> np.ndarray:
    """List the main rows that cover a table's values, by themselves or by their children."""

    def build() -> Artifacts:
        if name == ROWS:
            return {"rows": cover_values(tables.read_main())}
        return {"rows": _cover_side_table(tables, name)}

    inputs = (tables.compute_key(name), code_key(__name__))
    return np.asarray(store.entry("reference_rows", "cover", *inputs, build=build)["rows"])


def _cover_side_table(tables: LinkedTables, name: str) -> np.ndarray:
    key, rows = tables.competition.tables[name].key, _sample_side_table(tables.scan_linked(name))
    covered = cover_values(column for column in rows if column.name != key)
    keys = rows[key].gather(covered)
    while True:
        table = tables.competition.tables[name]
        parent = tables.scan_linked(table.parent).with_row_index(OWNER)
        if not set(table.parent_columns) <= set(parent.collect_schema()):
            return covered[:0]
        above = tables.competition.tables.get(table.parent)
        owners = parent.select(
            tables.match_key(parent, name), **{_NEXT: above.key if above else OWNER}
        )
        found = owners.filter(pl.col(table.key).is_in(keys.implode())).collect()
        found = found.unique(table.key, keep="first")
        keys = keys.to_frame(table.key).join(found, table.key, maintain_order="left")[_NEXT]
        if above is None:
            return keys.to_numpy()
        name = table.parent


def _sample_side_table(rows: pl.LazyFrame) -> pl.DataFrame:
    """Read a long table's first rows, and later ones that have a level of text that those lack."""
    first = rows.head(MAX_SEARCHED_ROWS).collect()
    levels = (column.unique() for column in first if column.dtype == pl.String)
    is_new = [~pl.col(c.name).is_in(c.implode()) for c in levels if len(c) <= MAX_REFERENCE_ROWS]
    if first.height < MAX_SEARCHED_ROWS or not is_new:
        return first
    later = rows.filter(pl.any_horizontal(is_new)).head(MAX_SEARCHED_ROWS)
    return pl.concat([first, later.collect()])


def select_rows(tables: LinkedTables, rows: np.ndarray, store: Store) -> LinkedTables:
    """Return these main rows, with only the rows of each side table that belong to them."""
    whole = tables.entries

    def build(name: str) -> Artifacts:
        own = pl.selectors.by_name(list(whole[name].schema))
        # A lazy gather takes half a minute on two thousand columns.
        is_main = name == ROWS
        frame = (
            whole[ROWS].read()[rows] if is_main else linked.scan_linked(name).select(own).collect()
        )
        return Table.to_artifacts(frame, whole[name].schema)

    def cache_rows(name: str, *inputs: object) -> Table:
        return Table(store.entry("reference_rows", *inputs, build=partial(build, name)))

    selected = {ROWS: cache_rows(ROWS, whole[ROWS].key, rows)}
    linked = LinkedTables(tables.competition, {**whole, **selected})
    selected |= {n: cache_rows(n, linked.compute_key(n)) for n in tables.competition.tables}
    return replace(tables, entries=selected)


def find_changed_features(
    before: pl.DataFrame, after: pl.DataFrame, names: Sequence[str]
) -> list[str]:
    """List the features that differ between two outputs of a block for the same main rows."""
    if OWNER in before:
        # A row's details come in no fixed order.
        order = [OWNER, *(name for name in names if name in after)]
        before, after = (frame.sort([frame[name] for name in order]) for frame in (before, after))

    def is_same(old: pl.Series, new: pl.Series | None) -> bool:
        if new is None or len(old) != len(new):
            return False
        if old.dtype.is_float() and new.dtype.is_float():
            return _is_close(old.to_numpy(), new.to_numpy(), TOLERANCE)
        return old.equals(new) or old.null_count() == new.null_count() == len(old)

    return [n for n in names if not is_same(before[n], after.get_column(n, default=None))]


def check_same_features(
    run: str,
    columns: Sequence[Column],
    stored: Values,
    current: Values,
    tolerance: tuple[float, float] = TOLERANCE,
) -> None:
    """Refuse to go on if the reference rows' features differ from those that a run stored."""
    if changed := find_changed_columns(columns, stored, current, tolerance):
        raise UserError(
            f"The code of {changed[0].source} has changed since the run {run} was trained, or a "
            f"file or variable that it reads has: {format_names(c.name for c in changed)} would "
            "not mean what it did. Restore what changed, or train again."
        )


def find_changed_columns(
    columns: Sequence[Column],
    before: Values,
    after: Values,
    tolerance: tuple[float, float] = TOLERANCE,
) -> list[Column]:
    if len(before) != len(after):
        return list(columns)
    pairs = zip(columns, map(np.asarray, before), map(np.asarray, after), strict=True)
    return [column for column, old, new in pairs if not _is_close(old, new, tolerance)]


def _is_close(old: np.ndarray, new: np.ndarray, tolerance: tuple[float, float]) -> bool:
    if old.shape != new.shape or not old.dtype.kind == new.dtype.kind == "f":
        return old.dtype == new.dtype and np.array_equal(old, new)
    # Comparing bytes first is far quicker over thousands of columns.
    return old.tobytes() == new.tobytes() or np.allclose(old, new, *tolerance, equal_nan=True)
