"""From predictions to labels, for the metrics that read labels."""

import numpy as np

from foldstack.labels import Labels
from foldstack.metrics import METRICS, Metric

CUTS = 200
PRIOR_POWERS = np.linspace(0, 1, 11)
SWEEPS = 2


def decide(predicted: np.ndarray, thresholds: list[float]) -> np.ndarray:
    """Class codes. One output is cut at the thresholds; many are divided by them, largest wins."""
    if predicted.shape[1] == 1:
        return np.searchsorted(thresholds, predicted[:, 0], side="left")
    return np.argmax(predicted / np.asarray(thresholds), axis=1)


def fit_thresholds(metric: Metric, labels: Labels, predicted: np.ndarray) -> list[float]:
    score = metric.scorer()
    classes = len(labels.task.classes)

    def value(thresholds: list[float]) -> float:
        found = metric.sign * score(labels, decide(predicted, thresholds))
        return -np.inf if np.isnan(found) else found

    if predicted.shape[1] > 1:
        # One number says how far to favour rare classes; one for each class would fit noise.
        prior = np.bincount(labels.y, minlength=classes) + 1.0
        return max(((prior**power).tolist() for power in PRIOR_POWERS), key=value)

    values = predicted[:, 0].astype(np.float64)
    best = [code + 0.5 for code in range(classes - 1)]
    # Quantiles alone would pass over the few high scores of a rare class.
    quantiles = np.quantile(values, np.linspace(0, 1, CUTS // 2))
    cuts = np.unique([*best, *quantiles, *np.linspace(values.min(), values.max(), CUTS // 2)])
    if metric in METRICS.values():
        labels, predicted = _tallied(labels, values, cuts)
    for index in list(range(len(best))) * min(len(best), SWEEPS):
        bounds = [-np.inf, *best, np.inf]
        between = cuts[(cuts > bounds[index]) & (cuts < bounds[index + 2])]
        trials = ([*best[:index], float(cut), *best[index + 1 :]] for cut in between)
        best = max([best, *trials], key=value)
    return best


def _tallied(labels: Labels, values: np.ndarray, cuts: np.ndarray) -> tuple[Labels, np.ndarray]:
    """One weighted row for each class and gap between cuts, which scores as all the rows do."""
    upper = np.append(cuts, np.inf)
    cell = labels.y.astype(np.int64) * len(upper) + np.searchsorted(cuts, values)
    weight = np.bincount(cell, labels.weight)
    y, gap = np.divmod(np.flatnonzero(weight), len(upper))
    return Labels(labels.task, y, weight[weight > 0]), upper[gap, None]
