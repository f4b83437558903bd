"""What a target's values show of its limits and its spacing."""

import math

import numpy as np

Bounds = tuple[float | None, float | None]

MIN_PILE_ROWS, MIN_PILE_SHARE = 10, 0.02
MAX_RATINGS = 11
# Shares end at 1 and percentages at 100. A target has such a limit if it comes this near to it.
NATURAL_LIMITS = {1.0: 0.9, 100.0: 98.0}
# A share is never predicted nearer to 0 or 1 than this part of the way from there to the mean.
SHARE_MARGIN = 1e-3
RANK_STEPS = 100
RECENT_SHARE = 0.25
SMALL_QUANTILE = 0.02


def find_bounds(y: np.ndarray) -> Bounds:
    """Return the limits that the target evidently has."""
    distinct = len(np.unique(y))
    if distinct <= MAX_RATINGS and len(y) >= MIN_PILE_ROWS * distinct:
        return float(y.min()), float(y.max())
    low = _find_upper_bound(-y)
    return None if low is None else 0.0 - low, _find_upper_bound(y)


def _find_upper_bound(y: np.ndarray) -> float | None:
    """Return a highest value that rows pile up at, or else 0, 1 or 100 if the target ends there."""
    low, high = float(y.min()), float(y.max())
    if np.sum(y == high) >= max(MIN_PILE_ROWS, MIN_PILE_SHARE * len(y)):
        return high
    if high <= 0:
        return 0.0
    limits = NATURAL_LIMITS.items()
    return next((limit for limit, near in limits if near <= high <= limit and low >= -limit), None)


def drop_recent_bounds(bounds: Bounds, y: np.ndarray, time: np.ndarray) -> Bounds:
    """Drop a limit that only the latest rows come to, since a trend may go on past it.

    A target keeps its sign, and a natural limit that rows pile up at.
    """
    earlier, (low, high) = y[time <= np.quantile(time, 1 - RECENT_SHARE)], bounds

    def is_passable(limit: float, extreme: float) -> bool:
        is_natural_pile = abs(limit) in NATURAL_LIMITS and np.sum(y == limit) >= MIN_PILE_ROWS
        return extreme not in earlier and not is_natural_pile

    if low and is_passable(low, y.min()):
        low = 0.0 if low > 0 else None
    if high and is_passable(high, y.max()):
        high = 0.0 if high < 0 else None
    return low, high


def find_share_bounds(y: np.ndarray) -> Bounds:
    """Return limits just inside 0 and 1, where log loss would be infinite."""
    mean = float(y.mean())
    return _round_down(SHARE_MARGIN * mean), 1 - _round_down(SHARE_MARGIN * (1 - mean))


def find_percentiles(y: np.ndarray) -> tuple[float, ...]:
    return tuple(np.quantile(y, np.linspace(0, 1, RANK_STEPS + 1), method="nearest").tolist())


def tabulate_ranks(percentiles: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct percentiles, and the mean rank of each, between 0 and 1."""
    values, counts = np.unique(percentiles, return_counts=True)
    return values, (np.cumsum(counts) - counts / 2) / len(percentiles)


def find_small_size(y: np.ndarray) -> float:
    """Return a power of ten that nearly all the target's values reach, apart from its zeros."""
    return _round_down(float(np.quantile(np.abs(y[y != 0]), SMALL_QUANTILE)))


def _round_down(size: float) -> float:
    return float(10.0 ** math.floor(math.log10(size)))
