"""Random columns for the stand-in tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Draws:
    """A source of random columns, each of `size` rows."""

    rng: np.random.Generator
    size: int

    def normal(self, centre: Any = 0.0, spread: float = 1.0) -> np.ndarray:
        return self.rng.normal(centre, spread, self.size)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        return self.rng.uniform(low, high, self.size)

    def between(self, low: Any, high: Any) -> np.ndarray:
        """Draw whole numbers, both ends included."""
        return self.rng.integers(low, high, self.size, endpoint=True)

    def chance(self, probability: Any) -> np.ndarray:
        return self.uniform() < probability

    def flag(self, probability: Any) -> np.ndarray:
        return self.chance(probability).astype(np.int64)

    def count(self, mean: Any) -> np.ndarray:
        return self.rng.poisson(mean, self.size)

    def amount(self, median: Any, spread: float, step: float = 4.5) -> np.ndarray:
        """Draw skewed sums of money. Most of Home Credit's are multiples of 4.5."""
        return np.ceil(median * np.exp(self.normal(spread=spread)) / step) * step

    def level(self, weights: Mapping[Any, float]) -> pl.Series:
        shares = np.array(list(weights.values())) / sum(weights.values())
        return pl.Series(list(weights)).gather(self.rng.choice(len(shares), self.size, p=shares))

    def sometimes(self, probability: float, values: Any) -> pl.Expr:
        return pick(self.chance(probability), values)

    def children(self, counts: np.ndarray) -> tuple["Draws", np.ndarray, np.ndarray]:
        """Return the draws for `counts` children of each row, and each child's parent and place."""
        parent = np.repeat(np.arange(self.size), counts)
        place = np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]
        return Draws(self.rng, len(parent)), parent, place

    def records(self, share: float, mean: float) -> np.ndarray:
        """Draw long-tailed row counts, averaging `mean` for the `share` of rows that have any."""
        return self.chance(share) * (1 + self.rng.negative_binomial(2, 2 / (mean + 1), self.size))


def make_table(**columns: Any) -> pl.DataFrame:
    """Call `pl.select`, whose overloads fail to type-check when columns come from a dict."""
    return pl.select(**columns)


def pick(condition: np.ndarray, values: Any, otherwise: Any = None) -> pl.Expr:
    """Take `values` where the condition holds, and `otherwise` elsewhere."""
    then, other = (v if isinstance(v, pl.Expr) else pl.lit(v) for v in (values, otherwise))
    return pl.when(pl.lit(condition)).then(then).otherwise(other)


def logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))
