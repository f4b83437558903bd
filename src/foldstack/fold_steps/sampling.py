"""Samplers for rare classes. They change a fit's training rows, and never the rows it predicts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, Matrix, View
from foldstack.errors import UserError, suggestion
from foldstack.fold_steps.choosing import positive, whole
from foldstack.learners.contract import Context
from foldstack.learners.lineage import Descended
from foldstack.learners.scaled_view import Scaling


class ClassWeights:
    """`weights` by class, 1 for those left out. By default every class gets the same total."""

    def __init__(self, weights: Mapping[Any, float] | None = None, corrects: bool = True) -> None:
        if not isinstance(weights, Mapping | None):
            raise UserError(
                "ClassWeights' weights map classes to numbers, as in {1: 10}. "
                "Leave them out to balance the classes."
            )
        self.weights = {str(k): positive(self, "weight", v) for k, v in (weights or {}).items()}
        self.corrects = corrects

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        classes = labels.task.classes
        _counts(self, labels)
        if unknown := self.weights.keys() - set(classes):
            hint = suggestion(min(unknown), classes)
            raise UserError(f"ClassWeights names {min(unknown)}, which is no class. {hint}")
        if self.weights:
            by_class = np.array([self.weights.get(name, 1.0) for name in classes])
        else:
            totals = np.bincount(labels.y, labels.weight)
            by_class = 1 / np.where(totals > 0, totals, 1)
        weight = by_class[labels.y] * (1 if labels.weight is None else labels.weight)
        return rows, replace(labels, weight=weight / weight.mean())


class _Balancing:
    """`ratio` is the least that a class may have afterwards, as a share of the largest."""

    def __init__(self, ratio: float = 1.0, corrects: bool = True) -> None:
        self.ratio, self.corrects = positive(self, "ratio", ratio, most=1), corrects

    def _raised(self, labels: Labels) -> dict[int, int]:
        """The new size of each class that is too small."""
        counts = _counts(self, labels)
        least = round(max(counts.values()) * self.ratio)
        return {code: least for code, count in counts.items() if count < least}


class UnderSample(_Balancing):
    """Leaves out rows of the common classes, at random."""

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        from imblearn.under_sampling import RandomUnderSampler

        counts = _counts(self, labels)
        most = round(min(counts.values()) / self.ratio)
        sizes = {code: most for code, count in counts.items() if count > most}
        return _drawn(RandomUnderSampler, sizes, rows, labels, context)


class OverSample(_Balancing):
    """Repeats rows of the rare classes, at random."""

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        from imblearn.over_sampling import RandomOverSampler

        traced = Descended.tracing(rows)
        return _drawn(RandomOverSampler, self._raised(labels), traced, labels, context)


class Smote(_Balancing):
    """Adds rows on the line from a rare row to one of its nearest `neighbours` in its class.

    imbalanced-learn's refuses missing values. Here distances are taken in the scaled view, and a
    category, or a number that either end lacks, comes from the nearer end.
    """

    def __init__(self, ratio: float = 1.0, neighbours: int = 5, corrects: bool = True) -> None:
        super().__init__(ratio, corrects)
        self.neighbours = whole(self, "neighbours", neighbours)

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        sizes, random = self._raised(labels), np.random.default_rng(context.seed)
        if not sizes:
            return rows, labels
        scaling = Scaling.fit(rows)
        pairs = []
        for code, size in sizes.items():
            own = np.flatnonzero(labels.y == code)
            nearest = self._nearest(scaling.apply(rows.take(own)))
            drawn = random.integers(nearest.size, size=size - len(own))
            pairs.append([own[drawn // nearest.shape[1]], own[nearest.ravel()[drawn]]])
        ends = np.hstack(pairs)
        near, far = np.where(random.random(ends.shape[1]) < 0.5, ends, ends[::-1])

        values = np.empty((len(rows) + len(near), len(rows.columns)), dtype=np.float32)
        values[: len(rows)] = rows.dense()
        is_number = np.array([not column.levels for column in rows.columns])
        for start in range(0, len(near), ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            first = values[near[chunk]]
            with np.errstate(over="ignore"):
                step = values[far[chunk]] - first
            step *= random.random((len(step), 1), dtype=np.float32) / 2
            step[~(np.isfinite(step) & is_number)] = 0
            np.add(first, step, out=values[len(rows) :][chunk])
        origins = np.concatenate([np.arange(len(rows)), near])
        parents = Descended.tracing(rows).parents
        parents = np.vstack([parents, np.column_stack([parents[near, 0], parents[far, 0]])])
        made = Descended(Matrix(values, rows.columns), np.arange(len(values)), parents=parents)
        return made, labels.take(origins)

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        """A class of one row has only itself."""
        from sklearn.neighbors import NearestNeighbors
        from threadpoolctl import threadpool_limits

        if len(points) == 1:
            return np.zeros((1, 1), dtype=np.int64)
        search = NearestNeighbors(n_neighbors=min(self.neighbours, len(points) - 1))
        with threadpool_limits(1, user_api="openmp"):
            return np.asarray(search.fit(points).kneighbors(return_distance=False))


def _counts(sampler: object, labels: Labels) -> dict[int, int]:
    if labels.task.kind == "regression":
        raise UserError(
            f"{type(sampler).__name__} balances classes, but this is a regression. Remove it."
        )
    return {code: int(count) for code, count in enumerate(np.bincount(labels.y)) if count}


def _drawn(
    kind: Any, sizes: dict[int, int], rows: View, labels: Labels, context: Context
) -> tuple[View, Labels]:
    """The library draws row numbers, so that no column is copied."""
    if not sizes:
        return rows, labels
    sampler = kind(sampling_strategy=sizes, random_state=context.seed)
    drawn = np.sort(sampler.fit_resample(np.arange(len(rows))[:, None], labels.y)[0][:, 0])
    return rows.take(drawn), labels.take(drawn)
