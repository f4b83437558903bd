"""Reduce a table of events to one row per key: statistics over slices, windows and last rows.

Aggregation takes a frame sorted by its keys and then by time. Each group is then one run of
rows, added up in one order, so its values depend neither on threads nor on the other groups.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

Features = dict[str, pl.Expr]

COUNT: Features = {"count": pl.len().cast(pl.Int64)}
BATCH_ROWS = 1_000_000
_GROUP = "_group"


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Null where the denominator is zero: one NaN or infinity would spoil a whole mean."""
    return pl.when(denominator != 0).then(numerator / denominator)


def flag(condition: pl.Expr) -> pl.Expr:
    """1, 0 or null, so that a sum is a count and a mean is a share."""
    return condition.cast(pl.Int8)


def total(values: pl.Expr) -> pl.Expr:
    """The sum, or null where no value is known: polars would say zero."""
    return pl.when(values.count() > 0).then(values.sum())


def trend(values: pl.Expr, time: pl.Expr) -> pl.Expr:
    """The least-squares slope per unit of time; null without values at two different times."""
    known = values.is_not_null() & time.is_not_null()
    values, time = (pl.when(known).then(each.cast(pl.Float64)) for each in (values, time))
    covariance = (values * time).mean() - values.mean() * time.mean()
    variance = (time * time).mean() - time.mean() * time.mean()
    # Rounding would give a flat series a tiny slope of either sign, which trees would split on.
    slope = pl.when(values.max() > values.min()).then(covariance / variance).otherwise(0.0)
    return pl.when(time.max() > time.min()).then(slope)


_STATISTICS: Mapping[str, Callable[[pl.Expr], pl.Expr]] = {
    "sum": total,
    "count": total,  # of a flag
    "mean": pl.Expr.mean,
    "share": pl.Expr.mean,  # of a flag
    "min": pl.Expr.min,
    "max": pl.Expr.max,
    "std": pl.Expr.std,
    "first": pl.Expr.first,
    "last": pl.Expr.last,
    "distinct": lambda values: values.n_unique().cast(pl.Int64) - values.has_nulls(),
}


def statistics(**wanted: str) -> Features:
    """`statistics(debt="sum max")` defines `debt_sum` and `debt_max`."""
    return {
        f"{column}_{name}": _STATISTICS[name](pl.col(column))
        for column, names in wanted.items()
        for name in names.split()
    }


def first_rows(count: int, key: str) -> pl.Expr:
    """True on each key's earliest `count` rows."""
    return pl.col(key).ne_missing(pl.col(key).shift(count))


def last_rows(count: int, key: str) -> pl.Expr:
    """True on each key's latest `count` rows."""
    return first_rows(-count, key)


def change(values: pl.Expr, key: str) -> pl.Expr:
    """The difference from the row before; null on each key's first row."""
    return pl.when(~first_rows(1, key)).then(values.diff())


@dataclass(frozen=True)
class Slice:
    """Features of the rows where `where` holds, named by putting each into the pattern `name`."""

    name: str
    features: Features
    where: pl.Expr | None = None


def aggregate(events: pl.DataFrame, keys: Sequence[str], *slices: Slice) -> pl.DataFrame:
    """One row per run of `keys`, in order. With no row in a slice, COUNT is 0 and the rest null."""
    starts = pl.any_horizontal(first_rows(1, key) for key in keys) | (pl.row_index() == 0)
    numbered = events.with_columns(starts.cum_sum().set_sorted().alias(_GROUP))
    groups = numbered.select(_GROUP, *keys).filter(first_rows(1, _GROUP))
    columns = [_reduce(numbered, groups.select(_GROUP), each) for each in slices]
    return groups.drop(_GROUP).hstack([column for frame in columns for column in frame])


def in_batches(
    reduce: Callable[[pl.DataFrame], pl.DataFrame], events: pl.DataFrame, key: str
) -> pl.DataFrame:
    """`reduce(events)` in key order, some keys at a time so that its working copies stay small."""
    count = events.height // BATCH_ROWS + 1
    batches = (events.filter(pl.col(key).hash() % count == batch) for batch in range(count))
    return pl.concat(map(reduce, batches)).sort(key, maintain_order=True)


def _reduce(events: pl.DataFrame, groups: pl.DataFrame, part: Slice) -> pl.DataFrame:
    rows = events.lazy() if part.where is None else events.lazy().filter(part.where)
    features = {part.name.format(name): value for name, value in part.features.items()}
    # The streaming engine adds partial sums in whichever order its threads finish.
    reduced = rows.group_by(_GROUP, maintain_order=True).agg(**features).collect(engine="in-memory")
    if reduced.height < groups.height:
        reduced = groups.join(reduced, on=_GROUP, how="left", maintain_order="left")
    counts = [part.name.format(name) for name in COUNT if name in part.features]
    return reduced.drop(_GROUP).with_columns(pl.col(counts).fill_null(0))
