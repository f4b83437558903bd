"""Finding columns that give the target away."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from foldstack.core.column_statistics import ranks
from foldstack.core.labels import Labels
from foldstack.features.encoding import as_number
from foldstack.validation.metrics import auc, r2

NEARLY_PERFECT = 0.995
# A quick look at few rows passes over most columns; the rest get a long one.
LOOKS = ((600, 0.85), (20_000, NEARLY_PERFECT))
# With fewer rows of a class, an honest column can rank them all first by luck.
FEWEST_ROWS = 5
PARTS = 5
ROWS_PER_BIN = 8


def leaking(columns: Iterable[pl.Series], labels: Labels) -> dict[str, float]:
    """The columns that alone predict the target almost perfectly out of fold, with their scores."""
    suspects = {column.name: (column, 0.0) for column in columns}
    is_class = labels.task.kind != "regression"
    if is_class and np.sort(np.bincount(labels.y))[-2] < FEWEST_ROWS:
        return {}
    for size, least in LOOKS:
        rows = _sample(labels, size)
        # Parts go by row: a leak is as much a leak within a group, and groups may be few.
        own = Labels(labels.task, labels.y[rows])
        part = own.partition(PARTS, seed=0)
        # Ranks, so that a long tail neither hides a leak nor makes one.
        targets = own.columns() if is_class else ranks(own.y)[:, None]
        scores = {
            name: (column, _score(column.gather(rows), own, targets, part, least < NEARLY_PERFECT))
            for name, (column, _) in suspects.items()
        }
        suspects = {name: scored for name, scored in scores.items() if scored[1] >= least}
    return {name: score for name, (_, score) in suspects.items()}


def _sample(labels: Labels, size: int) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(labels))
    if labels.task.kind == "regression":
        return order[:size]
    # A class too rare to be learned out of fold would pull the mean AUC of a real leak down.
    classes = np.flatnonzero(np.bincount(labels.y) >= FEWEST_ROWS)
    each, shuffled = max(size // len(classes), 4 * PARTS), labels.y[order]
    return np.concatenate([order[shuffled == code][:each] for code in classes])


def _score(
    column: pl.Series, labels: Labels, targets: np.ndarray, part: np.ndarray, lenient: bool
) -> float:
    """AUC or R2 of the best of the value's order, its bin's mean and its neighbours' labels."""
    is_text = column.dtype == pl.String
    codes = (column if is_text else as_number(column)).rank("dense").fill_null(0).to_numpy()
    scores = [0.0]
    if not is_text and codes.max() > codes.min():
        if labels.task.kind == "binary":
            scores.append(0.5 + abs(auc(labels.y, codes) - 0.5))
        elif labels.task.kind == "regression" and np.ptp(targets):
            scores.append(np.corrcoef(ranks(codes), targets[:, 0])[0, 1] ** 2)
        if codes.max() > (bins := max(len(codes) // ROWS_PER_BIN, 10)):
            if not lenient:
                scores.append(_judged(labels, targets, _between_neighbours(codes, targets, part)))
            codes = np.ceil(codes / codes.max() * bins)
    codes = codes.astype(np.int64)
    cell = codes * PARTS + part

    def elsewhere(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(codes, values)[codes] - np.bincount(cell, values)[cell]

    count, mean = elsewhere(None), targets.mean(axis=0)
    means = np.column_stack([elsewhere(t) / np.maximum(count, 1) for t in (targets - mean).T])
    # Among few rows, a many-level column's levels are mostly unseen; judge it on those seen.
    rows = np.flatnonzero(count > 0) if lenient else np.arange(len(count))
    return float(max(*scores, _judged(labels.take(rows), targets[rows], means[rows] + mean)))


def _between_neighbours(codes: np.ndarray, targets: np.ndarray, part: np.ndarray) -> np.ndarray:
    """From the nearest values in the other parts. Bins would blur where one class ends."""
    predicted = np.zeros_like(targets)
    for own in (part == number for number in np.unique(part)):
        seen, place, count = np.unique(codes[~own], return_inverse=True, return_counts=True)
        for output, values in enumerate(targets[~own].T if len(seen) else ()):
            predicted[own, output] = np.interp(codes[own], seen, np.bincount(place, values) / count)
    return predicted


def _judged(labels: Labels, targets: np.ndarray, predicted: np.ndarray) -> float:
    if len(np.unique(labels.y)) < 2:
        return 0.0
    if labels.task.kind == "regression":
        return r2(targets[:, 0], predicted[:, 0])
    return auc(labels.y, predicted[:, 0] if labels.task.kind == "binary" else predicted)
