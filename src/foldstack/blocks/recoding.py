"""Recodings that need no other rows: a given order, given bins and logarithms."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import polars as pl

from foldstack.blocks.selection import named_by
from foldstack.errors import UserError, listed, suggestion

# A few new rows may hold only levels that the order lacks; so many mean that the order is wrong.
MOST_VALUES_ALL_UNLISTED = 100


def ordinal(
    rows: pl.DataFrame, orders: Mapping[str, Sequence[object] | Mapping[object, float]]
) -> pl.DataFrame:
    """Replaces each column by its level's place in a list, from 0, or its number in a mapping.

    A level that is not listed becomes missing.
    """
    made = {}
    for name, order in by_column(rows, orders, "orders"):
        if not isinstance(order, list | tuple | Mapping) or not order:
            raise UserError(f"The order of {name} must list its levels, such as [low, high].")
        found, known = places(rows[name], list(order)), rows[name].drop_nulls()
        if len(known) >= MOST_VALUES_ALL_UNLISTED and found.count() == 0:
            raise UserError(
                f"The order of {name} has none of its values: {listed(known.unique().sort())}. "
                "List those, in quotes if YAML would read them as true or false."
            )
        numbers = order.values() if isinstance(order, Mapping) else range(len(order))
        made[name] = pl.Series(list(numbers), dtype=pl.Float64).gather(found)
    return pl.DataFrame(made)


def bins(rows: pl.DataFrame, edges: Mapping[str, Sequence[float]]) -> pl.DataFrame:
    """NAME_bin counts the edges that a value has reached: 0 below the first."""
    made = {}
    for name, own in by_column(rows, edges, "edges"):
        is_numbers = isinstance(own, list | tuple) and all(isinstance(e, int | float) for e in own)
        if not is_numbers or not own or any(low >= high for low, high in pairwise(own)):
            raise UserError(f"The edges of {name} must be rising numbers, such as [18, 30, 65].")
        values = _numbers(rows[name])
        reached = pl.Series(own, dtype=pl.Float64).search_sorted(values, side="right")
        made[f"{name}_bin"] = reached.set(values.is_null(), None)
    return pl.DataFrame(made)


def log(rows: pl.DataFrame, columns: str | Sequence[str], replace: bool = False) -> pl.DataFrame:
    """NAME_log is log(1 + |value|) with the value's sign, so that debts and refunds keep theirs."""
    patterns = dict.fromkeys([columns] if isinstance(columns, str) else columns)
    made = {}
    for name, _ in by_column(rows, patterns, "columns"):
        values = _numbers(rows[name])
        made[name if replace else f"{name}_log"] = values.abs().log1p() * values.sign()
    return pl.DataFrame(made)


def by_column(rows: pl.DataFrame, given: Mapping[str, Any], key: str) -> list[tuple[str, Any]]:
    """Each column that a name or pattern in `given` fits, with what is given for it."""
    if not isinstance(given, Mapping) or not given:
        raise UserError(f"A block's {key} must name columns, as in {key}: {{NAME: [...]}}.")
    pairs = []
    for pattern, setting in given.items():
        names = [name for name in rows.columns if named_by([str(pattern)], name)]
        if not names:
            hint = suggestion(str(pattern), rows.columns)
            raise UserError(f"A block's {key} names {pattern}, which is no column. {hint}")
        pairs += [(name, setting) for name in ([pattern] if pattern in names else names)]
    return pairs


def places(values: pl.Series, levels: Sequence[object]) -> pl.Series:
    """Where each value first stands among `levels`. YAML's 1 is the file's 1, 1.0 and "1"."""
    texts = pl.Series([str(level) for level in levels], dtype=pl.String)
    numbers = pl.Series(
        [str(int(level) if isinstance(level, bool) else level) for level in levels], dtype=pl.String
    ).cast(pl.Float64, strict=False)
    if values.dtype.is_temporal():
        return _places(values, texts.str.to_datetime(strict=False).cast(values.dtype))
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        exact = pl.Float32 if values.dtype == pl.Float32 else pl.Float64
        return _places(values.cast(exact), numbers.cast(exact))
    values = values.cast(pl.String)
    found = _places(values, texts)
    unquoted = numbers.set(pl.Series([isinstance(level, str) for level in levels]), None)
    if unquoted.count():
        found = found.fill_null(_places(values.cast(pl.Float64, strict=False), unquoted))
    return found


def _places(values: pl.Series, levels: pl.Series) -> pl.Series:
    first = (levels.is_first_distinct() & levels.is_not_null()).arg_true()
    return values.replace_strict(levels.gather(first), first, default=None, return_dtype=pl.UInt32)


def _numbers(values: pl.Series) -> pl.Series:
    if values.count() and not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        raise UserError(
            f"{values.name} does not hold numbers. Leave it out, or set its type to number."
        )
    return values.cast(pl.Float64).fill_nan(None)
