"""Estimates of the bytes that each kind of work needs beyond the shared matrix."""

from foldstack.core.matrix import StoredMatrix
from foldstack.learners.contract import Learner, Shape

STEP_BYTES_PER_ROW, STEP_BYTES_PER_TERM = 250, 24
SAFETY_MARGIN = 1.25


def estimate_step(train: StoredMatrix) -> int:
    rows = max(map(len, (train.loaded, *train.loaded.details.values())))
    for_text = train.total_terms * STEP_BYTES_PER_TERM
    return train.loaded.nbytes // 2 + rows * STEP_BYTES_PER_ROW + for_text


def estimate_fit(learner: Learner, shape: Shape) -> int:
    return int(SAFETY_MARGIN * learner.memory(shape))


def estimate_prediction(rows: StoredMatrix) -> int:
    return 2 * rows.loaded.values.nbytes
