"""Defaults that the three boosters share."""

import math
from collections.abc import Mapping
from typing import Any

from foldstack.core.matrix import View
from foldstack.learners.contract import Shape

RATE_NAMES = ("learning_rate", "eta", "shrinkage_rate")
ROUNDS_NAMES = (
    "n_estimators", "num_boost_round", "iterations", "num_iterations", "num_iteration", "n_iter",
    "num_trees", "num_tree", "num_rounds", "num_round", "nrounds", "max_iter",
)  # fmt: skip
MOST_ROUNDS = 10_000
USUAL_RATE, FASTEST_RATE = 0.03, 0.35
# Beyond both, a tree that picks freely among levels mostly fits noise. Such a column is split by
# how common its level is, and target encoding carries the rest.
MOST_NATIVE_LEVELS, ROWS_PER_NATIVE_LEVEL = 32, 600


def patience(rate: float) -> int:
    return max(10, min(300, round(2 / rate)))


def column_share(width: int) -> float:
    """Wide tables repeat themselves, so each tree needs few of their columns."""
    return round(min(0.8, max(0.1, 2.5 / math.sqrt(width))), 2)


def is_shallow(shape: Shape) -> bool:
    """A yes or no says little, so it takes many of the rarer answer before deep trees pay."""
    if shape.task.ranks:
        return shape.rows < 2_000_000
    return shape.task.kind == "binary" and shape.rows * shape.balance < 200_000


def native_categories(rows: View) -> list[int]:
    most = max(MOST_NATIVE_LEVELS, len(rows.matrix) // ROWS_PER_NATIVE_LEVEL)
    return [index for index, column in enumerate(rows.columns) if 2 < column.levels <= most]


class Booster:
    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = {name: value for name, value in (params or {}).items() if value is not None}

    @property
    def drag(self) -> float:
        """How many times as far as a plain booster this one must go, for the same fit."""
        return 1

    def rate(self, shape: Shape) -> float:
        """Large tables and many classes are slow, and gain little from small steps."""
        size = min(2.5, max(1, (shape.rows / 20_000) ** 0.3)) * shape.task.outputs**0.6
        usual = min(USUAL_RATE * self.drag * size, 0.2)
        rate = self._given(RATE_NAMES) or round(usual, 3)
        return float(rate if shape.hurry == 1 else max(rate, min(rate * shape.hurry, FASTEST_RATE)))

    def expected_rounds(self, shape: Shape) -> float:
        return shape.path * self.drag / self.rate(shape) + patience(self.rate(shape))

    def path(self, shape: Shape, rounds: float) -> float:
        return rounds * self.rate(shape) / self.drag

    def stretched(self, rounds: int, factor: float) -> int:
        return min(round(rounds * factor), int(self._given(ROUNDS_NAMES) or MOST_ROUNDS))

    def _given(self, names: tuple[str, ...]) -> Any:
        return next((self.params[name] for name in names if name in self.params), None)
