"""From predictions to labels: for a metric on labels, or a wanted recall, precision or cost."""

from collections.abc import Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.validation.metrics import METRICS, Metric, confusion

CUTS = 200
PRIOR_POWERS = np.linspace(0, 1, 11)
SWEEPS = 2
SMALLEST_STEP = 1e-12


def decide(predicted: np.ndarray, thresholds: list[float]) -> np.ndarray:
    """Class codes. One output is cut at the thresholds; many are divided by them, largest wins."""
    if predicted.shape[1] == 1:
        return np.searchsorted(thresholds, predicted[:, 0], side="left")
    return np.argmax(predicted / np.asarray(thresholds), axis=1)


def fit_thresholds(metric: Metric, labels: Labels, predicted: np.ndarray) -> list[float]:
    score = metric.score_function()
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


def threshold_for(rule: str, wanted: float, labels: Labels, values: np.ndarray) -> float:
    """Midway between two rows' values. A precision that none reaches gets the nearest."""
    if rule == "at":
        return wanted
    levels, level = np.unique(values.astype(np.float64), return_inverse=True)
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    # From the highest cut, which calls no row, to the lowest, which calls them all.
    true, false = (
        np.append(0, np.cumsum(np.bincount(level, weight * (labels.y == code))[::-1]))
        for code in (1, 0)
    )
    cuts = np.r_[1, ((levels[1:] + levels[:-1]) / 2)[::-1], -SMALLEST_STEP]
    if rule == "recall":
        return float(cuts[np.argmax(true >= wanted * true[-1] * (1 - SMALLEST_STEP))])
    if rule == "cost":
        return float(cuts[np.argmin(false - wanted * true)])
    precision = np.minimum(true / np.maximum(true + false, SMALLEST_STEP), wanted)
    return float(cuts[np.argmax(np.where(precision == precision.max(), true, -1))])


def confusion_row(labels: Labels, called: np.ndarray) -> dict[str, float | None]:
    counts = confusion(labels.y, called.astype(np.int64), labels.weight)
    tn, fp, fn, tp = (counts if labels.weight is not None else counts.astype(int)).ravel().tolist()
    rates = {
        "recall": tp / (tp + fn) if tp + fn else None,
        "precision": tp / (tp + fp) if tp + fp else None,
    }
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn, **rates}


def confusion_table(
    labels: Labels, values: np.ndarray, cuts: Sequence[float]
) -> list[dict[str, float | None]]:
    """A row is called positive if its value is above the threshold."""
    column = values.reshape(-1, 1)
    return [{"threshold": cut, **confusion_row(labels, decide(column, [cut]))} for cut in cuts]


def _tallied(labels: Labels, values: np.ndarray, cuts: np.ndarray) -> tuple[Labels, np.ndarray]:
    """One weighted row for each class and gap between cuts, which scores as all the rows do."""
    upper = np.append(cuts, np.inf)
    cell = labels.y.astype(np.int64) * len(upper) + np.searchsorted(cuts, values)
    weight = np.bincount(cell, labels.weight)
    y, gap = np.divmod(np.flatnonzero(weight), len(upper))
    return Labels(labels.task, y, weight[weight > 0]), upper[gap, None]
