"""Files that lie in a download's folder, and must not be taken for what they are not."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import foldstack
from foldstack import UserError

ROWS, TRAINING = 600, 400


def days(numbers):
    return pl.Series([date(2020, 1, 1) + timedelta(days=int(number)) for number in numbers])


@pytest.fixture
def rows(random):
    size = random.normal(size=ROWS)
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "customer_id": random.integers(250, size=ROWS),
            "size": size,
            "price": random.normal(size=ROWS),
            "bought": (size + random.normal(size=ROWS) > 0).astype(int),
        }
    )


def split(rows, asked="bought"):
    test = rows[TRAINING:].drop("bought")
    sample = test.select("id", pl.lit(0.5).alias(asked))
    return {"train": rows[:TRAINING], "test": test, "sample_submission": sample}


@pytest.mark.parametrize("stray", ["y_oof", "y_old", "y_train_pred", "state_labels"])
def test_a_training_file_with_its_own_target_takes_no_labels(download, rows, stray):
    files = split(rows, "Prediction") | {stray: rows[:TRAINING].select("id", Prediction=1)}
    if stray == "state_labels":
        files = split(rows) | {stray: {"StateID": [1, 2], "StateName": ["a", "b"]}}
        files["test"] = files["test"].with_columns(bought=None)
    keys, unused = download.write(**files).find()
    assert "train_labels" not in keys
    assert list(unused) == [f"{stray}.csv"]


def test_the_plainly_named_sample_wins(download, rows):
    files = split(rows)
    download.write(**files, sample_submission_stg2=files["sample_submission"])
    assert list(download.find()[1]) == ["sample_submission_stg2.csv"]


@pytest.mark.parametrize("name", ["train_details", "details"])
def test_test_ids_that_start_again_get_no_training_rows_values(download, rows, name):
    rows = rows.with_columns(pl.col("id") % TRAINING)
    details = rows[:TRAINING].select("id", severity=pl.col("size") * 2)
    keys, unused = download.write(**split(rows), **{name: details}).find()
    assert not keys["tables"]
    assert "starts again" in unused[f"{name}.csv"]


def test_predictions_are_joined_by_no_kind_of_link(download, rows, random):
    guesses = rows.select("id", p=random.random(ROWS))
    by_customer = rows[:TRAINING].group_by("customer_id")
    customers = {"customer_id": range(250), "age": random.random(250), "income": random.random(250)}
    strays = {
        "rf_train": guesses[:TRAINING].rename({"p": "pred"}),
        "rf_test": guesses[TRAINING:].rename({"p": "pred"}),
        "oof_predictions": pl.concat([guesses.with_columns(model=n) for n in range(2)]),
        "target_encoding": by_customer.agg(te=pl.mean("price")),
        "history": by_customer.agg(share=pl.mean("bought")),
        "ids": rows.select("id"),
    }
    download.write(**split(rows), **strays, customers=customers | {"oof": random.random(250)})
    (download.folder / "cut.parquet").write_text("xx")
    keys, unused = download.find(allow_unjoined=True)
    assert (list(keys["tables"]), keys["exclude"]) == (["customers"], ["customers.oof"])
    assert unused.keys() == {"cut.parquet", *(f"{name}.csv" for name in strays)}
    assert "cannot be read" in unused["cut.parquet"]


def test_a_look_up_with_any_later_date_is_left_out(download, rows):
    rows = rows.with_columns(applied=days(range(ROWS)))
    customers = rows.group_by("customer_id").agg(
        born=pl.lit(date(1980, 1, 1)),
        seen=pl.min("applied") - timedelta(days=9),
        defaulted=pl.max("applied") + timedelta(days=90),
    )
    download.write(**split(rows), customers=customers)
    for keys in ({}, {"cutoff": "applied"}):
        assert "defaulted follows the applied" in download.find(**keys)[1]["customers.csv"]
    assert not download.find(tables={"customers": {"time": False}})[1]
    assert not download.write(customers=customers.drop("defaulted")).find()[1]


@pytest.mark.parametrize(("last_day", "is_joined"), [(99, False), (149, True)])
def test_a_child_must_keep_up_with_later_test_rows(download, rows, last_day, is_joined):
    rows = rows.with_columns(customer_id=pl.col("id") % 4, date=days(np.arange(ROWS) // 4))
    receipts = pl.concat([rows.select("customer_id", sold_on="date", paid="price")] * 3)
    receipts = receipts.with_columns(pl.col("paid") + pl.row_index())
    download.write(
        **split(rows), receipts=receipts.filter(pl.col("sold_on") <= days([last_day])[0])
    )
    keys, unused = download.find(**{"cutoff": "date"} if is_joined else {})
    assert ("receipts" in keys["tables"], "cutoff" in keys) == (is_joined, is_joined)
    assert is_joined or "ends with the training rows" in unused["receipts.csv"]


def test_undated_outcomes_of_training_rows_are_left_out(download, rows):
    bought = rows[:TRAINING].filter(bought=1)
    download.write(
        **split(rows),
        refunds=bought.select("customer_id", amount="price"),
        chargebacks=bought[:12].select("id", amount="price"),
        reviews=rows.filter(bought=1).select("customer_id", stars="price"),
    )
    keys, unused = download.find()
    assert list(keys["tables"]) == ["reviews"]
    assert "label away" in unused["refunds.csv"]
    assert "0 of 200 test rows" in unused["chargebacks.csv"]


@pytest.mark.parametrize(
    ("key", "column"), [("seller_id", "seller"), ("id", "seller"), ("seller_id", "vendor")]
)
def test_another_tables_numbers_are_not_the_row_id(download, rows, random, key, column):
    rows = rows.with_columns(pl.Series(column, random.integers(300, size=ROWS)))
    download.write(**split(rows), sellers={key: range(300), "rating": random.random(300)})
    links = [table["parent_key"] for table in download.find()[0]["tables"].values()]
    assert links == (["seller"] if column == "seller" else [])


def test_a_look_ups_column_on_another_scale_stops_the_run(download, rows):
    size = pl.when(pl.col("id") < TRAINING).then("size").otherwise(pl.col("size") * 1000 + 5000)
    download.write(**split(rows.drop("size")), extra=rows.select("id", size))
    with pytest.raises(UserError, match=r"extra.csv, size is on another scale.*exclude=size"):
        download.build()
    assert "size" not in download.build(exclude="size")[0]
    assert "size" in download.build(allow="size")[0]


def test_a_childs_day_under_another_name_is_cut_off_but_does_not_stop_eda(download, rows):
    rows = rows.with_columns(day="id")
    logs = rows.select("customer_id", log_day=pl.col("day") + 5, fee="price")
    download.write(**split(rows), logs=logs)
    with pytest.raises(UserError, match="cutoff=day"):
        download.find()
    assert download.find(cutoff="day")[0]["tables"]["logs"]["time"] == "log_day"
    keys = download.find(step="eda")[0]
    assert (list(keys["tables"]), keys.get("cutoff")) == (["logs"], None)


@pytest.mark.slow
def test_a_run_on_labels_alone_predicts_a_file_of_statements(download, rows):
    statements = pl.concat([rows.select("id", pl.col("size") + n) for n in range(3)])
    is_training = pl.col("id") < TRAINING
    download.write(
        train_data=statements.filter(is_training),
        test_data=statements.filter(~is_training),
        train_labels=rows[:TRAINING, ["id", "bought"]],
        sample_submission=rows[TRAINING:].select("id", prediction=0),
    )
    keys = {"competition": "custom", "output_dir": download.root / "out", "threads": 1, "run": "a"}
    first = foldstack.run(data_dir=download.folder, model="logistic", **keys).submission
    statements.filter(pl.col("id") >= 500).write_csv(new := download.root / "new.csv")
    for test, start in ((download.folder / "test_data.csv", 0), (new, 100)):
        again = foldstack.run(step="predict", test=test, **keys).submission
        assert again["id"].to_list() == first["id"][start:].to_list()
        assert np.allclose(again["prediction"], first["prediction"][start:])
