"""A few training rows whose features are computed again, to check the code that makes them."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.core.matrix import Column, StoredMatrix
from foldstack.core.table import Table
from foldstack.errors import UserError, format_names
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.system.installation import DOCS

REFERENCE_ROWS = 32
TOLERANCE = (1e-5, 1e-7)  # Relative, then absolute.
Values = Collection[Any]  # An array or a series for each column, or None if it is gone.


def select_reference_rows(
    plan: FeaturePlan, train: Mapping[str, Table], store: Store
) -> dict[str, Table]:
    """Return evenly spaced training rows, with the rows of each side table that belong to them."""
    stride = _choose_stride(train[ROWS].height)

    def build(name: str) -> Artifacts:
        rows = train[ROWS].scan().gather_every(stride) if name == ROWS else linked.scan_linked(name)
        table = rows.collect()
        return {"table": table, "rows": table.height}

    def cache_rows(name: str, *inputs: object) -> Table:
        return Table(store.entry("reference_rows", *inputs, build=partial(build, name)))

    main = cache_rows(ROWS, train[ROWS].key, stride)
    linked = LinkedTables(plan.competition, {**train, ROWS: main})
    return {ROWS: main} | {n: cache_rows(n, linked.compute_key(n)) for n in plan.competition.tables}


def check_rows_stand_alone(train: StoredMatrix, reference: StoredMatrix, store: Store) -> None:
    """Refuse a block that looks across rows, as its features would mean another thing later."""

    def build() -> Artifacts:
        full = train.loaded.values[:: _choose_stride(len(train.loaded))]
        if changed := _find_changed(train.columns, full.T, reference.loaded.values.T, TOLERANCE):
            raise UserError(
                f"The block {changed[0].source} gives a row other values when it is among other "
                f"rows ({format_names(column.name for column in changed)}). Counts and statistics "
                "across rows must be learned from the training rows: use a fold step, such as "
                f"GroupStatistics ({DOCS / 'features.md'})."
            )
        return {}

    store.entry("reference_rows", train.key, reference.key, build=build).ensure()


def check_same_features(
    run: str,
    columns: Sequence[Column],
    stored: Values,
    current: Values,
    tolerance: tuple[float, float] = TOLERANCE,
) -> None:
    """Refuse to go on if the reference rows' features differ from those that a run stored."""
    if changed := _find_changed(columns, stored, current, tolerance):
        raise UserError(
            f"The code of {changed[0].source} has changed since the run {run} was trained: "
            f"{format_names(column.name for column in changed)} would not mean what its models "
            "learned. Restore the code, or train again."
        )


def _find_changed(
    columns: Sequence[Column], before: Values, after: Values, tolerance: tuple[float, float]
) -> list[Column]:
    def is_same(old: np.ndarray, new: np.ndarray) -> bool:
        if old.shape != new.shape or not old.dtype.kind == new.dtype.kind == "f":
            return old.dtype == new.dtype and np.array_equal(old, new)
        # Comparing bytes first is far quicker over thousands of columns.
        return old.tobytes() == new.tobytes() or np.allclose(old, new, *tolerance, equal_nan=True)

    if len(before) != len(after):
        return list(columns)
    same = map(is_same, map(np.asarray, before), map(np.asarray, after))
    return [column for column, is_kept in zip(columns, same, strict=True) if not is_kept]


def _choose_stride(rows: int) -> int:
    return max(2, rows // REFERENCE_ROWS)
