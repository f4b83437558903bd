"""Turning codes that stand for "unknown", such as -999, into missing values."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

import polars as pl

from foldstack.blocks.recoding import cast_levels, cast_values, match_columns


def sentinels(rows: pl.DataFrame, values: Mapping[str, object], flag: bool = True) -> pl.DataFrame:
    """Replace sentinels by nulls, and say in NAME_was_sentinel where they stood.

    `values` maps a column or pattern to a sentinel or a list of them.
    """
    codes: dict[str, list[object]] = {}
    for name, given in match_columns(rows, values, "values"):
        codes.setdefault(name, []).extend(given if isinstance(given, list | tuple) else [given])
    columns, cast_codes = [], dict[object, list[list[pl.Series]]]()
    for name, levels in codes.items():
        column = rows.get_column(name)
        if (key := (column.dtype, repr(levels))) not in cast_codes:
            casts = (cast.drop_nulls() for cast in cast_levels(column.dtype, levels))
            cast_codes[key] = [[cast[at : at + 1] for at in range(len(cast))] for cast in casts]
        # Each of these methods of a series spares the cost of planning a query.
        matches = [
            alike.eq_missing(code)
            for cast, alike in zip(cast_codes[key], cast_values(column), strict=False)
            for code in cast
        ]
        is_sentinel = reduce(or_, matches or [pl.Series([False]).new_from_index(0, rows.height)])
        columns.append(column.clear(1).zip_with(is_sentinel, column))
        columns += [is_sentinel.alias(f"{name}_was_sentinel")] if flag else []
    return pl.DataFrame(columns)
