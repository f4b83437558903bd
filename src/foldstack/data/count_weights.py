"""Writing out the rows of a summary table, whose weight counts how many records each stands for.

Folds, leaf sizes and bins all go by rows. Left as they are, a few dozen weighted rows would be too
few to learn from, and a fold would validate one outcome of a pattern and train on the other.
"""

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.core.table import Table
from foldstack.data.infer_columns import Roles

# Beyond this many records, each row that is written out stands for several.
MAX_ROWS = 500_000
MIN_REPEATED_SHARE = 0.5


def write_out_counts(table: Table, roles: Roles, store: Store) -> tuple[Table, np.ndarray] | None:
    """Return a summary table with a row for each record, and the row that each came from."""
    if roles.weight is None or roles.targets:
        return None

    def count_copies() -> Artifacts:
        return {"copies": _count_copies(table, roles)}

    inputs = (table.key, roles.weight, roles.target, roles.id, code_key(__name__))
    if (copies := store.entry("counts", *inputs, build=count_copies)["copies"]) is None:
        return None
    rows, weight = np.repeat(np.arange(table.height), copies), roles.weight

    def build() -> Artifacts:
        frame = table.read()
        frame = frame.with_columns(frame[weight] / np.maximum(copies, 1))
        return Table.to_artifacts(frame[rows], table.schema)

    return Table(store.entry("tables", *inputs, build=build)), rows


def number_copies(ids: pl.Series, rows: np.ndarray) -> pl.Series:
    """Give each row that was written out an id of its own, such as 17#2."""
    number = pl.Series(np.arange(len(rows)) - np.searchsorted(rows, rows) + 1).cast(pl.String)
    return ids.gather(rows) + "#" + number


def _count_copies(table: Table, roles: Roles) -> np.ndarray | None:
    """Return how many rows each becomes, or None for weights that are not counts of records.

    A survey's weights are whole numbers too, but its rows are individuals, whose copies would
    leak across folds. Only a summary lists each outcome of a pattern once, from a few outcomes.
    """
    counts = table.select([roles.weight]).to_series().cast(pl.Float64, strict=False).to_numpy()
    if not (np.isfinite(counts) & (counts >= 0) & (counts % 1 == 0)).all() or counts.max() <= 1:
        return None
    others = {roles.weight, roles.target, *roles.id}
    patterns = table.select(name for name in table.schema if name not in others)
    outcomes = table.select([roles.target])
    if not patterns.width or patterns.hstack(outcomes).is_duplicated().any():
        return None
    repeated = (np.average(each.is_duplicated(), weights=counts) for each in (patterns, outcomes))
    if min(repeated) < MIN_REPEATED_SHARE:
        return None
    records_per_row = max(1, counts.sum() / max(MAX_ROWS, table.height))
    return np.ceil(counts / records_per_row).astype(np.int64)
