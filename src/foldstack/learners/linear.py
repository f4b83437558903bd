"""L2-regularised logistic or linear regression.

Its rounds are a path of weaker and weaker penalties, so the other folds choose the penalty just as
they choose a booster's number of trees.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import ROWS_PER_COPY, View
from foldstack.errors import UserError
from foldstack.learners import losses
from foldstack.learners.contract import Curve, Job, RoundLearner, Shape, checked_params
from foldstack.learners.scaled_view import Scaling, limit_bins
from foldstack.learners.search_space import log_range

PATIENCE = 2


class Linear(RoundLearner):
    """A linear model, whose `C` fixes the inverse penalty as in scikit-learn.

    `bins` adds that many ramps to each number, which makes it a smooth additive model.
    `monotone_constraints` maps features to 1 or -1, which bounds their slopes at 0.
    """

    search_space = {"C": log_range(1e-4, 100.0)}
    inverse_penalties = 1e-4 * 4.0 ** np.arange(12)
    iterations_per_round = 15

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        names = {name: name for name in ("C", "max_iter", "bins", "monotone_constraints")}
        given = checked_params("The linear model", params or {}, names, ())
        self.inverse_penalty = given.get("C")
        self.bins = given.get("bins", 0)
        self.signs = dict(given.get("monotone_constraints", {}))
        self.max_iter = given.get(
            "max_iter", 500 if self.inverse_penalty else self.iterations_per_round
        )
        is_positive = isinstance(self.inverse_penalty, int | float) and self.inverse_penalty > 0
        if self.inverse_penalty is not None and not is_positive:
            raise UserError(f"The linear model's C must be above 0, not {self.inverse_penalty}.")

    def constrain(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        return {"monotone_constraints": self.signs | dict(signs)}

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        scaling = Scaling.fit(job.rows, limit_bins(self.bins, len(job.rows.columns)))
        signs = scaling.spread_signs([self.signs.get(c.name, 0) for c in job.rows.columns])
        eval_inputs = scaling.apply(job.watched[0]) if job.watched else None
        path, curve = self.fit_path(job, scaling.apply(job.rows), eval_inputs, signs)
        return {**scaling.to_artifacts(), "path": path}, curve

    def fit_path(
        self, job: Job, inputs: Any, eval_inputs: Any, signs: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[float]]:
        """Return the solution and the eval set's loss at each penalty. Inputs may be sparse."""
        task = job.labels.task
        centre, spread = losses.fit_target_scale(job.labels)
        labels = losses.rescale(job.labels, centre, spread)
        loss = losses.build_objective(labels)

        penalties = 1 / (
            len(labels) * np.atleast_1d(self.inverse_penalty or self.inverse_penalties)
        )
        solution = np.zeros((inputs.shape[1] + 1, task.outputs))
        solution[-1] = losses.to_raw_scores(task, labels.columns().mean(axis=0))
        path, curve = [], Curve(PATIENCE, job.context)
        for penalty in penalties[: job.rounds]:
            job.context.check_clock()
            solution = self._solve(inputs, loss, penalty, solution, signs)
            intercept = solution[-1] * spread + centre
            path.append(np.vstack([solution[:-1] * spread, intercept]))
            if job.watched:
                predicted, truth = _predict(task, eval_inputs, path[-1]), job.watched[1]
                if task.is_ranking:
                    eval_loss = losses.build_objective(truth)(predicted)[0]
                else:
                    eval_loss = losses.average_loss(truth, predicted)
                if curve.is_done_after(eval_loss):
                    break
        return np.array(path), curve.losses

    def _solve(
        self,
        inputs: np.ndarray,
        loss: losses.Objective,
        penalty: float,
        start: np.ndarray,
        signs: np.ndarray | None,
    ) -> np.ndarray:
        from scipy.optimize import minimize

        def penalise(flat: np.ndarray) -> tuple[float, np.ndarray]:
            solution = flat.reshape(start.shape)
            slopes = solution[:-1]
            value, by_row = loss(inputs @ slopes.astype(np.float32) + solution[-1])
            by_slope = (by_row.astype(np.float32).T @ inputs).T + penalty * slopes
            gradient = np.vstack([by_slope, by_row.sum(axis=0)])
            return value + penalty * np.square(slopes).sum() / 2, gradient.ravel()

        options = {"maxiter": self.max_iter, "ftol": 1e-7, "gtol": 1e-6}
        bounds = None
        if signs is not None and signs.any():
            of_each = np.append(signs, 0).repeat(start.shape[1])
            bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in of_each]
        result = minimize(
            penalise, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return np.reshape(result.x, start.shape)

    def trim(self, model: Artifacts, rounds: int) -> Artifacts:
        return {**model, "path": model["path"][:rounds]}

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        return _predict(task, Scaling.from_artifacts(model).apply(rows), model["path"][-1])

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        sizes = np.square(model["path"][-1][:-1]).sum(axis=1)
        return np.bincount(Scaling.from_artifacts(model).source_columns, sizes, width)

    def memory(self, shape: Shape) -> int:
        width = self._count_inputs(shape)
        return shape.rows * (6 * width + 60 * shape.task.outputs) + width * 150_000

    def seconds(self, shape: Shape) -> float:
        outputs, width = shape.task.outputs, self._count_inputs(shape)
        return 0.05 + shape.rows * (width * 1e-7 * outputs**0.5 + outputs * 3e-6)

    def _count_inputs(self, shape: Shape) -> int:
        return shape.width * (1 + limit_bins(self.bins, shape.width))


def _predict(task: Task, inputs: np.ndarray, solution: np.ndarray) -> np.ndarray:
    """Sum in float64, so that a row's value does not depend on its batch."""
    chunks = (inputs[i : i + ROWS_PER_COPY] for i in range(0, inputs.shape[0] or 1, ROWS_PER_COPY))
    raw = np.concatenate([chunk @ solution[:-1] for chunk in chunks]) + solution[-1]
    return losses.activate(task, raw)
