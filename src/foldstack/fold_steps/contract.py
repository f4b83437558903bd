"""What a fold step must do."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.arrays import transpose
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners.contract import Context

State = Artifacts
Features = dict[str, np.ndarray]
# With many inner folds, a training row's cross-fitted features are nearly those of a new row.
INNER_FOLDS = 10
MAX_CLASSES_ENCODED = 12


class FoldStep(Protocol):
    """A step that learns features from one fold's training rows, and itself holds only parameters.

    Another instance transforms all other rows, from the state as it is stored.
    With `reshapes = True`, it sees the features of all earlier steps, and later steps see its.
    With `fitted_on = "extra"` it learns from the extra rows, and with "all" from the validation and
    test rows too, without labels. With `reads_raw = True`, it may call `rows.read_raw()`.
    Three keys of the state have a meaning: `dropped` names columns that go, `levels` counts the
    codes of features that are categories, and `shown` is a small table for the run's scores.
    """

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        """Return the state and the training rows' features, none made from its own row's label."""

    def transform(self, rows: View, state: State, context: Context) -> Features:
        """Return the same features for other rows, each independent of the rest."""


def split_folds(fold: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the training and the held-out positions of each inner fold, given each row's fold."""
    for number in np.unique(fold):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def as_matrix(features: Features, names: list[str], rows: int) -> np.ndarray:
    """Return rows by features in float32, with infinite values as missing."""
    by_column = np.empty((len(names), rows), dtype=np.float32)
    with np.errstate(over="ignore"):
        for index, name in enumerate(names if rows else []):
            values = np.asarray(features.get(name, ()))
            if values.shape != (rows,):
                raise UserError(f"A fold step must give one value of {name} for each row.")
            by_column[index] = values
    by_column[np.isinf(by_column)] = np.nan
    return transpose(by_column)


def make_targets(labels: Labels) -> tuple[list[str], np.ndarray]:
    """Return the names and values of what a step averages: the label, or common classes' flags."""
    if labels.task.kind != "multiclass":
        return ["label"], labels.columns()
    commonest = np.argsort(-np.bincount(labels.y), kind="stable")[:MAX_CLASSES_ENCODED]
    names = [f"share_of_{labels.task.classes[code]}" for code in commonest]
    return names, (labels.y[:, None] == commonest).astype(np.float64)


def summarise_by_owner(details: str, features: Features, owner: np.ndarray, size: int) -> Features:
    """Return each main row's mean, maximum and minimum of its details' features, or NaN."""
    count = np.bincount(owner, minlength=size)
    summaries: Features = {}
    for feature, values in features.items():
        name = f"{details}_{feature}"
        highest, lowest = np.full((2, size), np.nan)
        np.fmax.at(highest, owner, values)
        np.fmin.at(lowest, owner, values)
        mean = np.bincount(owner, values, size) / np.where(count > 0, count, np.nan)
        summaries |= {f"{name}_mean": mean, f"{name}_max": highest, f"{name}_min": lowest}
    return summaries
