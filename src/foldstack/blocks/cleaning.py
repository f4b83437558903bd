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
        pairs = cast_alike(rows[name], levels)
        matches = (pl.lit(c).eq_missing(code) for c, cast in pairs for code in cast.drop_nulls())
        is_sentinel = pl.any_horizontal(pl.repeat(False, rows.height), *matches)
        columns.append(pl.when(~is_sentinel).then(rows[name]).alias(name))
        columns += [is_sentinel.alias(f"{name}_was_sentinel")] if flag else []
    return pl.select(columns)
