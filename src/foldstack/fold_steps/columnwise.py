"""What is common to the steps that learn from each column on its own."""

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.fold_steps.choosing import Names, by_column, chosen, names_of
from foldstack.fold_steps.contract import Features
from foldstack.learners.contract import Context


class Columnwise:
    """A step says what it `learned` from a column, and what is `made` of the column with that.

    With `replaces`, the columns that it read are dropped.
    """

    takes_patterns = True
    reshapes = True
    replaces = True
    columns: Names = None

    def targets(self, rows: View) -> list[Column]:
        return chosen(rows, self.columns, "numbers")

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        raise NotImplementedError

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        columns = self.targets(rows)
        names = names_of(columns)
        all_learned: list[np.ndarray] = []
        features: Features = {}
        for column, values in zip(columns, by_column(rows, names), strict=True):
            all_learned.append(self.learned(column, values))
            features |= self.made(column, values, all_learned[-1])
        state = {
            "names": names,
            "learned": np.concatenate([np.empty(0), *all_learned]),
            "sizes": [len(learned) for learned in all_learned],
            "dropped": names if self.replaces else [],
        }
        return state, features

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        names, all_learned = state["names"], np.split(state["learned"], np.cumsum(state["sizes"]))
        features: Features = {}
        for name, values, learned in zip(names, by_column(rows, names), all_learned, strict=False):
            features |= self.made(rows.columns[rows.position[name]], values, learned)
        return features
