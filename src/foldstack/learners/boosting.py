"""Defaults that the three boosters share."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.learners.contract import Curve, Job, RoundLearner, Shape

RATE_NAMES = ("learning_rate", "eta", "shrinkage_rate")
ROUNDS_NAMES = (
    "n_estimators", "num_boost_round", "iterations", "num_iterations", "num_iteration", "n_iter",
    "num_trees", "num_tree", "num_rounds", "num_round", "nrounds", "max_iter",
)  # fmt: skip
PATIENCE_NAMES = (
    "early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change",
    "od_wait",
)  # fmt: skip
# Binning may use up a short time limit, and these few rounds cost less than it did.
MIN_ROUNDS, MAX_ROUNDS = 20, 10_000
ABSOLUTE_OBJECTIVES = r"l1|mae|mape|absolute|quantile"
BASE_RATE, MAX_RATE = 0.03, 0.35
# With more levels than both of these allow, categorical splits mostly fit noise. Such a column is
# split by how common its level is, and target encoding carries the rest.
MAX_NATIVE_LEVELS, ROWS_PER_NATIVE_LEVEL = 32, 600


def choose_patience(rate: float) -> int:
    return max(10, min(300, round(2 / rate)))


def choose_column_share(width: int) -> float:
    """Give each tree fewer of a wide table's columns, since they repeat each other."""
    return round(min(0.8, max(0.1, 2.5 / math.sqrt(width))), 2)


def is_shallow(shape: Shape) -> bool:
    """Use shallow trees for a binary target with under 100,000 minority rows."""
    if shape.task.is_ranking:
        return shape.rows < 2_000_000
    return shape.task.kind == "binary" and shape.rows * shape.balance < 200_000


def find_native_categories(rows: View) -> list[int]:
    limit = max(MAX_NATIVE_LEVELS, len(rows.matrix) // ROWS_PER_NATIVE_LEVEL)
    return [index for index, column in enumerate(rows.columns) if 2 < column.levels <= limit]


def start_curve(job: Job, patience: int, min_delta: float = 0) -> Curve:
    """Start a curve that never stalls if the patience is 0 or less, as in the libraries."""
    rounds = patience if patience > 0 else math.inf
    return Curve(rounds, job.context, min_delta=min_delta, min_rounds=MIN_ROUNDS)


def weigh_classes(labels: Labels, class_weights: Sequence[float]) -> Labels:
    """Weigh an eval set's classes as a library weighs those that it trains on.

    Otherwise the loss rises from the first round, as the model learns the weighted shares.
    """
    if all(weight == 1 for weight in class_weights):
        return labels
    weight = np.asarray(class_weights, dtype=np.float64)[labels.y]
    return replace(labels, weight=weight if labels.weight is None else weight * labels.weight)


class Booster(RoundLearner):
    """A gradient booster. No sweep searches its rate, as the slowest would win by a hair."""

    def add_constraints(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        """Under an absolute error each leaf is fitted again afterwards, with no constraint."""
        given = self.params.get("monotone_constraints", {})
        objective = str(self.params.get("objective") or self.params.get("loss_function"))
        is_absolute = task.has_absolute_loss or re.search(ABSOLUTE_OBJECTIVES, objective.lower())
        if is_absolute or not isinstance(given, Mapping):
            return None
        return {"monotone_constraints": {**given, **signs}}

    @property
    def round_factor(self) -> float:
        """How many times as many rounds as a plain booster this one needs for the same fit."""
        return 1

    def choose_rate(self, shape: Shape) -> float:
        """Raise the rate for many rows or classes, where small steps are slow and gain little.

        A hurry raises it further, but a rate that the user gave is never changed.
        """
        if given := self._find_param(RATE_NAMES):
            return float(given)
        size = min(2.5, max(1, (shape.rows / 20_000) ** 0.3)) * shape.task.outputs**0.6
        rate = round(min(BASE_RATE * self.round_factor * size, 0.2), 3)
        return float(rate if shape.hurry == 1 else max(rate, min(rate * shape.hurry, MAX_RATE)))

    def estimate_rounds(self, shape: Shape) -> float:
        rate = self.choose_rate(shape)
        rounds = shape.path * self.round_factor / rate + choose_patience(rate)
        return float(min(rounds, self._find_param(ROUNDS_NAMES) or MAX_ROUNDS))

    def measure_path(self, shape: Shape, rounds: float) -> float:
        return rounds * self.choose_rate(shape) / self.round_factor

    def stretched(self, rounds: int, factor: float) -> int:
        """Keep all the rounds that the user gave if early stopping is off."""
        given, patience = self._find_param(ROUNDS_NAMES), self._find_param(PATIENCE_NAMES)
        if given and patience is not None and patience <= 0:
            return int(given)
        return min(round(rounds * factor), int(given or MAX_ROUNDS))

    def _find_param(self, names: tuple[str, ...]) -> Any:
        """Return the value of the last spelling given, which is the one that a fit uses."""
        return next((self.params[name] for name in reversed(self.params) if name in names), None)


def name_features(rows: View) -> list[str]:
    """Return the columns' names, distinct and without the signs that any library refuses."""
    names: dict[str, None] = {}
    for column in rows.columns:
        name = re.sub(r'[\s\x00-\x1f",:<=\[\]{}\\]', "_", column.name)
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
