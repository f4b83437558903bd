"""Defaults that the three boosters share."""

import math

from foldstack.matrix import View

MOST_ROUNDS = 10_000
# Beyond this, a tree that picks freely among levels mostly fits noise. Such a column is split by
# how common its level is, and target encoding carries the rest.
MOST_NATIVE_LEVELS = 32


def learning_rate(rows: int) -> float:
    """Large tables need many more rounds, and gain little from small steps."""
    return round(min(0.08, max(0.03, 0.03 * (rows / 20_000) ** 0.35)), 3)


def patience(rate: float) -> int:
    return max(20, min(300, round(2.5 / rate)))


def column_share(width: int) -> float:
    """Wide tables repeat themselves, so each tree needs few of their columns."""
    return round(min(0.8, max(0.1, 3 / math.sqrt(width))), 2)


def native_categories(rows: View) -> list[int]:
    return [i for i, column in enumerate(rows.columns) if 2 < column.levels <= MOST_NATIVE_LEVELS]


class Booster:
    def stretched(self, rounds: int, factor: float) -> int:
        return round(rounds * factor)
