"""Samplers for rare classes, which change a fit's training rows and never those it predicts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, Matrix, View
from foldstack.errors import UserError, suggest
from foldstack.fold_steps.checks import check_integer, check_positive
from foldstack.learners.contract import Context
from foldstack.learners.lineage import ResampledView
from foldstack.learners.scaled_view import Scaling


class ClassWeights:
    """Row `weights` by class, 1 for a class left out, or by default equal totals for all."""

    def __init__(self, weights: Mapping[Any, float] | None = None, corrects: bool = True) -> None:
        if not isinstance(weights, Mapping | None):
            raise UserError(
                "ClassWeights' weights map classes to numbers, as in {1: 10}. "
                "Leave them out to balance the classes."
            )
        given = (weights or {}).items()
        self.weights = {str(name): check_positive(self, "weight", value) for name, value in given}
        self.corrects = corrects

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        classes = labels.task.classes
        _count_classes(self, labels)
        if unknown := self.weights.keys() - set(classes):
            hint = suggest(min(unknown), classes)
            raise UserError(f"ClassWeights names {min(unknown)}, which is no class. {hint}")
        if self.weights:
            by_class = np.array([self.weights.get(name, 1.0) for name in classes])
        else:
            totals = np.bincount(labels.y, labels.weight)
            by_class = 1 / np.where(totals > 0, totals, 1)
        weight = by_class[labels.y] * (1 if labels.weight is None else labels.weight)
        return rows, replace(labels, weight=weight / weight.mean())


class _Balancing:
    """A sampler that leaves each class with at least `ratio` times the rows of the largest."""

    def __init__(self, ratio: float = 1.0, corrects: bool = True) -> None:
        self.ratio, self.corrects = check_positive(self, "ratio", ratio, maximum=1), corrects

    def _choose_sizes(self, labels: Labels) -> dict[int, int]:
        """Return the new size of each class that is too small."""
        counts = _count_classes(self, labels)
        size = round(max(counts.values()) * self.ratio)
        return {code: size for code, count in counts.items() if count < size}


class UnderSample(_Balancing):
    """A sampler that leaves out random rows of the common classes."""

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        from imblearn.under_sampling import RandomUnderSampler

        counts = _count_classes(self, labels)
        limit = round(min(counts.values()) / self.ratio)
        sizes = {code: limit for code, count in counts.items() if count > limit}
        return _draw_rows(RandomUnderSampler, sizes, rows, labels, context)


class OverSample(_Balancing):
    """A sampler that repeats random rows of the rare classes."""

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        from imblearn.over_sampling import RandomOverSampler

        traced = ResampledView.trace(rows)
        return _draw_rows(RandomOverSampler, self._choose_sizes(labels), traced, labels, context)


class Smote(_Balancing):
    """A sampler that adds rows between a rare row and one of its `neighbours` in its class.

    imbalanced-learn's refuses missing values. Here distances are taken in the scaled view, and a
    category, or a number that either end lacks, comes from the nearer end.
    """

    def __init__(self, ratio: float = 1.0, neighbours: int = 5, corrects: bool = True) -> None:
        super().__init__(ratio, corrects)
        self.neighbours = check_integer(self, "neighbours", neighbours)

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        sizes, random = self._choose_sizes(labels), np.random.default_rng(context.seed)
        if not sizes:
            return rows, labels
        scaling = Scaling.fit(rows)
        pairs = []
        for code, size in sizes.items():
            members = np.flatnonzero(labels.y == code)
            nearest = self._find_nearest(scaling.apply(rows.take(members)))
            drawn = random.integers(nearest.size, size=size - len(members))
            pairs.append([members[drawn // nearest.shape[1]], members[nearest.ravel()[drawn]]])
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
        parents = ResampledView.trace(rows).parents
        parents = np.vstack([parents, np.column_stack([parents[near, 0], parents[far, 0]])])
        enlarged = Matrix(values, rows.columns)
        return ResampledView(enlarged, np.arange(len(values)), parents=parents), labels.take(
            origins
        )

    def _find_nearest(self, points: np.ndarray) -> np.ndarray:
        """Return each point's nearest neighbours, or the point itself if it is alone."""
        from sklearn.neighbors import NearestNeighbors
        from threadpoolctl import threadpool_limits

        if len(points) == 1:
            return np.zeros((1, 1), dtype=np.int64)
        search = NearestNeighbors(n_neighbors=min(self.neighbours, len(points) - 1))
        with threadpool_limits(1, user_api="openmp"):
            return np.asarray(search.fit(points).kneighbors(return_distance=False))


def _count_classes(sampler: object, labels: Labels) -> dict[int, int]:
    if labels.task.kind == "regression":
        raise UserError(
            f"{type(sampler).__name__} balances classes, but this is a regression. Remove it."
        )
    return {code: int(count) for code, count in enumerate(np.bincount(labels.y)) if count}


def _draw_rows(
    kind: Any, sizes: dict[int, int], rows: View, labels: Labels, context: Context
) -> tuple[View, Labels]:
    """Let an imbalanced-learn sampler draw row numbers, so that no column is copied."""
    if not sizes:
        return rows, labels
    sampler = kind(sampling_strategy=sizes, random_state=context.seed)
    drawn = np.sort(sampler.fit_resample(np.arange(len(rows))[:, None], labels.y)[0][:, 0])
    return rows.take(drawn), labels.take(drawn)
