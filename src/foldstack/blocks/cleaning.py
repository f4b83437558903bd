"""Turning codes that stand for "unknown", such as -999, into missing values."""

from collections.abc import Mapping

import polars as pl

from foldstack.blocks.recoding import cast_alike, match_columns


def sentinels(rows: pl.DataFrame, values: Mapping[str, object], flag: bool = True) -> pl.DataFrame:
    """Replace sentinels by nulls, and say in NAME_was_sentinel where they stood.

    `values` maps a column or pattern to a sentinel or a list of them.
    """
    codes: dict[str, list[object]] = {}
    for name, given in match_columns(rows, values, "values"):
        codes.setdefault(name, []).extend(given if isinstance(given, list | tuple) else [given])
    columns = []
    for name, levels in codes.items():
        column = rows[name]
        # Each of these methods of a series spares the cost of planning a query.
        is_sentinel = pl.Series([False]).new_from_index(0, rows.height)
        for alike, cast in cast_alike(column, levels):
            for code in (code for code in cast if code is not None):
                is_sentinel |= alike.eq_missing(pl.Series([code], dtype=cast.dtype))
        columns.append(column.zip_with(~is_sentinel, column.clear(1)))
        columns += [is_sentinel.alias(f"{name}_was_sentinel")] if flag else []
    return pl.DataFrame(columns)
