"""Finding the keys of series: the fewest columns that, with the period, tell the rows apart."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

MAX_ROWS, MAX_KEYS = 100_000, 8
MIN_PERIODS, MIN_ROWS_PER_SERIES = 6, 4
# A few rows may repeat, as when the clocks go back.
MIN_DISTINCT_SHARE = 0.998
# A key that only parts the last repeats may add this share of series.
MAX_LAST_GROWTH = 0.02
# Rows that fill less of the grid of series by periods than this are distinct by mere chance.
MIN_FILLED_SHARE, MIN_FILLED_SHARE_ALONE = 0.02, 0.5


def select_latest(periods: np.ndarray) -> np.ndarray:
    """Flag the rows of enough of the latest periods to show the series."""
    moments = np.unique(periods)
    start = np.sort(periods)[-min(MAX_ROWS, len(periods))]
    return np.asarray(periods >= min(start, moments[-min(3 * MIN_PERIODS, len(moments))]))


def limit_series(periods: np.ndarray) -> float:
    """Return the most series that rows of these periods can be."""
    return len(periods) / max(MIN_ROWS_PER_SERIES, MIN_FILLED_SHARE * (int(np.ptp(periods)) + 1))


def find_keys(periods: pl.Series, candidates: Sequence[pl.Series]) -> list[str] | None:
    """Add the column that parts most rows for the fewest series, until all the rows differ.

    Of equally good `candidates`, the earlier is taken.
    """
    most, frame = limit_series(periods.to_numpy()), pl.DataFrame([periods, *candidates])
    time, *names = frame.columns

    def count(columns: Sequence[str]) -> int:
        return frame[list(columns)].n_unique() if columns else 1

    keys: list[str] = []
    while (cells := count([time, *keys])) < frame.height and len(keys) < MAX_KEYS:
        series, gains = count(keys), {}
        is_enough = cells >= MIN_DISTINCT_SHARE * frame.height
        for name in (name for name in names if name not in keys):
            more = count([*keys, name])
            if series < more <= (series * (1 + MAX_LAST_GROWTH) if is_enough else most):
                gain = math.log(count([time, *keys, name]) / cells)
                gains[name] = round(gain / math.log(more / series), 1), round(gain, 3), -more, gain
        gains = {name: rank for name, rank in gains.items() if rank[-1] > 0}
        if not gains:
            break
        keys.append(max(gains, key=gains.__getitem__))
    cells = count([time, *keys])
    for name in sorted(keys, key=names.index, reverse=True):
        if count([time, *(others := [key for key in keys if key != name])]) == cells:
            keys = others
    is_regular = keys or frame.height > MIN_FILLED_SHARE_ALONE * np.ptp(periods.to_numpy())
    is_series = cells >= MIN_DISTINCT_SHARE * frame.height and periods.n_unique() >= MIN_PERIODS
    return sorted(keys) if is_series and is_regular else None
