from datetime import datetime

import numpy as np
import polars as pl
import pytest

import toy
from foldstack import UserError
from foldstack.blocks.cleaning import sentinels
from foldstack.blocks.recoding import bins, log, ordinal


def test_a_sentinel_reaches_the_matrix_only_as_a_flag(features):
    coded = pl.when(pl.col("id") % 4 == 0).then(-999).otherwise("x")
    block = {"_target_": "foldstack.blocks.cleaning.sentinels", "values": {"x": -999}}
    result = features({"train": toy.table(80).with_columns(x=coded)}, blocks={"clean": block})
    assert result.to_numpy()[~np.isnan(result.to_numpy())].min() > -10
    assert result["x_was_sentinel"].to_list() == [1, 0, 0, 0] * 20
    assert result["x"].is_nan().to_list() == [True, False, False, False] * 20


def test_sentinels_are_found_in_numbers_text_and_dates_by_name_or_pattern():
    never, day = datetime(1900, 1, 1), datetime(2020, 5, 1)
    rows = pl.DataFrame(
        {"n1": [1, -1, 9], "n2": [9.0, None, -1], "t": ["-", "a", "-1.0"], "d": [never, day, None]}
    )
    values = {"n?": -1, "n1": [9], "t": ["-", -1], "d": "1900-01-01"}
    assert sentinels(rows, values, flag=False).to_dict(as_series=False) == {
        "n1": [1, None, None],
        "n2": [9, None, None],
        "t": [None, "a", None],
        "d": [None, day, None],
    }


def test_an_order_is_a_list_or_a_mapping_and_other_levels_are_missing():
    rows = pl.DataFrame({"grade": ["C", "A", "Z", None], "term": [5, 3, 3, 4]})
    result = ordinal(rows, {"grade": ["A", "B", "C"], "term": {"3": 36, 5: 60}})
    assert result.rows() == [(2, 60), (0, 36), (None, 36), (None, None)]


def test_given_bins_are_numpys():
    values = [-5.0, 0, 0.5, 10, 11]
    result = bins(pl.DataFrame({"x": [*values, None]}), {"x": [0, 10]})
    assert result["x_bin"].to_list() == [*np.digitize(values, [0, 10]), None]


def test_a_logarithm_keeps_the_sign():
    result = log(pl.DataFrame({"x": [-9, 0, 99, None]}), "x")["x_log"]
    assert result.to_list() == pytest.approx([-np.log(10), 0, np.log(100), None])


def test_an_excluded_column_feeds_no_recoding(features):
    blocks = {
        "a": {"_target_": "foldstack.blocks.recoding.log", "columns": ["x"]},
        "b": {"_target_": "foldstack.blocks.recoding.bins", "edges": {"x": [0]}},
        "c": {"_target_": "foldstack.blocks.recoding.ordinal", "orders": {"city": toy.CITIES}},
        "d": {"_target_": "foldstack.blocks.cleaning.sentinels", "values": {"x": 0}},
    }
    result = features({"train": toy.table(200)}, blocks=blocks, exclude=["x", "city"])
    assert result.columns == ["noise", "z"]


@pytest.mark.parametrize(
    ("block", "argument", "message"),
    [
        (log, ["nose"], "Did you mean noise"),
        (log, ["city"], "city does not hold numbers"),
        (bins, {"x": [2, 1]}, "rising numbers"),
        (ordinal, {"city": ["lyon"]}, "none of its values: Graz"),
        (sentinels, [-999], "must name columns"),
    ],
)
def test_a_mistaken_recoding_is_refused(block, argument, message):
    with pytest.raises(UserError, match=message):
        block(toy.table(200), argument)


def test_a_no_break_space_is_a_space_in_an_order():
    rows = pl.DataFrame({"job": ["2\xa0years", "1 year"]})
    assert ordinal(rows, {"job": ["1 year", "2 years"]})["job"].to_list() == [1, 0]
