"""A trial of each model on a few made-up rows, so that a bad parameter stops a run at once."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from foldstack.cache.store import Artifacts, Store
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.errors import UserError
from foldstack.learners.contract import Context, Job
from foldstack.learners.native_messages import without_native_messages
from foldstack.training.models import Model

ROWS = 200


def dry_run(models: Iterable[Model], store: Store) -> None:
    for model in models:
        store.entry("dry_runs", model.key, build=partial(_fit_made_up_rows, model)).ensure()


def _fit_made_up_rows(model: Model) -> Artifacts:
    for step in (model.steps | model.samplers).values():
        step()
    classes = max(len(model.task.classes), 2)
    y = np.arange(max(ROWS, 2 * classes)) % classes
    values = np.random.default_rng(0).normal(size=(len(y), 4)).astype(np.float32)
    rows = View.of(Matrix(values, tuple(Column(name, "") for name in "abcd")))
    task = model.task
    labels = Labels(task, task.unscale_target(y + 1.0) if task.kind == "regression" else y)
    if grades := task.grades:
        labels = Labels(task, np.where(y, grades[-1], grades[0]), group=np.arange(len(y)) // 10)
    job = Job(rows, labels.prepare_for_learner(task), Context(len(y)), rounds=1)
    try:
        with without_native_messages():
            model.create_learner().fit(job)
    except (UserError, ImportError, OSError):
        raise
    except Exception as error:  # Each library has error types of its own.
        reason = str(error).strip().splitlines()[0]
        raise UserError(
            f"The model {model.name} cannot be fitted: {reason} Check its params."
        ) from error
    return {}
