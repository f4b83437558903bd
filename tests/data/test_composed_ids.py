"""A sample's id that joins several test columns is matched by them, not by position."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import foldstack
from foldstack import UserError

DAYS = [f"2012-11-{day:02}" for day in range(1, 13)]
ROWS = pl.DataFrame(
    list(product((1, 2, 3), (1, 2, 3, 4), DAYS)), ["Store", "Dept", "Date"], orient="row"
).with_columns(sales=100.0 * pl.col("Store") + 10 * pl.col("Dept"))
TRAIN, LATER = ROWS.filter(pl.col("Date") < DAYS[-2]), ROWS.filter(pl.col("Date") >= DAYS[-2])


def name_rows(rows, separator):
    return rows.select(
        Id=pl.concat_str("Store", "Dept", "Date", separator=separator), sales="sales"
    )


def run(folder, sample):
    frames = {"train": TRAIN, "test": LATER.drop("sales"), "sample": sample.with_columns(sales=0)}
    keys = {"model": "linear", "metric": "rmse", "cv": "kfold", "series": False, "threads": 1}
    return foldstack.run("custom", output_dir=folder, **frames, **keys)


@pytest.mark.parametrize("separator", ["_", "-"])
def test_each_id_gets_its_own_rows_prediction_now_and_in_a_later_file(tmp_path, separator):
    truth = name_rows(LATER, separator).reverse()
    submission = run(tmp_path, truth).submission
    assert submission["Id"].equals(truth["Id"])
    assert np.allclose(submission["sales"], truth["sales"], atol=4)
    later = foldstack.run("custom", step="predict", test=LATER[3:9], output_dir=tmp_path)
    assert later.submission["Id"].equals(name_rows(LATER[3:9], separator)["Id"])


def test_an_id_that_shows_another_order_but_cannot_be_composed_is_refused(tmp_path):
    sample = name_rows(LATER, "_").with_columns(pl.col("Id").str.replace_all("-", ""))
    assert run(tmp_path, sample).submission["Id"].equals(sample["Id"])
    with pytest.raises(UserError, match=r"in another order.*Add Id to test"):
        run(tmp_path, sample.reverse())
