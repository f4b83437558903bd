"""Seeded random samples and orders of rows."""

import numpy as np
import polars as pl

ROWS_PER_GATHER = 200_000


def sample_rows(count: int, max_rows: int) -> np.ndarray:
    """Return up to `max_rows` of `count` row numbers in rising order, the same ones each time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, max_rows), replace=False))


def sample_frame(frame: pl.DataFrame, max_rows: int) -> pl.DataFrame:
    """Gather the `sample_rows` a stretch at a time, since polars would copy each column whole."""
    if frame.height <= max_rows:
        return frame
    stretches, rows = np.divmod(sample_rows(frame.height, max_rows), ROWS_PER_GATHER)
    pieces = enumerate(frame.iter_slices(ROWS_PER_GATHER))
    return pl.concat([piece[rows[stretches == number]] for number, piece in pieces], rechunk=True)


def shuffle_rows(count: int, seed: int, classes: np.ndarray | None = None) -> np.ndarray:
    """Return the row numbers in random order, class by class if each row's class is given."""
    order = np.random.default_rng(seed).permutation(count)
    if classes is None:
        return order
    # NumPy sorts 16-bit integers in linear time.
    return order[np.argsort(classes[order].astype(np.int16), kind="stable")]
