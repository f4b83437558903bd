"""Fitting and applying one fold step. Nothing here touches the store."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.cache.values import round_trip
from foldstack.core.labels import Labels
from foldstack.core.matrix import Matrix, View, load_columns
from foldstack.errors import UserError
from foldstack.fold_steps.contract import FoldStep, State, as_matrix
from foldstack.learners.contract import Context
from foldstack.learners.loaded_state import LoadedState
from foldstack.training import user_code
from foldstack.training.state import STATE, pack_state, read_state

KIND = "fold step"
NOTHING_ON_SELF = "Mend that code. transform gets the state, but nothing that fit kept on self."


def fit_step(
    step: FoldStep, fresh: FoldStep, name: str, train: View, labels: Labels, valid: View,
    context: Context, threads: int,
) -> Artifacts:  # fmt: skip
    """Fit `step`, and transform the validation rows as new rows are: by a `fresh` instance."""
    context, owner = replace(context, threads=threads), f"The fold step {name}"
    context.check_clock()
    with user_code.blame(KIND, step):
        state, features = step.fit(train, labels, context)
        names = list(features)
        train_values = as_matrix(features, names, len(train))
    stored = pack_state(state, owner) | _describe_columns(name, names, state)
    stored["context"] = {"rows": context.rows, "seed": context.seed}
    if not names and set(train.position) <= set(stored["dropped"]):
        raise UserError(f"{owner} drops every column. Make it keep more.")

    def apply(rows: View) -> np.ndarray:
        return np.asarray(apply_step(fresh, round_trip(stored), rows, context, threads)["values"])

    valid_values = apply(valid)
    if user_code.is_users(step) and len(valid):
        first = slice(user_code.ROWS_COMPARED)
        user_code.check_nothing_is_lost(
            owner,
            lambda: _transform(step, state, valid.take(first), names, context),
            lambda: apply(valid.take(first)),
        )
    return {**stored, "_train": train_values, "_valid": valid_values}


class LoadedStep:
    """A stored step, which transforms rows under the seed and the row count of its fit."""

    def __init__(self, step: FoldStep, stored: Artifacts, context: Context | None = None) -> None:
        self.step, self.columns, self.dropped = (
            step,
            load_columns(stored),
            stored.get("dropped", ()),
        )
        self.names = [column.name for column in self.columns]
        self.state = LoadedState(read_state(stored))
        self.context, self.of_fit = context, stored["context"] if STATE in stored else {}

    def apply(self, rows: View, threads: int) -> Matrix:
        context = replace(self.context or Context(len(rows)), threads=threads, **self.of_fit)
        values = _transform(self.step, self.state, rows, self.names, context)
        return Matrix(values, self.columns, dropped=self.dropped)


def apply_step(
    step: FoldStep, stored: Artifacts, rows: View, context: Context, threads: int
) -> Artifacts:
    return {"values": LoadedStep(step, stored, context).apply(rows, threads).values}


def _transform(
    step: FoldStep, state: State, rows: View, names: list[str], context: Context
) -> np.ndarray:
    with user_code.blame(KIND, step, NOTHING_ON_SELF):
        features = step.transform(rows, state, context) if len(rows) and names else {}
        return as_matrix(features, names, len(rows))


def _describe_columns(source: str, names: Iterable[str], state: State) -> dict[str, Any]:
    """Describe the columns that a step adds and drops, from its `levels` and `dropped`."""
    levels, dropped = state.get("levels", {}), state.get("dropped", ())
    try:
        columns = [{"name": n, "source": source, "levels": int(levels.get(n, 0))} for n in names]
        return {"columns": columns, "dropped": [str(name) for name in dropped]}
    except (AttributeError, TypeError, ValueError):
        raise UserError(
            f"In the state of the fold step {source}, levels must map features to their numbers of "
            "levels, and dropped must list columns. Keep anything else under another key."
        ) from None
