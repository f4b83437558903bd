"""Two steps that keep some columns from the steps between them, and give them back to the learner.

A feature that a step made from a monotone column could move either way with it.
"""

from collections.abc import Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context

# Steps need some column to work on, even if every real one is hidden.
PLACEHOLDER = "(no other column)"


class Hide:
    reshapes = True

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        state = {"dropped": self.columns, "is_empty": rows.position.keys() <= {*self.columns}}
        return state, self.transform(rows, state, context)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return {PLACEHOLDER: np.zeros(len(rows))} if state["is_empty"] else {}


class Restore:
    reshapes = True

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        state = {"dropped": [PLACEHOLDER] if PLACEHOLDER in rows else []}
        return state, self.transform(rows, state, context)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        whole = View(rows.matrix, rows.rows)
        return {name: whole[name] for name in self.columns}
