"""A time budget's rules. A pretend clock makes the outcome the same on any machine."""

import numpy as np
import pytest
import yaml

import foldstack
import toy
from foldstack.system.terminal import Terminal

LIGHTGBM = {"_target_": "foldstack.learners.lightgbm.LightGBM"}
MODELS = {
    "first": {**LIGHTGBM, "share": 0.9},
    "second": {**LIGHTGBM, "params": {"num_leaves": 4}},
    "spare": {**LIGHTGBM, "params": {"extra_trees": True}, "spare": True},
    "unsuited": {**LIGHTGBM, "when": {"rows": [None, 10]}, "seed": 1},
}
AMPLE = 10**6


@pytest.fixture
def run(tmp_path, pretend_clock):
    toy.write(tmp_path / "data", toy.table(1200))

    def run(budget, **keys):
        keys = {"models": MODELS, "cv": {"folds": 3}, "threads": 1, "preset": "quick"} | keys
        return toy.run(tmp_path, time_budget=budget, **keys)

    return run


def hurried(result):
    return {name: model["hurried"] for name, model in result.scores["models"].items()}


def test_spare_models_are_for_a_budget_and_unsuited_ones_for_nobody(run):
    assert hurried(run(None)) == {"first": False, "second": False}
    result = run(AMPLE)
    assert hurried(result) == {"first": False, "second": False, "spare": False}
    assert [model["cached"] for model in result.scores["models"].values()] == [True, True, False]


def test_a_hopeless_budget_still_ends_with_a_valid_stack(run):
    result = run(0.001)
    assert list(hurried(result).values()) == [True]
    assert result.score > 0.6
    assert result.submission.height == 100


def test_a_fit_cut_short_does_not_pass_for_the_full_fit(run, tmp_path):
    short = run(3)
    assert hurried(short)["first"]
    full, fresh = run(None), run(None, output_dir=tmp_path / "fresh")
    assert full.submission.equals(fresh.submission)
    assert max(short.scores["models"]["first"]["rounds"]) < min(
        full.scores["models"]["first"]["rounds"]
    )


def test_the_saved_config_gives_the_same_submission_without_a_clock(run, tmp_path):
    short = run(3)
    config = yaml.safe_load((short.folder / "config.yaml").read_text())
    assert "time_budget" not in config
    assert config["models"]["first"]["rounds"]
    again = foldstack.run(config_dir=short.folder, output_dir=tmp_path / "elsewhere")
    files = [each.folder / "submission.csv" for each in (short, again)]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_the_same_budget_again_trains_nothing_and_a_larger_one_carries_on(run):
    short, again = run(3), run(3)
    assert all(model["cached"] for model in again.scores["models"].values())
    assert again.submission.equals(short.submission)
    assert again.oof.equals(short.oof)
    longer = run(AMPLE)
    assert not hurried(longer)["first"]
    assert longer.scores["models"]["first_version_2"]["cached"]
    np.testing.assert_array_equal(longer.oof["first_version_2"], short.oof["first"])


def test_the_pretend_clock_stays_within_the_budget(run):
    for budget in (4, 8, 16):
        assert run(budget, seed=budget).scores["seconds"] <= 1.1 * budget


def test_time_left_over_redoes_a_model_that_was_cut(run):
    models = {"only": {**LIGHTGBM, "share": 1e-7, "params": {"learning_rate": 0.1}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foldstack.training.costs.Costs.estimate_model", lambda *arguments: 0.0)
        assert hurried(run(AMPLE, models=models)) == {"only": False, "only_version_2": True}


def test_a_model_with_no_room_in_memory_is_left_out(run, monkeypatch):
    monkeypatch.setattr("foldstack.learners.mlp.MLP.memory", lambda self, shape: 10**15)
    models = {"first": LIGHTGBM, "huge": {"_target_": "foldstack.learners.mlp.MLP"}}
    result = run(AMPLE, models=models)
    assert list(hurried(result)) == ["first"]
    assert "huge needs about" in result.scores["failed"]["huge"]


def test_progress_counts_each_model_once_though_the_list_is_gone_through_twice(run, monkeypatch):
    shown = []
    monkeypatch.setattr(Terminal, "progress", lambda _, __, *counts: shown.append(counts))
    monkeypatch.setattr("foldstack.training.costs.Costs.estimate_model", lambda *arguments: 0.0)
    cut = {**LIGHTGBM, "share": 1e-7, "params": {"learning_rate": 0.1}}
    assert len(run(AMPLE, models={"only": cut}).scores["models"]) == 2
    assert max(shown) == (1, 1)


def test_models_that_differ_only_in_hurry_do_not_take_each_others_versions(run):
    models = {"slow": {**LIGHTGBM, "share": 0.9}, "quick": {**LIGHTGBM, "hurry": 2}}
    run(3, models=models)
    first, again = (run(AMPLE, models=models).scores["models"] for _ in range(2))
    assert list(again) == list(first)
    assert len({model["oof"] for model in again.values()}) == len(again)
