"""A few training rows whose features are computed again, to check the code that makes them."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.core.matrix import Column, StoredMatrix
from foldstack.core.table import Table
from foldstack.errors import UserError, listed
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.system.installation import DOCS

REFERENCE_ROWS = 32


def select_reference_rows(
    plan: FeaturePlan, train: Mapping[str, Table], store: Store
) -> dict[str, Table]:
    def kept(rows: pl.LazyFrame) -> Artifacts:
        table = rows.collect()
        return {"table": table, "rows": table.height}

    def belonging(name: str) -> Artifacts:
        return kept(linked.belonging(name))

    stride = _stride(train[ROWS].height)
    main = store.entry(
        "reference_rows", train[ROWS].key, stride,
        build=lambda: kept(train[ROWS].scan().gather_every(stride)),
    )  # fmt: skip
    linked = LinkedTables(plan.competition, {**train, ROWS: Table(main)})
    others = {
        name: Table(store.entry("reference_rows", linked.key(name), build=partial(belonging, name)))
        for name in plan.competition.tables
    }
    return {ROWS: Table(main), **others}


def check_rows_stand_alone(train: StoredMatrix, alone: StoredMatrix, store: Store) -> None:
    """A block that looks across rows would mean one thing in training and another in a new file."""

    def build() -> Artifacts:
        in_batch = train.loaded.values[:: _stride(len(train.loaded))]
        if changed := find_changed_columns(train.columns, in_batch, alone.loaded.values):
            raise UserError(
                f"The block {changed[0].source} gives a row other values when it is among other "
                f"rows ({listed(column.name for column in changed)}). Counts and statistics across "
                "rows must be learned from the training rows: use a fold step, such as "
                f"GroupStatistics ({DOCS / 'features.md'})."
            )
        return {}

    store.entry("reference_rows", train.key, alone.key, build=build).ensure()


def _stride(rows: int) -> int:
    return max(2, rows // REFERENCE_ROWS)


def find_changed_columns(
    columns: tuple[Column, ...], before: np.ndarray, now: np.ndarray
) -> list[Column]:
    if before.shape != now.shape:
        return list(columns)
    same = np.isclose(before, now, rtol=1e-5, atol=1e-7, equal_nan=True).all(axis=0)
    return [column for column, is_same in zip(columns, same, strict=True) if not is_same]
