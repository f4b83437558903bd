"""Stacking every run, recording public scores, and the final picks."""

import shutil

import polars as pl
import pytest
from scipy.stats import spearmanr

import foldstack
import toy
from foldstack import UserError

pytestmark = pytest.mark.slow

LINEAR = {"_target_": "foldstack.learners.linear.Linear"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    toy.write(home / "data")
    pair = {"linear": LINEAR, "firm": LINEAR | {"params": {"C": 0.01}}}
    toy.run(home, run="full", threads=1)
    toy.run(home, run="copy", threads=1)
    toy.run(home, run="pair", threads=1, models=pair, model=None, stack={"method": "mean"})
    toy.run(home, run="lean", threads=1, exclude="noise")
    toy.run(home, run="poor", threads=1, exclude="x")
    toy.run(home, run="three", threads=1, cv={"folds": 3})
    return home


@pytest.fixture
def run(trained, tmp_path):
    shutil.copytree(trained / "out/submissions", tmp_path / "submissions")
    return lambda *words, **keys: foldstack.run(
        "custom", *words, output_dir=tmp_path, threads=1, **keys
    )


def test_all_stacks_each_distinct_model_once_and_names_the_rest(run, tmp_path, capsys):
    first = run("stack.runs=all", step="stack", run="all")
    assert list(first.scores["models"]) == [
        "full/linear",
        "pair/firm",
        "lean/linear",
        "poor/linear",
    ]
    assert "hill" in first.scores["stack"]["candidates"]
    output = capsys.readouterr().out
    assert "three: other folds" in output
    assert "copy: no model that an earlier run lacks" in output
    assert run(step="predict").submission.equals(first.submission)
    assert run("stack.runs=all", step="stack").submission.equals(first.submission)
    shutil.rmtree(tmp_path / "submissions/custom/copy")
    repeated = foldstack.run(first.folder, output_dir=tmp_path)
    assert repeated.scores["models"] == first.scores["models"]
    assert repeated.submission.equals(first.submission)


def test_all_follows_the_folds_that_are_given(run):
    chosen = run("stack.runs=all", "cv.folds=3", step="stack")
    assert list(chosen.scores["models"]) == ["three/linear"]
    with pytest.raises(UserError, match=r"No run can be stacked .*three.*: other folds"):
        run("stack.runs=all", "cv.folds=4", step="stack")
    with pytest.raises(UserError, match="Did you mean pair/firm"):
        run("stack.runs=pair/form", step="stack")


def picks(table):
    return table.drop_nulls("pick").sort("pick")["run"].to_list()


def test_the_picks_are_the_best_run_and_the_least_alike_of_the_close_ones(run, tmp_path):
    table = run(step="leaderboard").table
    rivals = table.filter(pl.col("run") != "three")
    best = rivals.sort("oof", descending=True, maintain_order=True)["run"][0]
    files = {
        n: pl.read_csv(tmp_path / f"submissions/custom/{n}/submission.csv") for n in table["run"]
    }
    expected = {n: spearmanr(f["target"], files[best]["target"])[0] for n, f in files.items()}
    assert dict(zip(table["run"], table["correlation"], strict=True)) == pytest.approx(expected)
    assert min(expected, key=expected.get) == "poor"
    assert picks(table) == [best, min({"full", "pair", "lean"} - {best}, key=expected.get)]


def test_a_public_score_is_shown_survives_cleaning_and_decides_the_second_pick(run, capsys):
    first = picks(run(step="leaderboard").table)[0]
    run(step="record", run=first, public_score=0.5)
    run(step="record", run=first, public_score=0.8)
    assert "in place of 0.5" in capsys.readouterr().out
    predicted = run(step="predict", run="three")
    run(step="record", run=predicted.folder.name, public_score=0.9)
    run(step="clean")
    table = run(step="leaderboard").table
    assert dict(table.drop_nulls("public").select("run", "public").rows()) == {
        first: 0.8,
        "three": 0.9,
    }
    assert picks(table) == [first, "three"]
    assert "three has the best public score" in capsys.readouterr().out
    assert run(step="predict", run=first).submission.height == 100


def test_a_score_with_no_step_or_a_step_with_no_score_says_what_to_add(run):
    with pytest.raises(UserError, match="Add step=record"):
        run(run="full", public_score=0.8)
    with pytest.raises(UserError, match="add public_score=SCORE"):
        run(step="record", run="full")
