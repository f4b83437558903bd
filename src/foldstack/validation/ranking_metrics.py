"""Metrics of ranked lists: each is a mean over the lists that hold something useful.

Rows with equal predictions share their places, so the order of a file earns nothing.
"""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
Weights = Array | None


class Ranked:
    """Rows in their lists, best predicted first."""

    def __init__(self, predicted: Array, group: Array) -> None:
        self.order = np.lexsort((-predicted, group))
        starts = np.diff(group[self.order], prepend=-1) != 0
        self.first, self.list = np.flatnonzero(starts), np.cumsum(starts) - 1
        self.place = np.arange(1, len(group) + 1) - self.first[self.list]
        self.tie = np.cumsum(starts | (np.diff(predicted[self.order], prepend=np.nan) != 0)) - 1

    def weigh_places(self, of_place: Callable[[Array], Array]) -> Array:
        """Return, for each row in `order`, the mean weight of the places that it is tied for."""
        return (np.bincount(self.tie, of_place(self.place)) / np.bincount(self.tie))[self.tie]

    def sum_discounted(self, utility: Array, top: int | None = None) -> Array:
        """Return each list's sum of utility over log2(place + 1)."""
        worth = self.weigh_places(lambda place: (place <= (top or np.inf)) / np.log2(place + 1))
        return np.add.reduceat(utility[self.order] * worth, self.first)

    def mean(self, by_list: Array, counted: Array, weight: Weights) -> float:
        """Average over the `counted` lists, each weighted by the mean of its rows' weights."""
        weights = counted.astype(np.float64)
        if weight is not None:
            weights *= np.bincount(self.list, weight[self.order]) / np.bincount(self.list)
        return float(np.average(by_list, weights=weights)) if weights.any() else np.nan


def ndcu(
    y: Array, predicted: Array, group: Array, sample_weight: Weights = None, top: int | None = None
) -> float:
    """Return discounted utility over that of the best order, for lists where that is above 0."""
    ranked, best = Ranked(predicted, group), Ranked(y, group).sum_discounted(y, top)
    counted = best > 0
    by_list = ranked.sum_discounted(y, top) / np.where(counted, best, 1)
    return ranked.mean(by_list, counted, sample_weight)


def ndcg(
    y: Array, predicted: Array, group: Array, sample_weight: Weights = None, top: int | None = None
) -> float:
    """Return the NDCG. The gain is the utility, as in scikit-learn, and 0 for one below 0."""
    return ndcu(np.maximum(y, 0), predicted, group, sample_weight, top)


def mrr(
    y: Array, predicted: Array, group: Array, sample_weight: Weights = None, top: int | None = None
) -> float:
    """Return the mean of one over the place of the first of each list's most useful rows."""
    ranked = Ranked(predicted, group)
    best = np.maximum.reduceat(y[ranked.order], ranked.first)
    worth = ranked.weigh_places(lambda place: (place <= (top or np.inf)) / place)
    reciprocal = np.maximum.reduceat(worth * (y[ranked.order] == best[ranked.list]), ranked.first)
    return ranked.mean(reciprocal, best > 0, sample_weight)


def by_utility(
    y: Array, predicted: Array, group: Array, utilities: tuple[float, ...]
) -> list[dict[str, float]]:
    """Return what the rows of each utility add to a list's discounted utility, on average."""
    ranked = Ranked(predicted, group)
    return [
        {
            "utility": utility,
            "rows": int(np.sum(y == utility)),
            "discounted": float(ranked.sum_discounted(np.where(y == utility, y, 0)).mean()),
        }
        for utility in reversed(utilities)
        if utility
    ]
