"""What a fold step must do."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners.contract import Context

Features = dict[str, np.ndarray]
Item = TypeVar("Item")
# A training row's features come from the other parts: with many, they are nearly a new row's.
INNER_PARTS = 10
MOST_CLASSES_ENCODED = 12


class FoldStep(Protocol):
    """Features that learn across rows, with or without their labels.

    A step holds parameters only. It is fitted on one fold's training rows, and sees no others.

    With `reshapes = True`, it sees what all earlier steps made, and later steps see what it made.
    Three keys of the state have a meaning: `dropped` names columns that go, `levels` counts the
    codes of features that are categories, and `shown` is a small table for the run's scores.
    """

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        """The state, and the training rows' features, none of which uses its own row's label."""

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        """The same features for other rows, each row on its own."""


def as_matrix(features: Features, names: list[str], rows: int) -> np.ndarray:
    """Rows by features, in float32, with what is not finite as missing."""
    by_column = np.empty((len(names), rows), dtype=np.float32)
    for index, name in enumerate(names if rows else []):
        if np.shape(features.get(name, ())) != (rows,):
            raise UserError(f"A fold step must give one value of {name} for each row.")
        with np.errstate(over="ignore"):
            by_column[index] = features[name]
    by_column[np.isinf(by_column)] = np.nan
    return np.ascontiguousarray(by_column.T)


def as_list(names: str | Sequence[Item]) -> list[str | Item]:
    """One name may be given without a list round it."""
    return [names] if isinstance(names, str) else list(names)


def present(rows: View, groups: Sequence[str | Sequence[str]]) -> list[list[str]]:
    """The column combinations that are in the matrix; the rest were excluded or constant."""
    combinations = [as_list(group) for group in groups]
    return [names for names in combinations if all(name in rows for name in names)]


def label_columns(labels: Labels) -> tuple[list[str], np.ndarray]:
    """What a step averages, with a name for each: the label, or flags of the commonest classes."""
    if labels.task.kind != "multiclass":
        return ["label"], labels.columns()
    commonest = np.argsort(-np.bincount(labels.y), kind="stable")[:MOST_CLASSES_ENCODED]
    names = [f"share_of_{labels.task.classes[code]}" for code in commonest]
    return names, (labels.y[:, None] == commonest).astype(np.float64)


def by_owner(features: Features, owner: np.ndarray, size: int) -> Features:
    """The mean, highest and lowest of each of the details' features; missing with no details."""
    count = np.bincount(owner, minlength=size)
    summaries: Features = {}
    for name, values in features.items():
        highest, lowest = np.full((2, size), np.nan)
        np.fmax.at(highest, owner, values)
        np.fmin.at(lowest, owner, values)
        mean = np.bincount(owner, values, size) / np.where(count > 0, count, np.nan)
        summaries |= {f"{name}_mean": mean, f"{name}_max": highest, f"{name}_min": lowest}
    return summaries
