"""Finding columns that give the target away, and telling them from very strong honest ones."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from foldstack.core.column_statistics import rank_values
from foldstack.core.labels import Labels
from foldstack.core.sampling import shuffle_rows
from foldstack.features.numbers import as_exact, rank_densely
from foldstack.features.spellings import respell
from foldstack.validation.metrics import auc
from foldstack.validation.regression_metrics import r2

NEARLY_PERFECT = 0.995
# Each pass has a sample size and the score that keeps a column suspect. The first clears most.
PASSES = ((600, 0.85), (20_000, NEARLY_PERFECT))
# With fewer rows of a class, an honest column can rank them all first by luck.
MIN_GROUPS = 50
MIN_CLASS_ROWS = 5
FOLDS = 5
ROWS_PER_BIN = 8
# A model leans on a column that alone gives this AUC or R2, if that is also beyond chance.
MIN_USEFUL_AUC, MIN_USEFUL_R2, MIN_Z_SCORE = 0.55, 0.01, 3.5
# A column is filled in the test file if it is known, and varies, in this share of as many rows.
MIN_KNOWN_SHARE, MIN_VARIED_SHARE = 0.5, 0.2


def find_leaks(columns: Iterable[pl.Series], labels: Labels) -> dict[str, float]:
    """Return the score of each column that alone predicts the target almost perfectly."""
    suspects, scores = list(columns), dict[str, float]()
    is_class = labels.task.kind != "regression"
    if is_class and np.sort(np.bincount(labels.y))[-2] < MIN_CLASS_ROWS:
        return {}
    for size, min_score in PASSES:
        scores = _score_alone(suspects, labels, size, is_quick=min_score < NEARLY_PERFECT)
        suspects = [column for column in suspects if scores[column.name] >= min_score]
    return {column.name: scores[column.name] for column in suspects}


def explain_leak(train: pl.Series, test: pl.Series | None, labels: Labels) -> str | None:
    """Say why a nearly perfect column must stay out, or return None if the test rows have it too.

    What is known only after the outcome is blank, or a placeholder, in the rows to predict.
    """
    if _is_copy(rank_densely(train), labels):
        return "it is a copy of the target"
    if test is None:
        return "no test rows show that it is known before the outcome"
    return None if _is_filled(train, test) else "the test file does not have it filled"


def is_useful(column: pl.Series, labels: Labels) -> bool:
    """Return whether the column alone predicts enough of the target for a model to lean on it."""
    size = PASSES[-1][0]
    if labels.task.kind == "regression":
        min_score = max(MIN_USEFUL_R2, MIN_Z_SCORE**2 / len(labels))
    elif (second_class := np.sort(np.bincount(labels.y))[-2]) >= MIN_CLASS_ROWS:
        error = np.sqrt((1 / second_class + 1 / (len(labels) - second_class)) / 12)
        min_score = max(MIN_USEFUL_AUC, 0.5 + MIN_Z_SCORE * error)
    else:
        return False
    return _score_alone([column], labels, size, is_quick=False)[column.name] >= min_score


def _is_copy(codes: np.ndarray, labels: Labels) -> bool:
    """Return whether a column is the classes under other names, or the amount on another scale."""
    target = np.unique(labels.y, return_inverse=True)[1]
    if labels.task.kind == "regression":
        codes = codes - codes.min()
        return np.array_equal(codes, target) or np.array_equal(codes.max() - codes, target)
    pairs = len(np.unique(codes.astype(np.int64) * (target.max() + 1) + target))
    return pairs == len(np.unique(codes)) == target.max() + 1


def _is_filled(train: pl.Series, test: pl.Series) -> bool:
    if train.dtype == pl.String:
        levels = train.drop_nulls().unique()
        test = respell(test.cast(pl.String), levels)
        test = test.set(~test.is_in(levels.implode()).fill_null(False), None)
    else:
        train, test = as_exact(train), as_exact(test)
    if test.count() / len(test) < MIN_KNOWN_SHARE * train.count() / len(train):
        return False
    commonest = test.mode().sort()[0]
    varied = [values.ne_missing(commonest).sum() / len(values) for values in (train, test)]
    return bool(varied[1] > MIN_VARIED_SHARE * varied[0])


def _score_alone(
    columns: Iterable[pl.Series], labels: Labels, size: int, is_quick: bool
) -> dict[str, float]:
    rows = _sample_rows(labels, size)
    # The folds ignore groups: a leak is a leak within a group too, and groups may be few.
    sample = Labels(labels.task, labels.y[rows])
    fold = sample.partition(FOLDS, seed=0)
    # A number is ranked, so that a long tail neither hides a leak nor makes one.
    is_class = labels.task.kind != "regression"
    targets = sample.columns() if is_class else rank_values(sample.y)[:, None]
    return {c.name: _score(c.gather(rows), sample, targets, fold, is_quick) for c in columns}


def _sample_rows(labels: Labels, size: int) -> np.ndarray:
    order = shuffle_rows(len(labels), seed=0)
    if labels.group is not None and not labels.task.is_ranking:
        # Among a group's rows, any attribute of the group would give its label away.
        first = np.sort(np.unique(labels.group[order], return_index=True)[1])
        order = order[first] if len(first) >= MIN_GROUPS else order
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
    codes = rank_densely(column)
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
