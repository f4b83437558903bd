import pickle
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldstack
import toy
from foldstack import StackClassifier, StackRegressor

# docs/python.md lists these, with the same reasons.
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "copies of a row would fall in several folds",
}


def split(kind="binary", rows=400):
    frame = toy.table(rows, kind).to_pandas().drop(columns="id")
    return frame.drop(columns="target"), frame["target"]


def quick(kind=StackClassifier, **parameters):
    return kind(**{"model": "linear", "cv": 3} | parameters)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [StackClassifier("quick", cv=2), StackRegressor("quick", cv=2)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_the_predictions_are_the_command_lines(tmp_path, cli, kind):
    data = toy.write(tmp_path / "data", toy.table(kind=kind))
    assert cli("competition=custom", "data_dir=data", "preset=quick", "run=a")[0] == 0
    submitted = pd.read_csv(tmp_path / "submissions/custom/a/submission.csv").drop(columns="id")
    train, test = (pd.read_csv(data / f"{name}.csv") for name in ("train", "test"))
    model = (StackRegressor if kind == "regression" else StackClassifier)("quick")
    model.fit(train.drop(columns="target"), train["target"])
    predicted = model.predict(test)[:, None] if kind == "regression" else model.predict_proba(test)
    np.testing.assert_allclose(predicted[:, -submitted.shape[1] :], submitted, rtol=1e-6)


def test_pandas_polars_and_numpy_give_the_same_probabilities():
    X, y = split()
    X = X.set_axis(["x0", "x1", "x2", "x3"], axis=1)
    forms = X.set_axis(X.index[::-1]), pl.from_pandas(X), X.to_numpy(), X.to_numpy().tolist()
    first, *others = (quick().fit(rows, y).predict_proba(rows) for rows in forms)
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    "labels", [("good", "bad"), ("NA", "EU"), (False, True), (7.0, -2.0), ("10", "9")]
)
def test_columns_follow_classes_however_they_are_spelt(labels):
    X, y = split()
    y = np.array(labels)[y]
    model = quick().fit(X, y)
    assert list(model.classes_) == sorted(labels) and model.predict(X).dtype == y.dtype
    assert model.score(X, y) > 0.75
    for probabilities in (model.predict_proba(X), model.oof_predictions_):
        assert roc_auc_score(y == model.classes_[1], probabilities[:, 1]) > 0.85
    in_oof = roc_auc_score(y == model.classes_[1], model.oof_predictions_[:, 1])
    assert model.oof_score_ == pytest.approx(in_oof)


def test_nothing_is_left_behind(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    X, y = split()
    quick().fit(X, y).predict(X)
    assert not list(tmp_path.iterdir()) and capsys.readouterr() == ("", "")


def test_it_survives_cloning_pickling_and_saving(tmp_path, cli):
    X, y = split("multiclass")
    model = quick(output_dir=tmp_path / "out").fit(X, y)
    expected = model.predict_proba(X)
    again = clone(model).fit(X, y)
    assert again.scores_["models"]["linear"]["cached"] and again.run_folder_ != model.run_folder_
    saved = pickle.loads(pickle.dumps(model)).save(tmp_path / "submissions/custom/kept")
    for other in (again, pickle.loads(pickle.dumps(model)), foldstack.load(saved)):
        assert np.array_equal(other.predict_proba(X), expected)
    X.to_csv(tmp_path / "new.csv", index=False)
    assert cli("competition=custom", "step=predict", "run=kept", "test=new.csv")[0] == 0
    with pytest.raises(foldstack.UserError, match="exists already"):
        model.save(saved)


def test_it_works_in_a_pipeline_under_cross_val_score():
    X, y = split("regression")
    pipeline = make_pipeline(StandardScaler(), quick(StackRegressor))
    assert cross_val_score(pipeline, X.drop(columns="city"), y, cv=2).min() > 0.6


def test_groups_stay_whole_and_weights_count():
    X, y = split("regression")
    groups, is_shifted = np.arange(400) // 8, np.arange(400) % 2 == 1
    y = y + 100 * is_shifted
    model = quick(StackRegressor).fit(X, y, sample_weight=~is_shifted, groups=groups)
    assert model.predict(X).mean() == pytest.approx(y[~is_shifted].mean(), abs=0.5)
    assert model.predictor_.competition.cv.scheme == "group"
    assert "group" not in model.importances_ and "sample_weight" not in model.importances_


def test_given_splits_are_those_of_the_splitter():
    X, y = split()
    splitter = KFold(3, shuffle=True, random_state=1)
    first, second = (quick(cv=cv).fit(X, y) for cv in (splitter, list(splitter.split(X))))
    assert np.array_equal(first.oof_predictions_, second.oof_predictions_)
    assert first.oof_score_ != quick().fit(X, y).oof_score_


def test_side_tables_are_found_and_kept_for_predicting():
    X, y = split()
    X = X.rename_axis("customer_id")
    random = np.random.default_rng(0)
    amounts = X["x"].repeat(3) + random.normal(0, 0.3, 1200)
    visits = amounts.rename("amount").reset_index()
    X = X.drop(columns="x")
    model = quick().fit(X[:300], y[:300], tables={"visits": visits})
    assert model.oof_score_ > quick().fit(X[:300], y[:300]).oof_score_ + 0.1
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.8
    mirrored = {"visits": visits.assign(amount=-visits["amount"])}
    assert roc_auc_score(y[300:], model.predict_proba(X[300:], mirrored)[:, 1]) < 0.5


def test_the_results_name_models_and_columns():
    X, y = split()
    model = StackClassifier("quick", cv=3).fit(X.rename(columns={"z": "<b>z</b>"}), y)
    board = model.leaderboard_
    assert board.index[0] == "stack" and set(board.index[1:]) == {"lightgbm", "linear"}
    assert board.loc["stack", "oof"] == model.oof_score_
    assert np.argsort(model.feature_importances_)[-2:].tolist() == [1, 0]
    assert model.importances_.index[0] == "x" and model.importances_.sum() == pytest.approx(1)
    page = model._repr_mimebundle_()["text/html"]
    assert "lightgbm" in page and "OOF auc" in page and "<b>" not in page
    assert "StackClassifier" in clone(model)._repr_mimebundle_()["text/html"]


def test_wrong_input_is_a_value_error_that_names_the_column():
    X, y = split()
    model = quick().fit(X, y)
    for rows in (X.drop(columns="noise"), X.assign(x="many")):
        with pytest.raises(ValueError, match=r"noise|column x|test, x "):
            model.predict(rows)
    with pytest.raises(foldstack.UserError, match="first at position 3"):
        quick().fit(X, y.where(y.index != 3))
    for wrong, words in (
        ({"metric": "qwk"}, "StackRegressor"),
        ({"config": {"step": "eda"}}, "step"),
    ):
        with pytest.raises(foldstack.UserError, match=words):
            quick(**wrong).fit(X, y)
    with pytest.raises(foldstack.UserError, match="column c is complex"):
        quick().fit(X.assign(c=1j), y)


def test_a_note_is_a_warning():
    X, y = split()
    with pytest.warns(UserWarning, match="Kept out.*answer alone gives"):
        assert quick().fit(X.assign(answer=y), y).oof_score_ < 0.95
    with pytest.warns(UserWarning, match="Very strong: reading alone gives"):
        assert quick().fit(X.assign(reading=10 * y + X["noise"]), y).oof_score_ > 0.999
