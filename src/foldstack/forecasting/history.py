"""Means of a series' values over ranges of periods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A series' number and a period are packed in one integer, so that one search finds both.
PERIODS_PER_SERIES = 2**32


def pack(series: np.ndarray, periods: np.ndarray) -> np.ndarray:
    return series.astype(np.int64) * PERIODS_PER_SERIES + periods.clip(-1, PERIODS_PER_SERIES - 2)


@dataclass(frozen=True)
class Spans:
    """For each row asked about, the history's rows from `start` up to but not including `stop`."""

    start: np.ndarray
    stop: np.ndarray

    @cached_property
    def count(self) -> np.ndarray:
        return self.stop - self.start

    def average(self, totals: np.ndarray) -> np.ndarray:
        """Return the mean of the values that have these running `totals`, or NaN for no values."""
        with np.errstate(invalid="ignore"):
            return (totals[self.stop] - totals[self.start]) / self.count


@dataclass(frozen=True)
class History:
    """The packed series and periods of some rows, in sorted order."""

    places: np.ndarray

    def count_until(self, series: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Count the rows that are of an earlier series, or of this one and no later."""
        return np.searchsorted(self.places, pack(series, periods), side="right")

    def find_spans(self, series: np.ndarray, last: np.ndarray, length: int) -> Spans:
        """Find each series' rows in the `length` periods that end with `last`."""
        return Spans(self.count_until(series, last - length), self.count_until(series, last))


def accumulate(values: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(values, dtype=np.float64))
