"""Aggregates of a shared history are those of each row's own copy of its children."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack.blocks import histories
from foldstack.features.times import to_days

ORDERS = {
    "file": "orders",
    "key": "customer",
    "time": "at",
    "windows": [0.5, 3],
    "filters": {"big": "amount > 0.5"},
    "pivot": {"shop": ["amount"]},
}
ITEMS = {"file": "items", "parent": "orders", "key": "order", "time": "packed", "windows": [2]}
FAMILY = {
    "orders": ORDERS | {"filters": {"open": "closed is null"}, "date_gaps": True},
    "items": ITEMS | {"pivot": {"kind": []}},
    "scans": {"file": "scans", "parent": "items", "key": "item", "time": "seen", "windows": [1]},
    "notes": {"file": "notes", "parent": "orders", "key": "order", "time": False},
    "kinds": {"file": "kinds", "parent": "items", "key": "kind", "lookup": True},
}
HOUR = 3_600


def make_frames(seed, clock, has_family=False):
    """Half of the rows are one customer's. Many times are tied, and many are at midnight."""
    random = np.random.default_rng(seed)

    def draw_times(count):
        hours = random.integers(10 * 24, size=count)
        hours -= hours % 24 * (random.random(count) < 0.3)
        moments = pl.from_epoch(pl.Series(hours * HOUR + 19_000 * 24 * HOUR))
        return {
            "numbers": pl.Series(hours / 24),
            "bare": moments,
            "zoned": moments.dt.to_string("%F %T+08:00"),
        }[clock]

    def draw(count):
        who = np.where(random.random(count) < 0.5, 0, random.integers(60, size=count))
        return {"customer": who, "at": draw_times(count)}

    def with_gaps(**columns):
        frame = pl.DataFrame(columns)
        return frame.select(pl.when(pl.Series(random.random(len(c)) > 0.1)).then(c) for c in frame)

    orders = draw(500) | {
        "amount": random.random(500) * 10.0 ** random.choice([0, 0, 0, 12], 500),
        "flat": np.full(500, 0.1),
        "shop": random.choice(["north", "south", "east"], 500),
    }
    train = pl.DataFrame({"id": range(200), **draw(200), "target": np.arange(200) % 2})
    if not has_family:
        return {"train": train, "orders": with_gaps(**orders)}
    orders |= {"order": random.integers(450, size=500), "closed": draw_times(500)}
    orders["due"] = draw_times(500)
    items = {"order": random.integers(300, size=600), "item": range(600), "packed": draw_times(600)}
    items |= {"kind": random.choice(list("abc"), 600), "price": random.integers(9, size=600)}
    return {
        "train": train,
        "orders": with_gaps(**orders),
        "items": with_gaps(**items, returned=draw_times(600)),
        "scans": with_gaps(item=random.integers(300, size=400), seen=draw_times(400)),
        "notes": with_gaps(order=random.integers(450, size=200), length=random.random(200)),
        "kinds": pl.DataFrame({"kind": list("abc"), "withdrawn": draw_times(3)}),
    }


@pytest.mark.parametrize("clock", ["numbers", "bare", "zoned"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("tables", [{"orders": ORDERS}, FAMILY], ids=["plain", "family"])
def test_sharing_changes_no_feature(prepared, monkeypatch, tables, seed, clock):
    def read(name):
        frames = make_frames(seed, clock, tables is FAMILY)
        excluded = ["orders.due", "items.price"] if seed and tables is FAMILY else []
        if seed:
            as_text = pl.format("k{}", "customer").alias("customer")
            frames |= {n: frames[n].with_columns(as_text) for n in ("train", "orders")}
        built = prepared(frames, name=name, cutoff="at", tables=tables, exclude=excluded)
        return built.blocks.get_output("orders").read()

    calls, aggregate = [], histories.Histories.aggregate
    monkeypatch.setattr(
        histories.Histories, "aggregate", lambda *a: calls.append(1) or aggregate(*a)
    )
    shared, count = read("shared"), len(calls)
    for module in ("blocks", "batches"):
        monkeypatch.setattr(f"foldstack.features.{module}.can_share_history", lambda *_: False)
    assert_frame_equal(shared, read("copied"), check_dtypes=False, rel_tol=1e-6)
    assert 0 < count == len(calls)
    assert shared["orders_flat_std"].max() == 0


def test_a_trend_of_close_times_long_ago_is_exact(features):
    seconds = np.array([0, 1, 3] * 10) + 18_000 * 24 * HOUR
    slopes = np.repeat(np.arange(1, 11), 3)
    orders = {"customer": np.repeat(range(10), 3), "at": pl.from_epoch(pl.Series(seconds))}
    orders["at"] += pl.Series([12 * HOUR * 10**6], dtype=pl.Duration("us"))
    orders["amount"] = slopes * (seconds - seconds[0])
    asked = pl.from_epoch(pl.Series(np.full(10, 19_000 * 24 * HOUR)))
    train = {"id": range(10), "customer": range(10), "at": asked, "target": np.arange(10) % 2}
    frames = {"train": pl.DataFrame(train), "orders": pl.DataFrame(orders)}
    table = {"file": "orders", "key": "customer", "time": "at"}
    found = features(frames, cutoff="at", tables={"orders": table})["orders_amount_trend"]
    np.testing.assert_allclose(found, np.arange(1, 11) * 24 * HOUR, rtol=1e-5)


@pytest.mark.parametrize("tables", [{"orders": ORDERS}, FAMILY], ids=["plain", "family"])
@pytest.mark.parametrize(
    "change", [pl.col("customer") + 100, pl.col("at") - 100, pl.col("customer") + None]
)
def test_rows_that_see_no_child_count_none(prepared, change, tables):
    frames = make_frames(0, "numbers", tables is FAMILY)
    frames["test"] = frames["train"].drop("target").head(3).with_columns(change, pl.col("id") + 900)
    keys = {"cutoff": "at", "tables": tables, "allow_unjoined": True, "allow": ["*"]}
    test = prepared(frames, **keys).test.loaded
    found = {column.name: test.values[:, place] for place, column in enumerate(test.columns)}
    assert not found["orders_count"].any()
    assert not found["orders_count_shop=east"].any()
    assert np.isnan(found["orders_shop_commonest"]).all()


def test_an_age_is_the_same_alone_as_among_others_and_whole_days_are_exact():
    hours = pl.DataFrame({"age": np.arange(97) * HOUR * 10**6}).cast(pl.Duration("us"))
    days = hours.select(to_days(pl.col("age"))).to_series().to_list()
    assert days == [row.select(to_days(pl.col("age"))).item() for row in hours.iter_slices(1)]
    assert days[::24] == [0, 1, 2, 3, 4]
