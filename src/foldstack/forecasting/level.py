"""Weights that turn a series' rolling means and trends into its level at each horizon."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.forecasting.shape import Grouping

MAX_ROWS = 30_000
HORIZON_GROWTH = 4
# A stretch of time as long as the horizon counts as one observation against this prior.
PRIOR_PRECISION = 4.0
OUTLIER_SPREADS = 2.5
SUM_TO_ONE = 1e3
MAX_PRIOR_ROWS, SWEEPS = 2.0, 5


def fit_prior(values: np.ndarray, groupings: Sequence[Grouping]) -> dict[str, Any]:
    """Fit a level for series with little or no past, as the sum of an effect for each key."""
    series = groupings[-1][0]
    means = np.bincount(series, values) / np.bincount(series)
    first = np.searchsorted(series, np.arange(len(means)))
    left, effects = means - means.mean(), [np.zeros(groups) for _, groups in groupings[1:-1]]
    for _ in range(SWEEPS):
        for effect, (group, _) in zip(effects, groupings[1:-1], strict=True):
            left += effect[group[first]]
            effect[:] = np.bincount(group[first], left) / (np.bincount(group[first]) + 1)
            left -= effect[group[first]]
    rows = np.var(values - means[series]) / max(np.var(left), 1e-12) if effects else 0
    prior_rows = float(min(rows, MAX_PRIOR_ROWS))
    return {"mean": float(means.mean()), "key_effects": effects, "prior_rows": prior_rows}


def apply_prior(state: Artifacts, groupings: Sequence[Grouping]) -> np.ndarray:
    pairs = zip(state["key_effects"], groupings[1:-1], strict=True)
    start = np.full(len(groupings[0][0]), state["mean"])
    return sum((np.append(effect, 0)[group] for effect, (group, _) in pairs), start)


def apply_weights(
    weights: np.ndarray, lines: Sequence[np.ndarray], horizon: np.ndarray
) -> np.ndarray:
    group = np.minimum(_group_horizons(horizon), len(weights) - 1)
    return np.asarray(sum(w[group] * line for w, line in zip(weights.T, lines, strict=True)))


def _group_horizons(horizon: np.ndarray) -> np.ndarray:
    """Number the ranges of horizons that share their weights: 1, up to 4, up to 16 and so on."""
    return np.ceil(np.log(np.maximum(horizon, 1)) / np.log(HORIZON_GROWTH) - 1e-9).astype(int)


def fit_weights(
    means: np.ndarray, trends: np.ndarray, values: np.ndarray, horizon: np.ndarray, span: int
) -> np.ndarray:
    """Return weights by range of horizons, for the lines of `means` and then those of `trends`.

    None is negative, and those of the means sum to one. A rise or fall that the series shared can
    therefore move weight between recent and long means, but is not itself carried forward.
    """
    group = _group_horizons(horizon)
    prior = np.append(np.full(len(means), 1 / len(means)), np.zeros(len(trends)))
    weights = [prior]
    for number in range(group.max(initial=0) + 1):
        rows = np.flatnonzero(group == number)
        rows = rows[:: len(rows) // MAX_ROWS + 1]
        if len(rows) <= len(prior):
            weights.append(weights[-1])
            continue
        centre = means[:, rows].mean(axis=0)
        inputs = np.vstack([means[:, rows] - centre, trends[:, rows]]).T
        stretches = min(span / horizon[rows].mean(), len(rows))
        weights.append(_solve(inputs, values[rows] - centre, prior, stretches))
    return np.array(weights[1:])


def _solve(inputs: np.ndarray, values: np.ndarray, prior: np.ndarray, count: float) -> np.ndarray:
    """Fit by Huber's loss, drawn to the prior as if there were only `count` observations."""
    from scipy.optimize import nnls

    weights, total = prior, SUM_TO_ONE * (prior > 0)
    for _ in range(4):
        errors = np.abs(values - inputs @ weights)
        spread = float(np.median(errors) / 0.675) or float(errors.mean())
        if not spread:
            break
        trust = 1 / np.maximum(errors / spread / OUTLIER_SPREADS, 1)
        scale = np.sqrt(trust * count / len(values)) / spread
        pull = np.sqrt(PRIOR_PRECISION)
        left = np.vstack([inputs * scale[:, None], pull * np.eye(len(prior)), total])
        right = np.concatenate([values * scale, pull * prior, [SUM_TO_ONE]])
        weights = nnls(left, right, maxiter=100 * len(prior))[0]
    return weights
