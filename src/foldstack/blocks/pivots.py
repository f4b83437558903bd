"""Counts and sums of a child table's rows, for each level of one of its columns."""

from collections.abc import Iterator
from itertools import product
from typing import TypedDict

import numpy as np
import polars as pl

from foldstack.data.tables.levels import to_text


class Pivot(TypedDict):
    """A column, the levels that training chose, and the numbers to sum. Runs store these keys."""

    column: str
    levels: list[str]
    sums: list[str]


def name_pivot(table: str, spec: Pivot) -> list[str]:
    measures = ["count", *(f"{number}_sum" for number in spec["sums"])]
    pairs = product(measures, spec["levels"])
    return [f"{table}_{measure}_{spec['column']}={level}" for measure, level in pairs]


def pivot(events: pl.DataFrame, key: str, table: str, spec: Pivot) -> Iterator[pl.Series]:
    """Yield the features with one row for each key, for a frame that is sorted by `key`."""
    groups, width = events[key].rle_id().to_numpy().astype(np.int64), len(spec["levels"])
    height = int(groups[-1]) + 1 if len(groups) else 0
    values = events[spec["column"]]
    distinct = values.drop_nulls().unique()
    # Only the distinct values are spelt, and one that training did not choose has no column.
    places = to_text(distinct).cast(pl.Enum(spec["levels"]), strict=False).to_physical()
    levels = values.replace_strict(distinct, places, default=None, return_dtype=pl.Int64)
    is_known = levels.is_not_null().to_numpy()
    cells = levels.drop_nulls().to_numpy().astype(np.int64) * height + groups[is_known]
    names = iter(name_pivot(table, spec))
    for number in (None, *spec["sums"]):
        weights = events[number].cast(pl.Float64).fill_null(0) if number else None
        totals = np.bincount(
            cells, None if weights is None else weights.filter(is_known), minlength=width * height
        )
        for column in totals.astype(np.float64, copy=False).reshape(width, height):
            yield pl.Series(next(names), column)
