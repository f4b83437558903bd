"""Aggregates of a shared history are those of each row's own copy of its children."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack.blocks import histories

ORDERS = {
    "file": "orders",
    "key": "customer",
    "time": "at",
    "windows": [0.5, 3],
    "filters": {"big": "amount > 0.5"},
    "pivot": {"shop": ["amount"]},
}
HOUR = 3_600


def make_frames(seed, clock):
    """Half of the rows are one customer's. Many times are tied, and many are at midnight."""
    random = np.random.default_rng(seed)

    def draw(count):
        hours = random.integers(10 * 24, size=count)
        hours -= hours % 24 * (random.random(count) < 0.3)
        moments = pl.from_epoch(pl.Series(hours * HOUR + 19_000 * 24 * HOUR))
        times = {
            "numbers": pl.Series(hours / 24),
            "bare": moments,
            "zoned": moments.dt.to_string("%F %T+08:00"),
        }[clock]
        who = np.where(random.random(count) < 0.5, 0, random.integers(60, size=count))
        return {"customer": who, "at": times}

    orders = pl.DataFrame(
        draw(500)
        | {
            "amount": random.random(500) * 10.0 ** random.choice([0, 0, 0, 12], 500),
            "flat": np.full(500, 0.1),
            "shop": random.choice(["north", "south", "east"], 500),
        }
    )
    orders = orders.select(pl.when(pl.Series(random.random(500) > 0.1)).then(c) for c in orders)
    train = pl.DataFrame({"id": range(200), **draw(200), "target": np.arange(200) % 2})
    return {"train": train, "orders": orders}


@pytest.mark.parametrize("clock", ["numbers", "bare", "zoned"])
@pytest.mark.parametrize("seed", range(2))
def test_sharing_changes_no_feature(prepared, monkeypatch, seed, clock):
    def read(name):
        built = prepared(
            make_frames(seed, clock), name=name, cutoff="at", tables={"orders": ORDERS}
        )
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


@pytest.mark.parametrize("change", [pl.col("customer") + 100, pl.col("at") - 100])
def test_rows_that_see_no_child_count_none(prepared, change):
    frames = make_frames(0, "numbers")
    frames["test"] = frames["train"].drop("target").head(3).with_columns(change, pl.col("id") + 900)
    keys = {"cutoff": "at", "tables": {"orders": ORDERS}, "allow_unjoined": True, "allow": ["*"]}
    test = prepared(frames, **keys).test.loaded
    found = {column.name: test.values[:, place] for place, column in enumerate(test.columns)}
    assert not found["orders_count"].any()
    assert not found["orders_count_shop=east"].any()
    assert np.isnan(found["orders_shop_commonest"]).all()
