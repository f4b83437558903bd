"""Single digits of numbers, which can tell how a value was rounded or made."""

from collections.abc import Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context

# The matrix has about seven digits, of which the last cannot be trusted.
MAX_VALUE = 1e6


class Digits:
    """Features from `digits` of [column, place], where 0 is the units and -1 the first decimal."""

    def __init__(self, digits: Sequence[tuple[str, int]]) -> None:
        self.digits = digits

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        return {}, self.transform(rows, {}, context)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return {
            f"digit_{10.0**place:g}_of_{name}": read_digit(rows, name, place)
            for name, place in self.digits
            if name in rows
        }


def read_digit(rows: View, name: str, place: int) -> np.ndarray:
    values = np.abs(rows[name].astype(np.float64) + rows.get_column(name).offset) / 10.0**place
    # In single precision, 0.7 is stored as 0.69999999.
    return np.where(values < MAX_VALUE, np.floor(values * (1 + 1.2e-7)) % 10, np.nan)
