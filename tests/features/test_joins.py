"""Matching keys that are spelt differently, and refusing new rows that hardly join."""

import numpy as np
import polars as pl
import pytest

import toy
from foldstack import UserError

ORDERS = {"orders": {"file": "orders", "key": "customer"}}


def customers(keys, first_id=0):
    ids = np.arange(len(keys)) + first_id
    return pl.DataFrame({"id": ids, "customer": keys, "x": ids % 7, "target": ids % 2})


def spell(pattern, numbers):
    return [pattern.format(number) if pattern else number for number in numbers]


@pytest.mark.parametrize(
    ("main", "other"),
    [("c-{}", "C-{}"), (" c{} ", "c{}"), ("{:04}", None), (None, "{:04}"), ("{:04}", "{:06}")],
)
def test_keys_match_across_case_padding_and_zeros(features, main, other):
    numbers = [number for number in range(20) for _ in range(number % 3 + 1)]
    frames = {
        "train": customers(spell(main, range(20))),
        "orders": pl.DataFrame({"customer": spell(other, numbers)}),
        "homes": pl.DataFrame({"customer": spell(other, range(20)), "rooms": np.arange(20) % 5}),
    }
    homes = {"file": "homes", "key": "customer", "lookup": True}
    result = features(frames, tables=ORDERS | {"homes": homes})
    assert result["orders_count"].to_list() == [number % 3 + 1 for number in range(20)]
    assert result["rooms"].to_list() == [number % 5 for number in range(20)]


def test_keys_that_only_their_case_tells_apart_stay_apart_in_a_later_file_too(prepared):
    frames = {
        "train": customers(["a", "A", *spell("k{}", range(18))]),
        "test": customers(["a", "K1", "k1"], 20).drop("target"),
        "orders": pl.DataFrame({"customer": ["A", "A", "k1"]}),
    }
    built = prepared(frames, tables=ORDERS)
    count = [column.name for column in built.train.columns].index("orders_count")
    assert built.train.loaded.values[:4, count].tolist() == [0, 2, 0, 1]
    assert built.test.loaded.values[:, count].tolist() == [0, 0, 1]


def test_a_test_file_with_no_children_is_refused_unless_that_is_allowed(prepared, capsys):
    frames = {
        "train": customers(range(40)),
        "test": customers(range(40, 70), 40).drop("target"),
        "orders": pl.DataFrame({"customer": range(40), "amount": range(40)}),
    }
    with pytest.raises(UserError, match=r"0 of 30 rows of test .* 40 of 40 .*allow_unjoined=true"):
        prepared(frames, tables=ORDERS)
    assert "orders: 40 of 40 training rows and 0 of 30 test rows joined" in capsys.readouterr().out
    assert len(prepared(frames, tables=ORDERS, allow_unjoined=True).test.loaded) == 30


def test_children_that_come_after_the_cutoff_are_not_expected_of_test_rows(prepared, capsys):
    frames = {
        "train": customers(range(40)).with_columns(day=5),
        "test": customers(range(40, 70), 40).drop("target").with_columns(day=5),
        "orders": pl.DataFrame({"customer": range(40), "day": [1] + [9] * 39}),
    }
    prepared(frames, cutoff="day", tables={"orders": ORDERS["orders"] | {"time": "day"}})
    assert "orders: 1 of 40 training rows and 0 of 30 test rows joined" in capsys.readouterr().out


def test_a_complete_look_up_must_have_the_test_rows_few_keys(prepared):
    frames = {
        "train": customers(["north", "south"] * 20),
        "test": customers(["N", "S"] * 15, 40).drop("target"),
        "orders": pl.DataFrame({"customer": ["north", "south"], "size": [1, 2]}),
    }
    with pytest.raises(UserError, match="0 of 30 rows of test join"):
        prepared(frames, tables={"orders": ORDERS["orders"] | {"lookup": True}})


def test_a_saved_run_holds_new_rows_to_the_joins_of_training(tmp_path, capsys):
    rows = toy.table().with_columns(customer=pl.format("C-{}", "id"))
    data = toy.write(tmp_path / "data", rows)
    orders = rows.select("customer", amount=pl.col("target") + pl.col("id") % 3)
    orders.write_csv(data / "orders.csv")
    yaml = tmp_path / "shop.yaml"
    yaml.write_text("exclude: customer\ntables: {orders: {file: orders.csv, key: customer}}\n")
    toy.run(tmp_path, competition=yaml)

    def predict(customer, *overrides, count=50):
        new = rows.head(count).drop("target").with_columns(customer=customer)
        return toy.run(tmp_path, *overrides, competition=yaml, step="predict", test=new).submission

    assert predict(pl.col("customer").str.to_lowercase()).equals(predict("customer"))
    assert "orders: 50 of 50 new rows joined" in capsys.readouterr().out
    strangers = pl.format("new-{}", "id")
    with pytest.raises(UserError, match="Only 0 of 50 rows"):
        predict(strangers)
    assert predict(strangers, "allow_unjoined=true").height == 50
    assert predict(strangers, count=1).height == 1
    assert predict(pl.lit("one new customer")).height == 50
