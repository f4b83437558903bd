"""What one unit of work computes. Nothing here touches the store."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from foldstack.fold_steps.contract import FoldStep, as_matrix
from foldstack.labels import Labels, Task
from foldstack.learners.contract import Context, Job, Learner, RoundLearner
from foldstack.matrix import Matrix, View, stored_columns
from foldstack.source_code import PACKAGE, blamed
from foldstack.store import Parts

MOST_STRETCH = 1.5


def fit_step(
    step: FoldStep, name: str, train: View, labels: Labels, valid: View, context: Context,
    threads: int,
) -> Parts:  # fmt: skip
    """The validation rows' labels are not among the arguments, so they cannot leak."""
    context = replace(context, threads=threads)
    context.check_clock()
    with _blamed(step):
        state, features = step.fit(train, labels, context)
    names = list(features)
    return {
        **state,
        "columns": [{"name": feature, "source": name} for feature in names],
        "_train": as_matrix(features, names, len(train)),
        "_valid": _transformed(step, state, valid, names, context),
    }


def apply_step(step: FoldStep, state: Parts, rows: View, context: Context, threads: int) -> Parts:
    names = [column.name for column in stored_columns(state)]
    return {"values": _transformed(step, state, rows, names, replace(context, threads=threads))}


def _transformed(
    step: FoldStep, state: Parts, rows: View, names: list[str], context: Context
) -> np.ndarray:
    with _blamed(step):
        features = step.transform(rows, state, context) if len(rows) and names else {}
    return as_matrix(features, names, len(rows))


def _blamed(step: FoldStep) -> AbstractContextManager[None]:
    kind = type(step)
    is_ours = kind.__module__.startswith(f"{PACKAGE}.")
    return nullcontext() if is_ours else blamed(f"The fold step {kind.__name__}", kind.__module__)


def with_steps(matrix: Matrix, rows: np.ndarray, own: Sequence[tuple[np.ndarray, Parts]]) -> View:
    """A view of these rows with the values that each fitted step made for them."""
    return View(matrix, rows, [Matrix(values, stored_columns(step)) for values, step in own])


def scout(learner: Learner, job: Job, threads: int) -> Parts:
    """Fit until the validation loss stops falling. The curve serves the other folds."""
    model, curve = learner.fit(_on(job, threads))
    cut = time.time() > job.context.cut_at
    return {**learner.save(model), "curve": np.array(curve), "cut": cut}


def chosen_rounds(learner: RoundLearner, curves: Sequence[np.ndarray], more_rows: float) -> int:
    """The best round of the scouts' mean curve, as far as all of them went."""
    length = min(len(curve) for curve in curves)
    if length == 0:
        return 1
    mean = np.mean([curve[:length] for curve in curves], axis=0)
    best = int(np.argmin(np.nan_to_num(mean, nan=np.inf))) + 1
    return learner.stretched(best, min(max(more_rows, 1), MOST_STRETCH))


def finish(
    learner: RoundLearner, job: Job, scouted: Parts | None, valid: View, task: Task, threads: int
) -> Parts:
    """The split's model at the chosen round, and its predictions for the validation rows."""
    if scouted is not None and job.rounds is not None and job.rounds <= len(scouted["curve"]):
        model = learner.trim(learner.load(scouted), job.rounds)
    else:
        model, _ = learner.fit(_on(job, threads))
    return {
        **learner.save(model),
        "rounds": job.rounds,
        "valid": _predictions(learner, model, valid, task, threads),
        "importance": learner.importance(model, len(job.rows.columns)).astype(np.float32),
        "seconds": scouted["seconds"] if scouted else 0,
    }


def predict(learner: Learner, saved: Parts, rows: View, task: Task, threads: int) -> Parts:
    return {"values": _predictions(learner, learner.load(saved), rows, task, threads)}


def _predictions(
    learner: Learner, model: object, rows: View, task: Task, threads: int
) -> np.ndarray:
    if len(rows) == 0:
        return np.empty((0, task.outputs), dtype=np.float32)
    return task.unscaled(learner.predict(model, rows, task, threads)).astype(np.float32)


def _on(job: Job, threads: int) -> Job:
    job.context.check_clock()
    return replace(job, context=replace(job.context, threads=threads))
