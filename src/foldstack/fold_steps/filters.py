"""Selecting columns by their variance and their correlations, on a fold's training rows."""

import math
from collections.abc import Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.column_statistics import correlations, mean_and_deviation, ranks, standardised
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.fold_steps.choosing import (
    Kind,
    Names,
    by_column,
    chosen,
    count_or_share,
    names_of,
    one_of,
    positive,
)
from foldstack.fold_steps.contract import Features, label_columns
from foldstack.learners.contract import Context

METHODS = ["pearson", "spearman"]
# Any few points lie near a line.
FEWEST_SHARED_ROWS = 20


class Selector:
    """Drops some of its `columns`. Other columns stay, and so does at least one of its own."""

    takes_patterns = True
    reshapes = True
    kind: Kind = "numbers"
    columns: Names = None

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        """The names to keep, and anything more for the state."""
        raise NotImplementedError

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        names = names_of(chosen(rows, self.columns, self.kind))
        if not names:
            return {}, {}
        selected, state = self.select(rows, names, labels, context)
        kept = set(selected or names[:1])
        return {**state, "dropped": [name for name in names if name not in kept]}, {}

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        return {}


def best(
    names: Sequence[str], scores: np.ndarray, passes: np.ndarray, keep: float | None = None
) -> list[str]:
    """Those that pass, or the best if none does: at most `keep`, a count or a share of them all."""
    order = np.argsort(-scores, kind="stable")
    passing = order[passes[order]] if passes.any() else order[:1]
    return [names[index] for index in passing[: how_many(keep, len(names))]]


def how_many(keep: float | None, total: int) -> int:
    return total if keep is None else math.ceil(round(keep * total, 9)) if keep < 1 else int(keep)


class Variance(Selector):
    """Keeps columns whose variance is above `least`. A constant that is sometimes missing counts
    as the flag that it is.
    """

    def __init__(self, columns: Names = None, least: float = 0.0) -> None:
        self.columns, self.least = columns, least and positive(self, "least", least)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        variances = np.array(
            [mean_and_deviation(v)[1] ** 2 or np.isnan(v).var() for v in by_column(rows, names)]
        )
        return best(names, variances, variances > self.least), {}


class Correlation(Selector):
    """Keeps the columns that correlate most with the label, or with any one of many classes."""

    def __init__(
        self,
        columns: Names = None,
        method: str = "pearson",
        keep: float | None = None,
        least: float | None = None,
    ) -> None:
        if keep is None and least is None:
            raise UserError("Correlation needs keep, a count or share, or least, such as 0.01.")
        self.columns, self.method = columns, one_of(self, "method", method, METHODS)
        self.keep = None if keep is None else count_or_share(self, "keep", keep)
        self.least = least and positive(self, "least", least, most=1)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        values = _comparable(by_column(rows, names), self.method)
        strength, _ = _with_label(values, labels, self.method)
        return best(names, strength, strength >= (self.least or 0), self.keep), {}


class Redundancy(Selector):
    """Of columns that correlate above `most`, keeps the one that says the most of the label."""

    def __init__(self, columns: Names = None, method: str = "pearson", most: float = 0.95) -> None:
        self.columns, self.method = columns, one_of(self, "method", method, METHODS)
        self.most = positive(self, "most", most, most=1)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        values = _comparable(by_column(rows, names), self.method)
        strength, known = _with_label(values, labels, self.method)
        r, shared = correlations(values, values)
        # A column stands in for another only if it is there for most of the other's rows.
        covers = (np.abs(r) > self.most) & (shared >= np.maximum(known / 2, FEWEST_SHARED_ROWS))
        kept: list[int] = []
        for index in np.argsort(-strength * np.sqrt(known), kind="stable").tolist():
            if not covers[kept, index].any():
                kept.append(index)
        return [names[index] for index in kept], {}


def _comparable(values: np.ndarray, method: str) -> np.ndarray:
    """Changes the columns in place."""
    for column in values:
        if method == "spearman":
            column[:] = ranks(column)
        column[:] = standardised(column, *mean_and_deviation(column))
    return values


def _with_label(values: np.ndarray, labels: Labels, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Each column's absolute correlation, and the number of rows that have the column."""
    targets = _comparable(label_columns(labels)[1].T.astype(np.float32), method)
    r, known = correlations(values, targets)
    return np.abs(r).max(axis=1) * (known[:, 0] >= min(FEWEST_SHARED_ROWS, len(labels))), known[
        :, 0
    ]
