"""Running a block on some main rows at a time, so that its tables need not fit in memory.

A row's features never depend on the other main rows, so the batches change no value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.memory_store import MemoryEntry
from foldstack.cache.spill import choose_batch_bytes, estimate_bytes
from foldstack.cache.store import Store, digest
from foldstack.config.competition import ROWS, Block
from foldstack.core.table import Table
from foldstack.features.joins import count_rows_below
from foldstack.features.linking import LinkedTables
from foldstack.features.shared_history import can_share_history

# Finding the rows that can share their features is worth it if it spares this much of the work.
MIN_SPARED_SHARE = 0.2
# A shared child that changes with the cut-off takes up to about this many times its own memory.
COST_OF_VERSIONS = 20


@dataclass(frozen=True)
class Batches:
    """The main `rows` of each batch. If some are out of order or left out, `places` finds each."""

    rows: list[np.ndarray]
    places: np.ndarray | None = None

    @classmethod
    def plan(
        cls, tables: LinkedTables, block: Block, width: int, is_details: bool, store: Store
    ) -> "Batches | None":
        """Return None if one batch will do. `width` counts the features of earlier blocks."""
        specs, limit = tables.competition.tables, choose_batch_bytes()
        names = [name for name in block.tables if name == ROWS or not specs[name].lookup]
        names = [name for name in names if name not in tables.emptied]
        whole = sum(_estimate(tables, name, tables.entries[name].height) for name in names)
        if can_share_history(tables, block):
            return cls._plan_by_key(tables, names, whole, store)
        whole += 4 * width * tables.entries[ROWS].height
        is_copied = bool(tables.competition.cutoff)
        if whole <= limit and not (is_copied and set(names) - {ROWS}):
            return None
        sizes = np.full(tables.entries[ROWS].height, 4.0 * width)
        for name in names:
            sizes += _estimate(tables, name, 1) * _count_rows(tables, name, is_copied, store)
        rows, places = np.arange(len(sizes)), None
        twins = _find_twins(tables, block) if is_copied and not is_details else None
        if twins and sizes[twins[0]].sum() < (1 - MIN_SPARED_SHARE) * sizes.sum():
            rows, places = twins
        numbers = (np.cumsum(sizes[rows]) - sizes[rows]) // limit
        batches = np.split(rows, np.flatnonzero(np.diff(numbers)) + 1)
        return cls(batches, places) if len(batches) > 1 or places is not None else None

    @classmethod
    def _plan_by_key(
        cls, tables: LinkedTables, names: list[str], whole: int, store: Store
    ) -> "Batches | None":
        """Put all of a key's rows in one batch, so that its history is read once."""
        may_change = len(names) > 1 or tables.find_blanked_dates(names[0])
        cost, limit = COST_OF_VERSIONS if may_change else 1, choose_batch_bytes()
        if whole * cost <= limit:
            return None
        main = tables.scan_joined(ROWS)
        keys = main.select(tables.match_key(main, names[0]).rank("dense").fill_null(0))
        codes = keys.collect().to_series().to_numpy()
        sizes = sum(_estimate(tables, n, 1) * count_rows_below(tables, n, store) for n in names)
        by_key = np.bincount(codes, sizes * np.minimum(1, cost / np.bincount(codes)[codes]))
        numbers = ((np.cumsum(by_key) - by_key) // limit)[codes]
        order = np.argsort(numbers, kind="stable")
        batches = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        return cls(batches, np.argsort(order)) if len(batches) > 1 else None

    def join(self, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Return the features of all the rows, from those of each batch."""
        if OWNER in parts[0]:
            pairs = zip(parts, self.rows, strict=True)
            parts = [p.with_columns(pl.col(OWNER) + int(rows[0])) for p, rows in pairs]
        # One batch's long integers must not be rounded to meet another's floats.
        longs = {c.name for part in parts for c in part if c.dtype == pl.Int64}
        longs -= {c.name for part in parts for c in part if c.name in longs and not _is_whole(c)}
        parts = [part.cast({n: pl.Int64 for n in longs if n in part}) for part in parts]
        joined = pl.concat(parts, how="diagonal_relaxed")
        return joined if self.places is None or not joined.width else joined[self.places]


def take_rows(tables: LinkedTables, rows: np.ndarray) -> LinkedTables:
    """Return the tables with only these main rows, which are in order. Nothing is read yet."""
    whole, first, span = tables.entries[ROWS], int(rows[0]), int(rows[-1] - rows[0]) + 1
    scan = whole.scan().slice(first, span)
    if len(rows) < span:
        scan = scan.filter(pl.row_index().is_in(pl.Series(rows - first, dtype=pl.UInt32).implode()))
    artifacts = {"table": scan, "schema": whole.schema, "rows": len(rows)}
    main = Table(MemoryEntry(digest(whole.key, rows), artifacts=artifacts))
    return replace(tables, entries={**tables.entries, ROWS: main})


def _estimate(tables: LinkedTables, name: str, rows: int) -> int:
    return estimate_bytes(tables.collect_schema(name), rows)


def _count_rows(tables: LinkedTables, name: str, is_copied: bool, store: Store) -> np.ndarray | int:
    """Count the table's rows that each main row brings to its batch, as a copy or as a share."""
    if name == ROWS:
        return 1
    counts = count_rows_below(tables, name, store)
    share = 1 if is_copied else tables.entries[name].height / max(counts.sum(), 1)
    return np.asarray(counts * min(1, share))


def _find_twins(tables: LinkedTables, block: Block) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the first main row of each key and cut-off, and each row's place among those.

    A busy key then costs its children once for each cut-off, and not for each row.
    """
    competition = tables.competition
    children = [name for name in competition.children(ROWS) if name in block.tables]
    keys = {
        key for n in children for key in (competition.tables[n].key, competition.tables[n].joins_on)
    }
    if ROWS in block.tables or block.blocks or block.key not in keys:
        return None
    main = tables.scan_joined(ROWS)
    columns = {c for name in children for c in competition.tables[name].parent_columns}
    origins = (origin for name in block.tables for origin in tables.trace_columns(name).values())
    if not all(competition.tables[origin.tables[0]].is_timeless for origin in origins):
        columns.add(tables.cutoff.name)
    first = pl.col(OWNER).min().over(*columns)
    twins = main.with_row_index(OWNER).select(first).collect().to_series().to_numpy()
    return np.unique(twins, return_inverse=True)


def _is_whole(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and bool((column == column.cast(pl.Int64, strict=False)).all())
