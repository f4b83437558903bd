"""Aggregating a child table as it stood at each cut-off, with no copy of it for each.

A child looks the same from a span of its key's cut-offs, until one of its dates passes or its own
children change. So its row is given once for each such span, which makes a version of it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.blocks.column_names import CUTOFF
from foldstack.blocks.slices import Slice, compute_slices, evaluate
from foldstack.core.arrays import split_nulls

# A span runs from the cut-off with the number START to the one before END.
CHILD, START, END = "_child_number", "_first_cutoff", "_end_cutoff"
# A cut-off has the number of its KEY, and its own age at time zero as its CLOCK.
KEY, CLOCK = "_key", "_clock"


@dataclass(frozen=True)
class Histories:
    """The `cutoffs` in order of key and time, and the versions of the children that they see.

    Each version has a row in `spans`, in the `times` that its `age` is made of, and in the ends of
    its span within each of the `windows`. Children are numbered as they become visible. `places`
    has the cut-off of each of the parent's rows.
    """

    cutoffs: pl.DataFrame
    places: pl.Series
    spans: pl.DataFrame
    times: pl.DataFrame
    age: pl.Expr
    windows: Mapping[float, np.ndarray]

    def take(self, versions: pl.Series) -> "Histories":
        windows = {days: ends[versions.to_numpy()] for days, ends in self.windows.items()}
        return replace(
            self, spans=self.spans[versions], times=self.times[versions], windows=windows
        )

    def aggregate(
        self, events: pl.DataFrame, slices: Sequence[Slice], windows: Sequence[float | None]
    ) -> pl.DataFrame:
        """Compute each slice at each cut-off, within its window if it has one."""
        starts, ends = (self.spans[name].to_numpy() for name in (START, END))
        limits = [ends if days is None else self.windows[days] for days in windows]
        masks = [None if s.where is None else evaluate(events, s.where) for s in slices]
        insides = [True if mask is None else mask.fill_null(False).to_numpy() for mask in masks]
        groups = _Spans(self.cutoffs.height, starts, limits, insides)
        return pl.DataFrame(compute_slices(events, groups, slices))

    def measure_age(self, versions: pl.Series) -> pl.Series:
        """Return the age at each cut-off of one version for each."""
        times = self.times[versions.cast(pl.UInt32)]
        return times.with_columns(self.cutoffs[CUTOFF]).select(self.age).to_series()

    def accumulate(
        self, events: pl.DataFrame, add_up: Callable[[pl.DataFrame, str], Iterator[pl.Series]]
    ) -> Iterator[pl.Series]:
        """Yield sums of fixed columns at each cut-off, from what `add_up` gives for sorted keys."""
        firsts = self.spans.select(pl.arg_sort_by(CHILD, START)).to_series()
        firsts = firsts.filter(self.spans[CHILD][firsts].is_first_distinct())
        starts = self.spans[START][firsts]
        places = starts.unique(maintain_order=True).to_numpy()
        for column in add_up(events[firsts].hstack([starts]), START):
            added = np.bincount(places, column.to_numpy(), self.cutoffs.height)
            by_key = pl.DataFrame([pl.Series(column.name, added), self.cutoffs[KEY]])
            yield by_key.select(pl.first().cum_sum().over(KEY)).to_series()

    def spread(self, summary: pl.DataFrame, key: str) -> pl.DataFrame:
        """Give the parent's rows that see a child their cut-offs' summaries, keyed by number."""
        size = self.cutoffs.height + 1
        starts, ends = (np.bincount(self.spans[n].to_numpy(), minlength=size) for n in (START, END))
        rows = pl.Series(np.cumsum(starts - ends) > 0)[self.places].arg_true()
        return summary[self.places[rows]].insert_column(0, rows.cast(pl.Int64).alias(key))


@dataclass(frozen=True)
class _Spans:
    """For each slice, where the versions' spans end, and which versions are inside it."""

    size: int
    starts: np.ndarray
    ends: list[np.ndarray]
    insides: list[np.ndarray | bool]

    def tally(
        self, column: pl.Series, wanted: Mapping[int, Collection[str]]
    ) -> list[dict[str, pl.Series]]:
        from foldstack.blocks import segment_tree, tallies  # Importing numba takes a while.

        values, is_known = split_nulls(column)
        # Copies are writable and of one type, so that numba compiles once.
        values, starts, found = values.astype(np.float64), self.starts.astype(np.int64), []
        for place, names in wanted.items():
            spans = starts, self.ends[place].astype(np.int64), self.size
            table, squares = segment_tree.tally(values, is_known & self.insides[place], *spans)
            found.append({name: tallies.compute_statistic(name, table, squares) for name in names})
        return found

    def reduce(self, place: int, wanted: Mapping[str, pl.Expr]) -> dict[str, pl.Series]:
        raise TypeError(f"Spans overlap, so {min(wanted)} must be a Statistic or a Formula.")
