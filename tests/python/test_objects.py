import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import foldstack
import toy
from foldstack.cache import objects
from foldstack.learners.contract import Learner
from foldstack.learners.linear import Linear


def run(tmp_path, frame=None, **keys):
    frame = toy.table().to_pandas() if frame is None else frame
    keys = {"train": frame, "target": "target", "cv": 3} | keys
    return toy.run(tmp_path, data_dir=None, **keys)


def test_a_pipeline_gets_the_files_columns_and_gives_what_it_does_alone(tmp_path, monkeypatch):
    frame, splitter = toy.add_text(toy.table()).to_pandas(), KFold(3)
    columns = [(TfidfVectorizer(), "note"), (OneHotEncoder(), ["city"]), (StandardScaler(), ["z"])]
    pipeline = make_pipeline(make_column_transformer(*columns), LogisticRegression())
    result = run(tmp_path, frame, model=pipeline, cv=splitter)
    folds = []
    for train, valid in splitter.split(frame):
        pipeline.fit(frame.iloc[train], frame["target"][train])
        folds.append(pipeline.predict_proba(frame)[:, 1])
        np.testing.assert_allclose(result.oof["pipeline"][valid], folds[-1][valid], rtol=1e-6)
    assert run(tmp_path, frame, model=pipeline, cv=splitter).scores["models"]["pipeline"]["cached"]
    monkeypatch.setattr(objects, "_objects", {})
    predicted = foldstack.load(result.folder).predict_proba(frame)[:, 1]
    np.testing.assert_allclose(predicted, np.mean(folds, axis=0), rtol=1e-5)


def test_a_vectorizer_gets_the_one_column_of_text(tmp_path):
    frame = toy.add_text(toy.table()).drop("city").to_pandas()
    frame.loc[frame["x"] > 0.5, "note"] += " wealthy"
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    assert run(tmp_path, frame, model=pipeline).score > 0.7


def test_an_estimator_and_a_transformer_give_what_their_yaml_does(tmp_path, monkeypatch):
    adapter = {"_target_": "foldstack.learners.sklearn.Estimator", "params": {"C": 0.1}}
    named = adapter | {"estimator": "sklearn.linear_model.LogisticRegression"}
    step = {"_target_": "foldstack.fold_steps.sklearn.Transformer", "params": {"n_components": 2}}
    step |= {"transformer": "sklearn.decomposition.PCA"}
    by_name = run(tmp_path, model=named, fold_steps={"pca": step})
    as_objects = run(tmp_path, model=LogisticRegression(C=0.1), fold_steps={"pca": PCA(2)})
    assert as_objects.oof["stack"].equals(by_name.oof["stack"])
    other = run(tmp_path, model=LogisticRegression(C=1e-3), fold_steps={"pca": PCA(2)})
    assert not other.oof["stack"].equals(by_name.oof["stack"])
    monkeypatch.setattr(objects, "_objects", {})
    first, second = (foldstack.load(each.folder) for each in (by_name, as_objects))
    assert np.array_equal(first.predict_proba(toy.table()), second.predict_proba(toy.table()))


def test_the_boosters_own_estimators_are_models(tmp_path):
    models = {
        "light": LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1),
        "extreme": XGBClassifier(n_estimators=9, n_jobs=1),
        "cat": CatBoostClassifier(9, 0.3, verbose=0, thread_count=1, allow_writing_files=False),
    }
    scores = run(tmp_path, preset="quick", models=models).scores["models"]
    assert all(scores[name]["oof"] > 0.8 for name in models)


def test_objects_and_shipped_models_are_stacked_together(tmp_path):
    models = {"mine": LogisticRegression(), "linear": {"_target_": Linear}}
    assert list(run(tmp_path, preset="quick", models=models).scores["models"]) == list(models)


@pytest.mark.parametrize(
    ("function", "name", "kind"),
    [
        (metrics.roc_auc_score, "auc", "binary"),
        (metrics.log_loss, "logloss", "multiclass"),
        (metrics.accuracy_score, "accuracy", "binary"),
        (lambda y, p: np.mean(y != p), "error_rate", "binary"),
        (lambda y, p: np.sqrt(np.mean((y - p) ** 2)), "rmse", "regression"),
        (metrics.r2_score, "r2", "regression"),
    ],
)
def test_a_function_is_a_metric_whose_direction_is_found(tmp_path, function, name, kind):
    frame = toy.table(kind=kind)
    given, shipped = (run(tmp_path, frame, metric=metric) for metric in (function, name))
    assert given.score == pytest.approx(shipped.score, rel=1e-5)
    assert given.scores["higher_is_better"] == shipped.scores["higher_is_better"]


def test_a_metric_that_tells_nothing_apart_is_refused(tmp_path):
    with pytest.raises(foldstack.UserError, match="good and poor predictions alike"):
        run(tmp_path, metric=lambda y, p: 1.0)


def test_a_block_takes_and_returns_pandas_in_any_order(tmp_path):
    def in_polars(rows: pl.DataFrame):
        return rows.select(product=pl.col("x") * pl.col("z"))

    def shuffled(rows):
        return pd.DataFrame({"product": rows["x"] * rows["z"]}).sort_values("product")

    def by_key(rows: pd.DataFrame):
        return (rows["x"] * rows["z"]).groupby(rows["id"]).sum().to_frame("product")

    blocks = in_polars, shuffled, {"_target_": by_key, "key": "id"}
    first, *others = (run(tmp_path, blocks={"extra": block}) for block in blocks)
    assert all(first.oof["stack"].equals(other.oof["stack"]) for other in others)
    assert not first.oof["stack"].equals(run(tmp_path).oof["stack"])


def test_a_closure_is_never_served_from_the_cache_and_cannot_be_saved(tmp_path, monkeypatch):
    frame, power = toy.table().to_pandas(), [2]
    config = {"blocks": {"power": lambda rows: (rows["x"] ** power[0]).to_frame("power")}}
    model = foldstack.StackClassifier(model="linear", config=config, output_dir=tmp_path)
    first = model.fit(frame.drop(columns="target"), frame["target"]).oof_score_
    power[0] = 3
    assert model.fit(frame.drop(columns="target"), frame["target"]).oof_score_ != first
    assert len(model.predict(frame.drop(columns="target"))) == 400
    with pytest.raises(foldstack.UserError, match="lambda, which is in no module's file"):
        model.save(tmp_path / "saved")
    monkeypatch.setattr(objects, "_objects", {})
    with pytest.raises(foldstack.UserError, match="only the process that trained"):
        foldstack.load(model.run_folder_).predict(frame)


def test_a_function_from_a_file_is_saved_with_the_run(tmp_path, monkeypatch):
    (tmp_path / "own_ratios.py").write_text(
        "def ratio(r):\n    return r[['x']].add_prefix('a') / 2"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from own_ratios import ratio

    result = run(tmp_path, blocks={"ratio": ratio}, test=toy.table(50).drop("target").to_pandas())
    (tmp_path / "own_ratios.py").unlink()
    predicted = foldstack.load(result.folder).predict_proba(toy.table(50))[:, 1]
    assert np.array_equal(predicted, result.submission["target"])


def test_a_lambda_in_a_pipeline_is_refused_with_its_remedy(tmp_path):
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[["x"]]), LogisticRegression())
    with pytest.raises(foldstack.UserError, match="Define it with def"):
        run(tmp_path, model=pipeline)


def test_a_learner_can_ask_for_raw_text(tmp_path):
    class Length(Learner):
        reads_raw = True

        def fit(self, job):
            assert job.rows.read_raw().columns == ["x", "z", "city", "note"]
            return {}, []

        def predict(self, model, rows, task, threads):
            return rows.read_raw()["note"].str.len_chars().to_numpy()[:, None] / 100

    frame = toy.add_text(toy.table()).to_pandas()
    result = run(tmp_path, frame, model=Length(), exclude="noise")
    np.testing.assert_allclose(result.oof["length"], frame["note"].str.len() / 100, rtol=1e-6)
