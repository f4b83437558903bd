"""The reference rows that a run keeps, to tell whether its feature code has changed since."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from foldstack.cache.source_code import PACKAGE, code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.core.matrix import Matrix, StoredMatrix, View, load_columns, make_step_matrix
from foldstack.core.table import Table
from foldstack.features.building import Features
from foldstack.features.plan import FeaturePlan
from foldstack.features.reference_rows import check_same_features
from foldstack.learners.contract import Context
from foldstack.training import step_work
from foldstack.training.models import FittedModel, read_artifacts


@dataclass(frozen=True)
class ReferenceRows:
    """The rows' tables, and their values in each matrix and each of the user's fold steps."""

    tables: dict[str, Table]
    expected: Entry


def record_reference_rows(
    features: Features, models: Iterable[FittedModel], source_tables: Mapping[str, Table]
) -> ReferenceRows:
    fitted, store = list(models), features.data.folder.store
    matrix = features.plan.build_matrix(features.reference_tables, store)
    states = [state.key for model in fitted for state in model.members[0].steps]
    build = partial(_compute_values, matrix, fitted)
    expected = store.entry("reference_rows", matrix.key, states, code_key(__name__), build=build)
    return ReferenceRows({**features.reference_tables, **source_tables}, expected)


def check_unchanged(
    reference: ReferenceRows,
    plan: FeaturePlan,
    models: Iterable[FittedModel],
    run: str,
    store: Store,
) -> None:
    """Refuse to predict if a block or a user's fold step no longer gives the stored values."""
    now = _compute_values(plan.build_matrix(reference.tables, store), list(models))
    for name, stored in now["columns"].items():
        if name in reference.expected:
            columns = load_columns({"columns": stored})
            check_same_features(run, columns, reference.expected[name].T, now[name].T)


def _compute_values(matrix: StoredMatrix, models: list[FittedModel]) -> Artifacts:
    matrices: dict[str, tuple[np.ndarray, Entry]] = {
        f"matrix_{index}": (entry["_values"], entry)
        for index, entry in enumerate([matrix.main, *matrix.details.values()])
    }
    for fitted in models:
        recipes, outputs = list(fitted.model.steps.values()), list[Matrix]()
        users = [i for i, step in enumerate(recipes) if not step.target.startswith(f"{PACKAGE}.")]
        # Shipped steps are applied only to feed the user's.
        for index in range(max(users, default=-1) + 1):
            state = fitted.members[0].steps[index]
            rows = View.of(matrix.loaded, outputs[: fitted.model.visible_step_counts[index]])
            step, context = recipes[index](), Context(len(rows))
            values = step_work.apply_step(step, read_artifacts(state), rows, context, 1)["values"]
            outputs.append(make_step_matrix(values, state))
            if index in users:
                matrices[f"step_{state.key}"] = (values, state)
    columns = {name: entry["columns"] for name, (_, entry) in matrices.items()}
    return {"columns": columns, **{name: values for name, (values, _) in matrices.items()}}
