import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_selection import SequentialFeatureSelector, VarianceThreshold
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import toy
from foldstack.core.column_statistics import correlate
from foldstack.core.labels import Labels
from foldstack.fold_steps.filters import Correlation, Redundancy, Variance
from foldstack.fold_steps.selection import Forward, Lasso, NullImportance, TreeImportance, _condense
from foldstack.learners.scaled_view import Scaling
from matrices import TASKS


@pytest.fixture
def planted():
    """Columns a, b and city make the signal; `echo` nearly repeats a, and the rest are noise."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 8)), columns=[*"stuvwxab"])
    frame["echo"] = frame["a"] + random.normal(0, 0.2, 600)
    frame["city"] = random.integers(4, size=600)
    signal = 2 * frame["a"] - 1.5 * frame["b"] + 3 * (frame["city"] == 2)
    return frame, (signal + random.normal(size=600)).to_numpy()


def test_correlations_with_missing_values_are_pandas(tables):
    frame = tables[0].assign(more=lambda t: (t["gaps"] + t["bell"]).where(t["ties"] > 2))
    values = ((frame - frame.mean()) / frame.std()).to_numpy(np.float32).T
    np.testing.assert_allclose(correlate(values, values)[0], frame.corr(), atol=1e-5)
    np.testing.assert_allclose(correlate(values[:2], values)[0], frame.corr()[:2], atol=1e-5)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_the_correlation_filter_keeps_what_pandas_ranks_first(stepped, planted, method):
    frame, y = planted[0].drop(columns="city"), planted[1]
    frame["warped"] = np.exp(4 * y)
    strength = frame.corrwith(pd.Series(y), method=method).abs()
    for keys, expected in [
        ({"keep": 3}, strength.nlargest(3)),
        ({"keep": 0.5}, strength.nlargest(5)),
        ({"least": 0.03}, strength[strength >= 0.03]),
    ]:
        assert set(stepped(Correlation(method=method, **keys), frame, y=y)[1]) == {*expected.index}


def test_the_variance_filter_is_scikit_learns_but_keeps_a_pattern_of_gaps(stepped, tables):
    train = tables[0].assign(same=1.0)
    expected = VarianceThreshold(1.5).fit(train).get_feature_names_out().tolist()
    assert list(stepped(Variance(least=1.5), train)[0]) == expected
    assert stepped(Variance(), train.assign(flag=train["gaps"] * 0))[2]["dropped"] == ["same"]


def test_of_a_redundant_pair_the_more_telling_column_stays(stepped, planted):
    frame, y = planted
    frame["sparse_copy"] = frame["s"].where(frame.index < 60) + y / 100
    assert stepped(Redundancy(), frame, y=y)[2]["dropped"] in (["echo"], ["echo", "sparse_copy"])


def test_forward_selection_and_its_curve_are_scikit_learns(stepped, view, planted):
    frame, y = planted[0].drop(columns="city"), planted[1]
    inputs = pd.DataFrame(Scaling.fit(view(frame)).apply(view(frame)), columns=list(frame))
    folds = PredefinedSplit(Labels(TASKS["l2"], y).partition(5, 0))
    reference = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=4, cv=folds, scoring="neg_mean_squared_error"
    )
    output, _, state = stepped(Forward(keep=4), frame, y=y)
    assert list(output) == reference.fit(inputs, y).get_feature_names_out().tolist()
    predicted = cross_val_predict(LinearRegression(), inputs[list(output)], y, cv=folds)
    assert state["shown"]["r2"][-1] == pytest.approx(r2_score(y, predicted), abs=1e-4)


@pytest.mark.parametrize("task", ["l2", "binary", "multiclass"])
@pytest.mark.parametrize(
    "step", [Forward(), Lasso(alpha=0.1), Lasso(keep=4), TreeImportance(keep=4), NullImportance()]
)
def test_a_model_keeps_the_planted_columns_and_little_noise(stepped, planted, step, task):
    frame, y = planted
    frame = frame.drop(columns="echo")
    classes = {"binary": np.digitize(y, [1]), "multiclass": np.digitize(y, [-1, 2])}
    kept = set(stepped(step, frame, y=classes.get(task, y), task=task)[0])
    assert {"a", "b", "city"} <= kept
    assert len(kept) <= 6


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_lasso_of_condensed_rows_is_that_of_all_the_rows(planted, is_weighted):
    frame, y = planted
    table = np.column_stack([frame.assign(same=1, twice=2 * frame["a"]), y])
    weight = np.arange(len(y)) % 7 / 2 if is_weighted else None
    fold = np.arange(len(y)) % 5

    def fit(table, weight, fold):
        lasso = LassoCV(alphas=np.geomspace(1, 1e-3, 10), cv=PredefinedSplit(fold), max_iter=10**5)
        return lasso.fit(table[:, :-1], table[:, -1], weight)

    condensed = _condense(table, weight, fold)
    assert len(condensed[0]) < len(y) / 4
    found, expected = fit(*condensed), fit(table, weight, fold)
    np.testing.assert_allclose(found.mse_path_, expected.mse_path_, rtol=1e-6)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-8)


def test_a_selector_drops_only_its_own_columns_and_never_all_of_them(stepped, planted):
    frame, y = planted
    assert len(stepped(Lasso(["s", "t", "u"], alpha=5), frame, y=y)[2]["dropped"]) == 2


def test_selecting_among_noise_earns_no_score(tmp_path):
    """Selected on all the rows, these columns would give an AUC of about 0.8."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(200, 400))).with_columns(
        id=np.arange(200), target=np.arange(200) % 2
    )
    step = {"_target_": "foldstack.fold_steps.filters.Correlation", "keep": 20}
    toy.write(tmp_path / "data", frame, test_rows=0)
    result = toy.run(tmp_path, competition={"fold_steps": {"filter": step}}, metric="auc")
    assert result.score < 0.6
