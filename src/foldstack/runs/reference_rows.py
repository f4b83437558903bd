"""A few training rows kept with a run, to tell whether feature code still gives what it gave."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from foldstack.cache.source_code import PACKAGE, code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import ROWS
from foldstack.core.matrix import Column, Matrix, StoredMatrix, View, step_matrix, stored_columns
from foldstack.core.table import Table
from foldstack.errors import UserError, listed
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.learners.contract import Context
from foldstack.system.installation import DOCS
from foldstack.training import work
from foldstack.training.models import FittedModel, read_artifacts

PROBE_ROWS = 32


@dataclass(frozen=True)
class Probe:
    """The rows' own tables, and the values that they had in each matrix and own fold step."""

    tables: dict[str, Table]
    expected: Entry


def probe_tables(plan: FeaturePlan, train: Mapping[str, Table], store: Store) -> dict[str, Table]:
    def kept(rows: pl.LazyFrame) -> Artifacts:
        table = rows.collect()
        return {"table": table, "rows": table.height}

    def belonging(name: str) -> Artifacts:
        return kept(linked.belonging(name))

    stride = _stride(train[ROWS].height)
    main = store.entry(
        "probes", train[ROWS].key, stride,
        build=lambda: kept(train[ROWS].scan().gather_every(stride)),
    )  # fmt: skip
    linked = LinkedTables(plan.competition, {**train, ROWS: Table(main)})
    others = {
        name: Table(store.entry("probes", linked.key(name), build=partial(belonging, name)))
        for name in plan.competition.tables
    }
    return {ROWS: Table(main), **others}


def check_rows_stand_alone(train: StoredMatrix, alone: StoredMatrix, store: Store) -> None:
    """A block that looks across rows would mean one thing in training and another in a new file."""

    def build() -> Artifacts:
        in_batch = train.loaded.values[:: _stride(len(train.loaded))]
        if changed := _changed(train.columns, in_batch, alone.loaded.values):
            raise UserError(
                f"The block {changed[0].source} gives a row other values when it is among other "
                f"rows ({listed(column.name for column in changed)}). Counts and statistics across "
                "rows must be learned from the training rows: use a fold step, such as "
                f"GroupStatistics ({DOCS / 'features.md'})."
            )
        return {}

    store.entry("probes", train.key, alone.key, build=build).ensure()


def make_probe(
    tables: dict[str, Table], matrix: StoredMatrix, models: Iterable[FittedModel], store: Store
) -> Probe:
    fitted = list(models)
    states = [state.key for one in fitted for state in one.members[0].steps]
    build = partial(_values, matrix, fitted)
    return Probe(tables, store.entry("probes", matrix.key, states, code_key(__name__), build=build))


def check_unchanged(
    probe: Probe, plan: FeaturePlan, models: Iterable[FittedModel], run: str, store: Store
) -> None:
    now = _values(plan.matrix(probe.tables, store), list(models))
    for name, columns in now["columns"].items():
        if name not in probe.expected:
            continue
        if changed := _changed(
            stored_columns({"columns": columns}), probe.expected[name], now[name]
        ):
            raise UserError(
                f"The code of {changed[0].source} has changed since the run {run} was trained: "
                f"{listed(column.name for column in changed)} would not mean what its models "
                "learned. Restore the code, or train again."
            )


def _values(matrix: StoredMatrix, models: list[FittedModel]) -> Artifacts:
    made: dict[str, tuple[np.ndarray, Entry]] = {
        f"matrix_{index}": (entry["_values"], entry)
        for index, entry in enumerate([matrix.main, *matrix.details.values()])
    }
    for fitted in models:
        recipes, own = list(fitted.model.steps.values()), list[Matrix]()
        users = [i for i, one in enumerate(recipes) if not one.target.startswith(f"{PACKAGE}.")]
        # Our own steps are applied only to feed the user's.
        for index in range(max(users, default=-1) + 1):
            state = fitted.members[0].steps[index]
            rows = View.of(matrix.loaded, own[: fitted.model.feeders[index]])
            step, context = recipes[index](), Context(len(rows))
            values = work.apply_step(step, read_artifacts(state), rows, context, 1)["values"]
            own.append(step_matrix(values, state))
            if index in users:
                made[f"step_{state.key}"] = (values, state)
    columns = {name: entry["columns"] for name, (_, entry) in made.items()}
    return {"columns": columns, **{name: values for name, (values, _) in made.items()}}


def _stride(rows: int) -> int:
    return max(2, rows // PROBE_ROWS)


def _changed(columns: tuple[Column, ...], before: np.ndarray, now: np.ndarray) -> list[Column]:
    if before.shape != now.shape:
        return list(columns)
    same = np.isclose(before, now, rtol=1e-5, atol=1e-7, equal_nan=True).all(axis=0)
    return [column for column, is_same in zip(columns, same, strict=True) if not is_same]
