"""How sure a difference between two scores is."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.validation.metrics import Metric

MAX_VALUES = 200_000


def estimate_fold_error(
    scores: Sequence[float | None], others: Sequence[float | None] | float = 0.0
) -> float:
    """Return the standard error of the folds' mean score, or of its lead over the `others`.

    It is infinite with fewer than two scored folds.
    """
    gaps = _subtract_scores(scores, others)
    return float(gaps.std(ddof=1) / math.sqrt(len(gaps))) if len(gaps) > 1 else math.inf


def is_surely_higher(
    scores: Sequence[float | None], others: Sequence[float | None], confidence: float
) -> bool:
    """Return whether a one-sided, paired t test finds the folds' scores above the others."""
    gaps, error = _subtract_scores(scores, others), estimate_fold_error(scores, others)
    if (freedom := len(gaps) - 1) < 1:
        return False
    # The angle of a t statistic has this density. SciPy would slow a cached run's start.
    angles = np.linspace(-np.pi / 2, np.pi / 2, 20_000)
    density = np.cos(angles) ** (freedom - 1)
    is_below = angles < math.atan2(gaps.mean(), error * math.sqrt(freedom))
    return bool(np.average(is_below, weights=density) > confidence)


def _subtract_scores(
    scores: Sequence[float | None], others: Sequence[float | None] | float
) -> np.ndarray:
    gaps = np.array(scores, dtype=float) - np.array(others, dtype=float)
    return np.asarray(gaps[~np.isnan(gaps)])


def make_row_scorer(metric: Metric, labels: Labels) -> Callable[[np.ndarray, np.ndarray], float]:
    score_function = metric.load_score_function()

    def score(scored: np.ndarray, rows: np.ndarray) -> float:
        try:
            return score_function(labels.take(rows), scored[rows])
        except (ValueError, ZeroDivisionError):  # A user's function may refuse some rows.
            return math.nan

    return score


def estimate_gain_margin(
    metric: Metric, labels: Labels, first: np.ndarray, second: np.ndarray, blocks: int = 20
) -> float | None:
    """Return half the 95% interval of the difference between two scores on the same rows.

    A jackknife that leaves out one of `blocks` at a time, with groups kept whole, needs a small
    share of a bootstrap's work. A large table is sampled, and the margin scaled to its size.
    """
    from scipy.special import stdtrit

    block = labels.partition(blocks * math.ceil(first.size / MAX_VALUES), seed=0)
    used, score = block < blocks, make_row_scorer(metric, labels)
    samples = (np.flatnonzero(used & (block != number)) for number in np.unique(block[used]))
    gaps = np.array([score(first, rows) - score(second, rows) for rows in samples if len(rows)])
    if len(gaps) < 3 or not np.isfinite(gaps).all():
        return None
    error = math.sqrt((len(gaps) - 1) * gaps.var() * used.mean())
    return float(stdtrit(len(gaps) - 1, 0.975) * error)
