"""A model of single child rows, such as earlier loans, summarised for the row that owns them."""

import numpy as np

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import Features, State, split_folds, summarise_by_owner
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners.contract import Context
from foldstack.learners.loaded_state import derive

MODELS = 3
MIN_ROWS_PER_FOLD = 100
MANY_ROWS, MAX_ROWS = 50_000, 300_000
# The model is small because the label is a noisy guide to any one child row. Many rows allow a
# higher learning rate, which is free, whereas each further tree costs time on every child row.
ROUNDS, RATE, RATE_FOR_MANY = 40, 0.08, 0.2
PARAMS = {"num_leaves": 12, "min_data_in_leaf": 100, "max_bin": 63}


class RowModel:
    """A booster in which each row of `details` has its owner's label.

    The inner folds divide owners, so no row is scored by a model that saw a row of the same owner.
    """

    def __init__(self, details: str) -> None:
        self.details = details

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        if self.details not in rows.matrix.details:
            return {}, {}
        children, owner = rows.details(self.details)
        fold = labels.partition(MODELS, context.seed)[owner]
        if not children.columns or np.bincount(fold, minlength=MODELS).min() < MIN_ROWS_PER_FOLD:
            return {}, {}
        task = labels.task
        state: dict[str, object] = {"kind": task.kind, "classes": task.classes}
        scores = np.empty((len(children), task.outputs))
        for number, (others, held) in enumerate(split_folds(fold)):
            others = others[:: len(others) // MAX_ROWS + 1]
            rate = RATE_FOR_MANY if len(others) > MANY_ROWS else RATE
            train, y = children.take(others), labels.take(owner[others])
            params = {**PARAMS, "learning_rate": rate}
            booster = SmallBooster.fit_rounds(train, y, context, ROUNDS, **params)
            scores[held] = booster.predict(children.take(held), context.threads)
            state[f"model_{number}.txt"] = booster.to_bytes()
        return state, self._summarise(scores, owner, len(rows), task)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        children, owner = rows.details(self.details)
        task = _read_task(state)
        scores = np.zeros((len(children), task.outputs))
        for booster in derive(state, _load_boosters) if len(children) else ():
            scores += booster.predict(children, context.threads) / MODELS
        return self._summarise(scores, owner, len(rows), task)

    def _summarise(self, scores: np.ndarray, owner: np.ndarray, size: int, task: Task) -> Features:
        names = [f"score_{name}" for name in task.classes] if task.outputs > 1 else ["score"]
        return summarise_by_owner(
            self.details, dict(zip(names, scores.T, strict=True)), owner, size
        )


def _read_task(state: State) -> Task:
    return Task(state["kind"], tuple(state["classes"]))


def _load_boosters(state: State) -> list[SmallBooster]:
    texts = (state[f"model_{number}.txt"] for number in range(MODELS))
    return [SmallBooster.from_bytes(text, _read_task(state)) for text in texts]
