"""The other tables: what they hold, and how well they join."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS, TableSpec
from foldstack.eda.frames import SAMPLE_ROWS, Frames
from foldstack.eda.profiles import Profile, profile_column
from foldstack.features.joins import count_linked_rows, scan_distinct_keys
from foldstack.reports.rendering import format_percent


class Join(NamedTuple):
    """Another table, `joined` of whose `rows` lead to a training or test row.

    `is_matched` says which of the parent's rows for training have rows in this table.
    `profiles` describe a sample of `profiled` evenly spaced rows.
    """

    name: str
    table: TableSpec
    rows: int
    joined: int
    is_matched: np.ndarray
    profiles: list[Profile]
    profiled: int


def measure_joins(frames: Frames) -> list[Join]:
    tables = frames.competition.tables
    return [_measure_join(frames, name) for name in tables if name not in frames.batches[0].emptied]


def _measure_join(frames: Frames, name: str) -> Join:
    training, table = frames.batches[0], frames.competition.tables[name]
    source, store = training.entries[name], frames.data.folder.store
    keys = training.respell(name, scan_distinct_keys(training, name, store)).collect()[table.key]
    is_matched = (
        training.scan_keys(name).collect().to_series().is_in(keys.implode()).fill_null(False)
    )
    # A filter on row numbers streams, so that a large table is never whole in memory.
    is_sampled = pl.col("_row") % (source.height // (SAMPLE_ROWS + 1) + 1) == 0
    numbered = source.scan().with_row_index("_row")
    sample = numbered.filter(is_sampled).drop("_row").collect(engine="streaming")
    joined = count_linked_rows(name, frames.batches, store)
    profiles = [profile_column(column) for column in sample]
    return Join(name, table, source.height, joined, is_matched.to_numpy(), profiles, sample.height)


def describe_files(frames: Frames, joins: list[Join]) -> list[dict[str, object]]:
    """Return a row for each file, for the page's table of files."""
    data, competition = frames.data, frames.competition
    mains = [(competition.train or "train", data.train)]
    mains += [(competition.test or "test", data.test.table)] if data.test else []
    rows: list[dict[str, object]] = []
    for file, main in mains:
        key = ", ".join(name for name in competition.id or () if name in main.schema)
        rows.append({"file": file, "rows": main.height, "columns": len(main.schema), "key": key})
    for join in joins:
        table, matched = join.table, join.is_matched
        parent = "the main table" if table.parent == ROWS else table.parent
        rows.append(
            {"file": table.file, "rows": join.rows, "columns": len(join.profiles), "key": table.key}
            | {"parent": f"{parent}, as a look-up" if table.lookup else parent}
            | {"rows that join": format_percent(join.joined / join.rows) if join.rows else None}
            | {"parent rows matched": format_percent(matched.mean()) if len(matched) else None}
        )
    return rows
