"""From predictions to labels: for a metric on labels, or a wanted recall, precision or cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.validation.metrics import METRICS, Metric, confusion

CUTS = 200
PRIOR_POWERS = np.linspace(0, 1, 11)
MAX_PASSES = 2
BALANCING_STEPS = 30
EPSILON = 1e-12


def apply_thresholds(predicted: np.ndarray, thresholds: list[float]) -> np.ndarray:
    """Return class codes: cut one output at the thresholds, or divide many and take the largest."""
    if predicted.shape[1] == 1:
        return np.searchsorted(thresholds, predicted[:, 0], side="left")
    return np.argmax(predicted / np.asarray(thresholds), axis=1)


def fit_thresholds(metric: Metric, labels: Labels, predicted: np.ndarray) -> list[float]:
    if metric == METRICS["balanced_accuracy"]:
        return _balance_classes(labels, predicted)
    score = metric.load_score_function()
    classes = len(labels.task.classes)

    def evaluate(thresholds: list[float]) -> float:
        signed = metric.sign * score(labels, apply_thresholds(predicted, thresholds))
        return -np.inf if np.isnan(signed) else signed

    if predicted.shape[1] > 1:
        # One number says how far to favour rare classes; one for each class would fit noise.
        prior = np.bincount(labels.y, minlength=classes) + 1.0
        return max(((prior**power).tolist() for power in PRIOR_POWERS), key=evaluate)

    values = predicted[:, 0].astype(np.float64)
    best = [code + 0.5 for code in range(classes - 1)]
    # Quantiles alone would pass over the few high scores of a rare class.
    quantiles = np.quantile(values, np.linspace(0, 1, CUTS // 2))
    cuts = np.unique([*best, *quantiles, *np.linspace(values.min(), values.max(), CUTS // 2)])
    if metric in METRICS.values():
        labels, predicted = _merge_rows(labels, values, cuts)
    for index in list(range(len(best))) * min(len(best), MAX_PASSES):
        bounds = [-np.inf, *best, np.inf]
        between = cuts[(cuts > bounds[index]) & (cuts < bounds[index + 2])]
        trials = ([*best[:index], float(cut), *best[index + 1 :]] for cut in between)
        best = max([best, *trials], key=evaluate)
    return best


def _balance_classes(labels: Labels, predicted: np.ndarray) -> list[float]:
    """Return the thresholds under which every class would be as likely, were all as common.

    For calibrated probabilities they are the classes' shares, which maximise balanced accuracy.
    A search for the best score would follow the few rows of a rare class.
    """
    is_binary = predicted.shape[1] == 1
    by_class = np.hstack([1 - predicted, predicted]) if is_binary else predicted
    by_class = np.maximum(by_class, EPSILON, dtype=np.float64)
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    sizes = np.bincount(labels.y, weight, by_class.shape[1])
    balanced, is_seen = weight / np.maximum(sizes, EPSILON)[labels.y], sizes > 0
    divisors = np.ones(len(sizes))
    for _ in range(BALANCING_STEPS if is_seen.sum() > 1 else 0):
        shares = (balanced / (by_class @ (1 / divisors))) @ by_class / divisors
        divisors[is_seen] *= shares[is_seen]
        # A class without rows is favoured no more than the commonest.
        divisors[~is_seen] = divisors[is_seen].max()
    divisors /= divisors.sum()
    return [float(divisors[1])] if is_binary else list(divisors.tolist())


def find_threshold(rule: str, wanted: float, labels: Labels, values: np.ndarray) -> float:
    """Find a rule's threshold, midway between two values. An unmet precision gets the nearest."""
    if rule == "at":
        return wanted
    levels, level = np.unique(values.astype(np.float64), return_inverse=True)
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    # From the highest cut, at which no row is positive, to the lowest, at which all are.
    true, false = (
        np.append(0, np.cumsum(np.bincount(level, weight * (labels.y == code))[::-1]))
        for code in (1, 0)
    )
    cuts = np.r_[1, ((levels[1:] + levels[:-1]) / 2)[::-1], -EPSILON]
    if rule == "recall":
        return float(cuts[np.argmax(true >= wanted * true[-1] * (1 - EPSILON))])
    if rule == "cost":
        return float(cuts[np.argmin(false - wanted * true)])
    precision = np.minimum(true / np.maximum(true + false, EPSILON), wanted)
    return float(cuts[np.argmax(np.where(precision == precision.max(), true, -1))])


def draw_labels(labels: Labels, predicted: np.ndarray) -> Labels:
    """Replace the rows' classes with those that they might have if the predictions were right."""
    luck = np.random.default_rng(0).random((len(predicted), 1))
    if predicted.shape[1] > 1:
        drawn = (predicted.cumsum(axis=1) < luck).sum(axis=1)
    else:
        drawn = np.floor(predicted + luck)[:, 0]
    return replace(labels, y=drawn.clip(0, len(labels.task.classes) - 1).astype(labels.y.dtype))


def count_outcomes(labels: Labels, classes: np.ndarray) -> dict[str, float | None]:
    counts = confusion(labels.y, classes.astype(np.int64), labels.weight)
    tn, fp, fn, tp = (counts if labels.weight is not None else counts.astype(int)).ravel().tolist()
    rates = {
        "recall": tp / (tp + fn) if tp + fn else None,
        "precision": tp / (tp + fp) if tp + fp else None,
    }
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn, **rates}


def tabulate_outcomes(
    labels: Labels, values: np.ndarray, cuts: Sequence[float]
) -> list[dict[str, float | None]]:
    """Count the outcomes at each cut, where a row is positive if its value is above it."""
    column = values.reshape(-1, 1)
    return [
        {"threshold": cut, **count_outcomes(labels, apply_thresholds(column, [cut]))}
        for cut in cuts
    ]


def _merge_rows(labels: Labels, values: np.ndarray, cuts: np.ndarray) -> tuple[Labels, np.ndarray]:
    """Merge the rows of each class and gap between cuts into one weighted row that scores alike."""
    upper = np.append(cuts, np.inf)
    cell = labels.y.astype(np.int64) * len(upper) + np.searchsorted(cuts, values)
    weight = np.bincount(cell, labels.weight)
    y, gap = np.divmod(np.flatnonzero(weight), len(upper))
    return Labels(labels.task, y, weight[weight > 0]), upper[gap, None]
