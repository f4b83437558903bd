"""Quick ways to read a series as NumPy arrays, and to copy between rows and columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

CELLS_PER_COPY = 50_000
ARROW_NUMBERS: dict[object, type] = {
    pl.Float64: np.float64,
    pl.Float32: np.float32,
    pl.Int64: np.int64,
    pl.Int8: np.int8,
    pl.UInt32: np.uint32,
}


def split_nulls(column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, which may be anything where they are null, and which of them are known.

    Arrow's buffers are read as they lie. Polars would take ten times as long over nulls and flags.
    """
    if not (column.dtype == pl.Boolean or column.dtype.base_type() in ARROW_NUMBERS):
        column = column.cast(pl.Float64)
    if column.dtype != pl.Boolean and not column.has_nulls():  # This spares importing pyarrow.
        return column.to_numpy(), np.ones(len(column), bool)
    array = column.rechunk().to_arrow()
    validity, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))

    def unpack(bitmap: Any) -> np.ndarray:
        first, skipped = divmod(span.start, 8)
        packed = np.frombuffer(bitmap, np.uint8)[first:]
        flags = np.unpackbits(packed, count=skipped + len(array), bitorder="little")
        return flags[skipped:].view(bool)

    is_known = unpack(validity) if array.null_count else np.ones(len(array), bool)
    if column.dtype == pl.Boolean:
        return unpack(data), is_known
    return np.frombuffer(data, ARROW_NUMBERS[column.dtype.base_type()])[span], is_known


def transpose(values: np.ndarray) -> np.ndarray:
    """Return a C-ordered copy of `values.T`, made in pieces that stay in the processor's cache."""
    turned = np.empty(values.shape[::-1], values.dtype)
    source, target = (values, turned.T) if len(values) >= len(turned) else (values.T, turned)
    size = CELLS_PER_COPY // max(source.shape[1], 1) + 16
    for start in range(0, len(source), size):
        target[start : start + size] = source[start : start + size]
    return turned


def find_stretches(places: Sequence[int]) -> list[tuple[int, int]]:
    """Return the start and end of each stretch of consecutive places, in the order given."""
    stretches: list[tuple[int, int]] = []
    for place in places:
        start = stretches.pop()[0] if stretches and stretches[-1][1] == place else place
        stretches.append((start, place + 1))
    return stretches
