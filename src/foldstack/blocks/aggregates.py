"""Reducing a table of events to one row per key, by statistics over slices of its rows.

Each group's rows are added up in the frame's order, so its values depend neither on threads nor on
the other groups.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from foldstack.blocks.expressions import first_rows
from foldstack.blocks.slices import Slice, compute_slices, evaluate
from foldstack.blocks.statistics import COUNT, statistics

__all__ = ["COUNT", "Slice", "aggregate", "in_batches", "statistics", "summarise"]

# A batch is sorted within the processor's cache, and its copies reuse the last one's memory.
BATCH_ROWS, MAX_BATCHES_AT_ONCE = 400_000, 8
KEYS_PER_CHUNK = 2**16
_GROUP = "_group"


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
    chunks = [slice(at, at + KEYS_PER_CHUNK) for at in range(0, len(keys), KEYS_PER_CHUNK)]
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
    """Apply `reduce` to one range of the keys after another, and join the results in that order."""
    count = min(events.height // BATCH_ROWS + 1, 2**16)
    if count == 1:
        return reduce(events)
    events = events.drop_nulls(key) if events[key].has_nulls() else events
    keys, numbers = _number_keys(events[key])
    batch = (numbers // (len(keys) // count + 1)).cast(pl.UInt16).alias(_GROUP)
    # Each piece is split by itself, so that no rows are fetched from far apart.
    parts = defaultdict[int, list[pl.DataFrame]](list)
    with ThreadPoolExecutor(min(pl.thread_pool_size(), MAX_BATCHES_AT_ONCE)) as pool:
        for pieces in pool.map(_split, events.with_columns(batch).iter_slices(BATCH_ROWS)):
            for (number,), piece in pieces.items():
                parts[number].append(piece)
        return pl.concat(
            pool.map(lambda n: reduce(pl.concat(parts.pop(n), rechunk=True)), sorted(parts))
        )


def _split(rows: pl.DataFrame) -> dict[tuple[int, ...], pl.DataFrame]:
    return rows.rechunk().partition_by(_GROUP, include_key=False, as_dict=True)


def _reduce_slices(
    events: pl.DataFrame, keys: pl.DataFrame, numbers: pl.Series, slices: Sequence[Slice]
) -> pl.DataFrame:
    groups = _NumberedGroups(events, numbers, keys.height, slices)
    return keys.hstack(compute_slices(events, groups, slices))


class _NumberedGroups:
    """Groups that share no row. Each row's is among its `numbers`, from 0 to below `size`."""

    def __init__(
        self, events: pl.DataFrame, numbers: pl.Series, size: int, slices: Sequence[Slice]
    ) -> None:
        from foldstack.blocks import tallies  # Importing numba takes a while.

        self.events, self.numbers, self.size = events, numbers.cast(pl.UInt32).rechunk(), size
        self.masks = [None if s.where is None else evaluate(events, s.where) for s in slices]
        self.rows = [tallies.Rows(mask, events.height) for mask in self.masks]

    def tally(
        self, column: pl.Series, wanted: Mapping[int, Collection[str]]
    ) -> list[dict[str, pl.Series]]:
        from foldstack.blocks import tallies

        asked = [(self.rows[place], names) for place, names in wanted.items()]
        return tallies.tally(column, self.numbers.to_numpy(), self.size, asked)

    def reduce(self, place: int, wanted: Mapping[str, pl.Expr]) -> dict[str, pl.Series]:
        read = {name for feature in wanted.values() for name in feature.meta.root_names()}
        rows = pl.DataFrame([*map(self.events.get_column, read), self.numbers.alias(_GROUP)])
        rows = rows if (mask := self.masks[place]) is None else rows.filter(mask)
        # The streaming engine adds partial sums in whichever order its threads finish.
        reduced = rows.lazy().group_by(_GROUP).agg(**wanted).collect(engine="in-memory")
        found = pl.repeat(None, self.size, dtype=pl.UInt32, eager=True)
        found = found.scatter(reduced[_GROUP], np.arange(reduced.height, dtype=np.uint32))
        return {name: reduced[name].gather(found) for name in wanted}
