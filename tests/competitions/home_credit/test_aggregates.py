import numpy as np
import pandas as pd
import polars as pl
import pytest

from foldstack import UserError
from foldstack.blocks.aggregates import COUNT, Slice, aggregate, statistics, summarise
from foldstack.blocks.expressions import change, first_rows, last_rows, ratio
from foldstack.blocks.statistics import trend

value, time = pl.col("value"), pl.col("time")


def test_a_ratio_over_zero_is_null_and_leaves_the_mean_alone():
    ratios = pl.DataFrame({"a": [0, 1, 3], "b": [0, 0, 2]}).select(ratio(pl.col("a"), pl.col("b")))
    assert ratios.to_series().to_list() == [None, None, 1.5]
    assert ratios.mean().item() == 1.5


def test_the_sum_of_nothing_known_is_null():
    events = pl.DataFrame({"key": [1, 1, 2, 2], "value": [None, None, 0.0, None]})
    summed = aggregate(events, ["key"], Slice("{}", statistics(value="sum distinct")))
    assert summed.rows() == [(1, None, 0), (2, 0.0, 1)]


def test_a_key_with_no_row_in_a_slice_counts_zero_and_has_no_statistics():
    events = pl.DataFrame({"key": [1, 2, 3], "value": [5, -1, 7]})
    positive = Slice("positive_{}", COUNT | statistics(value="max"), value > 0)
    assert aggregate(events, ["key"], positive).to_dict(as_series=False) == {
        "key": [1, 2, 3],
        "positive_count": [1, 0, 1],
        "positive_value_max": [5, None, 7],
    }


@pytest.mark.parametrize(
    ("times", "values", "slope"),
    [
        ([0, 1, 2], [1.0, 3.0, 5.0], 2),
        ([0, 1, 9, None], [4.0, 3.0, None, 8.0], -1),
        ([-2900, -1300, -7], [0.1, 0.1, 0.1], 0),
        ([3, 3], [1.0, 2.0], None),
        ([0, 1], [1.0, None], None),
    ],
)
def test_a_trend_is_the_slope_through_the_known_points(times, values, slope):
    events = pl.DataFrame({"key": 1, "time": times, "value": values})
    actual = aggregate(events, ["key"], Slice("{}", {"slope": trend(value, time)}))["slope"].item()
    assert actual == (slope and pytest.approx(slope))


def test_a_change_never_reaches_into_another_key():
    events = pl.DataFrame({"key": [1, 1, 2, 2], "value": [1, 4, 10, 8]})
    assert events.select(change(value, "key")).to_series().to_list() == [None, 3, None, -2]


def test_statistics_over_windows_and_end_rows_match_pandas():
    rng = np.random.default_rng(0)
    events = pd.DataFrame(
        {"key": np.sort(rng.integers(60, size=300)), "time": range(300), "value": rng.random(300)}
    )
    names = ["sum", "mean", "min", "max", "std", "first", "last"]
    for where, rows in [
        (None, events),
        (time >= 140, events[events.time >= 140]),
        (last_rows(3, "key"), events.groupby("key").tail(3)),
        (first_rows(2, "key"), events.groupby("key").head(2)),
    ]:
        subset = Slice("{}", statistics(value=" ".join(names)), where)
        actual = aggregate(pl.from_pandas(events), ["key"], subset).drop("key").to_numpy()
        expected = rows.groupby("key").value.agg(names).reindex(events.key.unique())
        np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("key", [pl.col("key"), pl.col("key") * 10**9, pl.col("key").cast(str)])
def test_a_summary_of_unsorted_rows_matches_pandas(key, monkeypatch):
    monkeypatch.setattr("foldstack.blocks.tallies.ROWS_PER_CHUNK", 64)
    monkeypatch.setattr("foldstack.blocks.aggregates.KEYS_PER_CHUNK", 100)
    rng = np.random.default_rng(0)
    columns = {
        "key": rng.integers(-20, 70, 400),
        "value": rng.normal(1e6, 1, 400),
        "whole": rng.integers(9, size=400),
        "flag": rng.random(400) < 0.3,
    }
    events = pl.DataFrame(columns).with_columns(key)
    events = events.select(pl.when(pl.Series(rng.random(400) > 0.1)).then(c) for c in events)
    names, measured = ["sum", "mean", "min", "max", "var", "std"], ["value", "whole", "flag"]
    wanted = statistics(**dict.fromkeys(measured, " ".join(names)))
    for where in (None, pl.col("whole") > 3):
        actual = summarise(events, "key", Slice("{}", COUNT | wanted, where)).to_pandas()
        rows = events if where is None else events.filter(where)
        groups = rows.with_columns(pl.col(measured).cast(float)).to_pandas().groupby("key")
        assert list(actual["key"]) == sorted(set(events["key"].drop_nulls()))
        assert list(actual["count"]) == list(groups.size().reindex(actual["key"], fill_value=0))
        for column in measured:
            expected = groups[column].agg(names)[groups[column].count() > 0].reindex(actual["key"])
            of_column = actual[[f"{column}_{name}" for name in names]]
            np.testing.assert_allclose(of_column.astype(float), expected, rtol=1e-7, atol=1e-12)


def test_equal_values_have_no_spread_at_all():
    events = pl.DataFrame({"key": 1, "value": [0.1] * 3})
    assert summarise(events, "key", Slice("{}", statistics(value="std")))["value_std"].item() == 0


def test_a_statistic_that_cannot_be_taken_is_named():
    with pytest.raises(UserError, match=r"no statistic meen.* Did you mean mean"):
        statistics(value="meen")
    events = pl.DataFrame({"key": [1], "value": ["a"]})
    with pytest.raises(UserError, match="value holds String, so it has no value_mean"):
        summarise(events, "key", Slice("{}", statistics(value="mean")))
