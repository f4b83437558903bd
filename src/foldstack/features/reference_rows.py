"""Choosing a few rows whose features are computed again, and comparing their values."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.core.matrix import Column
from foldstack.core.table import Table
from foldstack.errors import UserError, format_names
from foldstack.features.linking import LinkedTables

SPACED_ROWS, MAX_REFERENCE_ROWS = 32, 1000
TOLERANCE = (1e-5, 1e-7)  # Relative, then absolute.
Values = Collection[Any]  # An array or a series for each column, or None if it is gone.


def space_rows(count: int) -> np.ndarray:
    return np.arange(0, count, max(2, count // SPACED_ROWS))


def choose_reference_rows(count: int, candidates: Iterable[np.ndarray]) -> np.ndarray:
    """Choose evenly spaced rows, and then rows from each list of candidates in turn."""
    lists = [rows.astype(np.int64) for rows in (space_rows(count), *candidates)]
    turns = np.concatenate([np.zeros(len(lists[0])), *(np.arange(len(rows)) for rows in lists[1:])])
    rows = pl.Series(np.concatenate(lists)[np.argsort(turns, kind="stable")])
    return rows.unique(maintain_order=True).head(MAX_REFERENCE_ROWS).sort().to_numpy()


def cover_values(columns: Iterable[pl.Series]) -> Iterator[np.ndarray]:
    """Yield for each column the rows of its extremes, and then one of each level, rarest first.

    A column in which most values differ has no levels.
    """
    for column in columns:
        values = column.fill_nan(None) if column.dtype.is_float() else column
        found = [values.arg_min(), values.arg_max()] if values.null_count() < len(values) else []
        rows = [row for row in found if row is not None] + values.is_null().arg_true()[:1].to_list()
        max_levels = min(len(values) // 2, MAX_REFERENCE_ROWS)
        if values.head(10 * max_levels).n_unique() <= max_levels:
            levels = values.to_frame("level").with_row_index("row").group_by("level")
            rarest = levels.agg(pl.first("row"), pl.len()).sort("len", "row")
            rows += rarest["row"].head(MAX_REFERENCE_ROWS).to_list()
        yield np.array(rows, dtype=np.int64)


def cover_features(features: pl.DataFrame) -> Iterator[np.ndarray]:
    """Yield the main rows that cover a block's features, which may be those of details."""
    for rows in cover_values(column for column in features if column.name != OWNER):
        yield features[OWNER].gather(rows).to_numpy() if OWNER in features else rows


def cover_tables(tables: LinkedTables, names: Iterable[str] = (ROWS,)) -> Iterator[np.ndarray]:
    """Yield the main rows that cover these tables' values, by themselves or by their children."""
    competition = tables.competition
    for name in dict.fromkeys(names):
        if name == ROWS:
            yield from cover_values(tables.read_main())
            continue
        frame = tables.scan_linked(name).collect()
        covered = choose_reference_rows(0, cover_values(frame.drop(competition.tables[name].key)))
        frame = frame[covered]
        while table := competition.tables.get(name):
            keys, child, name = frame[table.key], name, table.parent
            parent = tables.scan_linked(name).with_row_index(OWNER)
            if not set(table.parent_columns) <= set(parent.collect_schema()):
                break
            key = tables.match_key(parent, child)
            frame = parent.filter(key.is_in(keys.implode()) & key.is_first_distinct()).collect()
            if name == ROWS:
                yield frame[OWNER].to_numpy()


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
