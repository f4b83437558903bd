"""Reducing a table of events to one row per key, by statistics over slices of its rows.

Each group's rows are added up in the frame's order, so its values depend neither on threads nor on
the other groups.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.blocks.expressions import first_rows
from foldstack.blocks.tallies import ROWS_PER_CHUNK, TALLIED, Groups, Tally
from foldstack.errors import UserError, suggest


@dataclass(frozen=True)
class Statistic:
    """A statistic in TALLIED of a column of numbers or flags, or with no column the row count."""

    column: str | None = None
    name: str = "count"


Features = dict[str, pl.Expr | Statistic]

COUNT: Features = {"count": Statistic()}
BATCH_ROWS = 1_000_000
MIN_THREADED_ROWS = 50_000
_GROUP = "_group"
_OF_A_FLAG = {"count": "sum", "share": "mean"}
_OF_ANY_TYPE: Mapping[str, Callable[[pl.Expr], pl.Expr]] = {
    "first": pl.Expr.first,
    "last": pl.Expr.last,
    "distinct": lambda values: values.n_unique().cast(pl.Int64) - values.has_nulls(),
}


def statistics(**wanted: str) -> Features:
    """Define features by column: `statistics(debt="sum max")` gives `debt_sum` and `debt_max`."""
    return {
        f"{column}_{name}": _define_statistic(column, name)
        for column, names in wanted.items()
        for name in names.split()
    }


def _define_statistic(column: str, name: str) -> pl.Expr | Statistic:
    if name in _OF_ANY_TYPE:
        return _OF_ANY_TYPE[name](pl.col(column))
    if name not in (*TALLIED, *_OF_A_FLAG):
        hint = suggest(name, [*TALLIED, *_OF_A_FLAG, *_OF_ANY_TYPE])
        raise UserError(f"There is no statistic {name}, as asked of {column}. {hint}")
    return Statistic(column, _OF_A_FLAG.get(name, name))


@dataclass(frozen=True)
class Slice:
    """Features of the rows where `where` holds, named by putting each into the pattern `name`."""

    name: str
    features: Mapping[str, pl.Expr | Statistic]
    where: pl.Expr | None = None


def aggregate(events: pl.DataFrame, keys: Sequence[str], *slices: Slice) -> pl.DataFrame:
    """Return one row per run of `keys`, for a frame that is sorted by them and then by time.

    With no row in a slice, COUNT is 0 and the rest null.
    """
    starts = pl.any_horizontal(first_rows(1, key) for key in keys) | (pl.row_index() == 0)
    is_first = events.select(starts).to_series()
    numbers = (is_first.cum_sum() - 1).set_sorted()
    return _reduce_slices(events, events.select(keys).filter(is_first), numbers, slices)


def summarise(events: pl.DataFrame, key: str, *slices: Slice) -> pl.DataFrame:
    """Aggregate rows that come in any order, sorted by key. Rows with no key are left out."""
    events = events.drop_nulls(key) if events[key].has_nulls() else events
    keys, numbers = _number_keys(events[key])
    return _reduce_slices(events, keys.to_frame(), numbers, slices)


def _number_keys(keys: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct keys in order, and each row's place among them."""
    low, high = (keys.min(), keys.max()) if keys.dtype.is_signed_integer() else (None, None)
    if not (isinstance(low, int) and isinstance(high, int) and high - low < 4 * len(keys)):
        return keys.unique().sort(), (keys.rank("dense") - 1).rechunk()
    # Ids that count upwards can index a table, which is far quicker than a search.
    numbers, is_used = np.empty(len(keys), np.uint32), np.zeros(high - low + 1, bool)
    chunks = [slice(at, at + ROWS_PER_CHUNK) for at in range(0, len(keys), ROWS_PER_CHUNK)]
    for chunk in chunks:
        numbers[chunk] = keys[chunk].cast(pl.Int64).to_numpy() - low
        is_used[numbers[chunk]] = True
    places = np.cumsum(is_used, dtype=np.uint32) - 1
    for chunk in chunks:
        numbers[chunk] = places.take(numbers[chunk])
    return pl.Series(keys.name, np.flatnonzero(is_used) + low).cast(keys.dtype), pl.Series(numbers)


def in_batches(
    reduce: Callable[[pl.DataFrame], pl.DataFrame], events: pl.DataFrame, key: str
) -> pl.DataFrame:
    """Apply `reduce` to some keys at a time, so that its copies stay small, and sort by key."""
    count = events.height // BATCH_ROWS + 1
    batches = (events.filter(pl.col(key).hash() % count == batch) for batch in range(count))
    return pl.concat(map(reduce, batches)).sort(key, maintain_order=True)


def _reduce_slices(
    events: pl.DataFrame, keys: pl.DataFrame, numbers: pl.Series, slices: Sequence[Slice]
) -> pl.DataFrame:
    columns = []
    for subset in slices:
        tallied = {n: f for n, f in subset.features.items() if isinstance(f, Statistic)}
        others = {n: f for n, f in subset.features.items() if isinstance(f, pl.Expr)}
        read = {f.column for f in tallied.values() if f.column}
        read.update(name for f in others.values() for name in f.meta.root_names())
        rows = pl.DataFrame([*map(events.get_column, sorted(read)), numbers.alias(_GROUP)])
        if subset.where is not None:
            rows = rows.filter(events.select(subset.where).to_series())
        values = _tally(rows, keys.height, tallied) | _group_by(rows, keys.height, others)
        columns += [values[name].alias(subset.name.format(name)) for name in subset.features]
    return keys.hstack(columns)


def _tally(rows: pl.DataFrame, size: int, wanted: dict[str, Statistic]) -> dict[str, pl.Series]:
    groups = Groups(rows[_GROUP].to_numpy(), size)
    by_column: dict[str | None, dict[str, str]] = {}
    for name, statistic in wanted.items():
        by_column.setdefault(statistic.column, {})[name] = statistic.name

    def tally_column(column: str | None) -> dict[str, pl.Series]:
        if column is None:
            return dict.fromkeys(by_column[column], pl.Series(groups.counts))
        if not (rows[column].dtype.is_numeric() or rows[column].dtype in (pl.Boolean, pl.Null)):
            raise UserError(
                f"{column} holds {rows[column].dtype}, so it has no {min(by_column[column])}. "
                "Make it a number, or ask for its first, last or distinct."
            )
        tally = Tally(rows[column], groups)
        return {name: tally.compute(kind) for name, kind in by_column[column].items()}

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        results = (pool.map if rows.height >= MIN_THREADED_ROWS else map)(tally_column, by_column)
        return {name: values for result in results for name, values in result.items()}


def _group_by(rows: pl.DataFrame, size: int, wanted: dict[str, pl.Expr]) -> dict[str, pl.Series]:
    if not wanted:
        return {}
    # The streaming engine adds partial sums in whichever order its threads finish.
    reduced = rows.lazy().group_by(_GROUP).agg(**wanted).collect(engine="in-memory")
    place = pl.repeat(None, size, dtype=pl.UInt32, eager=True)
    place = place.scatter(reduced[_GROUP], np.arange(reduced.height, dtype=np.uint32))
    return {name: reduced[name].gather(place) for name in wanted}
