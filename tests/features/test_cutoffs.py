"""Which child rows a cut-off keeps, and when a run stops because it cannot tell."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from foldstack import UserError

ROWS = 20
CALLS = {"file": "calls", "key": "id"}
TIMED = {"calls": CALLS | {"time": "at"}}
DAY = date(2024, 3, 5)


def frames(asked, *times, **columns):
    """Every row is asked at one time. The first has a call at each of `times`, and others none."""
    ids = np.arange(ROWS)
    train = pl.DataFrame({"id": ids, "asked": [asked] * ROWS, "x": ids % 7, "target": ids % 2})
    return {"train": train, "calls": pl.DataFrame({"id": [0] * len(times), "at": times, **columns})}


def count_calls(features, given, **keys):
    result = features(given, cutoff="asked", tables=TIMED, **keys)
    return result["calls_count"][0]


@pytest.mark.parametrize(
    ("asked", "earlier", "others"),
    [
        ("2024-03-05 10:00:00", "2024-03-05 09:59:59", ["2024-03-05 10:00:00", None]),
        ("2024-03-05 10:00:00", "2024-03-04", ["2024-03-05", "2024-03-06"]),
        ("2024-03-05 10:00:00", "2024-03-05 09:00:00", ["2024-03-05"]),
        ("2024-03-05", "2024-03-04 23:59:59", ["2024-03-05 00:00:01"]),
        ("2024-03-05", "2024-03-04", ["2024-03-05"]),
        (7, 6, [7, 8]),
    ],
)
def test_only_a_surely_earlier_row_counts(features, capsys, asked, earlier, others):
    assert count_calls(features, frames(asked, earlier, *others)) == 1
    dropped = f"calls: hides {len(others)} of {len(others) + 1} rows from at least one training row"
    assert dropped in capsys.readouterr().out


def test_a_later_date_in_a_kept_row_is_blank(features):
    closed = [date(2024, 3, 3), DAY, date(2024, 4, 1)]
    given = frames(DAY, *[date(2024, 3, 1)] * 3, closed=closed)
    result = features(given, cutoff="asked", tables=TIMED)
    assert result["calls_closed_max", "calls_closed_sum"].row(0) == (2, 2)


def test_a_cutoff_needs_each_child_table_dated_or_declared_timeless(features):
    given = frames(DAY, date(2024, 3, 1), date(2024, 4, 1))
    with pytest.raises(UserError, match=r"tables\.calls\.time to .*\(it has at\).*time=false"):
        features(given, cutoff="asked", tables={"calls": CALLS})
    timeless = features(given, cutoff="asked", tables={"calls": CALLS | {"time": False}})
    assert timeless["calls_count"][0] == 2
    assert "x" in features(given, cutoff="asked", tables={"calls": CALLS}, exclude="calls")


def test_a_block_cannot_read_a_look_ups_dates_past_the_cutoff(prepared):
    tables, block = {"calls": CALLS | {"lookup": True}}, {"_target_": "m.f", "tables": "calls"}
    with pytest.raises(UserError, match="block b reads calls, whose at may lie after"):
        prepared(frames(DAY, DAY), cutoff="asked", tables=tables, blocks={"b": block})


def test_later_children_stop_a_run_until_a_cutoff_is_set_or_declined(prepared):
    given = frames(DAY, date(2024, 3, 1), date(2024, 3, 6))
    with pytest.raises(
        UserError, match=r"after the asked of 1 training.*cutoff=asked.*cutoff=false"
    ):
        prepared(given, tables={"calls": CALLS})
    declined = prepared(given, tables={"calls": CALLS}, cutoff=False)
    assert declined.plan.competition.to_plain()["cutoff"] is False
    assert "calls_count" in [column.name for column in declined.train.columns]


def test_later_grandchildren_and_later_weeks_stop_a_run_too(prepared):
    given = frames(DAY, date(2024, 3, 1), call=[1])
    given["notes"] = pl.DataFrame({"call": [1], "written": [date(2024, 3, 9)]})
    notes = {"file": "notes", "key": "call", "parent": "calls"}
    with pytest.raises(UserError, match="notes has rows dated after the asked"):
        prepared(given, tables={"calls": CALLS, "notes": notes})
    train = given["train"].with_columns(week=pl.col("id"))
    weekly = {"train": train, "calls": pl.DataFrame({"id": [3, 4], "week": [2, 9]})}
    with pytest.raises(UserError, match="calls has rows dated after the week of 1 "):
        prepared(weekly, tables={"calls": CALLS}, cv={"scheme": "time", "time": "week", "folds": 2})


@pytest.mark.parametrize(
    "dates",
    [
        {"asked": DAY},
        {"asked": DAY, "signed_up": date(2023, 1, 1)},
        {"born": date(1980, 1, 1)},
    ],
    ids=lambda dates: "-".join(dates),
)
def test_due_dates_and_dates_of_birth_or_signing_up_raise_no_alarm(features, dates):
    calls = [datetime(2024, 3, 1, 9), datetime(2024, 3, 5, 15)]
    given = frames(DAY, *calls, due=[time + timedelta(days=30) for time in calls])
    given["train"] = given["train"].drop("asked").with_columns(**dates)
    assert features(given, tables={"calls": CALLS})["calls_count"][0] == 2


def test_a_column_that_only_training_rows_have_filled_in_is_kept_out(prepared):
    ids = np.arange(200)
    rows = pl.DataFrame({"id": ids, "asked": [DAY] * 200, "target": ids % 2})
    calls = pl.DataFrame({"id": ids, "minutes": ids % 7}).with_columns(
        at=date(2024, 3, 1), written_off=(ids < 100) & (ids % 3 == 0), rare=ids == 5
    )
    given = {"train": rows[:100], "test": rows[100:].drop("target"), "calls": calls}

    def build(**keys):
        built = prepared(given, cutoff="asked", tables=TIMED, **keys)
        return {column.name for column in built.train.columns}, " ".join(built.notes)

    names, notes = build()
    assert {"calls_minutes_max", "calls_rare_max"} <= names
    assert not [name for name in names if "written_off" in name]
    assert "calls.written_off" in notes
    assert "calls_written_off_max" in build(allow="calls.written_off")[0]


@pytest.mark.parametrize(
    ("asked", "earlier", "later", "read"),
    [
        ("2024-03-05 10:00:00+08:00", "2024-03-05 01:59:00Z", "2024-03-05 02:01:00Z", {}),
        ("2024-03-05", "2024-03-04 23:00:00+08:00", "2024-03-05 01:00:00+08:00", {}),
        ("2024-03-05", "2024-03-04 09:00:00Z", "2024-03-04 17:00:00Z", {}),
        ("2024-03-05 01:00:00+08:00", "2024-03-04", "2024-03-05", {}),
        ("2024-03-05 23:00:00-05:00", "2024-03-04", "2024-03-05", {}),
        ("2024-03-05 10:00:00", "2024-03-05 01:00:00Z", "2024-03-05 03:00:00Z", {"zone": "+08:00"}),
    ],
)
def test_times_are_compared_on_one_clock(features, asked, earlier, later, read):
    result = features(frames(asked, earlier, later), cutoff="asked", tables=TIMED, read=read)
    assert result["calls_count"][0] == 1


def test_a_zoned_time_and_a_bare_one_are_not_compared(features):
    with pytest.raises(UserError, match=r"at in calls have a zone.*competition\.read\.zone"):
        count_calls(features, frames("2024-03-05 10:00:00", "2024-03-05 11:00:00+08:00"))
