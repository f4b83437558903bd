"""Choosing which columns of a table that was found are pivoted, and which are no features."""

import re

import polars as pl

from foldstack.config.competition import TableSpec
from foldstack.data.tables.names import UNNAMED
from foldstack.features.child_plans import MAX_LEVELS
from foldstack.features.discovery.candidates import Candidate
from foldstack.features.discovery.links import KEY_NAME, TIME_NAME

CATEGORY_NAME = re.compile(r"(?i)(type|category|status|action)$")
# A table of few columns is a list of levels, so even hundreds of those are pivoted.
MAX_NARROW_COLUMNS, MAX_LEVELS_IF_WIDE = 4, 20
MIN_ROWS_PER_LEVEL = 10
# The levels that get features must have this share of the rows, which no id's do.
MIN_COVERED = 0.25
MAX_SUMS = 2
# Fewer rows than this may all differ in a code by chance.
MIN_NUMBERED_ROWS = 100


def choose_pivots(table: Candidate, spec: TableSpec) -> dict[str, tuple[str, ...]]:
    """Pivot a child's categories, with sums if it has only an amount or two."""
    kinds = {
        name: entry["type"]
        for name, entry in table.schema.items()
        if name not in (*spec.key_columns, UNNAMED) and entry["type"] != "date"
        if "companion_of" not in entry and not TIME_NAME.fullmatch(name)
    }
    is_narrow, rows = len(kinds) <= MAX_NARROW_COLUMNS, table.tables[0]
    codes = [
        name
        for name, kind in kinds.items()
        if kind == "integer" and (KEY_NAME.search(name) or CATEGORY_NAME.search(name))
    ]
    numbers = tuple(name for name, kind in kinds.items() if kind != "text" and name not in codes)
    return {
        name: numbers if len(numbers) <= MAX_SUMS else ()
        for name in kinds
        if name not in numbers and _has_common_levels(rows.select([name]).to_series(), is_narrow)
    }


def _has_common_levels(values: pl.Series, is_narrow: bool) -> bool:
    counts = values.drop_nulls().unique_counts()
    most = min(len(values) // MIN_ROWS_PER_LEVEL, len(values) if is_narrow else MAX_LEVELS_IF_WIDE)
    return 1 < len(counts) <= most and counts.top_k(MAX_LEVELS).sum() >= MIN_COVERED * len(values)


def list_row_numbers(table: Candidate, spec: TableSpec) -> list[str]:
    """List the columns that number the table's rows, whose order says nothing of new rows."""
    rows = table.tables[0]
    return [
        name
        for name, entry in table.schema.items()
        if entry["type"] == "integer" and name not in spec.key_columns and KEY_NAME.search(name)
        if name == UNNAMED or MIN_NUMBERED_ROWS <= rows.height == rows.select([name]).n_unique()
    ]
