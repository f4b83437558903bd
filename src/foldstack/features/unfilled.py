"""Finding side tables' columns that are filled in later, so that only training rows have them."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.data.patterns import escape_pattern, matches_column
from foldstack.features.exclusion import find_excluded_tables
from foldstack.features.joins import is_far_rarer, scan_kept
from foldstack.features.linking import LinkedTables

# Nearly every column varies within so many rows, which spares reading the rest of a long table.
FIRST_ROWS = 1_000


def find_unfilled_columns(batches: Sequence[LinkedTables], store: Store) -> list[str]:
    """Name the columns that vary for the training rows, but have one value for all the test rows.

    The names are patterns for `exclude`.
    """
    competition, found = batches[0].competition, list[str]()
    excluded, settled = find_excluded_tables(competition), competition.exclude + competition.allow
    for name in (name for name in competition.tables if len(batches) > 1 and name not in excluded):
        inputs = ([b.compute_key(name) for b in batches], competition.cv.time, code_key(__name__))
        entry = store.entry("guards", *inputs, build=partial(_compare, batches, name))
        columns = [
            column for column in entry["columns"] if not matches_column(settled, column, name)
        ]
        found += [escape_pattern(f"{name}.{column}") for column in columns]
    return found


def _compare(batches: Sequence[LinkedTables], name: str) -> Artifacts:
    competition, table = batches[0].competition, batches[0].competition.tables[name]
    schema = batches[0].entries[name].schema
    is_dated = any(schema[column]["type"] == "date" for column in table.key_columns)
    if is_dated or competition.cv.time in table.parent_columns:
        return {"columns": []}  # In a calendar, the test rows' year or season may well be constant.
    links = {
        *table.key_columns,
        table.time,
        *(c for t in competition.tables.values() if t.parent == name for c in t.parent_columns),
    }
    # A cut-off blanks the later dates itself.
    skipped = ["date"] if competition.cutoff else []
    columns = [c for c, entry in schema.items() if c not in links and entry["type"] not in skipped]
    scan = scan_kept if competition.cutoff and not table.lookup else LinkedTables.scan_linked
    test = scan(batches[1], name)
    for rows in (test.head(FIRST_ROWS), test):
        values = rows.select(pl.selectors.by_name(table.key, *columns)).collect(engine="streaming")
        columns = [column for column in columns if values[column].n_unique() == 1]
        if not columns:
            return {"columns": []}
    differs = (pl.col(c).ne_missing(pl.lit(values[c].head(1)).first()).any() for c in columns)
    by_key = scan(batches[0], name).group_by(table.key).agg(differs).collect()
    rates, keys = by_key.select(pl.selectors.by_name(columns).mean()), values[table.key].n_unique()
    return {"columns": [c for c in columns if is_far_rarer(0, keys, rates[c].item() or 0)]}
