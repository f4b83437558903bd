"""Forward folds: each validates a stretch of time, and trains on the rows before it.

A moment is one distinct time, and a row's time is its moment's number. `gaps` has, for each moment,
how many of those just before it must not be trained on when it is validated.
"""

import numpy as np

from foldstack.config.competition import Validation
from foldstack.core.labels import Labels
from foldstack.errors import UserError
from foldstack.validation.folds import TrainValid

# A short horizon is widened to this many rows, or the score and the rounds would be noise.
MIN_ROWS_FOR_CLASSES, MIN_ROWS_FOR_VALUES, MIN_VALID_SHARE = 1_000, 30, 0.01
# A long horizon is narrowed, and has fewer folds, so that each keeps enough rows to learn from.
MAX_VALID_SHARE, MIN_TRAIN_SHARE = 1 / 3, 0.2
# A gap that was not asked for takes at most this share of the time, to leave room for folds.
MAX_GAP_SHARE = 0.25


def split_forward(cv: Validation, labels: Labels, gaps: np.ndarray) -> list[TrainValid]:
    """Return up to `cv.folds` folds, the earliest first."""
    assert labels.time is not None
    time, rows = labels.time, np.arange(len(labels))
    fewest = MIN_ROWS_FOR_CLASSES if labels.task.classes else MIN_ROWS_FOR_VALUES
    if not (windows := plan_windows(cv, np.bincount(time), gaps, fewest)):
        raise UserError(
            f"Cannot make time folds of {len(rows):,} rows: too few of them come before the latest "
            f"{cv.time}. Lower cv.gap, or choose another cv."
        )
    folds = [
        (rows[time < start - gaps[start]], rows[(time >= start) & (time < stop)])
        for start, stop in windows
    ]
    # A rare event may first occur after the earliest folds' training rows, which teach nothing.
    return [(train, valid) for train, valid in folds if np.ptp(labels.y[train])] or folds


def plan_windows(
    cv: Validation, sizes: np.ndarray, gaps: np.ndarray, min_rows: int = 0
) -> list[tuple[int, int]]:
    """Return the range of moments that each fold validates, given each moment's number of rows.

    Each ends where the next fold's training rows do, so the next may learn from all of its labels.
    """
    before = np.append(0, np.cumsum(sizes))
    moments, total = np.arange(len(sizes)), int(before[-1])
    in_gap = np.average(before[moments] - before[(moments - gaps[moments]).clip(0)], weights=sizes)
    folds = max(1, min(cv.folds, int(total / 2 / in_gap))) if in_gap else cv.folds
    size = (total - folds * in_gap) / (folds + 1)
    fewest, most, min_train = size / 2, size, size / 2
    if cv.horizon:
        fewest = min(fewest, max(min_rows, MIN_VALID_SHARE * total))
        most, min_train = MAX_VALID_SHARE * total, MIN_TRAIN_SHARE * total
    windows: list[tuple[int, int]] = []
    stop = len(sizes)
    while len(windows) < folds:
        start = int(np.searchsorted(before, before[stop] - most))
        start = max(start, stop - (cv.horizon or stop))
        start = min(
            start, int(np.searchsorted(before, before[stop] - fewest, "right")) - 1, stop - 1
        )
        known = start - int(gaps[start]) if start > 0 else 0
        if known <= 0 or before[known] < (min_train if windows else 1):
            break
        windows.insert(0, (start, stop))
        stop = known
    return windows


def count_gaps(moments: np.ndarray, delay: float) -> np.ndarray:
    """Count, for each of these sorted times, the earlier ones that lie within `delay` of it."""
    delay = min(delay, MAX_GAP_SHARE * float(moments[-1] - moments[0]))
    return np.arange(len(moments)) - np.searchsorted(moments, moments - delay)
