"""Fitting a learner on one split, and what is kept of that fit. Nothing here touches the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.cache.values import round_trip
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggest
from foldstack.learners import gpu
from foldstack.learners.contract import FitFailed, Job, Learner, RoundLearner
from foldstack.learners.loaded_state import LoadedState
from foldstack.training import user_code
from foldstack.training.resampling import correct_probabilities, resample_job
from foldstack.training.scheduler import EARLIER_SECONDS
from foldstack.training.state import pack_state, read_state

KIND = "learner"
NOTHING_ON_SELF = "Mend that code. predict gets what was saved, but nothing that fit kept on self."


def _stored(key: str) -> Any:
    return property(lambda fit: fit.artifacts.get(key))


class FoldFit:
    """A fit's results, which lie beside the learner's `state` and are read on demand."""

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

    @property
    def state(self) -> Artifacts:
        return read_state(self.artifacts)


def fit_with_early_stopping(learner: Learner, job: Job, threads: int) -> Artifacts:
    with _explain_errors(learner):
        model, curve, shift = _fit(learner, job, threads)
        results = {"curve": np.array(curve), "cut": job.context.time_limit.was_reached}
        return {**_save(learner, model), **results, "class_shift": shift}


def fit_final(
    learner: Learner, fresh: Learner, job: Job, early: FoldFit | None, valid: View, task: Task,
    threads: int,
) -> Artifacts:  # fmt: skip
    """Trim the split's early-stopping fit to `job.rounds`, or fit anew if it stopped sooner.

    The validation rows are predicted as new rows are: by a `fresh` instance, from what is stored.
    """
    with _explain_errors(learner):
        can_trim = isinstance(learner, RoundLearner) and learner.can_trim()
        if can_trim and early and job.rounds is not None and job.rounds <= len(early.curve):
            assert isinstance(learner, RoundLearner)
            model, shift = learner.trim(learner.load(early.state), job.rounds), early.class_shift
        else:
            model, _, shift = _fit(learner, job, threads)
        stored = {**_save(learner, model), "rounds": job.rounds, "class_shift": shift}
        importance = learner.importance(model, len(job.rows.columns)).astype(np.float32)

        def predict_stored(rows: View) -> np.ndarray:
            fit = FoldFit(round_trip(stored))
            return np.asarray(predict_rows(fresh, fit, rows, task, threads)["values"])

        if user_code.is_users(learner) and len(valid):
            first = valid.take(slice(user_code.ROWS_COMPARED))
            user_code.check_nothing_is_lost(
                user_code.describe(KIND, learner),
                lambda: _predict(learner, model, shift, first, task, threads),
                lambda: predict_stored(first),
            )
        model = None  # Its loaded copy takes its place in memory.
        results = {"valid": predict_stored(valid), "importance": importance}
    return {**stored, **results, EARLIER_SECONDS: early.seconds if early else 0}


class LoadedFit:
    """A stored fit, ready to predict."""

    def __init__(self, learner: Learner, fit: FoldFit, task: Task) -> None:
        self.learner, self.task, self.shift = learner, task, fit.class_shift
        with user_code.blame(KIND, learner, NOTHING_ON_SELF):
            self.model = learner.load_to_predict(LoadedState(fit.state))

    def apply(self, rows: View, threads: int) -> np.ndarray:
        with user_code.blame(KIND, self.learner, NOTHING_ON_SELF):
            return _predict(self.learner, self.model, self.shift, rows, self.task, threads)


def predict_rows(learner: Learner, fit: FoldFit, rows: View, task: Task, threads: int) -> Artifacts:
    if len(rows) == 0:
        return {"values": np.empty((0, task.outputs), dtype=task.dtype)}
    return {"values": LoadedFit(learner, fit, task).apply(rows, threads)}


def _predict(
    learner: Learner, model: object, shift: list[float] | None, rows: View, task: Task, threads: int
) -> np.ndarray:
    values = learner.predict(model, rows, task, threads)
    if np.shape(values) != (len(rows), task.outputs):
        raise UserError(
            f"{user_code.describe(KIND, learner)} predicted an array of shape {np.shape(values)}. "
            f"Return rows by outputs, which here is {len(rows), task.outputs}."
        )
    values = values.astype(task.dtype)
    if task.margin:
        values += _read_margin(rows, task)[:, None]
    return correct_probabilities(task.unscale_target(values), shift)


def _read_margin(rows: View, task: Task) -> np.ndarray:
    """Return the estimate that the learner corrects, on its scale. A blank one counts as 0."""
    name = str(task.margin)
    if name not in rows or rows.get_column(name).levels:
        names = [column.name for column in rows.columns if not column.levels]
        hint = suggest(name, names)
        if name.startswith("forecast_"):
            hint = "There is no forecast here. Remove the margin, or choose a preset again."
        raise UserError(f"The margin {name} is no numeric feature. {hint}")
    estimate = rows[name].astype(np.float64) + rows.get_column(name).offset
    return np.asarray(np.nan_to_num(task.scale_target(estimate)))


def _subtract_margin(rows: View, labels: Labels) -> Labels:
    return replace(labels, y=labels.y - _read_margin(rows, labels.task))


def _save(learner: Learner, model: object) -> Artifacts:
    return pack_state(learner.save(model), user_code.describe(KIND, learner))


def _fit(learner: Learner, job: Job, threads: int) -> tuple[Any, list[float], list[float] | None]:
    """Return the model, its curve, and the shift that samplers gave the classes' shares."""
    if job.labels.task.margin:
        watched = job.watched and (job.watched[0], _subtract_margin(*job.watched))
        job = replace(job, labels=_subtract_margin(job.rows, job.labels), watched=watched)
    job, shift = resample_job(job)
    job.context.check_clock()
    with gpu.reserve(job.context):
        model, curve = learner.fit(replace(job, context=replace(job.context, threads=threads)))
    return model, curve, shift


@contextmanager
def _explain_errors(learner: Learner) -> Iterator[None]:
    with user_code.blame(KIND, learner):
        try:
            yield
        except Exception as error:
            # Each library has an error type of its own; anything built in is a fault to be seen.
            if type(error).__module__.lstrip("_").startswith(learner.libraries):
                raise FitFailed(str(error).strip().partition("\n")[0]) from error
            raise
