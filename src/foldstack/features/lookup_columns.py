"""The columns that look-ups add to the main rows, as a table that can be checked as a file is."""

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS
from foldstack.core.table import Table
from foldstack.features.linking import LinkedTables


def join_lookup_columns(tables: LinkedTables, store: Store) -> Table:
    """Return the look-ups' columns for each main row, beside the main columns that order rows."""
    competition = tables.competition
    orders = (competition.cv.time, competition.cv.group, competition.cutoff)

    def build() -> Artifacts:
        links = {column for table in competition.tables.values() for column in table.parent_columns}
        schema = {}
        for name, (first_name, (table, *_)) in tables.trace_columns(ROWS).items():
            entry = tables.entries[table].schema[first_name]
            is_order = name in orders or entry["type"] == "date"
            if is_order or (table != ROWS and first_name not in links):
                schema[name] = entry
        rows = tables.scan_joined(ROWS).select(pl.selectors.by_name(schema))
        return Table.to_artifacts(rows.collect(), schema)

    inputs = (tables.compute_key(ROWS), orders, code_key(__name__))
    return Table(store.entry("tables", *inputs, build=build))
