"""Fitting and applying one fold step. Nothing here touches the store."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from foldstack.cache.source_code import PACKAGE, blame_user_code
from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View, load_columns
from foldstack.errors import UserError
from foldstack.fold_steps.contract import FoldStep, as_matrix
from foldstack.learners.contract import Context


def fit_step(
    step: FoldStep, name: str, train: View, labels: Labels, valid: View, context: Context,
    threads: int,
) -> Artifacts:  # fmt: skip
    """Fit a step and transform the validation rows, whose labels it is never given."""
    context = replace(context, threads=threads)
    context.check_clock()
    with _blame_user_step(step):
        state, features = step.fit(train, labels, context)
    names, levels = list(features), state.get("levels", {})
    if not names and set(train.position) <= set(state.get("dropped", ())):
        raise UserError(f"The fold step {name} drops every column. Make it keep more.")
    return {
        **state,
        "columns": [{"name": n, "source": name, "levels": int(levels.get(n, 0))} for n in names],
        "_train": as_matrix(features, names, len(train)),
        "_valid": _transform(step, state, valid, names, context),
    }


def apply_step(
    step: FoldStep, state: Artifacts, rows: View, context: Context, threads: int
) -> Artifacts:
    names = [column.name for column in load_columns(state)]
    return {"values": _transform(step, state, rows, names, replace(context, threads=threads))}


def _transform(
    step: FoldStep, state: Artifacts, rows: View, names: list[str], context: Context
) -> np.ndarray:
    with _blame_user_step(step):
        features = step.transform(rows, state, context) if len(rows) and names else {}
    return as_matrix(features, names, len(rows))


def _blame_user_step(step: FoldStep) -> AbstractContextManager[None]:
    kind = type(step)
    if kind.__module__.startswith(f"{PACKAGE}."):
        return nullcontext()
    return blame_user_code(f"The fold step {kind.__name__}", kind.__module__)
