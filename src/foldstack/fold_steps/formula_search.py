"""Finding the pairs of numbers whose sum, difference, product or ratio a booster is missing.

Two columns may each say little, and yet differ in just the rows that matter. So every pair is
tried, by the cheap test of whether the residuals are alike among rows with near values.
"""

import numpy as np

from foldstack.core.sampling import shuffle_rows
from foldstack.fold_steps.arithmetic import OPERATIONS
from foldstack.fold_steps.screening import Residuals

MAX_NUMBERS = 80
MIN_DISTINCT_VALUES = 10
BINS = 16
# Sorting this many values takes about half a second.
MAX_VALUES = 30_000_000
MAX_ROWS = 12_000


def find_formulas(residuals: Residuals, count: int) -> list[list[str]]:
    """Return the formulas that explain most beyond what either of their columns does."""
    screen = residuals.screen
    names = [column.name for column in screen.gains if not column.levels][: 4 * MAX_NUMBERS]
    distinct = (len(np.unique(screen.sample[name][::3])) for name in names)
    names = [n for n, size in zip(names, distinct, strict=True) if size > MIN_DISTINCT_VALUES]
    names = names[:MAX_NUMBERS]
    if len(names) < 2:
        return []
    formulas = len(names) * (len(names) - 1) // 2 * len(OPERATIONS)
    sampled = residuals.labels.sample(min(MAX_VALUES // formulas, MAX_ROWS), screen.context.seed)
    # Equal values keep their order in a sort, and a file may be ordered by its label.
    sampled = sampled[shuffle_rows(len(sampled), screen.context.seed)[len(sampled) % BINS :]]
    errors = residuals.values[:2, sampled].astype(np.float32)
    errors -= errors.mean(axis=1, keepdims=True)
    values = residuals.rows.take(sampled).read_columns(names)
    values += np.array([screen.rows.get_column(name).offset for name in names])[:, None]
    alone, scored = np.maximum(_score(values, errors), 0), []
    for first, name in enumerate(names[:-1]):
        screen.context.check_clock()
        others = slice(first + 1, None)
        for how, operation in OPERATIONS.items():
            with np.errstate(all="ignore"):
                scores = _score(operation(values[first], values[others]), errors)
            gains = scores - np.maximum(alone[first], alone[others])
            scored += [(g, [name, how, b]) for g, b in zip(gains, names[others], strict=True)]
    return [formula for gain, formula in sorted(scored, reverse=True)[:count] if gain > 0]


def _score(candidates: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Score each line of candidates by how the errors agree within its bins of equal size."""
    # NumPy's quick sort does not take missing values.
    order = np.argsort(np.fmin(candidates, np.inf), axis=1)
    scores = np.zeros(len(candidates))
    for line in errors:
        binned = line.take(order).reshape(len(candidates), BINS, -1)
        sums, squares = np.einsum("cbr->cb", binned), np.einsum("cbr,cbr->cb", binned, binned)
        scores += ((sums**2 - squares) / (squares + line @ line / BINS + 1e-12)).sum(axis=1)
    return scores
