"""A block that is run on some rows at a time gives what it gives on all of them."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack.blocks import children
from foldstack.cache.source_code import allow_imports_from
from foldstack.features.batches import Batches

CODE = """
def codes(rows):
    return rows.select(code=pl.col("id").cast(pl.Int64) ** 8 + 1, x="x")

def doubled(orders):
    return orders.select("customer", twice=2 * pl.col("amount"))

def later(codes):
    return codes.select(x_squared=pl.col("x") ** 2)
"""
ORDERS = {"file": "orders", "key": "customer", "time": "day", "windows": [10]}


def make_frames(rows=200, guests=0.3):
    """Customer 0 is the guest account, which has that share of the rows and of the orders."""
    random = np.random.default_rng(rows)

    def draw(count):
        who = np.where(random.random(count) < guests, 0, random.integers(1, rows, count))
        return {"customer": who, "day": random.integers(-20, 0, count)}

    train = {"id": range(rows), **draw(rows), "x": random.normal(size=rows)}
    orders = {"order": range(2 * rows), **draw(2 * rows), "amount": random.random(2 * rows)}
    items = {"order": random.integers(2 * rows, size=500), "size": random.integers(9, size=500)}
    return {
        "train": pl.DataFrame(train | {"target": np.arange(rows) % 2}),
        "orders": pl.DataFrame(orders),
        "items": pl.DataFrame(items),
    }


@pytest.mark.parametrize("cutoff", ["day", False])
def test_batches_change_no_feature(tmp_path, prepared, monkeypatch, cutoff):
    items = {"file": "items", "key": "order", "parent": "orders", "time": False}
    keys = {
        "cutoff": cutoff,
        "tables": {"orders": ORDERS, "items": items},
        "blocks": {
            "codes": {"_target_": "mine.codes"},
            "later": {"_target_": "mine.later", "tables": [], "blocks": ["codes"]},
        },
        "details": {"each": {"_target_": "mine.doubled", "tables": ["orders"], "key": "customer"}},
    }

    @allow_imports_from(str(tmp_path))
    def read(name):
        blocks = prepared(make_frames(), CODE, name=name, **keys).blocks
        outputs = [
            *map(blocks.get_output, ("orders", "codes", "later")),
            blocks.get_output("each", True),
        ]
        return [(output.read(), output.unchanged) for output in outputs]

    with monkeypatch.context() as patch:
        patch.setattr(Batches, "plan", lambda *_: None)
        whole = read("whole")
    joined, join = [], Batches.join
    monkeypatch.setattr("foldstack.features.batches.choose_batch_bytes", lambda: 7_000)
    monkeypatch.setattr(Batches, "join", lambda b, p: joined.append(len(p)) or join(b, p))
    for (expected, unchanged), (found, same) in zip(whole, read("batches"), strict=True):
        assert_frame_equal(found, expected, check_exact=True)
        assert same == unchanged
    assert max(joined) > 2


@pytest.mark.parametrize(
    ("table", "copies"),
    [
        (ORDERS, 1),
        (ORDERS | {"time": False, "windows": []}, 1),
        (ORDERS | {"filters": {"new": "time_before_cutoff < 3"}}, 20),
    ],
)
def test_a_busy_key_costs_its_children_once_or_once_for_each_cutoff(
    features, monkeypatch, table, copies
):
    heights, summarise = [], children._summarise
    monkeypatch.setattr(
        children, "_summarise", lambda t, *a: heights.append(t[0].height) or summarise(t, *a)
    )
    frames = make_frames(1000, guests=0.9)
    counts = features(frames, cutoff="day", tables={"orders": table})["orders_count"]
    pairs = frames["train"].join(frames["orders"], on="customer", how="left")
    is_seen = pl.col("day_right") < (pl.col("day") if table["time"] else 0)
    expected = pairs.group_by("id").agg(seen=is_seen.sum()).sort("id")
    assert counts.to_list() == expected["seen"].to_list()
    assert max(heights) <= copies * frames["orders"].height


def test_a_busy_keys_children_cost_a_row_for_each_change(features, monkeypatch):
    heights, summarise = [], children._summarise
    monkeypatch.setattr(
        children, "_summarise", lambda t, *a: heights.append(t[0].height) or summarise(t, *a)
    )
    frames = make_frames(1000, guests=0.9)
    frames["train"] = frames["train"].with_columns(pl.col("day") + pl.col("id") / 1000)
    frames["items"] = frames["items"].with_columns(day=pl.col("size") - 10)
    items = {"file": "items", "key": "order", "parent": "orders", "time": "day"}
    found = features(frames, cutoff="day", tables={"orders": ORDERS, "items": items})
    assert found["orders_items_count_max"].max() > 1
    assert max(heights) <= frames["orders"].height + frames["items"].height
