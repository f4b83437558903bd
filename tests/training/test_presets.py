import numpy as np
import polars as pl
import pytest
import yaml

import toy
from foldstack.system.installation import CONF


@pytest.mark.slow
def test_the_best_preset_runs_every_model_of_standard_on_some_task(tmp_path):
    trained, preset = set(), yaml.safe_load((CONF / "preset" / "standard.yaml").read_text())
    limits = {"Linear": "max_iter=15", "TextLinear": "max_iter=8", "MLP": "rounds=12"}
    limits |= {"TabM": "max_steps=150", "KernelRidge": "steps=10", "ExtraTrees": "n_estimators=20"}
    del preset["tabicl"]  # It needs weights, and has tests of its own.
    quickly = [
        f"preset.{name}.params.{limits.get(model['_target_'].split('.')[-1], 'learning_rate=0.3')}"
        for name, model in preset.items()
    ]
    for kind, metric in [("multiclass", "logloss"), ("regression", "mape")]:
        frame = toy.add_text(toy.table(260, kind))
        if kind == "regression":
            frame = frame.with_columns((pl.col("target") - 18).exp())
        toy.write(tmp_path / kind / "data", frame, test_rows=20)
        for_larger = {"lightgbm_deep": "rows", "lightgbm_more_generated": "rows"}
        for_larger |= {"tabm_large": "cells", "catboost_categories": "most_levels"}
        widened = [f"preset.{name}.when.{key}=[0,null]" for name, key in for_larger.items()]
        overrides = ("cv.folds=2", "preset.tabicl=null", *widened, *quickly)
        result = toy.run(tmp_path / kind, *overrides, preset="best", metric=metric)
        scores = result.scores
        trained |= scores["models"].keys()
        assert "second_level" in scores["stack"]["candidates"]
        assert all(len(model["rounds"]) == 4 for model in scores["models"].values())
        assert result.score < np.median([model["oof"] for model in scores["models"].values()])
        again = toy.run(tmp_path / kind, step="predict", test="test.csv")
        assert again.submission.equals(result.submission)
    toy.write(tmp_path / "series" / "data", toy.panel(), test_rows=12 * 18)
    trained |= (
        toy.run(tmp_path / "series", "cv.folds=2", *quickly, preset="best").scores["models"].keys()
    )
    assert trained == {name for name in preset if not name.endswith("_ranker")}


@pytest.mark.parametrize(
    "file",
    [file for file in sorted((CONF / "model").glob("*.yaml")) if file.stem != "tabicl"],
    ids=lambda file: file.stem,
)
@pytest.mark.slow
def test_every_shipped_model_runs_alone(file, tmp_path):
    toy.write(tmp_path / "data", toy.add_text(toy.table()) if file.stem == "tfidf" else None)
    few = ["model.params.n_estimators=20"] * ("n_estimators" in file.read_text())
    result = toy.run(tmp_path, "cv.folds=2", *few, model=file.stem)
    assert list(result.scores["models"]) == [file.stem]
    assert result.score > 0.8


def test_a_model_hurries_on_a_large_table_and_its_config_repeats_that(tmp_path):
    toy.write(tmp_path / "data")
    small, large = (
        toy.run(tmp_path, "cv.folds=2", f"model.hurry_beyond={cells}", model="lightgbm")
        for cells in (1200, 600)
    )
    assert [run.scores["models"]["lightgbm"]["hurried"] for run in (small, large)] == [False, True]
    recorded = yaml.safe_load((large.folder / "config.yaml").read_text())["models"]["lightgbm"]
    assert (recorded["hurry"], "hurry_beyond" in recorded) == (2, False)


def test_a_slow_model_is_spare_and_one_without_its_package_is_left_out(tmp_path):
    toy.write(tmp_path / "data")
    linear = {"_target_": "foldstack.learners.linear.Linear"}
    models = {
        "quick": linear | {"spare_beyond": 10, "needs": "numpy"},
        "slow": linear | {"spare_beyond": 1e-3, "seed": 1},
        "absent": linear | {"needs": "no_such_package", "seed": 2},
    }
    for budget, expected in ((None, ["quick"]), (1000, ["quick", "slow"])):
        result = toy.run(tmp_path, preset="quick", models=models, time_budget=budget)
        assert list(result.scores["models"]) == expected
