"""Aggregating a child table as it stood at each main row's cut-off, with no copy for each row.

The children that a row may see lie together in their key's history. Statistics of such a span come
from a segment tree, so a key with n rows and n children costs n log n.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.blocks.column_names import CUTOFF, OWNER
from foldstack.blocks.slices import Slice, compute_slices, evaluate
from foldstack.blocks.sorting import sort_rows
from foldstack.core.arrays import split_nulls

_RUN, _ROW = "_run", "_row"


@dataclass(frozen=True)
class Cutoffs:
    """The main `rows`, each with its key and its CUTOFF, and how children compare with that.

    A child counts from its `latest` moment, which is the end of the day if it `is_whole_day`.
    """

    rows: pl.DataFrame
    latest: pl.Expr
    is_whole_day: pl.Expr
    is_visible: pl.Expr
    age: pl.Expr


class Histories:
    """The children that each main row sees, among `events` that are sorted by key and time.

    A key's children form up to two runs, those with a time of day and those without, since only
    within each do they become visible in the order of their times. A main row sees the start of
    each run. Rows that see nothing are left out.
    """

    def __init__(self, events: pl.DataFrame, key: str, cutoffs: Cutoffs) -> None:
        self.events, self.cutoffs = events, cutoffs
        kind = cutoffs.is_whole_day.fill_null(False).cast(pl.UInt32)
        numbered = events.select((pl.col(key).rle_id() * 2 + kind).alias(_RUN)).with_row_index(_ROW)
        keys = events[key].filter(events[key].is_first_distinct()).to_frame().with_row_index(_RUN)
        rows = cutoffs.rows.with_row_index(OWNER).join(keys, on=key, maintain_order="left")
        self.order = sort_rows(numbered, _RUN)[_ROW].to_numpy()
        sizes = np.bincount(numbered[_RUN].to_numpy(), minlength=2 * keys.height)
        self.edges = np.append(0, np.cumsum(sizes))
        runs = np.add.outer(2 * rows[_RUN].to_numpy(), np.arange(2))
        self.rows, self.starts = rows, self.edges[runs]
        self.ends = self._search(self.starts, self.edges[runs + 1], cutoffs.is_visible)
        seeing = np.flatnonzero((self.ends > self.starts).any(axis=1))
        self.rows, self.starts, self.ends = rows[seeing], self.starts[seeing], self.ends[seeing]

    @cached_property
    def by_visibility(self) -> pl.Series:
        """The rows of `events` in the order in which they become visible."""
        return self.events.select(self.cutoffs.latest.arg_sort()).to_series()

    def aggregate(
        self, events: pl.DataFrame, slices: Sequence[Slice], windows: Sequence[float | None]
    ) -> pl.DataFrame:
        """Compute each slice over the children that are no older than its window, if it has one.

        The `events` are the same rows, and may have more columns.
        """
        age = self.cutoffs.age
        starts = [
            self.starts if days is None else self._search(self.starts, self.ends, age > days)
            for days in windows
        ]
        masks = [None if s.where is None else evaluate(events, s.where) for s in slices]
        insides = [True if m is None else m.fill_null(False).to_numpy()[self.order] for m in masks]
        return pl.DataFrame(compute_slices(events, _Spans(self, starts, insides), slices))

    def measure_age(self, children: pl.Series) -> pl.Series:
        """Return the age of one child for each main row, given as its row of `events`."""
        return self._compare(children.cast(pl.UInt32).to_numpy(), slice(None), self.cutoffs.age)

    def accumulate(
        self, add_up: Callable[[pl.DataFrame, str], Iterator[pl.Series]]
    ) -> Iterator[pl.Series]:
        """Yield sums over each main row's children, from what `add_up` gives for runs of a key."""
        cuts = np.union1d(self.edges, self.ends)
        piece = pl.Series(_RUN, np.repeat(np.arange(len(cuts) - 1), np.diff(cuts)))
        runs = pl.Series(_RUN, self.edges.searchsorted(cuts[:-1], side="right"))
        sums = pl.DataFrame(list(add_up(self.events[self.order].hstack([piece]), _RUN)))
        last, is_filled = cuts.searchsorted(self.ends) - 1, self.ends > self.starts
        for column in sums:
            running = pl.DataFrame([runs, column]).select(pl.nth(1).cum_sum().over(_RUN))
            totals = running.to_series().to_numpy()[last]
            yield pl.Series(column.name, np.where(is_filled, totals, 0).sum(axis=1))

    def _search(self, starts: np.ndarray, ends: np.ndarray, holds: pl.Expr) -> np.ndarray:
        """Bisect each span for the place at which a condition on a child and a cut-off ends."""
        low, high = starts.flatten(), ends.flatten()
        spans = np.flatnonzero(low < high)
        while len(spans):
            middle = (low[spans] + high[spans]) // 2
            found = self._compare(self.order[middle], spans // 2, holds).fill_null(False).to_numpy()
            low[spans[found]], high[spans[~found]] = middle[found] + 1, middle[~found]
            spans = spans[low[spans] < high[spans]]
        return low.reshape(starts.shape)

    def _compare(self, children: np.ndarray, rows: np.ndarray | slice, how: pl.Expr) -> pl.Series:
        times = self.events.select(pl.selectors.by_name(set(how.meta.root_names()) - {CUTOFF}))
        return times[children].hstack([self.rows[CUTOFF][rows]]).select(how).to_series()


@dataclass(frozen=True)
class _Spans:
    """For each slice, where the main rows' spans start, and which children are inside it."""

    histories: Histories
    starts: list[np.ndarray]
    insides: list[np.ndarray | bool]

    def tally(
        self, column: pl.Series, wanted: Mapping[int, Collection[str]]
    ) -> list[dict[str, pl.Series]]:
        from foldstack.blocks import segment_tree, tallies  # Importing numba takes a while.

        each = self.histories
        values, is_known = (array[each.order] for array in split_nulls(column))
        values, found = values.astype(np.float64, copy=False), []
        for place, names in wanted.items():
            spans = each.edges, each.starts, self.starts[place], each.ends
            table, squares = segment_tree.tally(values, is_known & self.insides[place], *spans)
            found.append({name: tallies.compute_statistic(name, table, squares) for name in names})
        return found

    def reduce(self, place: int, wanted: Mapping[str, pl.Expr]) -> dict[str, pl.Series]:
        raise TypeError(f"Spans overlap, so {min(wanted)} must be a Statistic or a Formula.")
