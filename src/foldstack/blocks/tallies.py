"""Counts, sums, extremes and spreads of one column within numbered groups.

With many small groups, a compiled loop is several times as fast as polars' group_by, and needs no
sort. It adds a group's rows in their order, so no value depends on threads or on other groups.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from foldstack.core.arrays import split_nulls
from foldstack.system.compiling import compile_kernel

# A chunk is small enough to stay in the processor's cache, and to number its rows in 16 bits.
ROWS_PER_CHUNK = 2**16
COUNT, SUM, MIN, MAX = range(4)


class Rows:
    """The rows that are `inside` a slice, or all of them, numbered within each chunk."""

    def __init__(self, inside: pl.Series | None, height: int) -> None:
        starts = range(0, height, ROWS_PER_CHUNK)
        if inside is None:
            whole = np.arange(min(height, ROWS_PER_CHUNK), dtype=np.uint16)
            self.by_chunk = [whole[: height - start] for start in starts]
        else:
            flags = inside.fill_null(False).to_numpy()
            chunks = (flags[start : start + ROWS_PER_CHUNK] for start in starts)
            self.by_chunk = [np.flatnonzero(chunk).astype(np.uint16) for chunk in chunks]


def tally(
    column: pl.Series, groups: np.ndarray, size: int, slices: Sequence[tuple[Rows, Collection[str]]]
) -> list[dict[str, pl.Series]]:
    """Return each slice's named statistics, which skip nulls. The `groups` are below `size`."""
    tables = [_start_table(size) for _ in slices]
    for number, chunk in enumerate(_read_chunks(column, groups)):
        for table, (rows, _) in zip(tables, slices, strict=True):
            _add_rows(table, rows.by_chunk[number], *chunk)
    # A rounded mean would give equal values a tiny spread, which trees would split on.
    spreads = {
        place: (np.clip(_divide(table[:, SUM], table[:, COUNT]), *table.T[MIN:]), np.zeros(size))
        for place, table in enumerate(tables)
        if {"var", "std"}.intersection(slices[place][1])
    }
    for number, chunk in enumerate(_read_chunks(column, groups) if spreads else ()):
        for place, spread in spreads.items():
            _add_squares(*spread, slices[place][0].by_chunk[number], *chunk)

    squares = {place: spread[1] for place, spread in spreads.items()}
    return [
        {name: compute_statistic(name, tables[place], squares.get(place)) for name in names}
        for place, (_, names) in enumerate(slices)
    ]


def compute_statistic(name: str, table: np.ndarray, squares: np.ndarray | None) -> pl.Series:
    """`table` has each group's COUNT, SUM, MIN and MAX. The `squares` are around its mean."""
    if name == "count":
        return pl.Series(table[:, COUNT].astype(np.int64))
    if name == "mean":
        values = _divide(table[:, SUM], table[:, COUNT])
    elif name in ("var", "std"):
        assert squares is not None
        values = _divide(squares, np.maximum(table[:, COUNT] - 1, 0))
        values = np.sqrt(values) if name == "std" else values
    else:
        values = _take_filled(table, {"sum": SUM, "min": MIN, "max": MAX}[name])
    return pl.Series(values, nan_to_null=True)


def _read_chunks(column: pl.Series, groups: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield the rows' groups, their values, and which of those are known."""
    for start in range(0, len(column), ROWS_PER_CHUNK):
        values, is_known = split_nulls(column.slice(start, ROWS_PER_CHUNK))
        yield groups[start : start + ROWS_PER_CHUNK], values.astype(np.float64), is_known


def _divide(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(totals / counts)


@compile_kernel()
def _start_table(size: int) -> np.ndarray:
    table = np.empty((size, 4))
    for group in range(size):
        table[group, COUNT] = table[group, SUM] = 0
        table[group, MIN], table[group, MAX] = np.inf, -np.inf
    return table


@compile_kernel()
def _add_rows(
    table: np.ndarray, rows: np.ndarray, groups: np.ndarray, values: np.ndarray,
    is_known: np.ndarray,
) -> None:  # fmt: skip
    """Keep a group's totals in registers for as long as its rows follow each other."""
    place = 0
    while place < len(rows):
        group = groups[rows[place]]
        count, total = table[group, COUNT], table[group, SUM]
        low, high = table[group, MIN], table[group, MAX]
        while place < len(rows) and groups[rows[np.uintp(place)]] == group:
            row = rows[np.uintp(place)]
            if is_known[row]:
                value = values[row]
                count, total = count + 1, total + value
                low, high = value if value < low else low, value if value > high else high
                if value != value:
                    low = high = value
            place += 1
        table[group, COUNT], table[group, SUM] = count, total
        table[group, MIN], table[group, MAX] = low, high


@compile_kernel()
def _add_squares(
    centres: np.ndarray, squares: np.ndarray, rows: np.ndarray, groups: np.ndarray,
    values: np.ndarray, is_known: np.ndarray,
) -> None:  # fmt: skip
    for row in rows:
        gap = values[row] - centres[groups[row]]
        squares[groups[row]] += gap * gap if is_known[row] else 0.0


@compile_kernel()
def _take_filled(table: np.ndarray, column: int) -> np.ndarray:
    values = np.empty(len(table))
    for group in range(len(table)):
        values[group] = table[group, column] if table[group, COUNT] else np.nan
    return values
