"""Recodings that need no other rows: a given order, given bins and logarithms."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from foldstack.core.arrays import split_nulls
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError, format_names, suggest

# A few new rows may hold only unlisted levels. If this many do, the order must be wrong.
MAX_UNLISTED_VALUES = 100


def ordinal(
    rows: pl.DataFrame, orders: Mapping[str, Sequence[object] | Mapping[object, float]]
) -> pl.DataFrame:
    """Replace each column by its level's place in a list, from 0, or its number in a mapping.

    A level that is not listed becomes missing.
    """
    features = {}
    for name, order in match_columns(rows, orders, "orders"):
        if not isinstance(order, list | tuple | Mapping) or not order:
            raise UserError(f"The order of {name} must list its levels, such as [low, high].")
        places = [_find_places(*pair) for pair in cast_alike(rows[name], list(order))]
        place, known = pl.select(pl.coalesce(places)).to_series(), rows[name].drop_nulls()
        if len(known) >= MAX_UNLISTED_VALUES and place.count() == 0:
            raise UserError(
                f"The order of {name} has none of its values: "
                f"{format_names(known.unique().sort())}. List those, in quotes if YAML would read "
                "them as true or false."
            )
        numbers = order.values() if isinstance(order, Mapping) else range(len(order))
        features[name] = pl.Series(list(numbers), dtype=pl.Float64).gather(place)
    return pl.DataFrame(features)


def bins(rows: pl.DataFrame, edges: Mapping[str, Sequence[float]]) -> pl.DataFrame:
    """Make NAME_bin, the number of edges that a value has reached: 0 below the first."""
    features = {}
    for name, cuts in match_columns(rows, edges, "edges"):
        is_valid = isinstance(cuts, list | tuple) and all(isinstance(e, int | float) for e in cuts)
        if not is_valid or not cuts or any(low >= high for low, high in pairwise(cuts)):
            raise UserError(f"The edges of {name} must be rising numbers, such as [18, 30, 65].")
        values = _require_numbers(rows[name]).fill_nan(None)
        reached = pl.Series(cuts, dtype=pl.Float64).search_sorted(values, side="right")
        features[f"{name}_bin"] = reached.set(values.is_null(), None)
    return pl.DataFrame(features)


def log(rows: pl.DataFrame, columns: str | Sequence[str], replace: bool = False) -> pl.DataFrame:
    """Make NAME_log, which is log(1 + |value|) with the value's sign, so negatives are kept."""
    patterns = dict.fromkeys([columns] if isinstance(columns, str) else columns)
    logs = {}
    for name, _ in match_columns(rows, patterns, "columns"):
        # NumPy's logarithm is vectorised, and several times as fast as that of polars.
        values, is_known = split_nulls(_require_numbers(rows[name]))
        sizes = np.abs(values)
        with np.errstate(invalid="ignore"):
            np.copysign(np.log1p(sizes, out=sizes), values, out=sizes)
        sizes[np.flatnonzero(~is_known)] = np.nan
        label = name if replace else f"{name}_log"
        logs[label] = pl.Series(label, sizes, nan_to_null=bool(np.isnan(sizes.sum())))
    return pl.DataFrame(logs)


def match_columns(rows: pl.DataFrame, given: Mapping[str, Any], key: str) -> list[tuple[str, Any]]:
    """Pair each column that a name or pattern in `given` fits with what is given for it."""
    if not isinstance(given, Mapping) or not given:
        raise UserError(f"A block's {key} must name columns, as in {key}: {{NAME: [...]}}.")
    pairs = []
    for pattern, setting in given.items():
        names = [name for name in rows.columns if matches_column([str(pattern)], name)]
        if not names:
            hint = suggest(str(pattern), rows.columns)
            raise UserError(f"A block's {key} names {pattern}, which is no column. {hint}")
        pairs += [(name, setting) for name in ([pattern] if pattern in names else names)]
    return pairs


def cast_alike(values: pl.Series, levels: Sequence[object]) -> list[tuple[pl.Series, pl.Series]]:
    """Cast the values and the levels to each type in which they can be compared.

    So YAML's 1 matches the file's 1, 1.0 and "1". A level that cannot be cast is null.
    """
    texts = [str(level) for level in levels]
    if values.dtype.is_temporal():
        dates = pl.Series([_try_parse(datetime.fromisoformat, t) for t in texts], dtype=pl.Datetime)
        return [(values, dates.cast(values.dtype))]
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        exact = pl.Float32 if values.dtype == pl.Float32 else pl.Float64
        numbers = pl.Series([_try_parse(float, level) for level in levels], dtype=exact)
        return [(values.cast(exact), numbers)]
    values = values.cast(pl.String)
    # Text pasted from a web page has no-break spaces.
    listed_texts = pl.Series([text.replace("\xa0", " ") for text in texts], dtype=pl.String)
    pairs = [(values.str.replace_all("\xa0", " ", literal=True), listed_texts)]
    unquoted = [None if isinstance(level, str) else _try_parse(float, level) for level in levels]
    if any(number is not None for number in unquoted):
        numbers = values.cast(pl.Float64, strict=False)
        pairs.append((numbers, pl.Series(unquoted, dtype=pl.Float64)))
    return pairs


def _try_parse(parse: Callable[[Any], object], level: object) -> object:
    try:
        return parse(level)
    except (TypeError, ValueError):
        return None


def _find_places(values: pl.Series, levels: pl.Series) -> pl.Series:
    """Return the position at which each value first stands among the levels."""
    first = (levels.is_first_distinct() & levels.is_not_null()).arg_true()
    return values.replace_strict(levels.gather(first), first, default=None, return_dtype=pl.UInt32)


def _require_numbers(values: pl.Series) -> pl.Series:
    if values.count() and not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        raise UserError(
            f"{values.name} does not hold numbers. Leave it out, or set its type to number."
        )
    return values.cast(pl.Float64)
