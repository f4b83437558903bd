"""A model of single child rows, such as earlier loans, summarised for the row that owns them."""

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, by_owner
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners.contract import Context

MODELS = 3
FEWEST_ROWS = 300
MANY_ROWS, MOST_ROWS = 50_000, 300_000
# Small and fixed: the label is a noisy guide to any one child row. Many rows bear longer steps,
# which cost nothing, whereas each further tree must be walked for every child row.
ROUNDS, RATE, RATE_FOR_MANY = 40, 0.08, 0.2
TREES = {"num_leaves": 12, "min_data_in_leaf": 100, "max_bin": 63}


class RowModel:
    """Each row of `details` takes its owner's label. The inner parts divide owners, never their
    rows, so no row is scored by a model that saw another row of the same owner.
    """

    def __init__(self, details: str) -> None:
        self.details = details

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        if self.details not in rows.matrix.details:
            return {}, {}
        children, owner = rows.details(self.details)
        part = labels.partition(MODELS, context.seed)[owner]
        if not children.columns or np.bincount(part, minlength=MODELS).min() < FEWEST_ROWS // 3:
            return {}, {}
        task = labels.task
        state: dict[str, object] = {"kind": task.kind, "classes": task.classes}
        scores = np.empty((len(children), task.outputs))
        for number in range(MODELS):
            others = np.flatnonzero(part != number)
            others = others[:: len(others) // MOST_ROWS + 1]
            rate = RATE_FOR_MANY if len(others) > MANY_ROWS else RATE
            train = children.take(others), labels.take(owner[others])
            booster = SmallBooster.fit(*train, context, ROUNDS, **TREES, learning_rate=rate)
            own = np.flatnonzero(part == number)
            scores[own] = booster.predict(children.take(own), context.threads)
            state[f"model_{number}.txt"] = booster.to_bytes()
        return state, self._summaries(scores, owner, len(rows), task)

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        children, owner = rows.details(self.details)
        task = Task(state["kind"], tuple(state["classes"]))
        scores = np.zeros((len(children), task.outputs))
        for number in range(MODELS if len(children) else 0):
            booster = SmallBooster.from_bytes(state[f"model_{number}.txt"], task)
            scores += booster.predict(children, context.threads) / MODELS
        return self._summaries(scores, owner, len(rows), task)

    def _summaries(self, scores: np.ndarray, owner: np.ndarray, size: int, task: Task) -> Features:
        suffixes = [f"_{name}" for name in task.classes] if task.outputs > 1 else [""]
        names = [f"{self.details}_score{suffix}" for suffix in suffixes]
        return by_owner(dict(zip(names, scores.T, strict=True)), owner, size)
