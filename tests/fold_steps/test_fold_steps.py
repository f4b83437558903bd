from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import TargetEncoder

from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.group_statistics import GroupStatistics
from foldstack.fold_steps.neighbours import NeighbourLabels
from foldstack.fold_steps.row_model import RowModel
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context
from matrices import sample

CONTEXT = Context(600)
TRAIN, NEW = np.arange(400), np.arange(400, 600)


def fitted(step, task="binary"):
    """The matrix, the labels, and the step's features for the training rows and for new ones."""
    matrix, labels = sample(task)
    state, trained = step.fit(View(matrix, TRAIN), labels.take(TRAIN), CONTEXT)
    return matrix, labels, trained, step.transform(View(matrix, NEW), state, CONTEXT)


@pytest.mark.parametrize("task", ["binary", "l2", "multiclass"])
def test_target_encoding_of_new_rows_is_scikit_learns(task):
    matrix, labels, _, new = fitted(TargetEncoding(["shop"], prior_rows=5), task)
    shop = matrix.values[:, -1:]
    assert set(shop[NEW, 0]) - set(shop[TRAIN, 0])
    reference = TargetEncoder(smooth=5, target_type="continuous" if task == "l2" else task)
    expected = reference.fit(shop[TRAIN], labels.y[TRAIN]).transform(shop[NEW])
    np.testing.assert_allclose(np.column_stack([new[n] for n in sorted(new)]), expected, rtol=1e-5)


def test_target_encoding_within_a_group_never_uses_that_groups_labels():
    matrix, labels = sample()
    grouped = replace(labels, group=matrix.values[:, -1].astype(int))
    _, trained = TargetEncoding(["shop"]).fit(View.of(matrix), grouped, CONTEXT)
    fold = replace(labels, group=View.of(matrix)["shop"]).partition(10, seed=0)
    prior = np.array([labels.y[fold != number].mean() for number in range(10)])
    np.testing.assert_allclose(trained["mean_label_by_shop"], prior[fold], rtol=1e-6)


def test_group_statistics_leave_a_training_row_out():
    matrix, _, trained, new = fitted(GroupStatistics([["city", "shop"]], ["noise"]))
    frame = pd.DataFrame(matrix.values, columns=[column.name for column in matrix.columns])
    for rows, features in ((TRAIN, trained), (NEW, new)):
        for position, row in enumerate(rows[:60]):
            others = frame.loc[TRAIN].drop(row, errors="ignore")
            peers = others[(others.city == frame.city[row]) & (others.shop == frame.shop[row])]
            expected = [len(peers), peers.noise.mean(), frame.noise[row] - peers.noise.mean()]
            actual = [values[position] for values in features.values()]
            np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_the_neighbours_mean_label_follows_a_plain_nearest_neighbour_model():
    matrix, labels, _, new = fitted(NeighbourLabels(["x", "z"], count=15))
    points = matrix.values[:, :2]
    expected = KNeighborsRegressor(15).fit(points[TRAIN], labels.y[TRAIN]).predict(points[NEW])
    assert np.corrcoef(*new.values(), expected)[0, 1] > 0.99


@pytest.mark.parametrize("decimals", [0, 6], ids=["repeated points", "distinct points"])
def test_bundled_neighbours_follow_exact_ones_and_hide_a_rows_own_label(decimals, monkeypatch):
    random = np.random.default_rng(0)
    points = random.normal(size=(6000, 2)).round(decimals).astype(np.float32)
    y = (random.random(6000) < 0.5 + 0.4 * np.sin(2 * points[:, 0])).astype(int)
    matrix, labels = Matrix(points, (Column("x", ""), Column("z", ""))), sample()[1]
    train, new = View(matrix, np.arange(5000)), View(matrix, np.arange(5000, 6000))
    step, group = NeighbourLabels(["x", "z"], count=200), np.arange(5000)

    def features(y):
        state, trained = step.fit(train, Labels(labels.task, y[:5000], group=group), CONTEXT)
        (trained,), (others,) = trained.values(), step.transform(new, state, CONTEXT).values()
        return trained, others, len(state["points"])

    *exact, stored = features(y)
    monkeypatch.setattr("foldstack.fold_steps.neighbours.MAX_EXACT_PAIRS", 0)
    *bundled, fewer = features(y)
    assert fewer < stored / 3
    for first, other in zip(exact, bundled, strict=True):
        assert np.abs(first - other).mean() < 0.02
    y[0] = 1 - y[0]
    flipped = features(y)[0]
    assert flipped[0] == bundled[0][0]
    assert (flipped != bundled[0]).any()


def test_a_row_model_finds_the_signal_in_child_rows_and_leaves_the_childless_missing():
    matrix, labels, trained, new = fitted(RowModel("loans"))
    has_loans = np.isin(np.arange(600), matrix.details["loans"].owner)
    for rows, features in ((TRAIN, trained), (NEW, new)):
        mean, known = features["loans_score_mean"], has_loans[rows]
        assert np.array_equal(np.isnan(mean), ~known)
        assert roc_auc_score(labels.y[rows][known], mean[known]) > 0.85
        assert (features["loans_score_min"][known] <= mean[known] + 1e-9).all()
        assert (features["loans_score_max"][known] >= mean[known] - 1e-9).all()


@pytest.mark.parametrize(
    "step",
    [
        TargetEncoding(["gone"]),
        GroupStatistics(["gone"]),
        NeighbourLabels(["gone"]),
        RowModel("gone"),
    ],
)
def test_a_step_whose_inputs_were_excluded_makes_nothing(step):
    matrix, labels = sample()
    assert step.fit(View.of(matrix), labels, CONTEXT)[1] == {}
