"""LabelStatistics and RidgeEstimate, against pandas and scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from foldstack import UserError
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import INNER_FOLDS
from foldstack.fold_steps.label_statistics import STATISTICS, LabelStatistics
from foldstack.fold_steps.ridge_estimate import RidgeEstimate
from foldstack.learners.contract import Context
from matrices import sample

CONTEXT = Context(600)
TRAIN, NEW = np.arange(400), np.arange(400, 600)
SHOP = -1


def fitted(step, matrix, labels):
    """The training rows' features, and the new rows'."""
    state, trained = step.fit(View(matrix, TRAIN), labels.take(TRAIN), CONTEXT)
    return trained, step.transform(View(matrix, NEW), state, CONTEXT)


def by_pandas(shops, y, asked):
    groups = pd.Series(y).groupby(shops)
    table = groups.agg(list(STATISTICS[:-1]))
    table["deviation"] = groups.std(ddof=0).where(table["count"] > 1)
    return table.reindex(asked).fillna({"count": 0, "sum": 0}).astype(float)


def as_table(features):
    return np.column_stack(list(features.values()))


def test_a_new_row_gets_its_groups_statistics_and_an_unseen_group_none():
    matrix, labels = sample("l1")
    shops = matrix.values[:, SHOP]
    _, new = fitted(LabelStatistics("shop"), matrix, labels)
    expected = by_pandas(shops[TRAIN], labels.y[TRAIN], shops[NEW])
    assert {0, 1, 2, 3} <= set(expected["count"])
    assert list(new) == [f"label_{name}_by_shop" for name in STATISTICS]
    np.testing.assert_allclose(as_table(new), expected, rtol=1e-5)


def test_a_training_row_gets_the_other_folds_statistics_with_totals_scaled_up():
    matrix, labels = sample("l1")
    trained, _ = fitted(LabelStatistics("shop"), matrix, labels)
    shops, y = matrix.values[TRAIN, SHOP], labels.y[TRAIN]
    fold = labels.take(TRAIN).partition(INNER_FOLDS, CONTEXT.seed)
    for inside in (fold == number for number in range(INNER_FOLDS)):
        expected = by_pandas(shops[~inside], y[~inside], shops[inside])
        expected[["count", "sum"]] /= np.mean(~inside)
        np.testing.assert_allclose(as_table(trained)[inside], expected, rtol=1e-5)


def test_a_weight_counts_as_so_many_copies_of_its_row():
    matrix, labels = sample("l1")
    copies, cities = np.random.default_rng(0).integers(4, size=600), matrix.values[:, -2]
    _, new = fitted(LabelStatistics("city"), matrix, replace(labels, weight=copies * 1.0))
    repeated = np.repeat(TRAIN, copies[TRAIN])
    expected = by_pandas(cities[repeated], labels.y[repeated], cities[NEW])
    np.testing.assert_allclose(as_table(new), expected, rtol=1e-5)


def test_several_classes_get_a_share_each_and_one_count():
    _, new = fitted(LabelStatistics("city", ["count", "mean"]), *sample("multiclass"))
    shares = [values for name, values in new.items() if name != "label_count_by_city"]
    assert len(shares) == 3
    np.testing.assert_allclose(np.sum(shares, axis=0), 1, rtol=1e-6)


@pytest.mark.parametrize(("products", "log"), [(False, False), (True, False), (True, True)])
def test_the_ridge_estimate_is_scikit_learns_from_the_other_rows(products, log):
    matrix, labels = sample("l1")
    trained, new = fitted(RidgeEstimate(["x", "z", "noise"], products, log), matrix, labels)
    values, y = matrix.values[:, :3].astype(float), labels.y
    scores = (values - np.nanmean(values[TRAIN], axis=0)) / np.nanstd(values[TRAIN], axis=0)
    terms = PolynomialFeatures(1 + products).fit_transform(np.nan_to_num(scores))

    def expected(rows, asked):
        weight = (1 + y) / (1 + y[rows].mean()) if log else np.ones(600)
        model = Ridge(10).fit(terms[rows], (np.log1p(y) if log else y)[rows], weight[rows])
        predicted = model.predict(terms[asked])
        return (np.expm1(predicted) if log else predicted).clip(y[rows].min(), y[rows].max())

    np.testing.assert_allclose(new["ridge_label"], expected(TRAIN, NEW), rtol=1e-6)
    inside = labels.take(TRAIN).partition(INNER_FOLDS, CONTEXT.seed) == 3
    reference = expected(TRAIN[~inside], TRAIN[inside])
    np.testing.assert_allclose(trained["ridge_label"][inside], reference, rtol=1e-6)


@pytest.mark.parametrize("step", [LabelStatistics(["gone"]), RidgeEstimate(["gone"])])
def test_a_step_whose_columns_were_excluded_makes_nothing(step):
    matrix, labels = sample()
    assert step.fit(View.of(matrix), labels, CONTEXT)[1] == {}


def test_bad_arguments_are_refused_with_the_remedy():
    with pytest.raises(UserError, match=r"no statistic medain.*median"):
        LabelStatistics("shop", ["medain"])
    with pytest.raises(UserError, match="log needs amounts"):
        fitted(RidgeEstimate(["x"], log=True), *sample("binary"))
