"""Scaling several targets' predictions so that each row's total is as the labels' totals are.

Where targets exclude each other, or are shares of a whole, a row's labels have nearly one total.
Separate models do not know that, so a total that is too high shows that all of them are.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foldstack.core.labels import Labels, Task
from foldstack.stacking.postprocessing import Postprocessed
from foldstack.stacking.stack import Stack
from foldstack.validation.folds import Folds
from foldstack.validation.intervals import estimate_gain_margin
from foldstack.validation.mean_metric import MeanMetric


@dataclass(frozen=True)
class Total:
    """The line that gives a row's total of labels from its total of predictions."""

    intercept: float
    slope: float

    def compute_factors(self, predicted: np.ndarray) -> np.ndarray:
        """Return the factor for each of these rows by targets."""
        total = predicted.sum(axis=1, dtype=np.float64)
        expected = np.maximum(self.intercept + self.slope * total, 0)
        return np.divide(expected, total, out=np.ones(len(total)), where=total > 0)


class Factors(NamedTuple):
    oof: np.ndarray
    test: np.ndarray


def fit_total(labels: Labels, predicted: np.ndarray) -> Total:
    """Fit the line. The labels, like the predictions, are rows by targets."""
    root = np.sqrt(np.ones(len(labels)) if labels.weight is None else labels.weight)
    inputs = np.column_stack([root, root * predicted.sum(axis=1, dtype=np.float64)])
    return Total(*map(float, np.linalg.lstsq(inputs, root * labels.y.sum(axis=1))[0]))


def cross_fit_factors(labels: Labels, oof: np.ndarray, folds: Folds) -> np.ndarray:
    factors = np.ones(len(oof))
    for split in folds.validating:
        total = fit_total(labels.take(split.train), oof[split.train])
        factors[split.valid] = total.compute_factors(oof[split.valid])
    return factors


def is_clear_gain(
    metric: MeanMetric, labels: Labels, before: np.ndarray, after: np.ndarray
) -> bool:
    score = metric.load_score_function()
    if not (gain := metric.sign * (score(labels, after) - score(labels, before))) > 0:
        return False
    margin = estimate_gain_margin(metric, labels, after, before)
    return margin is not None and gain > margin


def scale_predictions(predicted: np.ndarray, factors: np.ndarray, task: Task) -> np.ndarray:
    """Scale one target's column of predictions, within its bounds."""
    low, high = (0, 1) if task.predicts_probabilities else task.bounds
    scaled = predicted * factors[:, None]
    return np.clip(scaled, low or 0, high).astype(predicted.dtype)


def scale_stack(stack: Stack, factors: Factors) -> Stack:
    raw, task = stack.chosen, stack.chosen.data.labels.task
    oof = scale_predictions(raw.oof, factors.oof, task)
    test = scale_predictions(raw.test, factors.test, task) if len(factors.test) else oof[:0]
    final = Postprocessed(
        raw.fitted, raw.data, raw.validated, raw.tested, raw.cached, new_oof=oof, new_test=test
    )
    return replace(stack, candidates={**stack.candidates, stack.method: final})
