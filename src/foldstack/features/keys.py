"""Matching the keys of two tables, whose types and spellings may differ."""

from collections.abc import Sequence

import polars as pl

from foldstack.data.tables.levels import to_text

# This control character stands between the parts of a composite key.
SEPARATOR = "\x1f"


def combine_key(columns: Sequence[str], schema: pl.Schema) -> pl.Expr:
    """Return a key as one column. A composite key is text, and is null if any part is."""
    if len(columns) == 1:
        return pl.col(columns[0])
    return pl.concat_str((_spell_part(name, schema[name]) for name in columns), separator=SEPARATOR)


def _spell_part(name: str, dtype: pl.DataType) -> pl.Expr:
    part = pl.col(name)
    if dtype.is_float():
        whole = as_key(part, dtype, pl.Int64())
        return pl.coalesce(whole.cast(pl.String), part.cast(pl.String))
    return part.to_physical().cast(pl.String)


def as_key(column: pl.Expr, dtype: pl.DataType, other: pl.DataType) -> pl.Expr:
    """Cast a key to another table's type. A key that this would change, like 007, becomes null."""
    if dtype == other:
        return column
    if dtype.is_float():
        whole = column.cast(pl.Int64, strict=False)
        return pl.when(whole == column).then(whole).cast(other)
    if dtype == pl.String and other.is_numeric():
        return pl.when(~column.str.contains(r"^0\d")).then(column.cast(other, strict=False))
    return column.cast(other, strict=False)


def keep_keys(frame: pl.LazyFrame, keys: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    """Keep the rows whose key is in `keys`. Unlike a join, a filter skips decoding the others."""
    known = pl.concat(keys).collect().to_series()
    return frame.filter(pl.col(known.name).is_in(known.implode()))


def find_respellings(keys: pl.LazyFrame, wanted: pl.LazyFrame) -> dict[str, str]:
    """Map `keys` to those `wanted` that differ only in padding, case or leading zeros.

    Each frame has one column. A key that either side spells in several ways is left out.
    """
    if _is_cast_enough(keys, wanted):
        return {}
    found, targets = (
        side.unique("plain", keep="none") for side in map(_list_spellings, (keys, wanted))
    )
    pairs = found.join(targets, on="plain").select("spelling", "spelling_right")
    return dict(pairs.filter(pl.nth(0) != pl.nth(1)).iter_rows())


def is_spelling_significant(keys: pl.LazyFrame, wanted: pl.LazyFrame) -> bool:
    """Return whether either side has keys that differ only in spelling, as a1 and A1 do."""
    sides = () if _is_cast_enough(keys, wanted) else filter(_is_text, (keys, wanted))
    return any(_list_spellings(side)["plain"].is_duplicated().any() for side in sides)


def _is_cast_enough(keys: pl.LazyFrame, wanted: pl.LazyFrame) -> bool:
    """Return whether `as_key` finds every match, without reading a long table of numeric keys."""
    if _is_text(keys) or not _is_text(wanted):
        return not _is_text(keys)
    key = pl.first()
    is_padded = key.str.starts_with("0") & (key != "0") | key.str.ends_with(".0")
    return not wanted.select(is_padded.any()).collect().item()


def _is_text(keys: pl.LazyFrame) -> bool:
    return keys.collect_schema().dtypes() == [pl.String]


def _list_spellings(keys: pl.LazyFrame) -> pl.DataFrame:
    distinct = keys.drop_nulls().unique().collect().to_series()
    text = to_text(distinct)
    return pl.DataFrame({"spelling": distinct if _is_text(keys) else text, "plain": simplify(text)})


def simplify(keys: pl.Series) -> pl.Series:
    """Spell text keys in lower case, and the numbers among their parts without padding."""
    number = rf"(^|{SEPARATOR})0*([0-9]+)(?:\.0+)?({SEPARATOR}|$)"
    plain = keys.str.to_lowercase()
    # Neighbouring parts share a separator, so one pass reaches only every other part.
    for _ in range(2 if plain.str.contains(SEPARATOR, literal=True).any() else 1):
        plain = plain.str.replace_all(number, "${1}${2}${3}")
    return plain
