"""Finding columns that give the target away."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from foldstack.core.column_statistics import rank_values
from foldstack.core.labels import Labels
from foldstack.core.sampling import shuffle_rows
from foldstack.features.encoding import as_number
from foldstack.validation.metrics import auc, r2

NEARLY_PERFECT = 0.995
# Each pass has a sample size and the score that keeps a column suspect. The first clears most.
PASSES = ((600, 0.85), (20_000, NEARLY_PERFECT))
# With fewer rows of a class, an honest column can rank them all first by luck.
MIN_CLASS_ROWS = 5
FOLDS = 5
ROWS_PER_BIN = 8


def find_leaks(columns: Iterable[pl.Series], labels: Labels) -> dict[str, float]:
    """Return the score of each column that alone predicts the target almost perfectly."""
    suspects, scores = list(columns), dict[str, float]()
    is_class = labels.task.kind != "regression"
    if is_class and np.sort(np.bincount(labels.y))[-2] < MIN_CLASS_ROWS:
        return {}
    for size, min_score in PASSES:
        rows, is_quick = _sample_rows(labels, size), min_score < NEARLY_PERFECT
        # The folds ignore groups: a leak is a leak within a group too, and groups may be few.
        sample = Labels(labels.task, labels.y[rows])
        fold = sample.partition(FOLDS, seed=0)
        # A number is ranked, so that a long tail neither hides a leak nor makes one.
        targets = sample.columns() if is_class else rank_values(sample.y)[:, None]
        scores = {c.name: _score(c.gather(rows), sample, targets, fold, is_quick) for c in suspects}
        suspects = [column for column in suspects if scores[column.name] >= min_score]
    return {column.name: scores[column.name] for column in suspects}


def _sample_rows(labels: Labels, size: int) -> np.ndarray:
    order = shuffle_rows(len(labels), seed=0)
    if labels.task.kind == "regression":
        return order[:size]
    # A class too rare to be learned out of fold would pull the mean AUC of a real leak down.
    classes = np.flatnonzero(np.bincount(labels.y) >= MIN_CLASS_ROWS)
    each, shuffled = max(size // len(classes), 4 * FOLDS), labels.y[order]
    return np.concatenate([order[shuffled == code][:each] for code in classes])


def _score(
    column: pl.Series, labels: Labels, targets: np.ndarray, fold: np.ndarray, is_quick: bool
) -> float:
    """Return the best AUC or R2 of the column's order, bin means and nearest neighbours."""
    is_text = column.dtype == pl.String
    codes = (column if is_text else as_number(column)).rank("dense").fill_null(0).to_numpy()
    scores = [0.0]
    if not is_text and codes.max() > codes.min():
        if labels.task.kind == "binary":
            scores.append(0.5 + abs(auc(labels.y, codes) - 0.5))
        elif labels.task.kind == "regression" and np.ptp(targets):
            scores.append(np.corrcoef(rank_values(codes), targets[:, 0])[0, 1] ** 2)
        if codes.max() > (bins := max(len(codes) // ROWS_PER_BIN, 10)):
            if not is_quick:
                scores.append(_evaluate(labels, targets, _interpolate(codes, targets, fold)))
            codes = np.ceil(codes / codes.max() * bins)
    codes = codes.astype(np.int64)
    cell = codes * FOLDS + fold

    def sum_others(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(codes, values)[codes] - np.bincount(cell, values)[cell]

    count, mean = sum_others(None), targets.mean(axis=0)
    means = np.column_stack([sum_others(t) / np.maximum(count, 1) for t in (targets - mean).T])
    # Among few rows, a long list of levels is mostly unseen, so score only those seen.
    rows = np.flatnonzero(count > 0) if is_quick else np.arange(len(count))
    return float(max(*scores, _evaluate(labels.take(rows), targets[rows], means[rows] + mean)))


def _interpolate(codes: np.ndarray, targets: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Predict from the nearest values in the other folds. Bins would blur where a class ends."""
    predicted = np.zeros_like(targets)
    for rows in (fold == number for number in np.unique(fold)):
        seen, at, count = np.unique(codes[~rows], return_inverse=True, return_counts=True)
        for output, values in enumerate(targets[~rows].T if len(seen) else ()):
            predicted[rows, output] = np.interp(codes[rows], seen, np.bincount(at, values) / count)
    return predicted


def _evaluate(labels: Labels, targets: np.ndarray, predicted: np.ndarray) -> float:
    if len(np.unique(labels.y)) < 2:
        return 0.0
    if labels.task.kind == "regression":
        return r2(targets[:, 0], predicted[:, 0])
    return auc(labels.y, predicted[:, 0] if labels.task.kind == "binary" else predicted)
