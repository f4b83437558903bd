import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.feature_selection import SelectKBest

import toy
from foldstack import UserError
from foldstack.core.labels import Labels
from foldstack.fold_steps.sklearn import Transformer
from matrices import TASKS

PREPROCESSING = "sklearn.preprocessing"
LDA = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("SplineTransformer", {"n_knots": 4}),
        ("KBinsDiscretizer", {"strategy": "uniform"}),  # Its output is sparse.
        ("PolynomialFeatures", {}),
    ],
)
def test_values_and_names_are_scikit_learns_with_gaps_at_the_median(stepped, tables, name, params):
    step = Transformer(f"{PREPROCESSING}.{name}", params, replace=True, prefix="p")
    filled = [table.fillna(tables[0].median()) for table in tables]
    reference = getattr(preprocessing, name)(**params).fit(filled[0])
    for ours, table in zip(stepped(step, *tables), filled, strict=False):
        expected = reference.transform(table)
        expected = expected.toarray() if hasattr(expected, "toarray") else expected
        assert list(ours) == [f"p_{name}" for name in reference.get_feature_names_out()]
        np.testing.assert_allclose(ours, expected, rtol=1e-6, atol=1e-7)


def test_columns_are_added_and_a_list_serves_for_a_tuple(stepped, tables):
    step = Transformer(f"{PREPROCESSING}.MinMaxScaler", {"feature_range": [2, 3]}, "gaps")
    train, _, _ = stepped(step, *tables)
    assert list(train) == [*tables[0], "minmaxscaler_gaps"]
    expected = preprocessing.minmax_scale(tables[0]["gaps"], (2, 3))
    np.testing.assert_allclose(train["minmaxscaler_gaps"], expected, rtol=1e-6)


def test_a_selector_drops_what_scikit_learns_does(stepped, tables):
    table = tables[0].dropna()
    y = (table["bell"] + table["ties"] > 8).astype(int)
    step = Transformer("sklearn.feature_selection.SelectKBest", {"k": 2})
    kept = stepped(step, table, y=y, task="binary")[0]
    assert list(kept) == list(SelectKBest(k=2).fit(table, y).get_feature_names_out())


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_training_row_is_encoded_from_the_other_inner_folds(stepped, is_nested):
    random = np.random.default_rng(0)
    table, y = pd.DataFrame({"shop": random.integers(60, size=200)}), random.integers(50, size=200)
    encoder = f"{PREPROCESSING}.TargetEncoder"
    union = "sklearn.pipeline.FeatureUnion", {"transformer_list": [["a", {"_target_": encoder}]]}
    step = Transformer(*union if is_nested else [encoder], replace=True)
    train, new, _ = stepped(step, table, y=y)
    reference = preprocessing.TargetEncoder(target_type="continuous")
    np.testing.assert_allclose(new, reference.fit(table, y).transform(table), rtol=1e-6)
    fold = Labels(TASKS["l2"], y).partition(10, seed=0)
    for held in (fold == number for number in range(10)):
        expected = reference.fit(table[~held], y[~held]).transform(table[held])
        np.testing.assert_allclose(train[held], expected, rtol=1e-6)


def test_a_cross_fitted_projection_has_one_sign(stepped):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)), columns=list("abcdef"))
    y = (table["a"] - table["b"] > 0).astype(int)
    train, new, _ = stepped(Transformer(LDA, replace=True), table, y=y, task="binary")
    assert 0.99 < np.corrcoef(train.iloc[:, 0], new.iloc[:, 0])[0, 1] < 1 - 1e-6


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        (f"{PREPROCESSING}.Spline", {}, "Cannot load"),
        ("collections.Counter", {}, "not in scikit-learn"),
        ("sklearn.manifold.TSNE", {}, "cannot transform new rows"),
        (f"{PREPROCESSING}.SplineTransformer", {"knot": 3}, "argument 'knot'"),
        (f"{PREPROCESSING}.SplineTransformer", {"n_knots": 1}, "'n_knots' parameter"),
    ],
)
def test_a_bad_transformer_is_refused_before_any_fit(name, params, message):
    with pytest.raises(UserError, match=message):
        Transformer(name, params)


def test_a_saved_run_predicts_the_same_and_a_misspelt_column_is_named(tmp_path):
    toy.write(tmp_path / "data")

    def run(columns):
        step = {"_target_": "foldstack.fold_steps.sklearn.Transformer", "columns": columns}
        step |= {"transformer": f"{PREPROCESSING}.SplineTransformer", "replace": True}
        return toy.run(
            tmp_path, "cv.folds=2", competition={"fold_steps": {"s": step}}, model="linear"
        )

    result = run(["x", "z"])
    assert result.score > 0.8
    again = toy.run(tmp_path, step="predict", run=result.folder.name, test=toy.table().tail(3))
    np.testing.assert_allclose(again.submission["target"], result.submission["target"][-3:], 1e-6)
    with pytest.raises(UserError, match="Did you mean noise"):
        run(["noize"])
