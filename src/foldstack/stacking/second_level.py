"""A booster over the models' predictions, for where the best mix depends on the row."""

from dataclasses import replace

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.learners.contract import Job
from foldstack.learners.lightgbm import LightGBM
from foldstack.stacking.combiners import MetaLearner

INNER_PARTS = 5


class SecondLevel(MetaLearner):
    """The mean of the meta-learner and a small booster on the models that it gave weight to."""

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        linear, _ = super().fit(job)
        task = job.labels.task
        rows = _weighted_inputs(job.rows, linear, task)
        params: dict[str, object] = {"num_leaves": 8, "extra_trees": True, "learning_rate": 0.05}
        if task.outputs == 1 and task.loss != "l1":
            # For the reason that weights are never negative. LightGBM cannot under an L1 loss.
            params["monotone_constraints"] = [1] * len(rows.columns)
        learner = LightGBM(params)
        aside = job.labels.partition(INNER_PARTS, job.context.seed) == 0
        kept, watched = (
            (rows.take(some), job.labels.take(some))
            for some in map(np.flatnonzero, (~aside, aside))
        )
        _, curve = learner.fit(Job(*kept, job.context, watched=watched))
        model, _ = learner.fit(replace(job, rows=rows, rounds=int(np.argmin(curve or [0])) + 1))
        return {**linear, **learner.save(model)}, []

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        learner, inputs = LightGBM(), _weighted_inputs(rows, model, task)
        boosted = learner.predict(learner.load(model), inputs, task, threads)
        return (super().predict(model, rows, task, threads) + boosted) / 2


def _weighted_inputs(rows: View, linear: Artifacts, task: Task) -> View:
    """A model with no weight is not run for a new file, so it is blanked here."""
    values = task.scaled(rows.dense()).astype(np.float32) * np.repeat(
        np.array(linear["weights"]) > 0, task.outputs
    )
    return View.of(Matrix(values, tuple(Column(column.name, "") for column in rows.columns)))
