"""The other tables: what they hold, and how well they join."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS, TableSpec
from foldstack.eda.profiles import Profile, profile
from foldstack.eda.study import SAMPLE_ROWS, Study
from foldstack.features.linking import as_key
from foldstack.features.side_tables import rows_joined


@dataclass(frozen=True)
class Join:
    """`joined` of the table's `rows` lead to a training or test row. `served` says, for each row of
    its parent that the training rows lead to, whether the table has rows for it.

    `profiles` are of `profiled` rows spread through the table.
    """

    name: str
    table: TableSpec
    rows: int
    joined: int
    served: np.ndarray
    profiles: list[Profile]
    profiled: int


def joins(study: Study) -> list[Join]:
    tables = study.competition.tables
    return [_join(study, name) for name in tables if name not in study.batches[0].emptied]


def _join(study: Study, name: str) -> Join:
    training, table = study.batches[0], study.competition.tables[name]
    entry = training.entries[name]
    parent = training.belonging(table.parent)
    if table.joins_on not in parent.collect_schema():  # A look-up table brings the key.
        parent = training.frames([table.parent])[0].lazy()
    keys = entry.scan().select(table.key).unique().collect().to_series()
    wanted = as_key(pl.col(table.joins_on), parent.collect_schema()[table.joins_on], keys.dtype)
    served = parent.select(wanted.is_in(keys.implode()).fill_null(False)).collect().to_series()
    # By row number, since that streams, and a table of many millions is never whole in memory.
    spread = pl.col("_row") % (entry.height // (SAMPLE_ROWS + 1) + 1) == 0
    numbered = entry.scan().with_row_index("_row")
    sample = numbered.filter(spread).drop("_row").collect(engine="streaming")
    joined = rows_joined(name, study.batches, study.store)
    profiles = [profile(column) for column in sample]
    return Join(name, table, entry.height, joined, served.to_numpy(), profiles, sample.height)


def overview(study: Study, found: list[Join]) -> list[dict[str, object]]:
    """A row for each file."""
    contest, competition = study.contest, study.competition
    mains = [(competition.train or "train", contest.train)]
    mains += [(competition.test or "test", contest.test.table)] if contest.test else []
    rows: list[dict[str, object]] = []
    for file, entry in mains:
        key = ", ".join(name for name in competition.id or () if name in entry.schema)
        rows.append({"file": file, "rows": entry.height, "columns": len(entry.schema), "key": key})
    for one in found:
        table = one.table
        parent = "the main table" if table.parent == ROWS else table.parent
        rows.append(
            {"file": table.file, "rows": one.rows, "columns": len(one.profiles), "key": table.key}
            | {"joins": f"{parent}, as a look-up" if table.lookup else parent}
            | {"joined": one.joined / one.rows if one.rows else None}
            | {"served": float(one.served.mean()) if len(one.served) else None}
        )
    return rows
