"""The reference rows that a run keeps, to check what its copy of the user's code still reads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import ROWS
from foldstack.core.matrix import Matrix, StoredMatrix, View, load_columns, make_step_matrix
from foldstack.core.sampling import sample_rows
from foldstack.core.table import Table
from foldstack.features.across_rows import cover_user_blocks
from foldstack.features.building import Features
from foldstack.features.plan import FeaturePlan
from foldstack.features.reference_rows import (
    TOLERANCE,
    check_same_features,
    choose_reference_rows,
    cover_table,
    cover_values,
    select_rows,
)
from foldstack.learners.contract import Context
from foldstack.training import step_work
from foldstack.training.fold_fit import FoldFit, predict_rows
from foldstack.training.models import FittedModel, Model, read_artifacts

MAX_SEARCHED_ROWS = 20_000
# These relative and absolute tolerances allow for a learner's rounding on another processor.
PREDICTION_TOLERANCE = (1e-3, 1e-4)
MATRIX, STEP, MODEL = "matrix_", "step_", "model_"


@dataclass(frozen=True)
class ReferenceRows:
    """The rows' tables, and their values in each matrix and from the user's steps and learners."""

    tables: dict[str, Table]
    expected: Entry


class _Output(NamedTuple):
    name: str
    values: np.ndarray
    columns: list[dict[str, object]]


def record_reference_rows(
    features: Features, models: Iterable[FittedModel], source_tables: Mapping[str, Table]
) -> ReferenceRows:
    """Keep rows and their values if any code is the user's. Shipped code needs no check."""
    plan, store = features.plan, features.data.folder.store
    fitted = [model for model in models if _is_users(model.model)]
    if not fitted and not plan.list_user_blocks():
        return ReferenceRows(dict(source_tables), store.entry("reference_rows", build=dict))

    def choose_rows() -> Artifacts:
        candidates = [*cover_user_blocks(plan, features.blocks), *_cover_outputs(features, fitted)]
        candidates += cover_model_inputs(features) if fitted else []
        return {"rows": choose_reference_rows(len(features.data.labels), candidates)}

    def build() -> Artifacts:
        outputs = list(_compute_outputs(plan.build_matrix(tables, store), fitted))
        columns = {output.name: output.columns for output in outputs}
        return {"columns": columns, **{output.name: output.values for output in outputs}}

    members = [(m.model.name, m.members[0].model.key) for m in fitted]
    inputs = (features.train.key, members, code_key(__name__))
    rows = store.entry("reference_rows", "rows", *inputs, build=choose_rows)["rows"]
    tables = select_rows(features.blocks.tables, rows, store).entries
    expected = store.entry("reference_rows", *inputs, build=build)
    return ReferenceRows({**tables, **source_tables}, expected.ensure())


def cover_model_inputs(features: Features) -> Iterator[np.ndarray]:
    """Yield the rows that cover the main table, and the matrix as far as a sample shows it."""
    rows = sample_rows(len(features.data.labels), MAX_SEARCHED_ROWS)
    yield cover_table(features.blocks.tables, ROWS, features.blocks.store)
    yield _cover_array(features.train.loaded.values[rows], rows)


def check_unchanged(
    reference: ReferenceRows,
    plan: FeaturePlan,
    models: Iterable[FittedModel],
    run: str,
    store: Store,
) -> None:
    """Refuse to predict if the user's code no longer gives the stored values.

    The run's code must be in use, so that nothing of the user's comes from the cache.
    """
    fitted = [model for model in models if _is_users(model.model)]
    blocks = {name for name, _ in plan.list_user_blocks()}
    if not reference.tables or not (fitted or blocks):  # An export keeps no rows.
        return
    for name, values, described in _compute_outputs(
        plan.build_matrix(reference.tables, store), fitted
    ):
        if name in reference.expected:
            columns, is_matrix = load_columns({"columns": described}), name.startswith(MATRIX)
            users = [i for i, c in enumerate(columns) if c.source in blocks or not is_matrix]
            tolerance = PREDICTION_TOLERANCE if name.startswith(MODEL) else TOLERANCE
            stored, now = reference.expected[name].T[users], values.T[users]
            check_same_features(run, [columns[i] for i in users], stored, now, tolerance)


def _is_users(model: Model) -> bool:
    return not all(recipe.is_shipped for recipe in model.recipes)


def _cover_outputs(features: Features, models: list[FittedModel]) -> Iterator[np.ndarray]:
    rows = sample_rows(len(features.data.labels), MAX_SEARCHED_ROWS)
    for fitted in models:
        for output in _apply_model(fitted, View(features.train.loaded, rows), predicts=False):
            yield _cover_array(output.values, rows)


def _cover_array(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows[cover_values(map(pl.Series, values.T))])


def _compute_outputs(matrix: StoredMatrix, models: list[FittedModel]) -> Iterator[_Output]:
    for index, entry in enumerate([matrix.main, *matrix.details.values()]):
        yield _Output(f"{MATRIX}{index}", entry["_values"], entry["columns"])
    for fitted in models:
        yield from _apply_model(fitted, View.of(matrix.loaded), predicts=True)


def _apply_model(fitted: FittedModel, rows: View, predicts: bool) -> Iterator[_Output]:
    """Yield what the user's steps of the first fold give, and the learner if it is the user's."""
    model, member, outputs = fitted.model, fitted.members[0], list[Matrix]()
    recipes, predicts = list(model.steps.values()), predicts and not model.learner.is_shipped
    users = [index for index, recipe in enumerate(recipes) if not recipe.is_shipped]
    # Shipped steps are applied only to feed the user's code.
    for index in range(len(recipes) if predicts else max(users, default=-1) + 1):
        state, step, context = member.steps[index], recipes[index](), Context(len(rows))
        seen = View(rows.matrix, rows.rows, outputs[: model.visible_step_counts[index]])
        values = step_work.apply_step(step, read_artifacts(state), seen, context, 1)["values"]
        outputs.append(make_step_matrix(values, state))
        if index in users:
            yield _Output(f"{STEP}{state.key}", values, state["columns"])
    if predicts:
        fit, seen = FoldFit(read_artifacts(member.model)), View(rows.matrix, rows.rows, outputs)
        values = predict_rows(model.create_learner(), fit, seen, model.task, 1)["values"]
        column: dict[str, object] = {"name": "its predictions", "source": model.name}
        yield _Output(f"{MODEL}{member.model.key}", values, [column] * values.shape[1])
