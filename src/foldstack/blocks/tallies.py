"""Sums, means, extremes and spreads of one column within numbered groups.

With many small groups, NumPy's scatter is several times as fast as polars' group_by, and needs no
sort. It adds a group's rows in their order, so no value depends on threads or on other groups.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

TALLIED = ("sum", "mean", "min", "max", "var", "std")
# A chunk is small enough to stay in the processor's cache.
ROWS_PER_CHUNK = 2**16


class Groups:
    """The group of each row, as `numbers` from 0 to below `size`."""

    def __init__(self, numbers: np.ndarray, size: int) -> None:
        self.numbers, self.size = numbers, size

    def filter(self, condition: pl.Series) -> "Groups":
        return Groups(pl.Series(self.numbers).filter(condition).to_numpy(), self.size)

    @cached_property
    def counts(self) -> np.ndarray:
        counts = np.zeros(self.size, np.int64)
        for start in range(0, len(self.numbers), ROWS_PER_CHUNK):
            np.add.at(counts, self.numbers[start : start + ROWS_PER_CHUNK], 1)
        return counts


class Tally:
    """One column's statistics by group. They skip nulls, and are NaN with too few values."""

    def __init__(self, values: pl.Series, groups: Groups) -> None:
        if values.has_nulls():
            values, groups = values.drop_nulls(), groups.filter(values.is_not_null())
        self.values, self.groups = values, groups

    def compute(self, statistic: str) -> pl.Series:
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            values = np.where(self.groups.counts > 0, getattr(self, statistic), np.nan)
        return pl.Series(values, nan_to_null=True)

    @cached_property
    def sum(self) -> np.ndarray:
        if self.values.dtype == pl.Boolean:
            return self.groups.filter(self.values).counts
        return self._scatter(np.add, 0)

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.sum / self.groups.counts)

    @cached_property
    def min(self) -> np.ndarray:
        if self.values.dtype == pl.Boolean:
            return np.asarray(self.sum == self.groups.counts)
        return self._scatter(np.minimum, np.inf)

    @cached_property
    def max(self) -> np.ndarray:
        if self.values.dtype == pl.Boolean:
            return self.sum > 0
        return self._scatter(np.maximum, -np.inf)

    @cached_property
    def var(self) -> np.ndarray:
        counts = self.groups.counts
        if self.values.dtype == pl.Boolean:
            return np.asarray(self.sum * (1 - self.mean) / (counts - 1))
        # A rounded mean would give equal values a tiny spread, which trees would split on.
        centre = np.clip(self.mean, self.min, self.max)
        squares = self._scatter(np.add, 0, lambda values, at: np.square(values - centre[at]))
        return np.asarray(squares / (counts - 1))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.var)

    def _scatter(
        self,
        combine: np.ufunc,
        initial: float,
        change: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda values, at: values,
    ) -> np.ndarray:
        combined = np.full(self.groups.size, initial, np.float64)
        for start in range(0, len(self.values), ROWS_PER_CHUNK):
            at = self.groups.numbers[start : start + ROWS_PER_CHUNK].astype(np.intp)
            values = self.values.slice(start, ROWS_PER_CHUNK).to_numpy()
            combine.at(combined, at, change(values.astype(np.float64, copy=False), at))
        return combined
