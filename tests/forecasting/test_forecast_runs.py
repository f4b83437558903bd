"""Whole runs on series: what is found, and that nothing later reaches a prediction."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import toy
from foldstack.errors import UserError
from toy import DATE, MONTH


def run(folder, frame, **keys):
    toy.write(folder / "data", frame, test_rows=12 * 18)
    return toy.run(folder, **{"preset": "quick", "metric": "rmse"} | keys)


def measure_error(result, frame):
    return (result.submission["target"] - frame["target"].tail(12 * 18)).abs().mean()


@pytest.mark.parametrize(
    "times",
    [
        {"date": DATE},
        {"month": MONTH},
        {"period": DATE.dt.year() * 100 + DATE.dt.month()},
        {"Year": DATE.dt.year(), "Month": DATE.dt.month()},
        {"ds": DATE.dt.to_string("%Y%m%d").cast(int)},
        {"date": pl.when(pl.int_range(pl.len()) == 99).then(date(1970, 1, 1)).otherwise(DATE)},
    ],
    ids=["dates", "a count", "yyyymm", "two columns", "yyyymmdd", "a stray date"],
)
@pytest.mark.slow
def test_series_are_found_and_their_trend_is_carried_on(tmp_path, times):
    frame = toy.panel(**times)
    toy.write(tmp_path / "data", frame, test_rows=12 * 18)
    result = toy.run(tmp_path, "model.margin=forecast_estimate")
    assert measure_error(result, frame) < 2
    assert result.scores["stack"]["folds"][-1] < 2.5


@pytest.mark.slow
def test_the_forecast_can_be_declined_and_is_named(cli, tmp_path):
    toy.write(tmp_path / "data", toy.panel(), test_rows=12 * 18)
    usual = "competition=custom", "data_dir=data", "step=features"
    assert "18 series, by item and shop" in cli(*usual)[1]
    assert "6 series, by shop" in cli(*usual, "series=shop")[1]
    assert "Forecast" not in cli(*usual, "series=false")[1]
    assert "Did you mean shop?" in cli(*usual, "series=shops")[2]
    assert "do not go forward in time" in cli(*usual, "series=shop", "cv=kfold")[2]


@pytest.mark.parametrize("rows_per_day", [0.3, 3, 40])
def test_dated_transactions_are_no_series(cli, tmp_path, rows_per_day):
    random = np.random.default_rng(0)
    frame = toy.table(1500, "regression").with_columns(
        day=np.sort(random.integers(1500 / rows_per_day, size=1500)),
        branch=random.integers(40, size=1500),
        term=random.integers(6, size=1500),
    )
    toy.write(tmp_path / "data", frame, test_rows=300)
    _, printed, _ = cli("competition=custom", "data_dir=data", "step=features")
    assert "forward, by day" in printed
    assert "no series were found" in printed


def test_changing_a_folds_labels_or_any_later_row_changes_nothing_that_predicts_it(tmp_path):
    frame = toy.panel()
    before = run(tmp_path / "before", frame).oof
    first, last = before.filter(pl.col("fold") == 2)["id"].cast(int).gather([0, -1])
    row = pl.col("id")
    changed = frame.with_columns(
        target=pl.col("target") + 20 * (row >= first) * (row % 3),
        price=pl.when(row > last).then(13 - pl.col("price")).otherwise("price"),
    )
    after = run(tmp_path / "after", changed).oof
    assert_frame_equal(*(oof.head(last + 1).drop("target") for oof in (before, after)))
    assert (before["stack"] != after["stack"]).tail(-last - 1).all()


def test_a_saved_forecast_predicts_as_its_run_did(tmp_path):
    frame = toy.panel()
    result = run(tmp_path, frame, run="first")
    assert measure_error(result, frame) < 2
    again = toy.run(tmp_path, step="predict", run="first", preset="quick")
    assert_frame_equal(again.submission, result.submission)


def test_a_margin_is_any_numeric_feature(tmp_path):
    frame = toy.table(kind="regression").with_columns(last_price=pl.col("noise") * 1000)
    frame = frame.with_columns(target=pl.col("target") + pl.col("last_price"))
    toy.write(tmp_path / "data", frame)
    result = toy.run(tmp_path, "model.margin=last_price", model="lightgbm")
    assert result.scores["stack"]["oof"] < 1.5
    with pytest.raises(UserError, match="margin last_prices is no numeric feature"):
        toy.run(tmp_path, "model.margin=last_prices")


def test_the_stack_weighs_a_forecasts_models_by_their_inverse_squared_loss(tmp_path):
    result = run(tmp_path, toy.panel())
    stack, models = result.scores["stack"], result.scores["models"]
    inverse = np.array([model["oof"] ** -4 for model in models.values()])
    assert stack["method"] == "inverse"
    np.testing.assert_allclose(list(stack["weights"].values()), inverse / inverse.sum(), rtol=1e-3)


def find_series(cli, folder, frame, test_rows):
    toy.write(folder / "data", frame, test_rows)
    printed = cli("competition=custom", "data_dir=data", "step=features")[1]
    return next(line for line in printed.splitlines() if line.startswith("Forecast"))


@pytest.mark.parametrize("revision", [0, 1])
def test_a_code_is_the_key_rather_than_an_amount_that_goes_with_it(cli, tmp_path, revision):
    area = 900 + 70 * pl.col("shop") + revision * (pl.col("id") >= 60 * 18)
    assert "by item and shop." in find_series(
        cli, tmp_path, toy.panel().with_columns(area=area), 216
    )


@pytest.mark.parametrize("start", [date(2021, 1, 1), date(2021, 10, 23)])
def test_a_single_year_is_a_part_of_the_time(cli, tmp_path, start):
    day = (pl.lit(start) + pl.duration(days=MONTH)).dt
    frame = toy.panel(82, year=day.year(), month=day.month(), day=day.day())
    assert "18 series, by item and shop." in find_series(cli, tmp_path, frame, 216)


def test_unrelated_rows_at_regular_times_are_no_series(cli, tmp_path):
    frame = toy.table(600, "regression").with_columns(day=pl.col("id"))
    assert "no series" in find_series(cli, tmp_path, frame, 100)
    drifting = frame.with_columns(target=(pl.col("target") - 20.25).cum_sum())
    assert "1 series" in find_series(cli, tmp_path, drifting, 100)


def test_extra_rows_from_after_the_training_rows_do_not_move_the_origin(tmp_path):
    frame = toy.panel()
    toy.write(tmp_path / "data", frame, test_rows=12 * 18)
    other = frame.drop("id").filter(pl.col("shop") < 3).with_columns(pl.col("shop") + 6)
    other.write_csv(tmp_path / "whole.csv")
    other.head(60 * 9).write_csv(tmp_path / "past.csv")
    whole, past = (
        toy.run(tmp_path, "allow=shop", extra_train=tmp_path / f"{name}.csv").submission
        for name in ("whole", "past")
    )
    assert_frame_equal(whole, past, rel_tol=1e-3)


@pytest.mark.slow
def test_the_smallest_budget_still_forecasts(tmp_path):
    frame = toy.panel()
    assert measure_error(run(tmp_path, frame, preset="standard", time_budget=0.1), frame) < 2.5
