"""The metrics of ranked lists, against their common definitions."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from foldstack.validation import ranking_metrics


@pytest.mark.parametrize("seed", range(4))
def test_ndcg_is_scikit_learns_with_ties_weights_useless_lists_and_any_row_order(seed):
    random = np.random.default_rng(seed)
    y, predicted = random.integers(4, size=(2, 30, 8)).astype(float)
    y[::4], weight, top = 0, random.random(30), [None, 3][seed % 2]
    group, shuffle = np.arange(240) // 8, random.permutation(240)
    flat = (values.ravel()[shuffle] for values in (y, predicted, group, weight[group]))
    assert ranking_metrics.ndcg(*flat, top) == pytest.approx(
        ndcg_score(y, predicted, k=top, sample_weight=weight)
    )


def test_mrr_and_ndcu_match_a_worked_example():
    y, group = np.array([-0.4, 0.25, 1, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 1, 2, 2])
    predicted = np.array([3.0, 2, 1, 5, 4, 7, 7])
    assert ranking_metrics.mrr(y, predicted, group) == pytest.approx((1 / 2 + 0 + 3 / 4) / 3)
    second = 1 / np.log2(3)
    first_list = (-0.4 + 0.25 * second + 0.5) / (1 + 0.25 * second - 0.2)
    assert ranking_metrics.ndcu(y, predicted, group) == pytest.approx(
        (first_list + (1 + second) / 2) / 2
    )


def average_reciprocal_rank(y, predicted, top):
    """Average over every order in which the predictions never rise."""
    if y.max() <= 0:
        return 0
    orders = [list(o) for o in permutations(range(len(y))) if all(np.diff(predicted[list(o)]) <= 0)]
    places = np.array([np.flatnonzero(y[order] > 0)[0] + 1 for order in orders])
    return np.mean((places <= (top or np.inf)) / places)


@pytest.mark.parametrize("top", [None, 1, 3])
def test_mrr_is_the_mean_over_every_order_of_the_ties(top):
    random = np.random.default_rng(0)
    group = random.permutation(np.repeat(np.arange(50), random.integers(1, 6, size=50)))
    y = random.choice([-0.4, 0, 0, 1, 5], len(group))
    predicted, weight = random.integers(3, size=len(group)).astype(float), random.random(50)
    by_list = [
        average_reciprocal_rank(y[group == g], predicted[group == g], top) for g in range(50)
    ]
    assert ranking_metrics.mrr(y, predicted, group, weight[group], top) == pytest.approx(
        np.average(by_list, weights=weight)
    )


def test_mrr_of_one_relevant_row_in_a_long_tie_is_the_mean_reciprocal_of_its_places():
    y, zeros = np.arange(20_000) == 7, np.zeros(20_000, dtype=int)
    expected = np.mean(1 / np.arange(1, 20_001))
    assert ranking_metrics.mrr(y * 1.0, zeros * 1.0, zeros) == pytest.approx(expected, rel=1e-12)
