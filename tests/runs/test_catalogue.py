"""Runs on two data sets under one competition's name, and runs whose scores were selected."""

import polars as pl
import pytest

import foldstack
import toy
from foldstack import UserError


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`loans` and `cards` have the same columns, and `houses` has others."""
    home = tmp_path_factory.mktemp("home")
    toy.write(home / "loans")
    toy.write(home / "cards", toy.table(seed=1))
    toy.write(home / "houses", toy.table(kind="regression").rename({"x": "area"}))

    def run_in(data=None, **keys):
        folder = data and home / data
        return foldstack.run("custom", data_dir=folder, output_dir=home / "out", threads=1, **keys)

    for name in ("loans_1", "houses_1", "cards_1", "loans_2", "houses_2"):
        run_in(name[:-2], model="linear", run=name, exclude="noise" if "2" in name else None)
    return run_in


def test_predict_takes_the_latest_run_of_the_data_that_is_named(run):
    assert run("loans", step="predict").scores["predicted_from"] == "loans_2"
    assert run("cards", step="predict").scores["predicted_from"] == "cards_1"


def test_predict_goes_by_the_files_columns_or_asks(run):
    rows = toy.table(5).drop("target")
    houses = run(step="predict", test=rows.rename({"x": "area"}))
    assert houses.scores["predicted_from"] == "houses_2"
    with pytest.raises(UserError, match=r"Set run=NAME.* loans_2 \(target in loans\), cards_1"):
        run(step="predict", test=rows)


def test_the_leaderboard_and_compare_keep_to_one_data_set(run):
    table = run(step="leaderboard").table
    assert table["data"].rle().len() == 3
    assert not table["differs"].str.contains("data_dir").any()
    assert set(run("loans", step="leaderboard").table["run"]) == {"loans_1", "loans_2"}
    assert run(step="compare", run="loans_2").table["against"].item() == "loans_1"
    with pytest.raises(UserError, match="only run"):
        run("cards", step="compare")


def test_a_tuned_score_is_marked_wherever_it_is_quoted(tmp_path, capsys):
    toy.write(tmp_path / "data")
    toy.run(tmp_path, run="plain")
    toy.run(tmp_path, "sweep.trials=1", sweep="random", run="winner")
    stacked = toy.run(tmp_path, "stack.runs=plain,winner", step="stack", run="both")
    assert "flattered" in (stacked.folder / "report.html").read_text(encoding="utf-8")
    capsys.readouterr()
    table = toy.run(tmp_path, step="leaderboard").table
    assert set(table.filter(pl.col("tuned"))["run"]) == {"winner", "both"}
    assert capsys.readouterr().out.count("flattered by tuning") == 2
    toy.run(tmp_path, step="compare", run="winner", against="plain")
    assert capsys.readouterr().out.count("flattered by tuning") == 1
