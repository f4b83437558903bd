"""Real competition files, against pandas' reading and their published figures."""

from datetime import datetime

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import read_table
from foldstack.data.tables.sources import Source


@pytest.mark.parametrize(
    ("pattern", "hints"),
    [
        ("uci_credit/UCI*.csv", {}),
        ("uci_credit/default*.csv", {"header": 1}),
        ("give_me_credit/*.csv", {}),
        ("amazon_access/*.csv", {}),
        ("california/*.csv", {}),
        ("meal_delivery/*.csv", {}),
        ("home_credit/unlinked_1500/*.csv", {}),
        ("used_car/raw_heads/*.csv", {"sep": " ", "na_values": "-"}),
        ("used_car/excel_1500/*.csv", {"na_values": "-"}),
    ],
)
def test_a_file_read_with_no_hints_equals_pandas_reading_with_them(real_data, pattern, hints):
    paths = sorted(real_data.glob(pattern))
    assert paths
    for path in paths:
        expected = pl.from_pandas(pd.read_csv(path, **hints, float_precision="round_trip"))
        frame, _, _ = read_table(Source(path), ReadOptions())
        assert [dtype.is_numeric() for dtype in frame.dtypes] == [
            dtype.is_numeric() for dtype in expected.dtypes
        ]
        assert_frame_equal(frame, expected, check_dtypes=False, check_exact=True)


def test_workbooks_named_csv_are_read_with_their_dates(real_data):
    folder = real_data / "loan_default/xls_named_csv"
    train, like, _ = read_table(Source(folder / "train.csv"), ReadOptions())
    test, _, _ = read_table(Source(folder / "testA.csv"), ReadOptions(), like)
    assert (train.shape, test.shape) == ((1999, 47), (999, 46))
    assert test.schema == train.drop("isDefault").schema
    first = train.select("id", "interestRate", "grade", "issueDate").row(0)
    assert first == (0, 19.52, "E", datetime(2014, 7, 1))


def test_parquet_keeps_its_values(real_data):
    path = real_data / "otto/train.parquet"
    frame, _, _ = read_table(Source(path), ReadOptions())
    assert_frame_equal(frame, pl.from_pandas(pd.read_parquet(path)), check_dtypes=False)
