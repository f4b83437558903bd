"""Valid data on which a library, left to itself, stops early, loses precision or fails."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import toy
from foldstack.errors import UserError
from matrices import LEARNERS, sample

BOOSTERS = ["lightgbm", "xgboost", "catboost"]


def test_lightgbm_goes_on_past_rounds_that_draw_only_useless_columns(tmp_path):
    frame = toy.table(1500, "regression").select("id", "x", "target")
    flags = {f"flag{n}": (pl.col("id") % 400 == n).cast(pl.Int8) for n in range(9)}
    scores = []
    for name, rows in (("plain", frame), ("flagged", frame.with_columns(**flags))):
        toy.write(tmp_path / name / "data", rows)
        few = "model.params.feature_fraction=0.2"
        scores.append(toy.run(tmp_path / name, "cv.folds=2", few, model="lightgbm").score)
    assert scores[1] < 1.03 * scores[0]


@pytest.mark.parametrize(("times", "plus"), [(1e-6, 0), (1, 1.7e9), (1e20, 0)])
@pytest.mark.slow
def test_the_targets_unit_and_origin_do_not_matter(times, plus, tmp_path):
    frame = toy.table(500, "regression")
    toy.write(tmp_path / "data", frame.with_columns(pl.col("target") * times + plus))
    models = {name: {"_target_": LEARNERS[name], "hurry": 4} for name in LEARNERS}
    result = toy.run(tmp_path, "cv.folds=2", models=models, preset="quick", metric="rmse")
    # The noise alone has a deviation of 1, and the whole target one of 2.1.
    assert max(model["oof"] for model in result.scores["models"].values()) / times < 1.45
    assert result.score / times < 1.2


@pytest.mark.slow
def test_the_default_preset_runs_on_ten_rows(tmp_path):
    toy.write(tmp_path / "data", toy.table(15), test_rows=5)
    result = toy.run(tmp_path, "cv.folds=2", preset="standard")
    assert result.submission["target"].is_between(0, 1).all()
    assert not any("left out" in note for note in result.scores["notes"])


def test_a_model_that_its_library_cannot_fit_is_left_out_and_named(tmp_path):
    toy.write(tmp_path / "data", toy.table().select("id", "target", x=pl.col("id") == 0))
    models = {name: {"_target_": LEARNERS[name]} for name in ("catboost", "linear")}
    scores = toy.run(tmp_path, models=models, preset="quick").scores
    assert list(scores["models"]) == ["linear"]
    assert "constant" in scores["failed"]["catboost"]
    with pytest.raises(UserError, match="No model is left"):
        toy.run(tmp_path, model="catboost")


def test_a_repeated_time_budget_still_names_the_model_that_failed(tmp_path):
    toy.write(tmp_path / "data", toy.table().select("id", "target", x=pl.col("id") == 0))
    models = {name: {"_target_": LEARNERS[name]} for name in ("linear", "catboost")}
    for _ in range(2):
        scores = toy.run(tmp_path, models=models, preset="quick", time_budget=10**6).scores
        assert list(scores["failed"]) == ["catboost"]


@pytest.mark.parametrize("model", BOOSTERS)
def test_a_refit_keeps_to_the_users_number_of_trees(model, tmp_path):
    toy.write(tmp_path / "data")
    overrides = ("model.params.n_estimators=20", "model.params.max_depth=null", "cv.refit=true")
    toy.run(tmp_path, *overrides, "cv.folds=2", model=model, time_budget=10**6)
    manifests = tmp_path.glob(f"out/models/*/{model}_folds/*/manifest.json")
    assert {json.loads(file.read_text())["values"]["rounds"] for file in manifests} == {20}


def test_a_row_subsample_keeps_every_rare_row_and_the_classes_shares():
    labels = sample(rows=2000)[1]
    labels = replace(labels, y=(np.arange(2000) % 50 == 0).astype(int))
    rows, few = labels.subsample(5, seed=0)
    assert (len(set(rows)), few.y.sum()) == (400, 40)
    assert np.average(few.y, weights=few.weight) == pytest.approx(0.02)
