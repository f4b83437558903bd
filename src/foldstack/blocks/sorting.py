"""Sorting rows by several keys, which is quick while the first of them are whole numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

MIN_PACKED_ROWS, MAX_WHOLE = 5_000, 2**52


def sort_rows(frame: pl.DataFrame, *keys: str | pl.Expr) -> pl.DataFrame:
    """Return what `frame.sort(keys, maintain_order=True)` does.

    NumPy sorts plain integers ten times as fast as polars sorts rows. So the keys are packed into
    the high bits of integers, whose low bits number the rows.
    """
    if frame.height < MIN_PACKED_ROWS:
        return frame.sort(keys, maintain_order=True)
    row_bits, rows = frame.height.bit_length(), np.arange(frame.height)
    words, packed, free = list[np.ndarray](), 0, 0
    for codes, bits in _encode_leading_keys(frame, keys, 63 - row_bits):
        if bits > free:
            words.append(codes)
            free = 63 - row_bits - bits
        else:
            words[-1], free = words[-1] << bits | codes, free - bits
        packed += 1
    order = rows
    for word in reversed(words):
        numbered = word[order] << row_bits | rows
        numbered.sort()
        order = order[numbered & (2**row_bits - 1)]
    if packed < len(keys):
        tied = _find_ties(words, order)
        by_all_keys = pl.arg_sort_by(keys, maintain_order=True)
        order[tied] = order[tied][frame[order[tied]].select(by_all_keys).to_series().to_numpy()]
    return frame[pl.Series(order.astype(np.uint32))]


def _encode_leading_keys(
    frame: pl.DataFrame, keys: Sequence[str | pl.Expr], max_bits: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield keys as codes from 1, with 0 for null, until one has no such codes."""
    for key in keys:
        values = frame.select(key).to_series()
        if not (values.dtype.is_integer() or values.dtype.is_float()):
            return
        low, high = values.min(), values.max()
        if not (isinstance(low, int | float) and isinstance(high, int | float)):
            return
        if not -MAX_WHOLE < low <= high < MAX_WHOLE or high - low + 2 > 2**max_bits:
            return
        whole = values.cast(pl.Int64, strict=False)
        if values.dtype.is_float() and not whole.cast(values.dtype).equals(values):
            return
        codes = whole - (int(low) - 1)
        filled = codes.fill_null(0) if codes.has_nulls() else codes
        yield filled.to_numpy(), int(high - low + 1).bit_length()


def _find_ties(words: Sequence[np.ndarray], order: np.ndarray) -> np.ndarray:
    """Return the places in the order whose packed keys equal those of a neighbour."""
    is_same = np.ones(len(order) - 1, bool)
    for word in words:
        is_same &= np.diff(word[order]) == 0
    return np.flatnonzero(np.append(is_same, False) | np.append(False, is_same))
