"""Codes that stand for "unknown", such as -999, made missing."""

from collections.abc import Mapping

import polars as pl

from foldstack.blocks.recoding import by_column, places


def sentinels(rows: pl.DataFrame, values: Mapping[str, object], flag: bool = True) -> pl.DataFrame:
    """`values` maps a column or pattern to a sentinel or a list of them. Each column is replaced
    by one without them, and NAME_was_sentinel tells where they stood.
    """
    codes: dict[str, list[object]] = {}
    for name, given in by_column(rows, values, "values"):
        codes.setdefault(name, []).extend(given if isinstance(given, list | tuple) else [given])
    made = []
    for name, own in codes.items():
        found = places(rows[name], own).is_not_null()
        made.append(rows[name].zip_with(~found, rows[name].clear(1)))
        made += [found.alias(f"{name}_was_sentinel")] if flag else []
    return pl.DataFrame(made)
