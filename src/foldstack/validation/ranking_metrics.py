"""Metrics of ranked lists, each a mean over the lists.

Tied rows score the mean over all their orders, so the order of a file earns nothing.
"""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
Weights = Array | None


class Ranked:
    """Rows in their lists, best predicted first."""

    def __init__(self, predicted: Array, group: Array) -> None:
        # Two plain sorts are several times as fast as np.lexsort.
        by_value, rows = np.argsort(-predicted), len(group)
        in_lists = np.sort(group[by_value].astype(np.int64) * rows + np.arange(rows))
        self.order = by_value[in_lists % max(rows, 1)]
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
    ranked = Ranked(predicted, group)
    return ranked.mean(*_compare_with_best(ranked, y, group, top), sample_weight)


def ndcg(
    y: Array, predicted: Array, group: Array, sample_weight: Weights = None, top: int | None = None
) -> float:
    """Return scikit-learn's NDCG, in which a list with no gain scores 0.

    The gain is the utility, or 0 for one below 0.
    """
    ranked = Ranked(predicted, group)
    by_list, has_gain = _compare_with_best(ranked, np.maximum(y, 0), group, top)
    return ranked.mean(by_list, np.ones_like(has_gain), sample_weight)


def mrr(
    y: Array, predicted: Array, group: Array, sample_weight: Weights = None, top: int | None = None
) -> float:
    """Return one over the place of a list's first row of utility above 0, or 0 for none."""
    ranked = Ranked(predicted, group)
    probabilities = _locate_first(ranked, y[ranked.order] > 0)
    worth = (ranked.place <= (top or np.inf)) / ranked.place
    by_list = np.add.reduceat(probabilities * worth, ranked.first)
    return ranked.mean(by_list, np.ones_like(by_list), sample_weight)


def _compare_with_best(
    ranked: Ranked, y: Array, group: Array, top: int | None
) -> tuple[Array, Array]:
    """Return each list's share of the best order's discounted utility, and if that is above 0."""
    best = Ranked(y, group).sum_discounted(y, top)
    return ranked.sum_discounted(y, top) / np.where(best > 0, best, 1), best > 0


def _locate_first(ranked: Ranked, is_relevant: Array) -> Array:
    """Return the probability that each place holds its list's first relevant row."""
    from scipy.special import gammaln

    sizes, counts = np.bincount(ranked.tie), np.bincount(ranked.tie, is_relevant)
    first_tie = np.minimum.reduceat(np.where(is_relevant, ranked.tie, len(sizes)), ranked.first)
    rows = np.flatnonzero(ranked.tie == first_tie[ranked.list])
    tie = ranked.tie[rows]
    # Of n tied rows with k relevant, the other k - 1 must be among the rows that come later.
    n, k, later = sizes[tie], counts[tie], np.cumsum(sizes)[tie] - rows - 1
    ways = gammaln(later + 1) - gammaln(np.maximum(later - k + 2, 0))
    probabilities = np.zeros(len(is_relevant))
    probabilities[rows] = k / n * np.exp(ways - (gammaln(n) - gammaln(n - k + 1)))
    return probabilities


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
