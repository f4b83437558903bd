"""What a run records of its rows, so that later commands can tell whether theirs are the same.

These digests are stored, so they are made from plain values and not from a library's hashes. None
depends on the order of the rows.
"""

from collections.abc import Iterable, Sequence
from typing import TypedDict, cast

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.spill import collect_columns
from foldstack.cache.store import Artifacts, digest
from foldstack.core.arrays import split_nulls
from foldstack.core.table import Table
from foldstack.data.loading import CompetitionData
from foldstack.data.submission_format import join_ids

# This stands for a column's digest in a stack of runs that were given different values for it.
MIXED = "mixed"


class Provenance(TypedDict):
    """Digests of the ids with their labels, of the folds, and of each column of the main files."""

    rows: str
    folds: str
    train: dict[str, str]
    test: dict[str, str]


def record_provenance(data: CompetitionData) -> Provenance:
    def build() -> Artifacts:
        order = data.ids.arg_sort().to_numpy()
        rank, labels = np.argsort(order).astype(np.int64), data.labels
        splits = [
            digest(np.sort(rank[s.train]), np.sort(rank[s.valid])) for s in data.folds.validating
        ]
        test = data.test and _digest_columns(
            data.test.table, list_test_ids(data).arg_sort().to_numpy(), roles
        )
        return {
            "rows": digest("\n".join(data.ids.gather(order)), labels.y[order], labels.task.classes),
            "folds": digest(sorted(splits)),
            "train": _digest_columns(data.train, order, roles),
            "test": test or {},
        }

    roles, test_key = sorted(data.competition.not_features), data.test and data.test.table.key
    inputs = (data.fingerprint, data.train.key, test_key, roles, code_key(__name__))
    return cast(Provenance, dict(data.folder.store.entry("provenance", *inputs, build=build)))


def list_test_ids(data: CompetitionData) -> pl.Series:
    """Return the test rows' ids in the file's order, or their numbers if they have no id."""
    assert data.test is not None
    if data.test.ids.width == 0 or data.submission_format.within:
        names = data.competition.id or ()
        ids = data.test.table.select(names) if names else None
        numbers = pl.int_range(data.test.table.height, eager=True).cast(pl.String).alias("id")
        return numbers if ids is None else join_ids(ids)
    return join_ids(data.test.ids).gather(np.argsort(data.test.order))


def merge_digests(columns: Iterable[dict[str, str]]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for name, value in (pair for digests in columns for pair in digests.items()):
        merged[name] = value if merged.get(name, value) == value else MIXED
    return merged


def list_differing(ours: dict[str, str], theirs: dict[str, str], names: Iterable[str]) -> list[str]:
    return [name for name in names if ours.get(name) != theirs.get(name)]


def _digest_columns(table: Table, order: np.ndarray, skipped: Sequence[str]) -> dict[str, str]:
    def digest_column(column: pl.Series) -> str:
        if column.dtype == pl.String:
            return digest(column.gather(order).fill_null("\0").str.join("\n").item())
        # Models see float32, and a trip through a CSV file can change the last bits of a float64.
        values = column.to_physical().cast(pl.Float32 if column.dtype.is_float() else pl.Float64)
        numbers, is_known = split_nulls(values)
        return digest(np.where(is_known & ~np.isnan(numbers), numbers, np.inf)[order])

    columns = collect_columns(table.scan(), table.height)
    return {c.name: digest_column(c) for c in columns if c.name not in skipped}
