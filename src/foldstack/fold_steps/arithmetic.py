"""Sums, differences, products and ratios of pairs of numbers, and statistics across a row."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.fold_steps.checks import check_choice
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context

CELLS_PER_CHUNK = 1_000_000
OPERATIONS = {"plus": np.add, "minus": np.subtract, "times": np.multiply, "over": np.divide}


class Arithmetic:
    """Features from `formulas` of [column, operation, column], such as [debt, over, income]."""

    def __init__(self, formulas: Sequence[Sequence[str]]) -> None:
        for formula in formulas:
            if isinstance(formula, str) or len(formula) != 3:
                raise UserError(f"Write the formula {formula} as [column, operation, column].")
            check_choice(self, "operation", formula[1], list(OPERATIONS))
        self.formulas = formulas

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        state = {"adds_offsets": True}  # A step that was saved in format 1 does not.
        return state, self.transform(rows, state, context)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        @cache
        def read(name: str) -> np.ndarray:
            offset = rows.get_column(name).offset if state.get("adds_offsets") else 0
            return rows[name].astype(float) + offset if offset else rows[name]

        with np.errstate(all="ignore"):
            return {
                f"{first}_{operation}_{second}": OPERATIONS[operation](read(first), read(second))
                for first, operation, second in self.formulas
                if first in rows and second in rows
            }


class RowStatistics:
    """Statistics across a row's numbers, which help where the columns are counts of one kind."""

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        return {}, self.transform(rows, {}, context)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        size = CELLS_PER_CHUNK // max(len(rows.columns), 1) + 1
        starts = range(0, max(len(rows), 1), size)
        chunks = [self._summarise(rows.take(slice(start, start + size))) for start in starts]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def _summarise(self, rows: View) -> Features:
        values = rows.dense()
        missing = np.isnan(values).sum(axis=1)
        numbers = values[:, [not column.levels for column in rows.columns]]
        numbers = np.ascontiguousarray(np.nan_to_num(numbers, copy=False))
        if numbers.shape[1] < 2:
            return {"row_missing": missing}
        with np.errstate(over="ignore", invalid="ignore"):
            return {
                "row_missing": missing,
                "row_zeros": (numbers == 0).sum(axis=1),
                "row_sum": numbers.sum(axis=1),
                "row_max": numbers.max(axis=1),
                "row_deviation": numbers.std(axis=1),
            }
