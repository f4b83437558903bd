"""A small LightGBM, for code that needs a quick model rather than the best one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.learners.contract import Context, Job
from foldstack.learners.lightgbm import LightGBM

EVAL_FOLDS = 5


@dataclass(frozen=True)
class SmallBooster:
    """A fitted LightGBM with its task. `params` override the LightGBM learner's defaults."""

    model: Any
    task: Task

    @classmethod
    def fit_rounds(
        cls, rows: View, labels: Labels, context: Context, rounds: int, **params: object
    ) -> "SmallBooster":
        """Fit exactly `rounds` rounds, with defaults that suit this many rows."""
        job = Job(rows, labels, replace(context, rows=len(rows), hurry=1), rounds)
        return cls(LightGBM(params).fit(job)[0], labels.task)

    @classmethod
    def fit_with_early_stopping(
        cls, rows: View, labels: Labels, context: Context, **params: object
    ) -> "SmallBooster":
        """Choose the rounds on one inner fold, and then fit all the rows."""
        learner, is_eval = LightGBM(params), labels.partition(EVAL_FOLDS, context.seed) == 0
        train, held_out = np.flatnonzero(~is_eval), np.flatnonzero(is_eval)
        eval_set = rows.take(held_out), labels.take(held_out)
        _, curve = learner.fit(Job(rows.take(train), labels.take(train), context, None, eval_set))
        model, _ = learner.fit(Job(rows, labels, context, int(np.argmin(curve or [0])) + 1))
        return cls(model, labels.task)

    @classmethod
    def from_bytes(cls, text: bytes, task: Task) -> "SmallBooster":
        """Load a booster that is only to predict."""
        return cls(LightGBM().load_to_predict({"model.txt": text}), task)

    def to_bytes(self) -> bytes:
        return bytes(LightGBM().save(self.model)["model.txt"])

    @property
    def gains(self) -> np.ndarray:
        """Each column's total gain."""
        return LightGBM().importance(self.model, self.model.num_feature())

    def predict(self, rows: View, threads: int) -> np.ndarray:
        return LightGBM().predict(self.model, rows, self.task, threads)
