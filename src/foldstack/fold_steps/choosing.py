"""Checking a step's arguments, and reading the columns that they stand for."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from foldstack.core.matrix import Column, View
from foldstack.data.patterns import matches_column
from foldstack.errors import UserError, suggestion

Names = str | Sequence[str] | None
Kind = Literal["numbers", "categories", "all"]
# Up to one column in this many, picking each from the rows beats copying them all.
FEW = 8
CELLS_PER_COPY = 50_000


def chosen(rows: View, names: Names, kind: Kind, strict: bool = True) -> list[Column]:
    """The columns that names and patterns fit; by default, all of the kind.

    A pattern takes only columns of the kind. A category named in full is refused where numbers
    are needed, if `strict`. A name that is absent was excluded or constant: the plan checked it.
    """
    usual = [c for c in rows.columns if kind == "all" or bool(c.levels) == (kind == "categories")]
    if names is None:
        return usual
    found: list[Column] = []
    for name in [names] if isinstance(names, str) else map(str, names):
        if name in rows:
            column = rows.columns[rows.position[name]]
            if strict and kind == "numbers" and column.levels:
                raise UserError(
                    f"A fold step needs numbers, but {name} is a category. "
                    "Take it out of the step's columns, or encode it in an earlier step."
                )
            found.append(column)
        else:
            found += [
                column for column in usual if matches_column([name], column.name, column.source)
            ]
    return list(dict.fromkeys(found))


def one_of(step: object, key: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        hint = suggestion(str(value), choices)
        raise UserError(f"{type(step).__name__} has no {key} {value}. {hint}")
    return value


def positive(step: object, key: str, value: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= most:
        limit = f" and at most {most}" if most < math.inf else ""
        raise UserError(f"{type(step).__name__}'s {key} must be above 0{limit}, not {value}.")
    return value


def whole(step: object, key: str, value: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UserError(
            f"{type(step).__name__}'s {key} must be a whole number from {least}, not {value}."
        )
    return value


def count_or_share(step: object, key: str, value: float) -> float:
    is_share = isinstance(value, float) and value < 1
    return positive(step, key, value) if is_share else whole(step, key, value)  # type: ignore[arg-type]


def by_column(rows: View, names: Sequence[str]) -> np.ndarray:
    """A new array of columns by rows, in which each column's values lie together."""
    values = np.empty((len(names), len(rows)), dtype=np.float32)
    if len(names) * FEW < len(rows.columns):
        for index, name in enumerate(names):
            values[index] = rows[name]
        return values
    dense, positions = rows.dense(), [rows.position[name] for name in names]
    size = CELLS_PER_COPY // len(rows.columns) + 16
    for start in range(0, len(rows), size):
        values[:, start : start + size] = dense[start : start + size].T[positions]
    return values


def names_of(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns]
