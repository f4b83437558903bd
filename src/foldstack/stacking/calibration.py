"""Calibration: a strictly rising map of the log odds, so that it never reorders applicants."""

import numpy as np

from foldstack.config.models import Stacking
from foldstack.core.labels import Labels

MAX_LOG_ODDS = 30.0
# On noise the best slope may be 0 or negative, which would erase or invert the model.
MIN_SLOPE = 0.01
# An isotonic step on fewer rows of the rarer class than this follows chance.
RARE_ROWS_PER_STEP, MAX_STEPS = 20, 50


def to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        log_odds = np.log(probabilities, dtype=float) - np.log1p(-probabilities, dtype=float)
    return np.asarray(log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))


def to_probabilities(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def calibrate(knots: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return to_probabilities(np.interp(to_log_odds(probabilities), *knots))


def fit_calibration(options: Stacking, probabilities: np.ndarray, labels: Labels) -> np.ndarray:
    """Return the map as two rows of knots: the log odds that come in, and those that go out.

    A forward fold with no past to learn from is left as it is.
    """
    log_odds, knots = to_log_odds(probabilities), np.array([[-MAX_LOG_ODDS, MAX_LOG_ODDS]] * 2)
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    if len(np.unique(labels.y[weight > 0])) < 2:
        return knots
    weight = weight / weight.mean()
    if options.calibrate:
        slope, intercept = _fit_platt(log_odds, labels.y, weight)
        knots[1] = slope * knots[0] + intercept
        if options.calibrate == "isotonic":
            knots = _fit_isotonic(log_odds, labels.y, weight, slope)
    if options.population_rate:
        rates = np.array([options.population_rate, np.average(labels.y, weights=weight)])
        knots[1] -= np.diff(to_log_odds(rates))
    if options.bad_rate:
        knots[1] += _find_shift(np.interp(log_odds, *knots), weight, options.bad_rate)
    return knots


def _fit_platt(log_odds: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    from scipy.optimize import minimize

    # Platt's targets lie just inside 0 and 1, so that separable classes give a finite slope.
    bads, goods, centre = weight @ y, weight @ (1 - y), log_odds.mean()
    target, centred = np.where(y, (bads + 1) / (bads + 2), 1 / (goods + 2)), log_odds - centre

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        raw = line[0] * centred + line[1]
        errors = weight * (to_probabilities(raw) - target)
        return weight @ (np.logaddexp(0, raw) - target * raw), np.r_[errors @ centred, errors.sum()]

    bounds = [(MIN_SLOPE, None), (None, None)]
    slope, level = minimize(loss, np.array([1, centre]), jac=True, bounds=bounds).x
    return float(slope), float(level - slope * centre)


def _fit_isotonic(
    log_odds: np.ndarray, y: np.ndarray, weight: np.ndarray, outer_slope: float
) -> np.ndarray:
    """Join the centres of the isotonic steps by lines, since flat steps would tie applicants."""
    from scipy.optimize import isotonic_regression

    count = int(np.clip(np.bincount(y).min() // RARE_ROWS_PER_STEP, 1, MAX_STEPS))
    step = np.searchsorted(np.quantile(log_odds, np.arange(1, count) / count), log_odds, "right")
    sums = np.array([np.bincount(step, weight * values) for values in (1, y, log_odds)])
    sums = sums[:, sums[0] > 0]
    starts = isotonic_regression(sums[1] / sums[0], weights=sums[0]).blocks[:-1]
    rows, bads, totals = np.add.reduceat(sums, starts, axis=1)
    inner, fitted = totals / rows, to_log_odds((bads + 0.5) / (rows + 1))
    fitted = np.maximum.accumulate(fitted - MIN_SLOPE * inner) + MIN_SLOPE * inner
    ends = np.array([-MAX_LOG_ODDS - 1, MAX_LOG_ODDS + 1])
    low, high = fitted[[0, -1]] + outer_slope * (ends - inner[[0, -1]])
    return np.array([[ends[0], *inner, ends[1]], [low, *fitted, high]])


def _find_shift(log_odds: np.ndarray, weight: np.ndarray, rate: float) -> float:
    from scipy.optimize import brentq

    def miss(shift: float) -> float:
        return float(np.average(to_probabilities(log_odds + shift), weights=weight) - rate)

    reach = np.abs(log_odds).max() + 2 * MAX_LOG_ODDS
    return float(brentq(miss, -reach, reach))
