"""What one unit of work computes. Nothing here touches the store."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from foldstack.cache.source_code import PACKAGE, blame_user_code
from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View, stored_columns
from foldstack.errors import UserError
from foldstack.fold_steps.contract import FoldStep, as_matrix
from foldstack.learners import gpu
from foldstack.learners.contract import Context, FitFailed, Job, Learner, RoundLearner
from foldstack.training.resampling import corrected, resampled

MOST_STRETCH = 1.5
SHIFT = "class_shift"
LIBRARIES = ("lightgbm", "xgboost", "catboost")


def fit_step(
    step: FoldStep, name: str, train: View, labels: Labels, valid: View, context: Context,
    threads: int,
) -> Artifacts:  # fmt: skip
    """The validation rows' labels are not among the arguments, so they cannot leak."""
    context = replace(context, threads=threads)
    context.check_clock()
    with _blamed(step):
        state, features = step.fit(train, labels, context)
    names, levels = list(features), state.get("levels", {})
    if not names and set(train.position) <= set(state.get("dropped", ())):
        raise UserError(f"The fold step {name} drops every column. Make it keep more.")
    return {
        **state,
        "columns": [{"name": n, "source": name, "levels": int(levels.get(n, 0))} for n in names],
        "_train": as_matrix(features, names, len(train)),
        "_valid": _transformed(step, state, valid, names, context),
    }


def apply_step(
    step: FoldStep, state: Artifacts, rows: View, context: Context, threads: int
) -> Artifacts:
    names = [column.name for column in stored_columns(state)]
    return {"values": _transformed(step, state, rows, names, replace(context, threads=threads))}


def _transformed(
    step: FoldStep, state: Artifacts, rows: View, names: list[str], context: Context
) -> np.ndarray:
    with _blamed(step):
        features = step.transform(rows, state, context) if len(rows) and names else {}
    return as_matrix(features, names, len(rows))


def _blamed(step: FoldStep) -> AbstractContextManager[None]:
    kind = type(step)
    is_ours = kind.__module__.startswith(f"{PACKAGE}.")
    return (
        nullcontext()
        if is_ours
        else blame_user_code(f"The fold step {kind.__name__}", kind.__module__)
    )


def scout(learner: Learner, job: Job, threads: int) -> Artifacts:
    """Fit until the validation loss stops falling. The curve serves the other folds."""
    job, shift = resampled(job)
    model, curve = _fitted(learner, job, threads)
    found = {"curve": np.array(curve), "cut": job.context.alarm.rang, SHIFT: shift}
    return {**learner.save(model), **found}


def chosen_rounds(
    learner: RoundLearner, scouts: Sequence[tuple[np.ndarray, bool]], more_rows: float
) -> int:
    """The best round of the mean curve. `scouts` are curves, and whether the clock cut each short.

    The mean goes as far as the first curve that stalled. Where a cut one ends, the others carry on.
    """
    longest = max(len(curve) for curve, _ in scouts)
    length = min((len(curve) for curve, was_cut in scouts if not was_cut), default=longest)
    changes, counts = np.zeros((2, max(length, 1)))
    for curve, _ in scouts:
        own = np.diff(curve[:length])
        changes[1 : len(own) + 1] += own
        counts[1 : len(own) + 1] += 1
    mean = np.cumsum(changes / np.maximum(counts, 1))
    best = int(np.argmin(np.nan_to_num(mean, nan=np.inf))) + 1
    return learner.stretched(best, min(max(more_rows, 1), MOST_STRETCH))


def finish(
    learner: RoundLearner,
    job: Job,
    scouted: Artifacts | None,
    valid: View,
    task: Task,
    threads: int,
) -> Artifacts:
    """The split's model at the chosen round, and its predictions for the validation rows."""
    if scouted is not None and job.rounds is not None and job.rounds <= len(scouted["curve"]):
        model, shift = learner.trim(learner.load(scouted), job.rounds), scouted[SHIFT]
    else:
        job, shift = resampled(job)
        model, _ = _fitted(learner, job, threads)
    return {
        **learner.save(model),
        "rounds": job.rounds,
        SHIFT: shift,
        "valid": corrected(_predictions(learner, model, valid, task, threads), shift),
        "importance": learner.importance(model, len(job.rows.columns)).astype(np.float32),
        "scout_seconds": scouted["seconds"] if scouted else 0,
    }


def predict(learner: Learner, saved: Artifacts, rows: View, task: Task, threads: int) -> Artifacts:
    values = _predictions(learner, learner.load(saved), rows, task, threads)
    return {"values": corrected(values, saved.get(SHIFT))}


def _predictions(
    learner: Learner, model: object, rows: View, task: Task, threads: int
) -> np.ndarray:
    if len(rows) == 0:
        return np.empty((0, task.outputs), dtype=task.dtype)
    return task.unscaled(learner.predict(model, rows, task, threads).astype(task.dtype))


def _fitted(learner: Learner, job: Job, threads: int) -> tuple[object, list[float]]:
    job.context.check_clock()
    try:
        with gpu.turn(job.context):
            return learner.fit(replace(job, context=replace(job.context, threads=threads)))
    except Exception as error:
        # Each library has an error type of its own; anything built in is a fault to be seen.
        if type(error).__module__.lstrip("_").startswith(LIBRARIES):
            raise FitFailed(str(error).strip().partition("\n")[0]) from error
        raise
