"""Values as text, with one spelling for each level whichever program saved the file."""

import polars as pl

from foldstack.core.schema import ColumnSchema

PADDING = " \t\r\n\0\xa0\u3000\ufeff\u200b"
HARD_SPACES = ["\xa0", "\u202f"]
# Leading zeros, or more digits than Int64 holds: a code, not an amount.
CODE = r"^(0[0-9]+|[0-9]{20,}|9[3-9][0-9]{17})$"


def to_text(column: pl.Series) -> pl.Series:
    """Cast any stored column to stripped text, with a whole float as `7`."""
    if column.dtype == pl.String:
        return column.str.strip_chars(PADDING)
    text = column.cast(pl.String)
    if column.dtype == pl.Boolean:
        return text.str.to_titlecase()
    if column.dtype == pl.Datetime:
        return text.str.strip_suffix(".000000").str.strip_suffix(" 00:00:00")
    if column.dtype.is_float():
        whole = column.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == column).fill_null(False), text)
    return text


def to_levels(words: pl.Series, like: ColumnSchema) -> tuple[pl.Series, ColumnSchema]:
    """Return the levels and their schema. `like` is the column's schema in training, if any."""
    entry: ColumnSchema = {"type": "text"}
    if not like or "plain_spaces" in like:
        words = words.str.replace_many(HARD_SPACES, [" "])
        entry["plain_spaces"] = True
    level = (
        pl.first()
        .str.normalize("NFC")
        .str.replace_all("\r\n", "\n", literal=True)
        .str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
        .str.replace("^(?i)true$", "True")
        .str.replace("^(?i)false$", "False")
    )
    levels = words.to_frame().select(level).to_series()
    is_digits = levels.str.contains("^[0-9]+$")
    if digits := like.get("digits"):
        # A spreadsheet drops the zeros of a fixed-width code.
        levels = levels.str.zfill(digits).zip_with(is_digits.fill_null(False), levels)
    if is_digits.all():
        widths = levels.drop_nulls().str.len_bytes().unique()
        if len(widths) == 1 and levels.str.contains(CODE).any():
            entry["digits"] = widths[0]
    return levels, entry
