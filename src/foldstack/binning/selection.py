"""Choosing a card's features, and the logistic regression on their weights of evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from foldstack.binning.bins import Characteristic
from foldstack.binning.fitting import bin_features
from foldstack.binning.options import Fitting, Screening
from foldstack.binning.sample import Feature, Outcomes
from foldstack.binning.stability import compare_counts

ROWS_FOR_CORRELATION = 30_000
ROWS_PER_STEP = 16_384
# A WOE overfits the labels that chose its bins, and more so with more bins. This penalty corrects
# for that, and is negligible in a large sample.
RIDGE_PER_FREEDOM = 4.0
MAX_NEWTON_STEPS, CONVERGED = 50, 1e-4
# The chi-square that a feature must add to the others. Akaike's 2 would be right with no penalty.
MIN_GAIN = 1.0


@dataclass(frozen=True)
class Dropped:
    """A feature left off the card, whose `cause` is a key of the page's DROP_CAUSES."""

    name: str
    iv: float
    cause: str
    reason: str


@dataclass(frozen=True)
class Binned:
    characteristic: Characteristic
    positions: np.ndarray

    def take_woe(self, rows: slice) -> np.ndarray:
        return np.asarray(self.characteristic.column("woe").take(self.positions[rows]))

    def drop(self, cause: str, reason: str) -> Dropped:
        return Dropped(self.characteristic.name, self.characteristic.iv, cause, reason)


def screen(
    features: Sequence[Feature],
    outcomes: Outcomes,
    options: Screening,
    max_psi: float | None = None,
) -> tuple[list[Binned], list[Dropped]]:
    """Return features by falling IV, dropping the weak and those like a stronger feature."""
    strong, dropped = [], []
    for item in starmap(Binned, bin_features(features, outcomes, options)):
        iv, is_kept = item.characteristic.iv, item.characteristic.name in options.keep
        min_iv = 0 if is_kept else options.min_iv
        if iv < min_iv or iv <= 0:
            dropped.append(item.drop("iv", _explain_low_iv(item.characteristic, min_iv, options)))
        elif max_psi and not is_kept and (psi := _measure_psi(item, outcomes)) > max_psi:
            dropped.append(item.drop("psi", f"PSI of {psi:.2f} in one period"))
        else:
            strong.append(item)
    strong.sort(key=lambda b: (b.characteristic.name not in options.keep, -b.characteristic.iv))
    if not strong:
        return [], dropped
    sample = slice(None, None, len(outcomes) // ROWS_FOR_CORRELATION + 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.corrcoef([item.take_woe(sample) for item in strong], dtype=np.float32)
    alike, kept = np.abs(np.nan_to_num(np.atleast_2d(correlation))), list[int]()
    for index, item in enumerate(strong):
        closest = alike[index, kept].max(initial=0)
        if closest > options.max_correlation and item.characteristic.name not in options.keep:
            twin = strong[kept[alike[index, kept].argmax()]].characteristic.name
            dropped.append(item.drop("correlation", f"correlation {closest:.2f} with {twin}"))
        else:
            kept.append(index)
    return [strong[index] for index in kept], dropped


def _explain_low_iv(feature: Characteristic, min_iv: float, options: Screening) -> str:
    if options.min_share and sum(bin_.rows > 0 for bin_ in feature.bins) < 2:
        return f"no two bins differ and hold the min_share of {options.min_share:g} each"
    return f"IV under {min_iv:g}" if min_iv else "no information"


def _measure_psi(item: Binned, outcomes: Outcomes) -> float:
    """Return the highest PSI of a period that differs from the others by more than chance."""
    if outcomes.period is None:
        return 0.0
    size, periods = len(item.characteristic.bins), int(outcomes.period.max()) + 1
    cells = outcomes.period * size + item.positions
    counts = np.bincount(cells, outcomes.weight, periods * size) * outcomes.efficiency
    counts = counts.reshape(periods, size)
    shifts = [compare_counts(counts.sum(axis=0), row, is_part=True) for row in counts if row.any()]
    return max((s.psi for s in shifts if s.is_significant(len(shifts))), default=0.0)


def regress(
    candidates: Sequence[Binned], outcomes: Outcomes, options: Fitting
) -> tuple[list[Binned], np.ndarray, list[Dropped]]:
    """Return the kept features, the intercept and coefficients for good, and the dropped ones.

    The worst feature is removed in turn. Between fits, the others' coefficients are updated from
    the covariance, which is nearly exact and costs nothing. The last fit removes none.
    """
    kept, dropped = list(candidates), []
    goods, bads = outcomes.counts(np.zeros(len(outcomes)), 1)[0] + 0.5
    solution = np.r_[np.log(goods / bads), np.zeros(len(kept))]
    while True:
        solution, covariance = fit_logistic(kept, outcomes, solution, RIDGE_PER_FREEDOM)
        before = len(kept)
        while worst := _find_worst(
            kept, solution[1:] / np.sqrt(covariance.diagonal()[1:]), options
        ):
            index, cause, reason = worst
            dropped.append(kept.pop(index).drop(cause, reason))
            row, rest = covariance[index + 1], np.delete(np.arange(len(solution)), index + 1)
            solution = (solution - row * solution[index + 1] / row[index + 1])[rest]
            covariance = (covariance - np.outer(row, row) / row[index + 1])[np.ix_(rest, rest)]
        if len(kept) == before:
            return kept, solution, dropped


def _find_worst(kept: list[Binned], z: np.ndarray, options: Fitting) -> tuple[int, str, str] | None:
    if not kept:
        return None
    if z.min() <= 0:
        return int(z.argmin()), "sign", "its coefficient has the wrong sign beside the others"
    margin = z**2 - MIN_GAIN
    margin[[item.characteristic.name in options.keep for item in kept]] = np.inf
    if margin.min() < 0:
        return int(margin.argmin()), "gain", "adds too little to the others"
    if len(kept) > options.max_features and np.isfinite(margin.min()):
        return int(margin.argmin()), "limit", f"not among the {options.max_features} that add most"
    return None


def fit_logistic(
    kept: Sequence[Binned], outcomes: Outcomes, start: np.ndarray, ridge_per_freedom: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit coefficients and their covariance by Newton's method, halving a step that overshoots."""
    inputs = np.ones((len(start), len(outcomes)), np.float32)
    for row, item in zip(inputs[1:], kept, strict=True):
        row[:] = item.take_woe(slice(None))
    ridge = np.array([0, *(ridge_per_freedom * item.characteristic.freedom for item in kept)])
    ridge = np.maximum(ridge, 1e-6)
    solution, step, best = start, np.zeros(len(start)), np.inf
    for _ in range(MAX_NEWTON_STEPS):
        loss, gradient, hessian = _differentiate(inputs, outcomes, solution + step, ridge)
        if loss > best * (1 + 1e-6):
            step /= 2
            continue
        solution, best, covariance = solution + step, loss, np.linalg.inv(hessian)
        step = -covariance @ gradient
        if -step @ gradient < CONVERGED:
            break
    return solution + step, covariance


def _differentiate(
    inputs: np.ndarray, outcomes: Outcomes, solution: np.ndarray, ridge: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    loss, gradient, hessian = ridge @ solution**2 / 2, ridge * solution, np.diag(ridge)
    for start in range(0, len(outcomes), ROWS_PER_STEP):
        rows = slice(start, start + ROWS_PER_STEP)
        chunk, bad = inputs[:, rows].astype(float), outcomes.bad[rows]
        weight = 1.0 if outcomes.weight is None else outcomes.weight[rows]
        log_odds = np.clip(solution @ chunk, -50, 50)
        good = 1 / (1 + np.exp(-log_odds))
        loss += np.sum(weight * (bad * log_odds - np.log(good)))
        gradient += chunk @ (weight * (good + bad - 1))
        chunk *= np.sqrt(weight * good * (1 - good))
        hessian += chunk @ chunk.T
    return float(loss), gradient, hessian
