"""Sums, means, extremes and spreads of one column within numbered groups.

With many small groups, NumPy's scatter is several times as fast as polars' group_by, and needs no
sort. It adds a group's rows in their order, so no value depends on threads or on other groups.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

TALLIED = ("sum", "mean", "min", "max", "var", "std")
# Small enough to stay in the processor's cache.
ROWS_PER_CHUNK = 2**16


class Groups:
    """`numbers` has each row's group, from 0 to below `size`."""

    def __init__(self, numbers: np.ndarray, size: int) -> None:
        self.numbers, self.size = numbers, size

    def where(self, condition: pl.Series) -> "Groups":
        kept = pl.Series(self.numbers).filter(condition)
        return Groups(kept.to_numpy(), self.size)

    @cached_property
    def counts(self) -> np.ndarray:
        counts = np.zeros(self.size, np.int64)
        for start in range(0, len(self.numbers), ROWS_PER_CHUNK):
            np.add.at(counts, self.numbers[start : start + ROWS_PER_CHUNK], 1)
        return counts


class Tally:
    """Each statistic leaves out nulls, and is NaN for a group with too few values."""

    def __init__(self, values: pl.Series, groups: Groups) -> None:
        if values.has_nulls():
            values, groups = values.drop_nulls(), groups.where(values.is_not_null())
        self.values, self.groups = values, groups

    def of(self, statistic: str) -> pl.Series:
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            values = np.where(self.groups.counts > 0, getattr(self, statistic), np.nan)
        return pl.Series(values, nan_to_null=True)

    @cached_property
    def sum(self) -> np.ndarray:
        if self.values.dtype == pl.Boolean:
            return self.groups.where(self.values).counts
        return self._scattered(np.add, 0)

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.sum / self.groups.counts)

    @cached_property
    def min(self) -> np.ndarray:
        if self.values.dtype == pl.Boolean:
            return np.asarray(self.sum == self.groups.counts)
        return self._scattered(np.minimum, np.inf)

    @cached_property
    def max(self) -> np.ndarray:
        if self.values.dtype == pl.Boolean:
            return self.sum > 0
        return self._scattered(np.maximum, -np.inf)

    @cached_property
    def var(self) -> np.ndarray:
        counts = self.groups.counts
        if self.values.dtype == pl.Boolean:
            return np.asarray(self.sum * (1 - self.mean) / (counts - 1))
        # A rounded mean would give equal values a tiny spread, which trees would split on.
        centre = np.clip(self.mean, self.min, self.max)
        squares = self._scattered(np.add, 0, lambda values, own: np.square(values - centre[own]))
        return np.asarray(squares / (counts - 1))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.var)

    def _scattered(
        self,
        combine: np.ufunc,
        initial: float,
        change: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda values, own: values,
    ) -> np.ndarray:
        combined = np.full(self.groups.size, initial, np.float64)
        for start in range(0, len(self.values), ROWS_PER_CHUNK):
            own = self.groups.numbers[start : start + ROWS_PER_CHUNK].astype(np.intp)
            values = self.values.slice(start, ROWS_PER_CHUNK).to_numpy()
            combine.at(combined, own, change(values.astype(np.float64, copy=False), own))
        return combined
