"""Estimates of the bytes that each kind of work needs beyond the shared matrix."""

from foldstack.core.matrix import StoredMatrix
from foldstack.learners.contract import Learner, Shape

STEP_BYTES_PER_ROW = 250
SAFETY_MARGIN = 1.25


def estimate_step(train: StoredMatrix) -> int:
    rows = max(map(len, (train.loaded, *train.loaded.details.values())))
    return train.loaded.nbytes // 2 + rows * STEP_BYTES_PER_ROW


def estimate_fit(learner: Learner, shape: Shape) -> int:
    return int(SAFETY_MARGIN * learner.memory(shape))


def estimate_prediction(rows: StoredMatrix) -> int:
    return 2 * rows.loaded.values.nbytes
