"""Learners whose inputs are the base models' predictions.

Weights are never negative. A fold's OOF values lean slightly against its own labels, because the
other folds trained them, and a negative weight would turn that into a score on pure noise.

A model's variants count as one model together. A time budget lets the labels of all folds decide
which models get variants, so weights that grew with their number would not be cross-fitted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.learners import losses
from foldstack.learners.blending import build_blend_loss, select_greedily
from foldstack.learners.contract import Job, Learner

# The prior halves a model's weight for each 3% by which its loss is above the best one's.
PRIOR_SHARPNESS = 25
# This precision of that prior allows each weight about 0.15 either way.
WEIGHT_PRECISION = 50.0


class Mean(Learner):
    """A weighted mean with equal weights, which the other combiners fit in their own ways.

    `families` gives each input a number, which a model shares with its variants.
    """

    def __init__(self, families: Sequence[int] = ()) -> None:
        super().__init__()
        self.families = families

    def share_within_families(self, model_losses: np.ndarray) -> np.ndarray:
        """Return a row of weights for each family, which favours its members with low losses."""
        families = np.array(self.families or range(len(model_losses)))
        shares = np.zeros((families.max() + 1, len(model_losses)))
        for family, row in enumerate(shares):
            row[families == family] = _share_by_loss(model_losses[families == family])
        return shares

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        """Fit the combiner. A forward fold with no past to learn from takes the models' median.

        Unlike the mean, that ignores a poor model, as fitted weights would.
        """
        if type(self) is Mean or (len(job.labels) and np.ptp(job.labels.y)):
            return self.fit_combiner(job), []
        return {**Mean(self.families).fit_combiner(job), "median": True}, []

    def fit_combiner(self, job: Job) -> Artifacts:
        inputs = _split_by_model(job.rows, job.labels.task)
        model_losses = np.ones(inputs.shape[1])
        if self.families and type(self) is not Mean:
            columns, loss = build_blend_loss(inputs, job.labels)
            model_losses = loss(columns).astype(np.float64)
        shares = self.share_within_families(model_losses)
        weights = self.fit_weights(shares @ inputs if self.families else inputs, job)
        return {"weights": (weights @ shares).tolist()}

    def fit_weights(self, inputs: np.ndarray, job: Job) -> np.ndarray:
        """Weigh the families, whose predictions are given as rows by families by outputs."""
        return np.full(inputs.shape[1], 1 / inputs.shape[1])

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        if "median" not in model:
            return self.combine(model, rows, task, threads)
        median = np.median(_split_by_model(rows, task), axis=1)
        return median / median.sum(axis=1, keepdims=True) if task.outputs > 1 else median

    def combine(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        return np.einsum("rmo,m->ro", _split_by_model(rows, task), model["weights"])

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        return np.repeat(model["weights"], width // len(model["weights"]))


class BestSingle(Mean):
    """The model with the lowest loss. Cross-fitted, it shows what picking the winner is worth."""

    def fit_weights(self, inputs: np.ndarray, job: Job) -> np.ndarray:
        columns, loss = build_blend_loss(inputs, job.labels)
        return np.eye(len(columns))[np.argmin(loss(columns))]


class GreedyBlend(Mean):
    """A blend whose weights come from greedy ensemble selection."""

    def fit_weights(self, inputs: np.ndarray, job: Job) -> np.ndarray:
        return select_greedily(*build_blend_loss(inputs, job.labels))


class MetaLearner(Mean):
    """A linear model of the raw scores (log odds, for classes), drawn towards the better models.

    Its weights need not sum to one and it has an intercept, so it also calibrates. Where errors
    are `relative`, a lone model is only multiplied: its median is too high by a factor.
    """

    def __init__(self, families: Sequence[int] = (), relative: bool = False) -> None:
        super().__init__(families)
        self.relative = relative

    def fit_combiner(self, job: Job) -> Artifacts:
        from scipy.optimize import minimize

        labels, task = job.labels, job.labels.task
        raw = losses.to_raw_scores(task, _split_by_model(job.rows, task))
        models, level = raw.shape[1], raw.mean(axis=(0, 1))
        has_intercept = models > 1 or not self.relative
        level, spread = level * has_intercept, 1.0
        if not task.predicts_probabilities:
            residuals = replace(labels, y=labels.y - raw.mean(axis=(1, 2)))
            spread = losses.fit_target_scale(residuals)[1]
            if self.relative and task.loss == "l2":
                # The weights favour small targets, beside whose errors the penalty would be huge.
                spread = float(np.sqrt(np.average(residuals.y**2, weights=labels.weight))) or 1.0
            labels = replace(labels, y=labels.y / spread)
        centred = np.moveaxis((raw - level) / spread, 1, 0).reshape(models, -1)
        loss, penalty = losses.build_objective(labels), WEIGHT_PRECISION / len(labels)
        penalty *= has_intercept  # A lone factor may have far to go from 1.

        def measure_losses(lines: np.ndarray) -> np.ndarray:
            return np.array([loss(x.reshape(len(labels), -1) + level / spread)[0] for x in lines])

        shares = self.share_within_families(alone := measure_losses(centred))
        together = measure_losses(shares @ centred) if self.families else alone
        prior = _share_by_loss(together) @ shares
        # A family must cost as much to move from its prior as a lone model does.
        sizes = np.bincount(self.families)[list(self.families)] if self.families else 1

        def penalise(solution: np.ndarray) -> tuple[float, np.ndarray]:
            weights, intercept = solution[:models], solution[models:]
            value, by_row = loss((weights @ centred).reshape(len(labels), -1) + intercept)
            away = weights - prior
            pull = penalty * sizes * away
            gradient = np.append(centred @ by_row.ravel() + pull, by_row.sum(axis=0))
            return value + (pull @ away) / 2, gradient

        start = np.append(prior, level / spread)
        bounds = [(0, None)] * models + [(None, None) if has_intercept else (0, 0)] * task.outputs
        options = {"maxiter": 60, "ftol": 1e-8, "gtol": 1e-7}
        best = minimize(penalise, start, jac=True, bounds=bounds, options=options).x
        intercept = best[models:] * spread - best[:models].sum() * level
        return {"weights": best[:models].tolist(), "intercept": intercept.tolist()}

    def combine(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        raw = losses.to_raw_scores(task, _split_by_model(rows, task))
        combined = np.einsum("rmo,m->ro", raw, model["weights"]) + model["intercept"]
        return losses.activate(task, combined)


def _share_by_loss(model_losses: np.ndarray) -> np.ndarray:
    shares = ((model_losses.min() + 1e-12) / (model_losses + 1e-12)) ** PRIOR_SHARPNESS
    return np.asarray(shares / shares.sum())


def choose_task(task: Task) -> Task:
    """Return what the combiners train on. With so few weights to fit, they can take MAPE itself."""
    return replace(task, scale="plain") if task.has_relative_loss else task


def needs_calibration(task: Task) -> bool:
    """Tell whether even a lone model is likely to miss the level that the metric rewards.

    Under a relative loss the models predict medians, which are too high. Fitted quantiles lie too
    near them.
    """
    return task.has_relative_loss or task.is_pinball


def _split_by_model(rows: View, task: Task) -> np.ndarray:
    """Return the predictions as rows by models by outputs."""
    shape = len(rows), len(rows.columns) // task.outputs, task.outputs
    return task.scale_target(rows.dense().astype(np.float64)).reshape(shape)
