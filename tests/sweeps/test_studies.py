"""Sweeps from start to end."""

import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import optuna
import polars as pl
import pytest
import yaml

import toy
from foldstack import UserError
from foldstack.learners import lightgbm, linear
from foldstack.sweeps.study import Study, Trial

QUICK = ("cv.folds=3", "model.params.learning_rate=0.3", "threads=1")


def sweep(folder, *overrides, method="random", trials=6, model="lightgbm", **keys):
    if not (folder / "data").exists():
        toy.write(folder / "data")
    quick = QUICK if model == "lightgbm" else ("cv.folds=3", "threads=1")
    return toy.run(
        folder, *quick, f"sweep.trials={trials}", *overrides, model=model, sweep=method, **keys
    )


def points(result):
    return result.table.drop("seconds")


def load_study(folder):
    (file,) = folder.glob("out/studies/*/*.db")
    return optuna.load_study(study_name=None, storage=f"sqlite:///{file}")


@pytest.mark.slow
def test_the_defaults_come_first_and_the_winner_repeats_alone(tmp_path, open_page):
    result = sweep(tmp_path, method="bayes", trials=12)
    figures, table = result.scores["sweep"], result.table
    plain = toy.run(tmp_path, *QUICK, model="lightgbm", output_dir=tmp_path / "plain")
    assert table["oof"][0] == figures["defaults"] == plain.score
    assert result.score == table["oof"].max() == load_study(tmp_path).best_value > plain.score
    assert {"complete", "pruned"} == set(table["state"])
    assert "learning_rate" not in table.columns
    again = {"experiment": result.folder / "experiment.yaml", "output_dir": tmp_path / "alone"}
    alone = toy.run(tmp_path, "cv.folds=3", model="lightgbm", **again)
    assert alone.score == result.score
    assert alone.submission.equals(result.submission)
    runs = {path.name for path in result.folder.parent.iterdir()}
    assert runs == {result.folder.name, figures["stack"]["run"]}
    assert len(list(tmp_path.glob("out/models/*/trials/*"))) < (table["state"] == "complete").sum()
    page = open_page(result.folder / "sweep.html")
    assert {"OOF score by trial", "Parameter importance"} <= set(page.charts)
    assert "without selection bias" in page.text


def test_trials_are_a_total_and_a_finished_study_does_nothing(tmp_path, monkeypatch):
    first, more = sweep(tmp_path, trials=3), sweep(tmp_path, trials=6, run="night")
    assert points(more)["num_leaves"][:3].equals(points(first)["num_leaves"])
    assert [trial.number for trial in load_study(tmp_path).trials] == list(range(6))
    monkeypatch.delattr(lightgbm.LightGBM, "fit")
    runs = sorted(more.folder.parent.iterdir())
    again = sweep(tmp_path, trials=6, run="night")
    assert (again.folder, again.score) == (more.folder, more.score)
    assert again.submission["target"].to_list() == pytest.approx(
        more.submission["target"].to_list()
    )
    assert sorted(more.folder.parent.iterdir()) == runs


@pytest.mark.slow
def test_a_killed_sweep_ends_as_an_unbroken_one_on_other_threads(tmp_path):
    whole = sweep(tmp_path, "threads=2", method="bayes", trials=12, output_dir=tmp_path / "whole")
    words = ["-m", "competition=custom", "data_dir=data", "output_dir=out", "model=lightgbm"]
    command = toy.command(*words, *QUICK, "sweep=bayes", "sweep.trials=12")
    unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, env=unbuffered) as process:
        next(line for line in process.stdout if line.startswith(b"Trial 3"))
        process.kill()
    assert 4 <= len(load_study(tmp_path).trials) < 12
    resumed = sweep(tmp_path, method="bayes", trials=12)
    assert len(load_study(tmp_path).trials) == 12
    assert points(resumed).equals(points(whole))
    assert resumed.submission.equals(whole.submission)


@pytest.mark.parametrize(("name", "written"), [("s", 1), ("s", 2), (None, 1), (None, 2)])
@pytest.mark.slow
def test_a_sweep_stopped_as_a_run_appears_ends_with_two_runs(tmp_path, monkeypatch, name, written):
    runs, rename = tmp_path / "out/submissions/custom", Path.rename

    def renaming(staged, path):
        rename(staged, path)
        if len(list(runs.glob("[!.]*"))) == written:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", renaming)
        sweep(tmp_path, "sweep.prune=false", trials=3, run=name)
    before = set(runs.iterdir())
    shutil.rmtree(tmp_path / "out/models")
    result = sweep(tmp_path, "sweep.prune=false", trials=3, run=name)
    stack = runs / f"{result.folder.name}-stack"
    assert before <= set(runs.iterdir()) == {result.folder, stack}
    assert result.scores["sweep"]["stack"]["run"] == stack.name
    assert result.folder.name == name or not name


@pytest.mark.slow
def test_the_same_sweep_twice_at_once_writes_its_two_runs_once(tmp_path):
    toy.write(tmp_path / "data")
    words = ["competition=custom", "data_dir=data", "output_dir=out", "model=lightgbm", "run=s"]
    command = toy.command(*words, *QUICK, "sweep=random", "sweep.trials=3", "sweep.prune=false")
    processes = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert {run.name for run in tmp_path.glob("out/submissions/*/*")} == {"s", "s-stack"}


def test_other_data_folds_or_features_start_a_new_study(tmp_path):
    def study(*changes):
        return sweep(tmp_path, *changes, trials=1, model="linear").scores["sweep"]["study"]

    studies = {study(), study("cv.seed=1"), study("exclude=noise")}
    toy.write(tmp_path / "data", toy.table(seed=1))
    assert len(studies | {study()}) == 4


def test_rows_are_binned_once_for_all_trials(tmp_path, monkeypatch):
    built, build = [], lightgbm._bin_rows
    monkeypatch.setattr(
        lightgbm,
        "_bin_rows",
        lambda job, params: built.append(job.rows_key) or build(job, params),
    )
    sweep(tmp_path, "sweep.prune=false")
    keyed = [key for key in built if key]
    assert len(keyed) == len(set(keyed)) == 3


def test_the_number_of_bins_can_be_swept_and_a_small_space_is_not_repeated(tmp_path):
    space = ("sweep.only=true", "model.params.max_bin=3,7,15", "sweep.prune=false")
    table = sweep(tmp_path, *space, method="bayes", trials=9).table
    assert sorted(table["max_bin"].drop_nulls()) == [3, 7, 15]
    assert table["oof"].n_unique() == 4


def test_a_failed_trial_is_recorded_and_only_all_failing_is_an_error(tmp_path):
    table = sweep(tmp_path, "sweep.only=true", "sweep.space.num_leaves=[1,4]").table
    assert "num_leaves" in table.filter(state="failed", num_leaves=1)["reason"].item()
    assert table.filter(num_leaves=4)["state"].item() != "failed"
    with pytest.raises(UserError, match=r"Every trial of the search failed.*num_leaves"):
        sweep(tmp_path, "sweep.only=true", "sweep.space.num_leaves=[0,1]")


def test_failures_do_not_outlive_their_cause(tmp_path, monkeypatch):
    keys = {"model": "linear", "trials": 2}
    with pytest.raises(UserError, match=r"^The model linear needs .* Raise memory"):
        sweep(tmp_path, memory="50MB", **keys)
    monkeypatch.setattr(linear.Linear, "fit", lambda *_: 1 / 0)
    with pytest.raises(UserError, match=r"Every trial of the search failed.*ZeroDivisionError"):
        sweep(tmp_path, **keys)
    monkeypatch.undo()
    assert "failed" not in sweep(tmp_path, **keys).table["state"]
    assert len(load_study(tmp_path).trials) == 2


def test_a_time_budget_says_that_it_cut_the_search(tmp_path, capsys):
    assert sweep(tmp_path, model="linear", time_budget=0.001).table.height == 1
    assert "after 1 of 6 trials" in capsys.readouterr().out


@pytest.mark.parametrize("damaged", [b"SQLite format", b'"previews"'])
def test_a_damaged_study_is_a_clear_error(tmp_path, damaged):
    with closing(Study(file := tmp_path / "study.db", {}, True)) as study:
        study.add(Trial(0, {}, "complete", oof=0.5))
    file.write_bytes(file.read_bytes().replace(damaged, bytes(len(damaged))))
    with pytest.raises(UserError, match=r"cannot be opened.*remove it"):
        Study(file, {}, True)


def test_a_trial_that_predicts_nan_is_failed(tmp_path, monkeypatch):
    (tmp_path / "shaky.py").write_text(
        "from foldstack.learners.linear import Linear\n"
        "class Shaky(Linear):\n"
        "    def predict(self, *inputs):\n"
        "        return super().predict(*inputs) * (float('nan') if self.max_iter == 7 else 1)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    overrides = ("model._target_=shaky.Shaky", "sweep.space.max_iter=[7,9]")
    (failed,) = sweep(tmp_path, *overrides, model="linear").table.filter(state="failed").to_dicts()
    assert (failed["max_iter"], failed["reason"]) == (7, "Its predictions are not finite.")


def test_a_greedy_sweep_changes_one_group_at_a_time_from_the_best_so_far(tmp_path):
    result = sweep(tmp_path, method="greedy", trials=11)
    trials = [trial.user_attrs["trial"] for trial in load_study(tmp_path).trials]
    groups = [
        {"num_leaves", "max_depth"},
        {"min_data_in_leaf", "min_sum_hessian_in_leaf"},
        {"bagging_fraction", "feature_fraction"},
        {"lambda_l1", "lambda_l2"},
        {"min_gain_to_split"},
    ]
    for number in range(1, 11):
        stage = (number - 1) // 2
        best = max(trials[: 1 + 2 * stage], key=lambda trial: trial["seen"] or 0)["params"]
        assert dict(trials[number]["params"].items() - best.items()).keys() == groups[stage]
    assert result.score == result.table["oof"].max()


def test_the_last_folds_labels_steer_nothing(tmp_path):
    """The learner reads no labels, so those could reach the search only through scores."""
    (tmp_path / "fixed.py").write_text(
        "from foldstack.stacking.combiners import Mean\n"
        "class Fixed(Mean):\n"
        "    def __init__(self, params): self.mix = params.get('mix', 0)\n"
        "    def fit(self, job): return {'weights': [1]}, []\n"
        "    def predict(self, model, rows, task, threads):\n"
        "        return 1 / (1 + 2 ** (self.mix * rows['z'] - rows['x']))[:, None]\n"
    )
    rows, results = toy.table().with_columns(part=pl.col("id") % 4), []
    flipped = pl.when(part=3).then(1 - pl.col("target")).otherwise("target")
    overrides = (
        "model._target_=fixed.Fixed",
        "sweep.space.mix=interval(-1.0,2.0)",
        "cv.column=part",
    )
    for frame in (rows, rows.with_columns(target=flipped)):
        toy.write(tmp_path / "data", frame, test_rows=0)
        keys = {"method": "bayes", "trials": 14, "competition": {"code_dir": str(tmp_path)}}
        results.append(sweep(tmp_path, *overrides, model="linear", **keys))
    assert results[0].table["mix", "state"].equals(results[1].table["mix", "state"])
    gains = [r.scores["sweep"]["unselected"] - r.scores["sweep"]["defaults"] for r in results]
    assert gains[0] == pytest.approx(-gains[1])
    assert gains[0] > 0.01


@pytest.mark.parametrize(
    "overrides",
    [
        ("cv=holdout",),
        ("cv=time", "cv.time=id"),
        ("cv.holdout=0.2", "metric=f1"),
        ("cv.repeats=2", "metric=logloss"),
    ],
)
def test_any_validation_can_be_swept(tmp_path, overrides):
    result = sweep(tmp_path, *overrides, trials=4)
    best = max if result.scores["higher_is_better"] else min
    assert result.score == best(result.table["oof"].drop_nulls())
    assert "sweep" not in yaml.safe_load((result.folder / "config.yaml").read_text())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["sweep.space.num_leafs=[2,3]"], "no parameter num_leafs. Did you mean num_leaf"),
        (["sweep.space.num_leaves={low:9,high:2}"], "a low and a high"),
        (["model.params.lambda_l2=tag(log,interval(1,9)"], "Check its numbers and brackets"),
        (["sweep.only=true"], "nothing to search"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        sweep(tmp_path, *overrides)
    assert not list(tmp_path.glob("out/*/custom"))
