"""Candidate cuts and special values of a number, found without the labels.

Every function takes the values that are not missing, in ascending order.
"""

import numpy as np

from foldstack.core.column_statistics import find_quantile_edges

MIN_REPEATS, MIN_REPEATED_SHARE = 10, 0.001
CANDIDATES_AT_EACH_END = 3
TAIL = 0.005
MIN_GAP, MAX_FAMILY_GAP = 3, 0.05
MANY_VALUES = 10
# Powers of ten up to 1e22 are exact, so a decimal made with one is the float that its text gives.
EXACT_POWERS = 22


def find_special_values(ordered: np.ndarray, min_rows: float | None = None) -> list[float]:
    """Return repeated values that lie far from the rest, such as 365243 days or an age of -1."""
    min_rows = min_rows or max(MIN_REPEATS, MIN_REPEATED_SHARE * len(ordered))
    special = []
    for sign in (1, -1):
        rest = ordered if sign == 1 else -ordered[::-1]
        end = len(rest)
        for _ in range(CANDIDATES_AT_EACH_END):
            if end == 0:
                break
            start = int(np.searchsorted(rest, value := rest[end - 1]))
            repeated = end - start >= min_rows
            if repeated and start and _is_isolated(value, end - start, rest[:start], sign):
                special.append(float(sign * value) + 0.0)
            elif repeated:
                break
            end = start
    return sorted(set(special))


def _is_isolated(value: float, repeats: int, below: np.ndarray, sign: int) -> bool:
    # Codes come in families, such as 997, 998 and 999, which must not hide each other.
    middle = below[len(below) // 2]
    for _ in range(CANDIDATES_AT_EACH_END - 1):
        if value - below[-1] < MAX_FAMILY_GAP * (value - middle):
            below = below[: np.searchsorted(below, below[-1])]
    tail = int(TAIL * len(below))
    low, high = below[tail], below[-1 - tail]
    is_only_negative = sign == -1 and value > 0 >= below[-1]
    if is_only_negative and np.count_nonzero(np.diff(below)) >= MANY_VALUES:
        return True
    # A round value in a long tail has others near it.
    nearby = len(below) - np.searchsorted(below, (high + value) / 2)
    return bool(high > low and value - high > MIN_GAP * (high - low) and nearby < repeats / 4)


def find_quantile_cuts(ordered: np.ndarray, count: int, leeway: float = 0) -> np.ndarray:
    """Return cuts into about equal bins, and on both sides of a value that fills half a bin.

    A cut may move by `leeway` of a bin to be a rounder number.
    """
    size = len(ordered)
    if size < 2:
        return np.empty(0)
    if len(places := np.flatnonzero(ordered[1:] != ordered[:-1]) + 1) >= count:
        values = find_quantile_edges(ordered, count)
        first, after = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
        places = np.union1d(first, after[after - first > max(1, size / count / 2)])
        places = places[(places > 0) & (places < size)]
    reach = int(leeway * size / count)
    low, high = np.maximum(places - 1 - reach, 0), np.minimum(places + reach, size - 1)
    return np.unique(find_roundest(ordered[low], ordered[high]))


def find_even_cuts(ordered: np.ndarray, count: int) -> np.ndarray:
    if len(ordered) == 0 or ordered[0] == ordered[-1]:
        return np.empty(0)
    cuts = np.linspace(ordered[0], ordered[-1], count + 1)[1:-1]
    return np.unique([float(f"{cut:.12g}") for cut in cuts])


def find_roundest(above: np.ndarray, up_to: np.ndarray) -> np.ndarray:
    """Return for each pair a number between them with the fewest digits."""
    powers = np.arange(EXACT_POWERS, -EXACT_POWERS - 1, -1)[:, None]
    times, over = 10.0 ** np.maximum(powers, 0), 10.0 ** np.maximum(-powers, 0)
    with np.errstate(over="ignore"):
        steps = np.rint(up_to * over / times)
        nearest, lower = steps * times / over, (steps - 1) * times / over
    tried = np.vstack([np.where(nearest <= up_to, nearest, lower), up_to])
    fits = (tried > above) & (tried <= up_to)
    return np.asarray(tried[fits.argmax(axis=0), np.arange(len(up_to))] + 0.0)
