"""With no `cv`, the folds imitate how the test rows differ from the training rows."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import foldstack
from foldstack.errors import UserError

ROWS = 1200
ROW, START = pl.col("id"), datetime(2020, 1, 1)
IS_LAST, AT_RANDOM = ROW >= 1000, pl.col("luck") < 0.2
CUSTOMER = ROW // 4
IS_NEW = CUSTOMER % 5 == 0


def make_rows(rows=ROWS, **columns):
    x, luck, target = np.random.default_rng(0).random((3, rows))
    frame = pl.DataFrame({"id": range(rows), "x": x, "luck": luck, "target": target})
    return frame.with_columns(**columns)


def split(frame, in_test):
    return {"train": frame.filter(~in_test), "test": frame.filter(in_test).drop("target")}


def days(count):
    return pl.lit(START) + pl.duration(days=count)


def is_whole(data, groups):
    return len(set(zip(groups, data.folds.number, strict=True))) == len(set(groups))


@pytest.mark.parametrize(
    ("name", "values", "horizon"),
    [
        ("date", days(ROW // 10), 20),
        ("week", ROW // 40, 5),
        ("FiscalYear", 1990 + ROW // 100, 2),
        ("semana", ROW // 40, 5),
        ("month", (2019 + ROW // 40 // 12) * 100 + ROW // 40 % 12 + 1, 5),
        ("opened", days(0).dt.offset_by(pl.format("{}mo", ROW // 40)), 5),
        ("TransactionDT", ROW * 60, 200),
        ("created", 1_600_000_000 + ROW * 60, 200),
    ],
)
def test_later_rows_get_forward_folds_with_the_test_files_horizon(decide, name, values, horizon):
    files = split(make_rows(**{name: values}), IS_LAST)
    data = decide(files)
    cv = data.competition.cv
    assert (cv.scheme, cv.time, cv.horizon, cv.gap, cv.group) == ("time", name, horizon, 0, None)
    for fold in data.folds.scored:
        times = files["train"][name]
        assert times[fold.train].max() < times[fold.valid].min()
        assert times[fold.valid].n_unique() == horizon


def test_the_gap_before_the_test_rows_is_kept_and_uneven_times_go_by_span(decide):
    weekly = make_rows(week=ROW // 20 + 3 * IS_LAST)
    assert decide(split(weekly, IS_LAST)).competition.cv.gap == 3
    hours = np.random.default_rng(0).exponential(size=ROWS).cumsum()
    stamped = make_rows(at=pl.Series([START + timedelta(hours=hour) for hour in hours]))
    cv = decide(split(stamped.filter(~IS_LAST | (ROW % 4 == 0)), IS_LAST)).competition.cv
    assert cv.horizon == pytest.approx(200, rel=0.2) and cv.gap == 0


def test_time_is_found_in_an_id_an_excluded_column_and_among_blanks_and_strays(decide):
    dated = make_rows(date=days(ROW).dt.date())
    assert (
        decide(
            {n: f.drop("id") for n, f in split(dated, IS_LAST).items()}, id="date"
        ).competition.cv.time
        == "date"
    )
    assert decide(split(dated, IS_LAST), exclude="date").competition.cv.time == "date"
    untidy = pl.when(ROW == 5).then(days(9_000)).when(ROW % 50 > 0).then(days(ROW // 10))
    cv = decide(split(make_rows(date=untidy), IS_LAST)).competition.cv
    assert (cv.time, cv.horizon, cv.gap) == ("date", 20, 0)


@pytest.mark.parametrize(
    ("columns", "in_test"),
    [
        ({"row": ROW + 1, "order_id": ROW * 3, "serial": ROW * 7 + ROW % 3}, IS_LAST),
        ({"date": days(ROW // 10), "customer": pl.format("c{}", CUSTOMER)}, AT_RANDOM),
        ({"date": days(ROW // 10)}, ROW == ROWS - 1),
        ({"customer": CUSTOMER}, CUSTOMER == 7),
        (
            {
                "city": pl.format(
                    "{}{}", pl.when(AT_RANDOM).then(pl.lit("C")).otherwise(pl.lit("c")), ROW % 90
                )
            },
            AT_RANDOM,
        ),
        (
            {
                "grade": pl.format(
                    "{}{}", pl.when(AT_RANDOM).then(pl.lit("a")).otherwise(pl.lit("b")), ROW % 7
                )
            },
            AT_RANDOM,
        ),
        ({"price": pl.when(AT_RANDOM).then("x").otherwise(pl.col("x").round(2))}, AT_RANDOM),
        ({"months": (ROW % 40 + 20) * pl.when(AT_RANDOM).then(30).otherwise(1)}, AT_RANDOM),
    ],
)
def test_counters_random_splits_tiny_files_and_respellings_keep_shuffled_folds(
    decide, columns, in_test
):
    files = split(make_rows(**columns), in_test)
    data = decide(files, id="id")
    assert data.competition.cv.to_plain() == {"scheme": "kfold"}
    assert (
        data.folds.fingerprint == decide(files, id="id", cv={"scheme": "kfold"}).folds.fingerprint
    )


@pytest.mark.parametrize(
    ("name", "values", "in_test", "is_feature"),
    [
        ("customer", pl.format("c{}", CUSTOMER), IS_NEW, False),
        ("customer", CUSTOMER, IS_LAST, False),
        ("shop_id", ROW // 50, IS_LAST, False),
        ("latitude", (CUSTOMER * 0.37).sin(), IS_NEW, True),
        ("question", pl.format("what is {} for", CUSTOMER), IS_NEW, True),
    ],
)
def test_new_groups_get_group_folds(decide, name, values, in_test, is_feature):
    files = split(make_rows(**{name: values}), in_test)
    data = decide(files, id="id")
    assert (data.competition.cv.scheme, data.competition.cv.group) == ("group", name)
    assert is_whole(data, files["train"][name])
    assert (name not in data.competition.not_features) == is_feature


@pytest.mark.parametrize("form", ["{}_{}", "a-{}-{}", "P{}V{}", "x.{}.{}"])
def test_a_group_is_found_in_a_part_of_the_id(decide, form):
    files = split(make_rows(key=pl.format(form, CUSTOMER, ROW % 4)), IS_NEW)
    data = decide({name: frame.drop("id") for name, frame in files.items()}, id="key")
    assert is_whole(data, files["train"]["id"] // 4)


def test_the_coarsest_new_group_wins_and_rows_without_one_stand_alone(decide):
    site = pl.when(ROW % 10 > 0).then(pl.format("s{}", ROW // 40))
    files = split(make_rows(visit=pl.format("v{}", ROW // 2), site=site), ROW // 40 % 5 == 0)
    data = decide(files)
    assert data.competition.cv.group == "site"
    assert len(set(data.folds.number[files["train"]["site"].is_null()])) == 5


def test_later_rows_of_known_series_keep_their_groups_and_those_of_new_ones_do_not(decide):
    known = make_rows(week=ROW // 40, store=pl.format("s{}", ROW % 40))
    assert decide(split(known, IS_LAST)).competition.cv.group is None
    new = known.with_columns(
        store=pl.format("s{}", pl.when(IS_LAST).then(40 + ROW % 20).otherwise(ROW % 40))
    )
    assert decide(split(new, IS_LAST)).competition.cv.group == "store"


def test_copies_stay_together_unless_the_test_file_shares_rows_as_often(decide):
    records = make_rows(400, note=pl.format("note number {}", ROW)).rename({"id": "record"})
    copied = pl.concat([records] * 3).with_row_index("id")
    for files in (split(copied, pl.col("record") < 80), {"train": copied}):
        data = decide(
            {name: frame.drop("record") for name, frame in files.items()},
            test="test" in files and None,
        )
        assert data.competition.cv.group_copies and is_whole(data, files["train"]["record"])
    shared = decide(split(copied.drop("record"), ROW % 7 == 0))
    assert shared.competition.cv.to_plain() == {"scheme": "kfold"}


def test_rows_that_are_equal_by_chance_are_no_copies(decide):
    coarse = make_rows(x=pl.col("x").round(1), luck=pl.col("luck").round(1))
    assert not decide({"train": coarse}).competition.cv.group_copies


def test_a_cutoff_with_no_test_file_means_time_folds(decide):
    files = {"train": make_rows(applied=days(ROW // 10))}
    assert decide(files).competition.cv.scheme == "kfold"
    assert decide(files, cutoff="applied").competition.cv.time == "applied"


def test_a_scheme_declines_and_other_keys_are_kept(decide):
    files = split(make_rows(week=ROW // 10), IS_LAST)
    assert decide(files, cv={"scheme": "kfold"}).competition.cv.time is None
    cv = decide(files, cv={"folds": 2, "gap": 1, "repeats": 2}).competition.cv
    assert (cv.time, cv.folds, cv.gap, cv.repeats) == ("week", 2, 1, 1)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ({"group": "id", "group_pattern": "("}, "no regular expression"),
        ({"group": "id", "group_pattern": "z"}, "is empty in 1,200 rows"),
        ({"group_pattern": "z"}, "Set cv.group=NAME"),
        ({"scheme": "kfold", "horizon": 2}, "is for cv=time"),
    ],
)
def test_keys_that_do_not_fit_are_refused(decide, cv, message):
    with pytest.raises(UserError, match=message):
        decide({"train": make_rows()}, cv=cv)


def test_an_id_that_holds_the_group_stays_the_id_when_its_run_is_stacked(tmp_path):
    random = np.random.default_rng(0)
    ids = [f"{row // 4:04}_{row % 4:02}" for row in range(400)]
    rows = pl.DataFrame({"id": ids, "x": random.normal(size=400), "y": random.normal(size=400)})
    files = {"train": rows[:300], "test": rows[300:].drop("y"), "output_dir": tmp_path}
    trained = foldstack.run("custom", **files, model="linear", run="first", threads=1)
    stacked = foldstack.run("custom", **files, step="stack", stack={"runs": ["first"]}, threads=1)
    assert stacked.submission["id"].to_list() == ids[300:]
    assert stacked.oof["fold"].equals(trained.oof["fold"])


@pytest.mark.parametrize("cv", [None, {"group": "customer"}])
def test_groups_may_be_words_among_numbers(tmp_path, cv):
    name = pl.when(CUSTOMER % 14 == 0).then(pl.format("X{}Y", CUSTOMER)).otherwise(CUSTOMER)
    files = split(make_rows(customer=name), IS_NEW)
    usual = {"output_dir": tmp_path, "threads": 1}
    trained = foldstack.run("custom", **files, cv=cv, model="linear", **usual)
    pairs = pl.DataFrame([files["train"]["customer"], trained.oof["fold"]])
    assert pairs.n_unique() == pairs["customer"].n_unique()
    predicted = foldstack.run("custom", step="predict", test=files["test"], **usual)
    assert predicted.submission.equals(trained.submission)


def test_forward_folds_start_once_the_event_has_occurred(decide):
    event = ((pl.col("luck") < 0.2) & (ROW > 450)).cast(pl.Int64)
    data = decide(split(make_rows(date=days(ROW // 10), target=event), IS_LAST))
    assert data.competition.cv.scheme == "time"
    assert {data.labels.y[fold.train].max() for fold in data.folds.scored} == {1}
