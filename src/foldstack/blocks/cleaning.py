"""Codes that stand for "unknown", such as -999, made missing."""

from collections.abc import Mapping

import polars as pl

from foldstack.blocks.recoding import by_column, comparable


def sentinels(rows: pl.DataFrame, values: Mapping[str, object], flag: bool = True) -> pl.DataFrame:
    """`values` maps a column or pattern to a sentinel or a list of them. Each column is replaced
    by one without them, and NAME_was_sentinel tells where they stood.
    """
    codes: dict[str, list[object]] = {}
    for name, given in by_column(rows, values, "values"):
        codes.setdefault(name, []).extend(given if isinstance(given, list | tuple) else [given])
    made = []
    for name, own in codes.items():
        pairs = comparable(rows[name], own)
        matches = (
            pl.lit(some).eq_missing(code)
            for some, all_codes in pairs
            for code in all_codes.drop_nulls()
        )
        found = pl.any_horizontal(pl.repeat(False, rows.height), *matches)
        made.append(pl.when(~found).then(rows[name]).alias(name))
        made += [found.alias(f"{name}_was_sentinel")] if flag else []
    return pl.select(made)
