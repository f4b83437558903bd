"""Statistics of one column, or of columns by rows, that ignore missing values."""

from collections.abc import Sequence

import numpy as np


def drop_missing(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return values[~missing] if missing.any() else values


def compute_quantiles(values: np.ndarray, shares: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return `np.nanquantile`'s values several times as fast, or zeros if all are missing."""
    ordered = np.sort(drop_missing(values))
    if len(ordered) == 0:
        return np.zeros(len(shares))
    places = np.asarray(shares) * (len(ordered) - 1)
    low, high = (ordered[end(places).astype(int)].astype(float) for end in (np.floor, np.ceil))
    return np.asarray(low + (high - low) * (places % 1))


def find_quantile_edges(ordered: np.ndarray, count: int) -> np.ndarray:
    """Return the values at which sorted data divides into `count` bins of equal size."""
    return ordered[len(ordered) * np.arange(1, count) // count] if len(ordered) else ordered


def assign_quantile_bins(sizes: np.ndarray, count: int) -> np.ndarray:
    """Put distinct values, given the rows of each in rising order, into bins of similar size."""
    return np.asarray((np.cumsum(sizes) - sizes) * count // max(sizes.sum(), 1))


def compute_moments(values: np.ndarray) -> tuple[float, float]:
    numbers = drop_missing(values).astype(np.float64)
    if len(numbers) == 0:
        return 0.0, 0.0
    mean = numbers.mean()
    numbers -= mean
    return float(mean), float(np.sqrt(numbers @ numbers / len(numbers)))


def standardise(values: np.ndarray, centre: float, spread: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return (values - np.float32(centre)) / np.float32(spread or 1)


def rank_values(values: np.ndarray) -> np.ndarray:
    """Return ranks from 1, with ties at their mean rank."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.where(np.isnan(distinct), np.nan, np.cumsum(counts) - (counts - 1) / 2)[codes]


def correlate(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Pearson's r of each pair, or 0, on the rows that have both, and those rows' count.

    The columns should be standardised, which keeps the sums exact enough in float32.
    """
    a, has_a = _fill_missing(first)
    b, has_b = (a, has_a) if second is first else _fill_missing(second)

    def sum_shared_rows(values: np.ndarray, has: np.ndarray | None) -> np.ndarray:
        return values.sum(axis=1, keepdims=True) if has is None else values @ has.T

    def sum_squares(values: np.ndarray, has: np.ndarray | None) -> np.ndarray:
        return np.vecdot(values, values)[:, None] if has is None else (values * values) @ has.T

    count = np.full((1, 1), a.shape[1], dtype=np.float32)
    if has_a is not None:
        count = sum_shared_rows(has_a, has_b)
    elif has_b is not None:
        count = sum_shared_rows(has_b, None).T
    sum_a, squares_a = sum_shared_rows(a, has_b), sum_squares(a, has_b)
    sum_b, squares_b = sum_shared_rows(b, has_a).T, sum_squares(b, has_a).T
    with np.errstate(all="ignore"):
        spread_a, spread_b = squares_a - sum_a**2 / count, squares_b - sum_b**2 / count
        r = (a @ b.T - sum_a * sum_b / count) / np.sqrt(spread_a * spread_b)
    varies = (spread_a > 1e-4 * squares_a) & (spread_b > 1e-4 * squares_b)
    return np.where(varies, np.clip(r, -1, 1), 0), np.broadcast_to(count, r.shape)


def _fill_missing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values with 0 for missing, and a mask of the known ones unless all are."""
    has = ~np.isnan(values)
    if has.all():
        return values, None
    # Of NaN and 0, these give 0, and they are several times as fast as `np.where`.
    return np.fmax(values, 0) + np.fmin(values, 0), has.astype(np.float32)
