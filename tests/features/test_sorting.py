import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack.blocks import sorting
from foldstack.core.arrays import split_nulls, transpose


def draw_columns(random, rows):
    few = random.integers(-3, 4, rows)
    columns = {
        "few": few,
        "narrow": (few * 42).astype(np.int8),
        "wide": random.integers(3, size=rows) * 2**50,
        "huge": random.integers(-1, 2, rows) * 2**62,
        "whole": random.integers(-9, 9, rows).astype(float),
        "single": random.integers(5, size=rows).astype(np.float32),
        "fraction": random.integers(9, size=rows) / 4,
        "odd": random.choice([np.nan, np.inf, -0.0, 0.0, 1.0], rows),
        "nan": random.choice([np.nan, 2.0, 1.0], rows),
        "flag": random.random(rows) < 0.5,
        "text": random.choice(["a", "B", "é"], rows),
    }
    kept = (pl.Series(random.random(rows) >= random.choice([0, 0.2])) for _ in columns)
    return pl.DataFrame(columns).select(pl.when(next(kept)).then(name) for name in columns)


@pytest.mark.parametrize("seed", range(4))
def test_rows_are_sorted_as_polars_sorts_them(seed, monkeypatch):
    monkeypatch.setattr(sorting, "MIN_PACKED_ROWS", 1)
    random = np.random.default_rng(seed)
    frame = draw_columns(random, 300).with_row_index()
    for _ in range(40):
        keys = random.choice(frame.columns[1:], random.integers(1, 6), replace=False).tolist()
        expected = frame.sort(keys, maintain_order=True)
        assert_frame_equal(sorting.sort_rows(frame, *keys), expected)


@pytest.mark.parametrize(("start", "length"), [(0, 100), (3, 50), (8, 1), (77, 0)])
def test_any_stretch_of_a_series_splits_into_its_values_and_its_nulls(start, length):
    frame = draw_columns(np.random.default_rng(0), 100).drop("text").slice(start, length)
    for column in (*frame, *pl.concat([frame, frame]), pl.Series([None] * length)):
        values, is_known = split_nulls(column)
        assert is_known.tolist() == column.is_not_null().to_list()
        np.testing.assert_array_equal(values[is_known], column.drop_nulls().to_list())


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (7, 30_000), (30_000, 7)])
def test_a_transposed_copy_is_numpys(shape):
    values = np.random.default_rng(0).random(shape)
    assert transpose(values).flags.c_contiguous
    np.testing.assert_array_equal(transpose(values), values.T)
