"""What is predicted: the task, and the labels of the training rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from foldstack.cache.store import digest
from foldstack.core import target_range
from foldstack.core.sampling import shuffle_rows

Kind = Literal["binary", "multiclass", "regression"]
Loss = Literal["logloss", "l2", "l1", "mape", "mspe", "cross_entropy"]
Scale = Literal["plain", "log", "rank"]

# Each loss of errors as shares of the target is a plain loss with weights of 1 / target ** power.
RELATIVE_LOSSES: dict[Loss, tuple[Loss, int]] = {"mape": ("l1", 1), "mspe": ("l2", 2)}
FAR_FROM_ZERO = 1e3
USUAL_SPREADS = (0.05, 1e7)


@dataclass(frozen=True)
class Task:
    """The kind of prediction, with the loss and the scale that it is trained on.

    `classes` are the labels as the training file spells them, in the order of their codes.
    A regression with classes is ordinal: it predicts a class's position. `offset` and `unit`
    bring a target that is too far from zero, or too small or large, into a booster's range.
    A task with `grades`, the utilities in rising order, ranks the rows of each group; a learner
    that cannot rank predicts the utility instead. Predictions are kept within `bounds`, and
    those nearer to 0 than `zero_below` become 0.

    The loss l1 aims at the `quantile`, so away from 0.5 it is the pinball loss. The log scale is
    log(1 + target / `log_unit`), and the rank scale interpolates the target's `percentiles`.
    A learner with a `margin` learns how far the target lies from that feature.
    """

    kind: Kind
    classes: tuple[str, ...] = ()
    loss: Loss = "logloss"
    scale: Scale = "plain"
    offset: float = 0.0
    unit: float = 1.0
    grades: tuple[float, ...] = ()
    bounds: tuple[float | None, float | None] = (None, None)
    quantile: float = 0.5
    log_unit: float = 1.0
    zero_below: float = 0.0
    percentiles: tuple[float, ...] = ()
    margin: str | None = None

    @property
    def predicts_probabilities(self) -> bool:
        """Whether raw scores are log odds, as they are for classes and for soft labels."""
        return self.kind != "regression" or self.loss == "cross_entropy"

    @property
    def has_relative_loss(self) -> bool:
        return self.loss in RELATIVE_LOSSES

    @property
    def has_absolute_loss(self) -> bool:
        return self.loss in ("l1", "mape")

    @property
    def is_pinball(self) -> bool:
        return self.loss == "l1" and self.quantile != 0.5

    @property
    def is_ranking(self) -> bool:
        return bool(self.grades)

    @property
    def pointwise(self) -> "Task":
        return replace(self, grades=())

    @property
    def dtype(self) -> type[np.floating]:
        """The type of the predictions."""
        return np.float64 if self.kind == "regression" else np.float32

    def fit_range(self, y: np.ndarray) -> "Task":
        """Return the task with the offset, unit, bounds and percentiles that these values need."""
        if self.loss == "cross_entropy":
            bounds = target_range.find_share_bounds(y)
            return replace(self, scale="plain", offset=0.0, unit=1.0, bounds=bounds)
        mean, spread = float(y.mean()), float(y.std())
        is_usual = USUAL_SPREADS[0] <= spread <= USUAL_SPREADS[1]
        return replace(
            self,
            offset=float(f"{mean:.12g}") if abs(mean) > FAR_FROM_ZERO * spread else 0.0,
            unit=1.0 if is_usual else 10.0 ** round(math.log10(spread)),
            bounds=target_range.find_bounds(y),
            percentiles=target_range.find_percentiles(y) if self.scale == "rank" else (),
        )

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.kind == "multiclass" else 1

    def scale_target(self, values: np.ndarray) -> np.ndarray:
        """Return target values on the scale that a learner sees."""
        if self.scale == "log":
            return np.log1p(np.maximum(values, 0) / self.log_unit)
        if self.scale == "rank":
            return np.interp(values, *target_range.tabulate_ranks(self.percentiles))
        return (values - self.offset) / self.unit if self.kind == "regression" else values

    def unscale_target(self, values: np.ndarray) -> np.ndarray:
        if self.kind != "regression":
            return values
        if self.scale == "log":
            values = np.expm1(np.maximum(values, 0)) * self.log_unit
        elif self.scale == "rank":
            values = np.interp(values, *target_range.tabulate_ranks(self.percentiles)[::-1])
        else:
            values = values * self.unit + self.offset
        if self.zero_below:
            values = np.where(np.abs(values) < self.zero_below, 0.0, values)
        return np.clip(values, *self.bounds) if self.bounds != (None, None) else values


@dataclass(frozen=True)
class Labels:
    """Each row's class code or target value, and any weight, group code and time."""

    task: Task
    y: np.ndarray
    weight: np.ndarray | None = None
    group: np.ndarray | None = None
    time: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def key(self) -> str:
        return digest(repr(self.task), self.y, self.weight, self.group, self.time)

    @cached_property
    def skew(self) -> float:
        """The skewness of an amount that is never negative, and otherwise 0."""
        if self.task.classes or self.y.min() < 0:
            return 0.0
        return float(np.mean(((self.y - self.y.mean()) / self.y.std()) ** 3))

    @cached_property
    def rarest_share(self) -> float:
        """The rarest class's share of the rows, or 1 in a regression."""
        is_amount = self.task.kind == "regression"
        return 1.0 if is_amount else float(np.bincount(self.y).min() / len(self))

    def take(self, rows: np.ndarray) -> "Labels":
        optional = (self.weight, self.group, self.time)
        return Labels(self.task, self.y[rows], *(v if v is None else v[rows] for v in optional))

    def prepare_for_learner(self, task: Task) -> "Labels":
        """Scale the labels, give the weights a mean of 1, and make a relative loss plain.

        On the plain scale that takes weights. An error of logarithms is relative as it is, and
        there the weights would starve the large values. A target of 0 has no relative error.
        """
        weight = self.weight
        if task.has_relative_loss:
            loss, power = RELATIVE_LOSSES[task.loss]
            if task.scale != "log" or not self.y.all():
                size = 1.0 if task.scale == "log" else np.abs(self.y) ** power
                weight = (1 if weight is None else weight) / np.where(self.y, size, np.inf)
            task = replace(task, loss=loss)
        if weight is not None:
            weight = weight / weight.mean() if weight.any() else None
        return replace(self, task=task, y=task.scale_target(self.y), weight=weight)

    def columns(self) -> np.ndarray:
        """Return rows by outputs of the values whose mean is a prediction."""
        if self.task.kind == "multiclass":
            return np.eye(self.task.outputs)[self.y]
        return self.y[:, None].astype(np.float64)

    def partition(self, folds: int, seed: int) -> np.ndarray:
        """Return each row's inner fold, keeping groups whole or else spreading classes evenly."""
        if self.group is not None:
            groups, codes = np.unique(self.group, return_inverse=True)
            return shuffle_rows(len(groups), seed)[codes] % folds
        order = shuffle_rows(len(self), seed, None if self.task.kind == "regression" else self.y)
        numbers = np.empty(len(self), dtype=np.int64)
        numbers[order] = np.arange(len(self)) % folds
        return numbers

    def sample(self, size: int, seed: int) -> np.ndarray:
        """Return up to `size` rows, with classes as nearly equal in number as they can be."""
        if self.task.kind == "regression" or len(self) <= size:
            return np.sort(shuffle_rows(len(self), seed)[:size])
        order, counts = shuffle_rows(len(self), seed, self.y), np.bincount(self.y)
        place_in_class = np.arange(len(self)) - np.repeat(np.cumsum(counts) - counts, counts)
        return np.sort(order[np.argsort(place_in_class, kind="stable")[:size]])

    def subsample(self, factor: float, seed: int) -> tuple[np.ndarray, "Labels"]:
        """Draw a sample `factor` times smaller, weighted so that the classes keep their shares."""
        if self.task.is_ranking:
            rows = np.flatnonzero(self.partition(100, seed) < 100 / factor)
        else:
            rows = self.sample(round(len(self) / factor), seed)
        subset = self.take(rows)
        if self.task.kind == "regression":
            return rows, subset
        weight = np.bincount(self.y)[subset.y] / np.bincount(subset.y)[subset.y]
        weight *= 1 if subset.weight is None else subset.weight
        return rows, replace(subset, weight=weight)
