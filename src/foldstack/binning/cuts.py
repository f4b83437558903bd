"""Candidate cuts of a number, found without the labels.

Every function takes the values that are not missing, in ascending order.
"""

import numpy as np

from foldstack.core.column_statistics import find_quantile_edges

# Powers of ten up to 1e22 are exact, so a decimal made with one is the float that its text gives.
EXACT_POWERS = 22


def replace_infinity(ordered: np.ndarray) -> np.ndarray:
    """Put infinite values just beyond the others, so that a finite cut can set them apart."""
    finite = take_finite(ordered)
    if len(finite) == len(ordered):
        return ordered
    low, high = finite[[0, -1]] if len(finite) else (0.0, 0.0)
    margin, limit = max(abs(low), abs(high)) or 1.0, np.finfo(float).max
    with np.errstate(over="ignore"):
        return np.asarray(ordered.clip(max(low - margin, -limit), min(high + margin, limit)))


def take_finite(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.searchsorted(ordered, -np.inf, "right") : np.searchsorted(ordered, np.inf)]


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
