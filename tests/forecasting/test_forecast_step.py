"""The forecast step: what it may see, and what it finds in series whose parts are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.forecast import Forecast
from foldstack.forecasting.history import History, pack
from foldstack.forecasting.lags import Past
from foldstack.forecasting.periods import Calendar, Cycle
from foldstack.learners.contract import Context

TASK = Task("regression", loss="l2")
START = (pd.Timestamp("2018-01-01") - pd.Timestamp(0)).days


def make_sales(days=1200, shops=4, keep=1.0, noise=1.0):
    """Shuffled rows of level, trend, week, year and promotion, with their values before noise."""
    random = np.random.default_rng(0)
    day, shop = np.divmod(random.permutation(days * shops)[: int(keep * days * shops)], shops)
    promotion = random.random(len(day)) < 0.2
    truth = 100 + 30 * shop + 0.02 * day + 8 * (day % 7 == 5) + 12 * promotion
    truth += 10 * np.sin(2 * np.pi * day / 365.25)
    columns = Column("date", "raw", 0, START), Column("shop", "raw", shops), Column("promo", "raw")
    matrix = Matrix(np.column_stack([day, shop, promotion]).astype(np.float32), columns)
    return matrix, truth + noise * random.normal(size=len(day)), truth, day


def forecast(matrix, y, is_train, step=None):
    step, train = step or Forecast("date", ["shop"], horizon=100), np.flatnonzero(is_train)
    state, trained = step.fit(View(matrix, train), Labels(TASK, y[train]), Context(len(y)))
    return trained, step.transform(View(matrix, np.flatnonzero(~is_train)), state, Context(len(y)))


@pytest.mark.parametrize("keep", [1.0, 0.4], ids=["every day", "most days missing"])
def test_the_estimate_recovers_level_trend_seasons_and_effects(keep):
    matrix, y, truth, day = make_sales(keep=keep)
    _, new = forecast(matrix, y, day < 1100)
    assert np.abs(new["forecast_estimate"] - truth[day >= 1100]).mean() < 1.0
    np.testing.assert_array_equal(new["forecast_horizon"], day[day >= 1100] - 1099)


def test_parts_that_multiply_are_fitted_on_a_log_scale():
    matrix, y, truth, day = make_sales(noise=0.5)
    _, new = forecast(matrix, np.exp(y / 30), day < 1100)
    assert np.abs(new["forecast_estimate"] / np.exp(truth[day >= 1100] / 30) - 1).mean() < 0.04


def test_a_random_walk_is_forecast_from_its_last_value_and_noise_from_its_mean():
    matrix, _, _, day = make_sales(days=60, shops=300)
    shop, steps = matrix.values[:, 1].astype(int), np.random.default_rng(1).normal(size=(60, 300))
    step, is_new = Forecast("date", ["shop"]), day == 59
    for values, best in (steps.cumsum(axis=0), steps[:59].sum(axis=0)), (steps, np.zeros(300)):
        _, new = forecast(matrix, values[day, shop], ~is_new, step)
        assert np.abs(new["forecast_estimate"] - best[shop[is_new]]).mean() < 0.25


def test_training_rows_look_as_far_ahead_as_new_rows():
    matrix, y, _, day = make_sales()
    trained, _ = forecast(matrix, y, day < 1100, Forecast("date", "shop", horizon=20, gap=5))
    assert set(trained["forecast_horizon"][day[day < 1100] > 25]) == set(range(6, 26))


def test_lags_and_means_are_those_of_pandas_up_to_the_origin():
    random = np.random.default_rng(0)
    series, period = np.divmod(np.sort(random.permutation(300)[:200]), 100)
    values, horizon = random.normal(size=200), random.integers(1, 20, 200)
    past = Past(History(pack(series, period)), series, period, horizon)
    whole, recent = past.compute_means(values, [10], np.full(200, 7.0), 0)
    week = Cycle("week", 7, 7, period % 7, period // 7)
    lag = past.compute_lags(values, week, np.zeros(200))["week_before"]
    for row, origin in enumerate(period - horizon):
        known = pd.Series(values, period)[(series == series[row]) & (period <= origin)]
        last_ten = known[known.index > origin - 10]
        same_weekday = origin - (origin - period[row]) % 7
        assert whole[row] == pytest.approx(known.mean() if len(known) else 7)
        assert recent[row] == pytest.approx(last_ten.mean() if len(last_ten) else whole[row])
        assert lag[row] == pytest.approx(known.get(same_weekday, np.nan), nan_ok=True)


def test_a_training_rows_own_label_barely_moves_its_estimate():
    matrix, y, _, day = make_sales()
    row = np.flatnonzero(day == 600)[0]
    before, after = (
        forecast(matrix, y + change * (np.arange(len(y)) == row), day < 2000)[0]
        for change in (0, 2)
    )
    assert abs(after["forecast_estimate"][row] - before["forecast_estimate"][row]) < 0.02


def test_a_new_rows_features_depend_on_no_other_new_row():
    matrix, y, _, day = make_sales(days=500)
    step, train, new = Forecast("date", "shop"), *map(np.flatnonzero, (day < 400, day >= 400))
    state, _ = step.fit(View(matrix, train), Labels(TASK, y[train]), Context(1))
    together, alone = (step.transform(View(matrix, r), state, Context(1)) for r in (new, new[5:6]))
    np.testing.assert_array_equal([v[5] for v in together.values()], [v[0] for v in alone.values()])


def test_new_series_and_rows_with_no_time_get_an_estimate():
    matrix, y, _, day = make_sales(days=200)
    values = matrix.values.copy()
    values[::50, 0], values[day >= 190, 1] = np.nan, 4
    for features in forecast(replace(matrix, values=values), y, day < 180):
        assert ((features["forecast_estimate"] > 80) & (features["forecast_estimate"] < 230)).all()


@pytest.mark.parametrize(
    ("frequency", "cycles"),
    [
        ("5min", {"day": 288, "week": 2016, "month": 31, "year": 366}),
        ("h", {"day": 24, "week": 168, "month": 31, "year": 366}),
        ("D", {"week": 7, "month": 31, "year": 366}),
        ("W", {"year": 52}),
        ("ME", {"year": 12}),
        ("QS", {"year": 4}),
        ("YS", {}),
    ],
)
def test_dates_at_any_step_are_numbered_in_turn(frequency, cycles):
    dates = pd.date_range("1950-03-01", periods=200, freq=frequency)
    days = ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    as_in_matrix = (days - days[0]).astype(np.float32) + days[:1]
    calendar = Calendar.fit(np.delete(as_in_matrix[:100], [3, 4, 50]), "date")
    periods = calendar.number_periods(as_in_matrix)
    np.testing.assert_array_equal(periods, np.arange(200))
    assert {cycle.name: cycle.phases for cycle in calendar.list_cycles(periods)} == cycles


def test_a_column_that_differs_between_series_and_barely_moves_within_one_has_no_effect():
    matrix, y, truth, day = make_sales(days=400)
    area = 30_000 * (1 + matrix.values[:, 1]) + 10 * (day // 30)
    values = np.column_stack([matrix.values, area]).astype(np.float32)
    trained, new = forecast(Matrix(values, (*matrix.columns, Column("area", "raw"))), y, day < 390)
    assert np.abs(new["forecast_estimate"] - truth[day >= 390]).mean() < 3
    assert np.abs(trained["forecast_estimate"] - y[day < 390]).max() < 70
