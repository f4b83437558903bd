"""The base of the steps that learn from each column separately."""

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.fold_steps.column_names import Names, match_columns
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context


class Columnwise:
    """A step that fits and transforms column by column, and drops its inputs if it `replaces`."""

    takes_patterns = True
    reshapes = True
    replaces = True
    columns: Names = None

    def choose_columns(self, rows: View) -> list[str]:
        return match_columns(rows, self.columns, "numbers")

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        raise NotImplementedError

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        names = self.choose_columns(rows)
        all_learned: list[np.ndarray] = []
        features: Features = {}
        for column, values in zip(
            map(rows.get_column, names), rows.read_columns(names), strict=True
        ):
            all_learned.append(self.fit_column(column, values))
            features |= self.transform_column(column, values, all_learned[-1])
        state = {
            "names": names,
            "learned": np.concatenate([np.empty(0), *all_learned]),
            "sizes": [len(learned) for learned in all_learned],
            "dropped": names if self.replaces else [],
        }
        return state, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        names, all_learned = state["names"], np.split(state["learned"], np.cumsum(state["sizes"]))
        features: Features = {}
        for name, values, learned in zip(
            names, rows.read_columns(names), all_learned, strict=False
        ):
            features |= self.transform_column(rows.get_column(name), values, learned)
        return features
