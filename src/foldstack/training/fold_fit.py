"""Fitting a learner on one split, and what is kept of that fit. Nothing here touches the store."""

from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.learners import gpu
from foldstack.learners.contract import FitFailed, Job, Learner, RoundLearner
from foldstack.training.resampling import correct_probabilities, resample_job
from foldstack.training.scheduler import EARLIER_SECONDS


def _stored(key: str) -> Any:
    return property(lambda fit: fit.artifacts.get(key))


class FoldFit:
    """A fit's results, which lie beside the learner's own artifacts and are read on demand."""

    seconds: float = _stored("seconds")
    class_shift: list[float] | None = _stored("class_shift")
    # An early-stopping fit has these.
    curve: np.ndarray = _stored("curve")
    was_cut: bool = _stored("cut")
    # A final fit has these.
    rounds: int | None = _stored("rounds")
    valid_predictions: np.ndarray = _stored("valid")
    importance: np.ndarray = _stored("importance")

    def __init__(self, artifacts: Artifacts) -> None:
        self.artifacts = artifacts


def fit_with_early_stopping(learner: Learner, job: Job, threads: int) -> Artifacts:
    model, curve, shift = _fit(learner, job, threads)
    was_cut = job.context.time_limit.was_reached
    return {**learner.save(model), "curve": np.array(curve), "cut": was_cut, "class_shift": shift}


def fit_final(
    learner: Learner, job: Job, early: FoldFit | None, valid: View, task: Task, threads: int
) -> Artifacts:
    """Trim the split's early-stopping fit to `job.rounds`, or fit anew if it stopped sooner."""
    can_trim = isinstance(learner, RoundLearner) and learner.can_trim()
    if can_trim and early and job.rounds is not None and job.rounds <= len(early.curve):
        assert isinstance(learner, RoundLearner)
        model, shift = learner.trim(learner.load(early.artifacts), job.rounds), early.class_shift
    else:
        model, _, shift = _fit(learner, job, threads)
    return {
        **learner.save(model),
        "rounds": job.rounds,
        "class_shift": shift,
        "valid": correct_probabilities(_predict(learner, model, valid, task, threads), shift),
        "importance": learner.importance(model, len(job.rows.columns)).astype(np.float32),
        EARLIER_SECONDS: early.seconds if early else 0,
    }


def predict_rows(learner: Learner, fit: FoldFit, rows: View, task: Task, threads: int) -> Artifacts:
    values = _predict(learner, learner.load(fit.artifacts), rows, task, threads)
    return {"values": correct_probabilities(values, fit.class_shift)}


def _predict(learner: Learner, model: object, rows: View, task: Task, threads: int) -> np.ndarray:
    if len(rows) == 0:
        return np.empty((0, task.outputs), dtype=task.dtype)
    return task.unscale_target(learner.predict(model, rows, task, threads).astype(task.dtype))


def _fit(learner: Learner, job: Job, threads: int) -> tuple[Any, list[float], list[float] | None]:
    """Return the model, its curve, and the shift that samplers gave the classes' shares."""
    job, shift = resample_job(job)
    job.context.check_clock()
    try:
        with gpu.reserve(job.context):
            return *learner.fit(replace(job, context=replace(job.context, threads=threads))), shift
    except Exception as error:
        # Each library has an error type of its own; anything built in is a fault to be seen.
        if type(error).__module__.lstrip("_").startswith(learner.libraries):
            raise FitFailed(str(error).strip().partition("\n")[0]) from error
        raise
