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
    columns, no, schema = [], pl.Series([False]), rows.schema
    nulls = {dtype: pl.Series([None], dtype=dtype) for dtype in {schema[name] for name in codes}}
    for name, levels in codes.items():
        column, is_sentinel = rows.get_column(name), no.new_from_index(0, rows.height)
        # These methods of a series plan no query, which would cost more than a short column does.
        for alike, cast in cast_alike(column, levels):
            for place in (place for place, code in enumerate(cast.to_list()) if code is not None):
                is_sentinel |= alike == cast.slice(place, 1)
        is_sentinel = is_sentinel.zip_with(is_sentinel, no)  # A missing value compares as null.
        columns.append(column.zip_with(~is_sentinel, nulls[schema[name]]))
        columns += [is_sentinel.alias(f"{name}_was_sentinel")] if flag else []
    return pl.DataFrame(columns)
