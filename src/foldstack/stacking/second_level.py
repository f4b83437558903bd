"""A booster over the models' predictions, for where the best mix depends on the row."""

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners.contract import Job
from foldstack.learners.lightgbm import LightGBM
from foldstack.stacking.combiners import MetaLearner


class SecondLevel(MetaLearner):
    """The mean of the meta-learner and a small booster on the models that it gave weight to."""

    libraries = LightGBM.libraries

    def fit_combiner(self, job: Job) -> Artifacts:
        linear = super().fit_combiner(job)
        task = job.labels.task
        rows = _blank_unweighted(job.rows, linear, task)
        params: dict[str, object] = {"num_leaves": 8, "extra_trees": True, "learning_rate": 0.05}
        if task.outputs == 1 and task.loss != "l1":
            # As with negative weights, falling splits would score on noise. L1 takes no constraint.
            params["monotone_constraints"] = [1] * len(rows.columns)
        booster = SmallBooster.fit_with_early_stopping(rows, job.labels, job.context, **params)
        return {**linear, "model.txt": booster.to_bytes()}

    def combine(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        booster = SmallBooster.from_bytes(model["model.txt"], task)
        boosted = booster.predict(_blank_unweighted(rows, model, task), threads)
        return (super().combine(model, rows, task, threads) + boosted) / 2


def _blank_unweighted(rows: View, linear: Artifacts, task: Task) -> View:
    """Blank the models with no weight, since they are not run for a new file."""
    has_weight = np.repeat(np.array(linear["weights"]) > 0, task.outputs)
    values = task.scale_target(rows.dense()).astype(np.float32) * has_weight
    return View.of(Matrix(values, tuple(Column(column.name, "") for column in rows.columns)))
