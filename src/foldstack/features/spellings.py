"""Matching other spellings of a category's levels to those that training saw."""

import polars as pl

from foldstack.data.tables.levels import PADDING


def fold_spelling(levels: pl.Series) -> pl.Series:
    """Drop what a program may change in saving a level: case, width, padding and a final `.0`."""
    plain = levels.str.normalize("NFKC").str.to_lowercase().str.strip_chars(PADDING)
    return plain.str.replace_all(r"\s+", " ").str.replace(r"^0*([0-9]+?)(?:\.0+)?$", "${1}")


def respell(values: pl.Series, levels: pl.Series) -> pl.Series:
    """Replace each unknown value that is spelt like exactly one of the levels by that level."""
    distinct = values.drop_nulls().unique()
    unknown = distinct.filter(~distinct.is_in(levels.implode()))
    if unknown.is_empty():
        return values
    plain = fold_spelling(levels)
    is_alone = plain.is_unique()
    matches = fold_spelling(unknown).replace_strict(
        plain.filter(is_alone), levels.filter(is_alone), default=None, return_dtype=pl.String
    )
    return values.replace(unknown.filter(matches.is_not_null()), matches.drop_nulls())
