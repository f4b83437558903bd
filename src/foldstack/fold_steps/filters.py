"""Selection of columns by their variance and their correlations, on a fold's training rows."""

import math
from collections.abc import Sequence

import numpy as np

from foldstack.core.column_statistics import compute_moments, correlate, rank_values, standardise
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.fold_steps.checks import check_choice, check_positive, check_size
from foldstack.fold_steps.columns import Names, ReshapingStep, match_columns
from foldstack.fold_steps.contract import Features, State, make_targets
from foldstack.learners.contract import Context

# The names to keep, and anything more for the state.
Selection = tuple[Sequence[str], State]
METHODS = ["pearson", "spearman"]
# On fewer rows, a high correlation is often chance.
MIN_SHARED_ROWS = 20
CELLS_PER_PIECE = 200_000


class Selector(ReshapingStep):
    """A step that drops some of its `columns`, but never all of them."""

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        raise NotImplementedError

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        names = match_columns(rows, self.columns, self.kind)
        if not names:
            return {}, {}
        selected, state = self.select(rows, names, labels, context)
        kept = set(selected or names[:1])
        return {**state, "dropped": [name for name in names if name not in kept]}, {}

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return {}


def keep_best(
    names: Sequence[str], scores: np.ndarray, passes: np.ndarray, keep: float | None = None
) -> list[str]:
    """Return up to `keep` (a count or share) of the names that pass, or else the best one."""
    order = np.argsort(-scores, kind="stable")
    passing = order[passes[order]] if passes.any() else order[:1]
    return [names[index] for index in passing[: count_kept(keep, len(names))]]


def count_kept(keep: float | None, total: int) -> int:
    return total if keep is None else math.ceil(round(keep * total, 9)) if keep < 1 else int(keep)


class Variance(Selector):
    """A selector of the columns whose variance is above `least`."""

    def __init__(self, columns: Names = None, least: float = 0.0) -> None:
        self.columns, self.least = columns, least and check_positive(self, "least", least)

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        # A constant that is sometimes missing has the variance of the flag that it amounts to.
        values = rows.read_columns(names)
        variances = np.array([compute_moments(v)[1] ** 2 or np.isnan(v).var() for v in values])
        return keep_best(names, variances, variances > self.least), {}


class Correlation(Selector):
    """A selector of the columns that correlate most with the label, or with any one class."""

    def __init__(
        self,
        columns: Names = None,
        method: str = "pearson",
        keep: float | None = None,
        least: float | None = None,
    ) -> None:
        if keep is None and least is None:
            raise UserError("Correlation needs keep, a count or share, or least, such as 0.01.")
        self.columns, self.method = columns, check_choice(self, "method", method, METHODS)
        self.keep = None if keep is None else check_size(self, "keep", keep)
        self.least = least and check_positive(self, "least", least, maximum=1)

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        values = _standardise_in_place(rows.read_columns(names), self.method)
        strength, _ = _correlate_label(values, labels, self.method)
        return keep_best(names, strength, strength >= (self.least or 0), self.keep), {}


class Redundancy(Selector):
    """A selector that keeps, of columns that correlate above `most`, the closest to the label."""

    def __init__(self, columns: Names = None, method: str = "pearson", most: float = 0.95) -> None:
        self.columns, self.method = columns, check_choice(self, "method", method, METHODS)
        self.most = check_positive(self, "most", most, maximum=1)

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        values = _standardise_in_place(rows.read_columns(names), self.method)
        strength, known = _correlate_label(values, labels, self.method)
        r, shared = correlate(values, values)
        # A column stands in for another only if it is there for most of the other's rows.
        covers = (np.abs(r) > self.most) & (shared >= np.maximum(known / 2, MIN_SHARED_ROWS))
        kept: list[int] = []
        for index in np.argsort(-strength * np.sqrt(known), kind="stable").tolist():
            if not covers[kept, index].any():
                kept.append(index)
        return [names[index] for index in kept], {}


def _standardise_in_place(values: np.ndarray, method: str) -> np.ndarray:
    for column in values:
        if method == "spearman":
            column[:] = rank_values(column)
        column[:] = standardise(column, *compute_moments(column))
    return values


def _correlate_label(
    values: np.ndarray, labels: Labels, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's absolute correlation with the label, and its count of known rows."""
    targets = _standardise_in_place(make_targets(labels)[1].T.astype(np.float32), method)
    # A few columns at a time stay in the processor's cache.
    pieces = np.array_split(values, min(len(values), values.size // CELLS_PER_PIECE + 1))
    r, known = map(np.vstack, zip(*(correlate(piece, targets) for piece in pieces), strict=True))
    has_rows = known[:, 0] >= min(MIN_SHARED_ROWS, len(labels))
    return np.abs(r).max(axis=1) * has_rows, known[:, 0]
