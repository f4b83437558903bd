"""What was known of each row's series at its origin, which lies `horizon` periods before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldstack.forecasting.history import PERIODS_PER_SERIES, History, Spans, accumulate
from foldstack.forecasting.periods import Cycle

WINDOW_GROWTH = 3.6
TURNS_AVERAGED = 4
WEEKS_PER_LAG = 52


def list_windows(cycle: int, span: int) -> list[int]:
    """List lengths for rolling means, from twice the longest cycle down to one period."""
    windows = [2 * cycle, cycle] if 2 * cycle < span else [cycle]
    while windows[-1] > 1:
        windows.append(max(round(windows[-1] / WINDOW_GROWTH), 1))
    return windows


@dataclass(frozen=True)
class Past:
    """Some rows' series up to their origins. Nothing here reads a later row of the history."""

    history: History
    series: np.ndarray
    periods: np.ndarray
    horizon: np.ndarray

    @cached_property
    def origin(self) -> np.ndarray:
        return self.periods - self.horizon

    @cached_property
    def whole(self) -> Spans:
        return self.history.find_spans(self.series, self.origin, PERIODS_PER_SERIES)

    def count_periods_since_last(self) -> np.ndarray:
        last = self.history.places[self.whole.stop - 1] % PERIODS_PER_SERIES
        return np.where(self.whole.count > 0, self.periods - last, np.nan)

    def compute_means(
        self, values: np.ndarray, windows: Sequence[int], prior: np.ndarray, prior_rows: float
    ) -> np.ndarray:
        """Return the mean of all the past, and then of each window, as lines of one array.

        The first is drawn to the `prior`. A window with few rows is drawn to the one before it.
        """
        totals, means = accumulate(values), [prior]
        for window in (PERIODS_PER_SERIES, *windows):
            spans = self._find_latest(window)
            weight = prior_rows * np.maximum(1 - spans.count / window, 0) + 1e-9
            total = totals[spans.stop] - totals[spans.start] + weight * means[-1]
            means.append(total / (spans.count + weight))
        return np.array(means[1:])

    def compute_trends(self, values: np.ndarray, cycle: int) -> np.ndarray:
        """Return how far the slopes over a short, a middle and a long time carry each row."""
        totals, trends = accumulate(values), []
        ahead = np.minimum(self.horizon, self.origin + 1)  # No further than it has been seen.
        for window in (max(cycle // 4, 1), cycle, 2 * cycle):
            latest = self._find_latest(window)
            start = self.history.count_until(self.series, self.origin - 2 * window)
            before = Spans(start, latest.start)
            slope = np.nan_to_num(latest.average(totals) - before.average(totals)) / window
            filled = np.minimum(np.minimum(latest.count, before.count) / window, 1)
            # The means that a trend is added to are themselves a little out of date.
            trends.append(slope * filled * (ahead + cycle / 4))
        return np.array(trends)

    def compute_lags(
        self, values: np.ndarray, cycle: Cycle, estimate: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Set the latest known values at the same phase of the cycle against the `estimate`."""
        totals, name, length = accumulate(values), cycle.name, cycle.lag
        latest = self.periods + length * (-self.horizon // length)

        def average(middle: np.ndarray, window: int) -> np.ndarray:
            last = np.minimum(middle + window // 2, self.origin)
            return self.history.find_spans(self.series, last, window).average(totals)

        lag = average(latest, 1)
        lags = {f"{name}_before": lag - estimate}
        if name != "year":
            turns = [lag, *(average(latest - n * length, 1) for n in range(1, TURNS_AVERAGED))]
            count = np.isfinite(turns).sum(axis=0)
            mean = np.nansum(turns, axis=0) / np.where(count, count, np.nan)
            return lags | {f"{name}_before_mean": mean - estimate}
        around = average(latest, length)
        lags["year_before_rise"] = lag - around
        if (week := length // WEEKS_PER_LAG) > 1:
            lags["year_before_week_rise"] = average(latest, week) - around
        return lags

    def _find_latest(self, window: int) -> Spans:
        return Spans(self.history.count_until(self.series, self.origin - window), self.whole.stop)
