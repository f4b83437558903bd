"""Look-up and child tables, against values worked out row by row in plain Python."""

from dataclasses import replace
from datetime import datetime, timedelta
from statistics import mean

import numpy as np
import polars as pl
import pytest

from foldstack import UserError
from foldstack.features.table_files import read_tables

START = datetime(2021, 1, 1)
ORDERS = {"file": "orders", "key": "customer", "time": "placed"}
ITEMS = {"file": "items", "key": "order", "parent": "orders", "time": "shipped"}
SPENT = """
def spent(orders, items):
    both = items.select("order", "price").join(orders, on="order")
    return both.group_by("customer").agg(spent=pl.col("price").sum())

def directly(orders, items):
    return items.group_by("customer").agg(spent_directly=pl.col("price").sum())

def beside(rows, orders):
    most = orders.group_by("customer").agg(most=pl.col("amount").max())
    return rows.select("customer").join(most, on="customer", how="left", maintain_order="left")
"""
USER_BLOCKS = {
    "spent": {"_target_": "mine.spent", "tables": ["orders", "items"], "key": "customer"},
    "directly": {"_target_": "mine.directly", "tables": ["orders", "items"], "key": "customer"},
    "beside": {"_target_": "mine.beside", "tables": ["rows", "orders"]},
}


def days(numbers):
    return [START + timedelta(days=int(number)) for number in numbers]


def shop(rows=60):
    """Each customer has several rows, each with a date of its own; some have no orders."""
    random = np.random.default_rng(0)
    train = {
        "id": np.arange(rows),
        "customer": random.integers(100, 125, rows),
        "asked": days(random.integers(20, 100, rows)),
        "target": random.integers(2, size=rows),
    }
    orders = pl.DataFrame(
        {
            "order": np.arange(200) + 500,
            "customer": random.integers(100, 120, 200),
            "placed": days(random.integers(120, size=200)),
            "amount": random.integers(1, 99, 200),
            "status": random.choice(["late", "paid"], 200),
        }
    )
    items = orders[random.integers(200, size=500)].select(
        "order",
        "customer",
        shipped=pl.col("placed") + pl.duration(days=pl.Series(random.integers(20, size=500))),
        price=random.integers(1, 9, 500),
    )
    return {"train": pl.DataFrame(train), "orders": orders, "items": items}


def known(frames, row):
    """A row's orders and items from before its date."""
    orders = [
        order
        for order in frames["orders"].to_dicts()
        if order["customer"] == row["customer"] and order["placed"] < row["asked"]
    ]
    numbers = {order["order"] for order in orders}
    items = frames["items"].to_dicts()
    return orders, [i for i in items if i["order"] in numbers and i["shipped"] < row["asked"]]


def test_aggregates_windows_filters_and_grandchildren_match_a_count_by_hand(features):
    frames = shop()
    orders = ORDERS | {"windows": [14], "filters": {"late": "status = 'late'"}}
    result = features(frames, cutoff="asked", tables={"orders": orders, "items": ITEMS})
    for row, got in zip(frames["train"].to_dicts(), result.to_dicts(), strict=True):
        kept, items = known(frames, row)
        ages = [(row["asked"] - order["placed"]).days for order in kept]
        late = [order["amount"] for order in kept if order["status"] == "late"]
        expected = {
            "orders_count": len(kept),
            "orders_count_last_14": sum(age <= 14 for age in ages),
            "orders_late_count": len(late),
            "orders_late_amount_max": max(late, default=np.nan),
            "orders_amount_mean": mean(order["amount"] for order in kept) if kept else np.nan,
            "orders_time_since_last": min(ages, default=np.nan),
            "orders_items_count_mean": len(items) / len(kept) if kept else np.nan,
            "orders_items_price_max_max": max((item["price"] for item in items), default=np.nan),
        }
        assert {name: got[name] for name in expected} == pytest.approx(expected, nan_ok=True)
    assert not [name for name in result.columns if "items_customer" in name]


def test_the_users_blocks_see_each_rows_own_past(features):
    frames = shop()
    tables = {"orders": ORDERS, "items": ITEMS}
    result = features(frames, SPENT, cutoff="asked", tables=tables, blocks=USER_BLOCKS)
    for row, got in zip(frames["train"].to_dicts(), result.to_dicts(), strict=True):
        orders, items = known(frames, row)
        spent = sum(item["price"] for item in items) or np.nan
        most = max((order["amount"] for order in orders), default=np.nan)
        assert [got["spent"], got["spent_directly"], got["most"], got["customer"]] == pytest.approx(
            [spent, spent, most, row["customer"]], nan_ok=True
        )


def scramble_the_future(frames, asked, random):
    """Remove, change and add rows and dates that do not surely precede the time `asked`."""

    def draw_later(count):
        """The same moment, the same day with no time, or up to a week later."""
        later = [asked + timedelta(seconds=int(s)) for s in random.integers(600_000, size=count)]
        same_day = datetime.combine(asked, datetime.min.time())
        return pl.Series([[asked, same_day, time][random.integers(3)] for time in later])

    def is_future(column):
        time = pl.col(column)
        return (time >= asked) | (time == pl.lit(asked).dt.truncate("1d")) | time.is_null()

    def scramble(frame, time, value):
        future = pl.concat([frame.filter(is_future(time)), frame.sample(40, seed=0)])
        future = future.filter(random.random(future.height) < 0.7)
        new = {time: draw_later(future.height), value: random.integers(999, size=future.height)}
        return pl.concat([frame.filter(~is_future(time)), future.with_columns(**new)])

    def move_dates(frame):
        later = draw_later(frame.height).scatter(range(0, frame.height, 4), None)
        return frame.with_columns(
            closed=pl.when(is_future("closed")).then(later).otherwise("closed")
        )

    return frames | {
        "orders": move_dates(scramble(frames["orders"], "placed", "amount")),
        "items": move_dates(scramble(frames["items"], "shipped", "price")),
        "customers": move_dates(frames["customers"]),
    }


@pytest.mark.parametrize("seed", range(4))
def test_nothing_at_or_after_a_rows_cutoff_changes_its_features(prepared, seed):
    random, frames = np.random.default_rng(seed), shop()

    def add_hours(name, column, is_timed):
        hours = pl.Series(random.integers(24 if is_timed else 1, size=frames[name].height))
        return frames[name].with_columns(pl.col(column) + pl.duration(hours=hours))

    frames["train"] = add_hours("train", "asked", seed % 2)
    for name, time in (("orders", "placed"), ("items", "shipped")):
        wait = pl.duration(days=pl.Series(random.integers(30, size=frames[name].height)))
        frames[name] = add_hours(name, time, seed // 2).with_columns(closed=pl.col(time) + wait)
    frames["customers"] = pl.DataFrame(
        {"customer": range(100, 125), "closed": days(range(0, 125, 5))}
    )
    tables = {
        "customers": {"file": "customers", "key": "customer", "lookup": True},
        "orders": ORDERS | {"windows": 14, "filters": {"open": "closed IS NULL"}},
        "items": ITEMS,
    }
    blocks = USER_BLOCKS if seed % 3 == 0 else {}
    built = prepared(frames, SPENT, cutoff="asked", tables=tables, blocks=blocks)
    before, asked = built.train.loaded.values, frames["train"]["asked"]
    assert "closed_day" in [column.name for column in built.train.columns]

    for row in random.choice(len(asked), 2):
        changed = scramble_the_future(frames, asked[int(row)], random)
        after = rebuild(built, changed)
        is_earlier = (asked <= asked[int(row)]).to_numpy()
        np.testing.assert_array_equal(after[is_earlier], before[is_earlier])
        assert not np.array_equal(after, before, equal_nan=True)


def rebuild(built, frames):
    """The training matrix under the plan that was made, from other side tables."""
    folder = replace(built.data.folder, frames=frames)
    tables = {"rows": built.data.train, **read_tables([folder], built.plan.schemas)}
    with built.plan.use_code():
        return built.plan.build_matrix(tables, folder.store).loaded.values


def test_a_block_keyed_by_the_main_tables_name_for_the_key_lines_up_under_a_cutoff(features):
    frames = shop()
    renamed = frames | {"train": frames["train"].rename({"customer": "client"})}
    code = """
def seen(rows, orders):
    both = rows.join(orders, left_on="client", right_on="customer")
    return both.group_by("client").agg(seen=pl.len())
"""
    block = {"_target_": "mine.seen", "tables": ["rows", "orders"], "key": "client"}
    keys = {"cutoff": "asked", "tables": {"orders": ORDERS | {"parent_key": "client"}}}
    result = features(renamed, code, blocks={"seen": block | {"zeros": "seen"}}, **keys)
    expected = [len(known(frames, row)[0]) for row in frames["train"].to_dicts()]
    assert result["seen"].to_list() == expected


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"tables": ["items"], "key": "customer"}, "through orders"),
        ({"tables": ["orders"], "key": "status"}, "different cutoffs"),
    ],
)
def test_a_block_that_would_get_round_the_cutoff_is_refused(features, block, message):
    tables = {"orders": ORDERS, "items": ITEMS}
    with pytest.raises(UserError, match=message):
        features(shop(), cutoff="asked", tables=tables, blocks={"b": {"_target_": "m.f", **block}})


def test_times_with_no_cutoff_must_count_up_to_zero(features):
    frames = shop()

    def timed(shift):
        day = pl.col("placed").dt.ordinal_day() + shift
        kept = frames | {"orders": frames["orders"].with_columns(placed=day)}
        return features(kept, tables={"orders": ORDERS | {"windows": 30}})

    recent = frames["orders"].filter(pl.col("placed").dt.ordinal_day() >= 90)["customer"].to_list()
    expected = [recent.count(customer) for customer in frames["train"]["customer"]]
    assert timed(-120)["orders_count_last_30"].to_list() == expected
    with pytest.raises(UserError, match=r"Set competition\.cutoff"):
        timed(0)


def test_a_child_file_with_only_a_header_is_valid(features, tmp_path):
    frames = shop()
    (tmp_path / "data").mkdir()
    frames.pop("orders").clear().write_csv(tmp_path / "data/orders.csv")
    orders = ORDERS | {"windows": [7], "filters": {"late": "status = 'late'"}}
    tables = {"orders": orders, "items": ITEMS}
    result = features(frames, data_dir=str(tmp_path / "data"), cutoff="asked", tables=tables)
    assert result.height == 60
    assert not [name for name in result.columns if name.startswith("orders")]


def test_a_look_up_keeps_the_rows_order_on_a_large_shuffled_table(features):
    random = np.random.default_rng(0)
    keys = random.permutation(50_000)
    train = pl.DataFrame({"id": range(1000), "shop": keys[:1000], "target": [0, 1] * 500})
    shops = pl.DataFrame({"code": keys[::-1].astype(str), "size": keys[::-1] * 3})
    table = {"file": "shops", "key": "code", "parent_key": "shop", "lookup": True}
    block = {"_target_": "mine.half", "tables": ["shops"], "key": "shop"}
    code = "def half(s): return s.lazy().select(shop='code', half=pl.col('size') / 6).sort('half')"
    frames = {"train": train, "shops": shops}
    result = features(frames, code, tables={"shops": table}, blocks={"half": block})
    assert result["size"].to_list() == list(keys[:1000] * 3)
    assert result["half"].to_list() == list(keys[:1000] / 2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"lookup": True, "time": None}, "customer repeats"),
        ({"key": "custmer"}, "custmer"),
        ({"filters": {"late": "state = 1"}}, "filters.late"),
        ({"time": "status"}, "no cut-off to match"),
        ({"time": None, "windows": [7]}, "windows need a time"),
        ({"parent": "items"}, "not defined above"),
    ],
)
def test_a_mistake_in_a_table_is_named(features, table, message):
    with pytest.raises(UserError, match=message):
        features(shop(), cutoff="asked", tables={"orders": ORDERS | table})


def test_dates_give_their_parts_and_differences(features):
    train = shop()["train"].with_columns(born=pl.Series(days(range(-60, 0))))
    result = features({"train": train})
    assert result["asked_weekday"].to_list() == [date.isoweekday() for date in train["asked"]]
    gaps = [(born - asked).days for born, asked in train.select("born", "asked").rows()]
    assert result["days_from_asked_to_born"].to_list() == gaps
