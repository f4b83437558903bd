"""Flipping a row's label must leave that row's features alone, in every shipped fold step.

A leave-one-out mean passes that by construction, and still leaks: within a level, the rows of one
class all get a lower value than those of the other. So the row's whole inner fold must stay the
same, which is what makes its features independent of its labels.

Stratified inner folds are dealt by class, so a flip deals them anew and moves every feature.
The rows here are therefore each a group of their own, whose folds do not depend on the labels.
`test_leaks.py` shows that features from stratified folds say nothing about random labels.
"""

from dataclasses import replace

import numpy as np
import pytest

from foldstack.cache.recipe import Recipe
from foldstack.core.matrix import View
from foldstack.fold_steps import likeness
from foldstack.fold_steps.contract import as_matrix
from foldstack.fold_steps.generated import Generated
from foldstack.learners.contract import Context
from foldstack.learners.kernel_ridge import KernelRidge
from foldstack.training.cross_validate import Training
from matrices import dataset, find_shipped_steps, model, sample, workspace

STEPS = {name: step for name, step in find_shipped_steps().items() if hasattr(step(), "transform")}
del STEPS["Hide"]  # It drops the columns that it is told to, and makes no feature.
RIDGE = STEPS["RidgeEstimate"]
VARIANTS = {"RidgeEstimate of the log": Recipe(RIDGE.target, RIDGE.arguments | {"log": True})}
# These make no features. All of a fold's training labels choose the columns that they keep.
SELECTORS = {
    "Correlation", "Forward", "IVSelection", "Lasso", "NullImportance", "Redundancy",
    "TreeImportance", "Variance",
}  # fmt: skip
# Of these, one needs two classes, and the other cuts an amount at its own quantiles.
ONLY_CLASSES = {"WOE", "Likeness"}
# Lags are earlier rows' labels, in any inner fold. tests/forecasting checks where they stop.
READS_THE_PAST = {"Forecast"}
# Rows that share one of this many inner folds also share one of 2, 3, 5 or 10.
FINEST_FOLDS = 30


def make_rows(task):
    matrix, labels = sample(task)
    # Every row gets a word, since only rows with words are dealt into WordEncoding's folds.
    words = matrix.details["words"]
    owner = np.arange(len(words)) % len(matrix)
    matrix = replace(matrix, details={**matrix.details, "words": replace(words, owner=owner)})
    return matrix, replace(labels, group=np.arange(len(labels)))


def flip(labels, row):
    y = labels.y.copy()
    y[row] = 3 * y.max() if labels.task.kind == "regression" else 1 - y[row]
    return replace(labels, y=y)


def fit_features(step, matrix, labels):
    _, features = step.fit(View.of(matrix), labels, Context(len(labels)))
    return as_matrix(features, sorted(features), len(labels))


def find_changed_rows(step, task):
    """Flip one label. Return that row, its inner fold, and the rows whose features changed."""
    matrix, labels = make_rows(task)
    before = fit_features(step, matrix, labels)
    assert before.shape[1] > 0
    # The row with the highest value is the one that any clipping would move.
    row = int(np.nanargmax(before[:, 0]))
    after = fit_features(step, matrix, flip(labels, row))
    fold = labels.partition(FINEST_FOLDS, seed=0)
    is_same = np.isclose(before, after, rtol=1e-6, atol=0, equal_nan=True).all(axis=1)
    return row, set(np.flatnonzero(fold == fold[row])), set(np.flatnonzero(~is_same))


def keep_first_result(monkeypatch, owner, name):
    function, results = getattr(owner, name), []

    def repeat(*arguments):
        results.append(results[0] if results else function(*arguments))
        return results[0]

    monkeypatch.setattr(owner, name, repeat)


@pytest.mark.parametrize(
    ("name", "task"),
    [(name, "binary") for name in STEPS if name not in SELECTORS | READS_THE_PAST]
    + [
        (name, "l2")
        for name in STEPS | VARIANTS
        if name not in SELECTORS | ONLY_CLASSES | READS_THE_PAST
    ],
)
def test_a_training_rows_label_reaches_no_feature_of_its_inner_fold(name, task, monkeypatch):
    # Like a selector, these choose or weigh columns by all the labels. That choice is held still.
    keep_first_result(monkeypatch, Generated, "_make_plan")
    keep_first_result(monkeypatch, likeness, "Screen")
    keep_first_result(monkeypatch, KernelRidge, "learn_distance")
    _, inner_fold, changed = find_changed_rows((STEPS | VARIANTS)[name](), task)
    assert not changed & inner_fold


@pytest.mark.parametrize("name", sorted(SELECTORS))
def test_a_selector_makes_no_feature_that_could_carry_a_label(name):
    matrix, labels = make_rows("binary")
    state, features = STEPS[name]().fit(View.of(matrix), labels, Context(len(labels)))
    assert features == {}
    assert set(state) <= {"dropped", "shown"}


@pytest.mark.parametrize("name", STEPS)
def test_a_validation_rows_label_reaches_no_feature_and_no_choice_of_columns(name, tmp_path):
    matrix, labels = sample()
    folds = dataset(matrix, labels, tmp_path).folds
    split, seen = folds.scored[0], []
    for given in (labels, flip(labels, split.valid[0])):
        data = dataset(matrix, given, tmp_path, folds=folds)
        training = Training(model("linear", given, {name: STEPS[name]}), data, workspace(tmp_path))
        training.workspace.scheduler.run([training.inputs.fit_steps([split.key])])
        seen.append(training.inputs.take_rows(split, "valid"))
    assert seen[0].columns == seen[1].columns
    assert np.array_equal(seen[0].dense(), seen[1].dense(), equal_nan=True)


class MeanByCity:
    """A planted leak, in which the row's own label is counted or `leaves_one_out`."""

    def __init__(self, leaves_one_out):
        self.own = int(leaves_one_out)

    def fit(self, rows, labels, context):
        city = rows["city"].astype(int)
        total, count = np.bincount(city, labels.y)[city], np.bincount(city)[city]
        return {}, {"mean": (total - self.own * labels.y) / (count - self.own)}


def test_a_mean_with_the_rows_own_label_fails():
    row, _, changed = find_changed_rows(MeanByCity(leaves_one_out=False), "binary")
    assert row in changed


def test_a_leave_one_out_mean_fails_although_the_row_itself_stays_the_same():
    row, inner_fold, changed = find_changed_rows(MeanByCity(leaves_one_out=True), "binary")
    assert row not in changed
    assert changed & inner_fold

    matrix, labels = make_rows("binary")
    mean = fit_features(MeanByCity(leaves_one_out=True), matrix, labels)[:, 0]
    in_city = View.of(matrix)["city"] == 0
    assert mean[in_city & (labels.y == 1)].max() < mean[in_city & (labels.y == 0)].min()


def test_a_rows_stratified_inner_fold_says_nothing_about_its_class():
    _, labels = sample("multiclass")
    fold = labels.partition(10, seed=0)
    for code in range(3):
        assert np.ptp(np.bincount(fold[labels.y == code])) <= 1
