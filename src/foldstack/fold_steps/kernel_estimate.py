"""Kernel ridge's prediction as a feature, for a model that is to correct it."""

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import INNER_FOLDS, Features, State
from foldstack.learners.contract import Context, Job, Shape
from foldstack.learners.kernel_ridge import KernelRidge


class KernelEstimate:
    """The features `kernel_estimate_N`, one for each output, cross-fitted for the training rows.

    As with a choice of columns, the distance is learned once, from all of the fold's labels.
    """

    keeps_rows = True

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        learner, job = KernelRidge(), Job(rows, labels, context)
        distance, fold = learner.learn_distance(job), labels.partition(INNER_FOLDS, context.seed)
        estimates = np.full((len(rows), labels.task.outputs), np.nan)
        for number in np.unique(fold) if np.ptp(fold) else ():
            known, new = np.flatnonzero(fold != number), np.flatnonzero(fold == number)
            inner = Job(rows.take(known), labels.take(known), context)
            model = learner.fit_with(distance, inner, calibrates=False)
            estimates[new] = learner.compute_raw_scores(model, rows.take(new))
        return learner.fit_with(distance, job, calibrates=False), _name_features(estimates)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return _name_features(KernelRidge().compute_raw_scores(state, rows))

    def seconds(self, shape: Shape) -> float:
        return 2 * KernelRidge().seconds(shape)


def _name_features(values: np.ndarray) -> Features:
    return {f"kernel_estimate_{index}": column for index, column in enumerate(values.T)}
