"""What a card is fitted on and applied to: features as arrays, and goods and bads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, View
from foldstack.errors import UserError
from foldstack.features.numbers import as_float, to_array

Kind = Literal["number", "category", "flag"]


@dataclass(frozen=True)
class Feature:
    """A column whose `stored` values are numbers less `offset`, positions in `levels`, or NaN.

    A feature of some of the `rows` shares its parent's array, so that a fold copies nothing.
    """

    name: str
    stored: np.ndarray
    kind: Kind = "number"
    levels: Sequence[str] = ()
    offset: float = 0.0
    rows: np.ndarray | None = None
    is_rounded: bool = False

    def values(self) -> np.ndarray:
        """Return float64, since NumPy would compare float32 values with a cut rounded to match."""
        values = np.asarray(self.stored if self.rows is None else self.stored[self.rows], float)
        return values + self.offset if self.offset else values

    def sort_values(self) -> np.ndarray:
        """Return the values that are not missing, in ascending order."""
        ordered = np.sort(self.values())
        return ordered[: np.searchsorted(ordered, np.nan)]

    def round_as_stored(self, numbers: tuple[float, ...]) -> tuple[float, ...]:
        """Round the user's numbers as the values were rounded: in float32, 0.7 is under 0.7."""
        if not self.is_rounded:
            return numbers
        narrow = (np.array(numbers) - self.offset).astype(np.float32)
        return tuple((narrow.astype(float) + self.offset).tolist())

    def gather(self) -> "Feature":
        """Return the feature with an array of its own, which is quicker to read several times."""
        return (
            self if self.rows is None else replace(self, stored=self.stored[self.rows], rows=None)
        )

    def take(self, rows: np.ndarray) -> "Feature":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])


def read_series(column: pl.Series, flag: Sequence[str] = ()) -> Feature:
    """Read a column, where `flag` is how the user's file spells the 0 and 1 of truth values."""
    if column.dtype != pl.String:
        numbers = to_array(as_float(column))
        return Feature(column.name, numbers, "flag" if flag else "number", tuple(flag))
    levels = column.drop_nulls().unique().sort()
    codes = column.cast(pl.Enum(levels)).to_physical().cast(pl.Float64)
    return Feature(column.name, codes.to_numpy(), "category", levels.to_list())


def read_cells(name: str, cells: Sequence[Any], kind: Kind, flag: Sequence[str]) -> Feature:
    """Read a few typed values as `read_series` does, where None is missing."""
    if kind != "category":
        return Feature(name, np.array(cells, dtype=float), kind, tuple(flag))
    codes = [np.nan if cell is None else place for place, cell in enumerate(cells)]
    return Feature(name, np.array(codes, dtype=float), kind, cells)


def read_view(rows: View, columns: Sequence[Column]) -> list[Feature]:
    """Read columns of the matrix, naming each level by its code, which is all that it holds."""
    return [
        Feature(c.name, rows[c.name], "category", [str(code) for code in range(c.levels + 1)])
        if c.levels
        else Feature(c.name, rows[c.name], offset=c.offset, is_rounded=True)
        for c in columns
    ]


def check_binary(task: Task, what: str) -> None:
    if task.kind != "binary":
        problem = f"has {len(task.classes)} classes" if task.classes else "is an amount"
        raise UserError(
            f"{what} needs a target with two classes, good and bad, but this one {problem}. "
            "Set target to a column with two values."
        )


@dataclass(frozen=True)
class Outcomes:
    """Each row's class, 1 for `bad`, and weights with a mean of 1, so that sums count rows.

    `period` numbers each row's period, if there are any.
    """

    bad: np.ndarray
    weight: np.ndarray | None = None
    period: np.ndarray | None = None

    @classmethod
    def of(cls, labels: Labels, period: np.ndarray | None = None) -> "Outcomes":
        weight = labels.prepare_for_learner(labels.task).weight
        return cls(labels.y.astype(np.uint8), weight, period)

    def __len__(self) -> int:
        return len(self.bad)

    @property
    def efficiency(self) -> float:
        """The share of the rows that uneven weights leave as evidence, by Kish's formula."""
        weight = self.weight
        return 1.0 if weight is None else float(weight.mean() ** 2 / np.mean(weight**2))

    @cached_property
    def by_class(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.bad == code) for code in (0, 1)]

    def counts(self, codes: np.ndarray, size: int) -> np.ndarray:
        """Return the goods and bads of each code."""
        cells = codes.astype(np.intp) * 2 + self.bad
        return np.bincount(cells, self.weight, 2 * size).reshape(size, 2).astype(float)

    def count_between(self, values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Return the goods and bads of each range, by a histogram, which beats a search by row."""
        edges, weight = np.r_[-np.inf, cuts, np.inf], self.weight
        counts = [
            np.histogram(values[rows], edges, weights=None if weight is None else weight[rows])[0]
            for rows in self.by_class
        ]
        return np.column_stack(counts).astype(float)
