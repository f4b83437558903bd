import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, preprocessing
from sklearn.impute import SimpleImputer

from foldstack import UserError
from foldstack.fold_steps.arithmetic import Arithmetic
from foldstack.fold_steps.cleaning import Impute, Outliers
from foldstack.fold_steps.encoding import Count, Dummy, Label, OneHot, Rank
from foldstack.fold_steps.scaling import PCA, Bins, Scale

QUANTILES = {"n_quantiles": 401, "subsample": None}


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (Scale(), preprocessing.StandardScaler()),
        (Scale(method="min_max"), preprocessing.MinMaxScaler()),
        (Scale(method="quantile"), preprocessing.QuantileTransformer(**QUANTILES)),
        (
            Scale(method="normal"),
            preprocessing.QuantileTransformer(**QUANTILES, output_distribution="normal"),
        ),
        (Impute(), SimpleImputer(strategy="median")),
        (Impute(method="mean"), SimpleImputer(strategy="mean")),
        (Impute(method="mode"), SimpleImputer(strategy="most_frequent")),
        (Impute(flag=True), SimpleImputer(strategy="median", add_indicator=True)),
    ],
)
def test_it_is_scikit_learns_fitted_on_the_training_rows_alone(stepped, tables, step, reference):
    reference.fit(tables[0])
    for output, given in zip(stepped(step, *tables), tables, strict=False):
        in_order = [*given, *(name for name in output if name not in given)]
        np.testing.assert_allclose(output[in_order], reference.transform(given), atol=1e-4)


def test_a_category_is_imputed_by_its_mode_and_stays_a_category(stepped):
    output, _, state = stepped(Impute(method="mean"), pd.DataFrame({"city": [0, 3, 3, np.nan]}))
    assert output["city"].tolist() == [0, 3, 3, 3]
    assert state["columns"][0]["levels"] == 4


@pytest.mark.parametrize("rule", ["box", "sigma"])
def test_outliers_are_those_beyond_the_training_rows_fences(stepped, tables, rule):
    train, new = tables
    low, high = train.mean() - 3 * train.std(ddof=0), train.mean() + 3 * train.std(ddof=0)
    if rule == "box":
        first, third = train.quantile(0.25), train.quantile(0.75)
        low, high = first - 1.5 * (third - first), third + 1.5 * (third - first)
    clipped = stepped(Outliers(rule=rule), train, new)[1]
    np.testing.assert_allclose(clipped, new.clip(low, high, axis=1), rtol=1e-6)
    flagged = stepped(Outliers(rule=rule, action="flag"), train, new)[1]
    np.testing.assert_array_equal(flagged, np.hstack([new, (new < low) | (new > high)]))


@pytest.mark.parametrize("rule", ["box", "sigma"])
def test_a_rare_flag_is_not_clipped_away(stepped, rule):
    output = stepped(Outliers(rule=rule), pd.DataFrame({"flag": [0] * 99 + [1]}))[0]
    assert output["flag"].sum() == 1


@pytest.mark.parametrize(("method", "strategy"), [("width", "uniform"), ("frequency", "quantile")])
def test_bins_are_scikit_learns(stepped, tables, method, strategy):
    train, new = (table[["bell", "tail"]] for table in tables)
    reference = preprocessing.KBinsDiscretizer(7, encode="ordinal", strategy=strategy)
    reference.quantile_method = "linear"  # Releases that lack this argument know no other way.
    output = stepped(Bins(method=method, count=7, replace=True), train, new)[1]
    np.testing.assert_array_equal(output, reference.fit(train).transform(new))


def test_a_value_that_fills_many_bins_gets_one_and_missing_gets_none(stepped):
    output = stepped(Bins(count=4), pd.DataFrame({"x": [0] * 20 + [5, 9, np.nan]}))[0]
    np.testing.assert_array_equal(output["x_frequency_bin"], [0] * 20 + [1, 1, np.nan])


@pytest.mark.parametrize("components", [2, 0.7])
def test_principal_components_are_scikit_learns(stepped, tables, components):
    train, new = (table.assign(tail=table["tail"] + table["bell"]) for table in tables)
    scaler = preprocessing.StandardScaler().fit(train)
    reference = decomposition.PCA(components).fit(np.nan_to_num(scaler.transform(train)))
    expected = reference.transform(np.nan_to_num(scaler.transform(new)))
    output = stepped(PCA(components=components), train, new)[1]
    np.testing.assert_allclose(output, expected, atol=2e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "step",
    [
        *(Scale(method=method) for method in ("standard", "min_max", "quantile", "normal")),
        *(kind("*") for kind in (Outliers, Impute, Bins, PCA, Label, OneHot, Dummy, Count, Rank)),
    ],
)
def test_a_new_row_gets_the_same_alone_beside_empty_and_constant_columns(stepped, tables, step):
    train, new = (table.assign(empty=np.nan, same=3.0, city=1.0) for table in tables)
    new.loc[7] = [3e38, -3e38, np.nan, 2, 1, 4, 4]
    batch, alone = (stepped(step, train, rows)[1] for rows in (new, new[7:8]))
    np.testing.assert_array_equal(alone, batch[7:8])


def test_a_pattern_takes_only_numbers_and_an_excluded_name_is_passed_over(stepped, tables):
    train = tables[0].assign(city=1.0)
    assert stepped(Scale(["t*", "excluded", "ci*"]), train)[2]["dropped"] == ["tail", "ties"]
    with pytest.raises(UserError, match="city is a category"):
        stepped(Scale("city"), train)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Scale(method="minmax"), "Did you mean min_max"),
        (lambda: Outliers(action="drop"), "DropOutliers"),
        (lambda: Outliers(factor=-1), "factor must be above 0"),
        (lambda: Bins(count=1), "whole number from 2"),
        (lambda: PCA(components=2.5), "whole number"),
        (lambda: Arithmetic([["a", "ovre", "b"]]), "Did you mean over"),
    ],
)
def test_a_bad_argument_is_refused_before_any_fit(make, message):
    with pytest.raises(UserError, match=message):
        make()
