from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack import UserError
from foldstack.ranking.similarities import CAR_SIMILARITIES, FEATURES
from foldstack.ranking.snapshots import Snapshots

NOON = datetime(2025, 3, 1, 12)
ONLY_POSITION = {"blocks": {"position": {"_target_": "foldstack.ranking.attributes.position"}}}


def read_table(folder, role="test"):
    return folder.find_main_file(role).table({}).read()


def at(minutes):
    return NOON + timedelta(minutes=minutes)


def small(**changes):
    searches = [
        ("s1", "ann", at(0), "a|b|c|d|e|f"),
        ("s2", "ann", at(30), "e|new|e"),
        ("s3", "bob", at(40), "a"),
        ("s4", "cat", at(50), None),
    ]
    events = [
        ("ann", at(9), "booking", "d", "s1"),
        ("ann", at(1), "click", "a", "s1"),
        ("ann", at(2), "click", "b", "s1"),
        ("ann", at(3), "contact", "b", "s1"),
        ("ann", at(4), "booking", "c", "s1"),
        ("ann", at(5), "rejection", "c", "s1"),
        ("ann", at(6), "wishlist", "a", "s1"),
        ("ann", at(31), "click", "e", "s2"),
        ("bob", at(41), "booking", "a", "s3"),
        ("bob", at(42), "click", "gone", None),
    ]
    names = ["renter_id", "time", "action", "car_id", "search_id"]
    return {
        "train": pl.DataFrame(searches, ["search_id", "renter_id", "time", "shown"], orient="row"),
        "events": pl.DataFrame(events, names, orient="row"),
        "cars": pl.DataFrame({"car_id": list("abcdef"), "price": [10, 20, 30, 40, 50, 60]}),
    } | changes


@pytest.mark.parametrize("dropped", [[], ["search_id"]])
def test_whole_lists_with_a_booking_get_the_utility_of_each_cars_outcome(open_logs, dropped):
    rows = read_table(open_logs(small(events=small()["events"].drop(dropped))), "train")
    assert rows["search_id"].to_list() == ["s1"] * 6 + ["s3"]
    assert rows["utility"].to_list() == [0.01, 0.25, -0.4, 1, 0, 0, 1]
    assert rows["history_events"].to_list() == [0] * 7


@pytest.mark.parametrize("actions", [["booking", "rejection"], small()["events"]["action"]])
def test_bookings_that_name_no_search_go_to_the_latest_that_showed_the_car(open_logs, actions):
    named = pl.when(~pl.col("action").is_in(list(actions))).then("search_id")
    folder = open_logs(small(events=small()["events"].with_columns(named)), ONLY_POSITION)
    assert read_table(folder, "train")["utility"].to_list() == [0.01, 0.25, -0.4, 1, 0, 0, 1]


def test_further_columns_and_prices_that_end_in_a_separator_are_read(open_logs):
    prices = pl.Series(["1|2|3|4|5|", "1|2|3|", "7|", None])
    frames = small(
        train=small()["train"].with_columns(days=3, prices=prices),
        cars=small()["cars"].with_row_index("id"),
    )
    rows = read_table(open_logs(frames, exclude=["history", "embeddings"]), "train")
    assert rows["car_price"].to_list() == [1, 2, 3, 4, 5, 60, 7]
    assert rows["query_days"].to_list() == [3] * 7


def test_a_further_column_of_the_cars_is_a_feature_only_if_named(open_logs):
    frames = small(cars=small()["cars"].with_columns(reviews=pl.row_index(), seats=4))

    def list_features(logs=None):
        return set(
            open_logs(frames, logs, exclude=["history", "embeddings"])
            .find_main_file("train")
            .header
        )

    assert "car_seats" in list_features()
    assert list_features({"cars": {"features": "reviews"}}) - list_features() == {"car_reviews"}


def test_zoned_events_beside_bare_searches_are_refused(market, open_logs):
    events = market["events"].with_columns(pl.col("time").dt.replace_time_zone("Asia/Shanghai"))
    with pytest.raises(UserError, match=r"events have a zone.*competition\.read\.zone"):
        read_table(open_logs(market | {"events": events}), "train")


def test_without_bookings_any_useful_list_trains_and_unknown_cars_have_no_attributes(open_logs):
    events = small()["events"].filter(action="click")
    rows = read_table(open_logs(small(events=events)), "train").filter(search_id="s2")
    assert rows.select("car_id", "car_price", "utility").rows() == [
        ("e", 50, 0.01),
        ("new", None, 0),
    ]


def test_an_outcome_stamped_before_its_search_stays_out_of_that_searchs_history(open_logs):
    events = small()["events"].drop_nulls().with_columns(pl.col("time") - timedelta(minutes=20))
    rows = read_table(open_logs(small(events=events)), "train")
    assert (rows["utility"].max(), rows["history_events"].max()) == (1, 0)


def test_changing_what_follows_a_search_changes_none_of_its_features(market, open_logs):
    events, searches, random = market["events"], market["test"], np.random.default_rng(0)
    # A search made in the middle of the renter's long look at a car.
    click = events.filter(pl.col("dwell") > 100, pl.col("time") > searches["time"][200])[0]
    now = click["time"][0] + timedelta(seconds=70)
    asked = searches.filter(search_id=click["search_id"][0])
    searches = searches.vstack(asked.with_columns(search_id=pl.lit("now"), time=now))
    past, future = events.filter(pl.col("time") < now), events.filter(pl.col("time") >= now)
    still_looking = pl.col("time") + pl.duration(seconds="dwell") > now

    def features(*frames):
        rows = read_table(open_logs(market | {"events": pl.concat(frames), "test": searches}))
        return rows.filter(pl.col("search_time").cast(pl.Datetime) <= now)

    before = features(past, future)
    assert all(before[name].count() for name in FEATURES)
    scrambled = future.with_columns(
        pl.col("action", "dwell").shuffle(0),
        car_id=pl.when(random.random(future.height) < 0.2).then(pl.lit("a0")).otherwise("car_id"),
        renter_id=pl.col("renter_id").shuffle(1).replace("r3", "a new renter"),
    )
    at_once = click.with_columns(time=now, action=pl.lit("booking"), search_id=pl.lit("now"))
    longer = past.with_columns(pl.when(still_looking).then(900).otherwise("dwell").alias("dwell"))
    assert_frame_equal(features(past), before, check_exact=True)
    assert_frame_equal(features(longer, at_once, scrambled), before, check_exact=True)
    assert not features(past[:-1], future).equals(before)


def test_history_and_embedding_features_match_their_definitions(market, open_logs):
    folder = open_logs(market)
    rows, logs = read_table(folder), folder.all_logs
    snapshots, searches = Snapshots(logs), market["train"].vstack(market["test"])
    shown = {search: cars.split("|") for search, cars in searches["search_id", "shown"].rows()}
    market_of = dict(market["cars"]["car_id", "market"].rows())
    by_snapshot = [
        snapshots.fit_car_vectors(snapshots.select_events(end)) for end in snapshots.ends
    ]
    for search in market["test"][::12].iter_rows(named=True):
        now, got = search["time"], rows.filter(search_id=search["search_id"])
        latest = by_snapshot[np.sum(snapshots.ends < got["search_time"][0]) - 1]
        vector = dict(zip(logs.cars["car_id"], latest, strict=True))
        earlier = market["events"].filter(pl.col("time") < now)
        recent = pl.col("time") >= now - timedelta(days=14)
        cars, long, seen = defaultdict(list), [], set()
        history = earlier.filter(recent, renter_id=search["renter_id"])
        for _, time, action, car, source, dwell in history.rows():
            cars[action].append(car)
            seen |= set(shown[source][: shown[source].index(car)])
            long += [car] if dwell and 60 < dwell <= (now - time).total_seconds() else []
        sets = [cars["click"], seen - set(history["car_id"]), long, long[-1:], cars["wishlist"]]
        sets += [set(cars["contact"]) - set(cars["booking"]), cars["booking"]]
        candidates = np.array([vector[car] for car in got["car_id"]])
        for name, members in zip(CAR_SIMILARITIES, sets, strict=True):
            centres = defaultdict(float)
            for car in set(members):
                centres[market_of[car]] += vector[car]
            cosines = [candidates @ c / np.linalg.norm(c) for c in centres.values() if c.any()]
            best = np.max(cosines, axis=0) if cosines else np.nan
            expected = np.where(candidates.any(axis=1), best, np.nan)
            np.testing.assert_allclose(got[name], expected, atol=1e-5, err_msg=name)
        assert got["history_clicks"].to_list() == [cars["click"].count(c) for c in got["car_id"]]
        bookings = earlier.filter(renter_id=search["renter_id"], action="booking")
        assert got["renter_bookings"][0] == bookings.height
        refused, booked = (
            np.array([earlier.filter(car_id=car, action=action).height for car in got["car_id"]])
            for action in ("rejection", "booking")
        )
        np.testing.assert_allclose(
            got["demand_refusal_rate"], refused / (refused + booked + 2), 1e-6
        )


def test_mapped_names_unix_times_and_shuffled_rows_give_the_same_table(market, open_logs):
    events = market["events"].with_columns(
        pl.col("time").dt.epoch("s"), pl.col("action").replace("click", "Viewed")
    )
    frames = market | {
        "events": events.rename({"time": "ts", "car_id": "vehicle"}),
        "cars": market["cars"].rename({"market": "city"}),
    }
    logs = {
        "events": {"columns": {"time": "ts", "car_id": "vehicle"}},
        "cars": {"columns": {"market": "city"}, "features": ["photos", "listed"]},
        "actions": {"click": "viewed"},
    }
    shuffled = {name: f.sample(fraction=1, shuffle=True, seed=0) for name, f in frames.items()}
    got = read_table(open_logs(shuffled, logs)).with_columns(
        pl.col(pl.String).replace("Viewed", "click")
    )
    assert_frame_equal(got, read_table(open_logs(market)), check_exact=True)


def test_an_excluded_price_or_position_feeds_no_other_feature(market, open_logs):
    rows = read_table(open_logs(market, exclude=["car_price", "position", "embeddings"]))
    derived = rows.select(pl.col("^.*(price|places|position|place).*$"))
    assert derived.width > 15
    assert derived.count().sum_horizontal().item() == 0
    assert "EmbClickSim" not in rows


def test_private_events_feed_only_their_own_renters_history(market, open_logs):
    rows = read_table(open_logs(market | {"events": market["events"].with_columns(private=True)}))
    assert rows["history_clicks"].sum() == read_table(open_logs(market))["history_clicks"].sum() > 0
    assert (rows["demand_click_rate"].max(), rows["EmbClickSim"].count()) == (0, 0)


def edit(name, **columns):
    return {name: small()[name].with_columns(**columns)}


def set_first(name, value):
    return pl.when(pl.row_index() == 0).then(pl.lit(value)).otherwise(pl.col(name).cast(pl.String))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edit("cars", car_id=set_first("car_id", "b")), r"cars: car_id repeats \(b\)"),
        (edit("train", search_id=set_first("search_id", "s2")), "search_id repeats"),
        (edit("events", renter_id=set_first("renter_id", None)), "renter_id is empty in 1 of"),
        (edit("events", car_id=set_first("car_id", None)), "1 events have no car_id"),
        (edit("cars", car_id="x" + pl.col("car_id")), "No car_id in the searches"),
        (edit("events", search_id=pl.lit("q")), "No search_id in the events"),
        (edit("events", renter_id=pl.lit("q")), "No renter_id in the events"),
        (edit("events", time=set_first("time", "teatime")), "teatime"),
        (edit("events", time=pl.lit(20250301)), "neither a date nor Unix seconds"),
        (edit("events", action=set_first("action", "bokking")), "Did you mean booking"),
        (edit("train", shown=set_first("shown", "a||b")), "search s1 has a place with no car"),
        (edit("train", prices=pl.lit("1|2")), "s1 has not one price for each car"),
        ({"events": small()["events"].drop("time")}, "Set competition.logs.events.columns.time"),
        ({"events": small()["events"].filter(action="rejection")}, "No event with a utility"),
        ({"test": small()["train"].with_columns(time=at(99))}, "the id of an earlier one"),
    ],
)
def test_broken_logs_are_explained(open_logs, change, message):
    folder = open_logs(small(**change), ONLY_POSITION)
    with pytest.raises(UserError, match=message):
        read_table(folder, "test" if "test" in change else "train")
