import numpy as np
import pandas as pd
import polars as pl
import pytest

from foldstack.blocks.aggregates import (
    COUNT,
    Slice,
    aggregate,
    change,
    first_rows,
    last_rows,
    ratio,
    statistics,
    trend,
)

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
    found = aggregate(events, ["key"], Slice("{}", {"slope": trend(value, time)}))["slope"].item()
    assert found == (slope and pytest.approx(slope))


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
        part = Slice("{}", statistics(value=" ".join(names)), where)
        found = aggregate(pl.from_pandas(events), ["key"], part).drop("key").to_numpy()
        expected = rows.groupby("key").value.agg(names).reindex(events.key.unique())
        np.testing.assert_allclose(found, expected)
