"""Reduce a table of events to one row per key: statistics over slices, windows and last rows.

Each group's rows are added up in the frame's order, so its values depend neither on threads nor on
the other groups.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.blocks.tallies import ROWS_PER_CHUNK, TALLIED, Groups, Tally
from foldstack.errors import UserError, suggestion


@dataclass(frozen=True)
class Statistic:
    """One of TALLIED of a column of numbers or flags; with no column, the number of rows."""

    column: str | None = None
    name: str = "count"


Features = dict[str, pl.Expr | Statistic]

COUNT: Features = {"count": Statistic()}
BATCH_ROWS = 1_000_000
ROWS_WORTH_THREADS = 50_000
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


_OF_A_FLAG = {"count": "sum", "share": "mean"}
_OF_ANY_TYPE: Mapping[str, Callable[[pl.Expr], pl.Expr]] = {
    "first": pl.Expr.first,
    "last": pl.Expr.last,
    "distinct": lambda values: values.n_unique().cast(pl.Int64) - values.has_nulls(),
}


def statistics(**wanted: str) -> Features:
    """`statistics(debt="sum max")` defines `debt_sum` and `debt_max`."""
    return {
        f"{column}_{name}": _statistic(column, name)
        for column, names in wanted.items()
        for name in names.split()
    }


def _statistic(column: str, name: str) -> pl.Expr | Statistic:
    if name in _OF_ANY_TYPE:
        return _OF_ANY_TYPE[name](pl.col(column))
    if name not in (*TALLIED, *_OF_A_FLAG):
        hint = suggestion(name, [*TALLIED, *_OF_A_FLAG, *_OF_ANY_TYPE])
        raise UserError(f"There is no statistic {name}, as asked of {column}. {hint}")
    return Statistic(column, _OF_A_FLAG.get(name, name))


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
    features: Mapping[str, pl.Expr | Statistic]
    where: pl.Expr | None = None


def aggregate(events: pl.DataFrame, keys: Sequence[str], *slices: Slice) -> pl.DataFrame:
    """One row per run of `keys`, for a frame that is sorted by them and then by time.

    With no row in a slice, COUNT is 0 and the rest null.
    """
    starts = pl.any_horizontal(first_rows(1, key) for key in keys) | (pl.row_index() == 0)
    is_first = events.select(starts).to_series()
    numbers = (is_first.cum_sum() - 1).set_sorted()
    return _summary(events, events.select(keys).filter(is_first), numbers, slices)


def summarise(events: pl.DataFrame, key: str, *slices: Slice) -> pl.DataFrame:
    """As `aggregate`, in key order, for rows in any order. Those with no key are left out."""
    events = events.drop_nulls(key) if events[key].has_nulls() else events
    keys = events[key].unique().sort()
    if keys.dtype.is_signed_integer() and len(keys) and keys[-1] - keys[0] < 4 * events.height:
        # Ids that count upwards can index a table, which is far quicker than a search.
        places = np.zeros(keys[-1] - keys[0] + 1, np.uint32)
        places[keys.cast(pl.Int64) - keys[0]] = np.arange(len(keys))
        found = np.empty(events.height, np.uint32)
        for start in range(0, events.height, ROWS_PER_CHUNK):
            some = events[key].slice(start, ROWS_PER_CHUNK).to_numpy()
            found[start : start + ROWS_PER_CHUNK] = places[some.astype(np.int64) - keys[0]]
        numbers = pl.Series(found)
    else:
        numbers = events[key].rank("dense") - 1
    return _summary(events, keys.to_frame(), numbers.rechunk(), slices)


def in_batches(
    reduce: Callable[[pl.DataFrame], pl.DataFrame], events: pl.DataFrame, key: str
) -> pl.DataFrame:
    """`reduce(events)` in key order, some keys at a time so that its working copies stay small."""
    count = events.height // BATCH_ROWS + 1
    batches = (events.filter(pl.col(key).hash() % count == batch) for batch in range(count))
    return pl.concat(map(reduce, batches)).sort(key, maintain_order=True)


def _summary(
    events: pl.DataFrame, keys: pl.DataFrame, numbers: pl.Series, slices: Sequence[Slice]
) -> pl.DataFrame:
    columns = []
    for part in slices:
        tallied = {n: one for n, one in part.features.items() if isinstance(one, Statistic)}
        others = {n: one for n, one in part.features.items() if isinstance(one, pl.Expr)}
        read = {one.column for one in tallied.values() if one.column}
        read.update(name for one in others.values() for name in one.meta.root_names())
        rows = pl.DataFrame([*map(events.get_column, sorted(read)), numbers.alias(_GROUP)])
        if part.where is not None:
            rows = rows.filter(events.select(part.where).to_series())
        found = _tallied(rows, keys.height, tallied) | _grouped(rows, keys.height, others)
        columns += [found[name].alias(part.name.format(name)) for name in part.features]
    return keys.hstack(columns)


def _tallied(rows: pl.DataFrame, size: int, wanted: dict[str, Statistic]) -> dict[str, pl.Series]:
    groups = Groups(rows[_GROUP].to_numpy(), size)
    by_column: dict[str | None, dict[str, str]] = {}
    for name, statistic in wanted.items():
        by_column.setdefault(statistic.column, {})[name] = statistic.name

    def of_column(column: str | None) -> dict[str, pl.Series]:
        if column is None:
            return dict.fromkeys(by_column[column], pl.Series(groups.counts))
        if not (rows[column].dtype.is_numeric() or rows[column].dtype in (pl.Boolean, pl.Null)):
            raise UserError(
                f"{column} holds {rows[column].dtype}, so it has no {min(by_column[column])}. "
                "Make it a number, or ask for its first, last or distinct."
            )
        tally = Tally(rows[column], groups)
        return {name: tally.of(statistic) for name, statistic in by_column[column].items()}

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        each = pool.map if rows.height >= ROWS_WORTH_THREADS else map
        return {name: values for own in each(of_column, by_column) for name, values in own.items()}


def _grouped(rows: pl.DataFrame, size: int, wanted: dict[str, pl.Expr]) -> dict[str, pl.Series]:
    if not wanted:
        return {}
    # The streaming engine adds partial sums in whichever order its threads finish.
    reduced = rows.lazy().group_by(_GROUP).agg(**wanted).collect(engine="in-memory")
    place = pl.repeat(None, size, dtype=pl.UInt32, eager=True)
    place = place.scatter(reduced[_GROUP], np.arange(reduced.height, dtype=np.uint32))
    return {name: reduced[name].gather(place) for name in wanted}
