"""The variants that a time budget trains after its list of models."""

import numpy as np
import polars as pl
import pytest
import yaml

import foldstack
import toy
from foldstack.config.models import ModelSpec
from foldstack.training import allocation, variants

LINEAR = {"_target_": "foldstack.learners.linear.Linear", "params": {"C": 1}}
TREES = {
    "_target_": "foldstack.learners.lightgbm.LightGBM",
    "params": {"n_estimators": 6, "learning_rate": 0.4},
    "vary": {"num_leaves": {"low": 2, "high": 16, "log": True}, "learning_rate": [0.01]},
}
AMPLE = 10**6


@pytest.fixture
def run(tmp_path, monkeypatch, pretend_clock):
    toy.write(tmp_path / "data", toy.table(700))
    monkeypatch.setattr(allocation, "MIN_VARIANTS", 12)

    def run(budget, **keys):
        usual = {"models": {"trees": TREES}, "cv": {"folds": 2}, "threads": 1, "preset": "quick"}
        return toy.run(tmp_path, time_budget=budget, **usual | keys)

    return run


def test_a_variant_has_a_new_seed_and_keeps_the_parameters_that_were_set():
    drawn = [variants.vary_spec(ModelSpec.model_validate(TREES), n) for n in range(1, 60)]
    params = pl.DataFrame([spec.recipe.arguments["params"] for spec in drawn])
    assert len({spec.seed for spec in drawn} - {0}) == len(drawn)
    assert set(params["learning_rate"]) == {0.4}
    assert params["num_leaves"].dtype == pl.Int64
    assert params["num_leaves"].min() == 2
    assert 4 <= params["num_leaves"].median() <= 8 < params["num_leaves"].max() <= 16


def test_a_budget_is_used_to_the_end_and_its_config_repeats_it(run, tmp_path, capsys):
    result = run(6)
    assert 0.8 * 6 <= result.scores["seconds"] <= 1.1 * 6
    assert "converged" not in result.scores
    count = len(result.scores["models"]) - 1
    assert count >= 3
    assert f"and {count} variants" in capsys.readouterr().out
    assert (
        "vary" not in yaml.safe_load((result.folder / "config.yaml").read_text())["models"]["trees"]
    )
    again = foldstack.run(config_dir=result.folder, output_dir=tmp_path / "elsewhere")
    assert again.submission.equals(result.submission)


def test_a_larger_budget_keeps_the_variants_and_stops_once_they_gain_nothing(run, capsys):
    short, ample = run(5), run(AMPLE)
    assert short.scores["models"].keys() < ample.scores["models"].keys()
    assert all(ample.scores["models"][name]["cached"] for name in short.scores["models"])
    assert ample.scores["converged"]
    assert "has converged" in capsys.readouterr().out
    again = run(AMPLE)
    assert all(model["cached"] for model in again.scores["models"].values())
    assert again.submission.equals(ample.submission)


def test_the_time_goes_to_the_model_that_the_stack_needs(run):
    blind = TREES | {"params": TREES["params"] | {"min_gain_to_split": 1e9}}
    names = list(run(AMPLE, models={"blind": blind, "trees": TREES}).scores["models"])
    assert sum("trees" in name for name in names) > 3 * sum("blind" in name for name in names)


def test_a_model_and_its_variants_have_one_share_of_the_mean_and_one_bar(run, open_page):
    result = run(AMPLE, models={"linear": LINEAR, "trees": TREES}, stack={"method": "mean"})
    assert len(result.scores["models"]) > 12
    assert result.scores["stack"]["weights"]["linear"] == pytest.approx(0.5)
    bars = open_page(result.folder / "report.html").text.partition("Stack weights")[2]
    assert bars.partition("Correlation")[0].count("0.50") == 2


@pytest.mark.slow
def test_a_search_earns_nothing_on_random_labels(run, tmp_path, monkeypatch):
    monkeypatch.setattr(allocation, "MIN_VARIANTS", 40)
    scores = []
    for seed in range(8):
        rows = toy.table(700, seed=seed).with_columns(pl.col("target").shuffle(seed))
        toy.write(tmp_path / "data", rows)
        scores.append(run(AMPLE, models={"linear": LINEAR, "trees": TREES}).score)
    # The mean of eight AUCs on 600 rows has a standard error of about 0.011.
    assert np.mean(scores) < 0.52
