"""A mean whose weights fall with each model's loss, for forecasts (Bates and Granger, 1969)."""

import numpy as np

from foldstack.learners.blending import build_blend_loss
from foldstack.learners.contract import Job
from foldstack.stacking.combiners import Mean

POWER = 2


class InverseLoss(Mean):
    """Weights in proportion to one over the squared loss, with no intercept.

    The rows of one stretch of time share their errors, so many rows are few observations. Weights
    that were fitted to cancel those errors would carry that stretch's luck into the next.
    """

    def fit_weights(self, inputs: np.ndarray, job: Job) -> np.ndarray:
        columns, loss = build_blend_loss(inputs, job.labels)
        losses = np.maximum(loss(columns).astype(np.float64), np.finfo(np.float32).tiny)
        weights = (losses.min() / losses) ** POWER
        return np.asarray(weights / weights.sum())
