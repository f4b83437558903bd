"""Which columns and tables the user's `exclude` hides, and which columns a pattern names."""

from collections.abc import Iterable, Sequence

import polars as pl

from foldstack.config.competition import RAW, ROWS, Competition
from foldstack.data.patterns import escape_pattern, matches_column, matches_table
from foldstack.features.linking import LinkedTables
from foldstack.system.installation import quote_command


def find_excluded_tables(competition: Competition) -> list[str]:
    """Return the side tables that read as having no rows."""
    return [name for name in competition.tables if matches_table(competition.exclude, name)]


def find_excluded_features(
    exclude: Sequence[str], names: Iterable[str], block: str, prefix: str = ""
) -> list[str]:
    """Return those of a block's features that are excluded. Users write `prefix` before each."""
    return [name for name in names if matches_column(exclude, prefix + name, block)]


def find_named_columns(patterns: Sequence[str], tables: LinkedTables, table: str) -> list[str]:
    """Return the table's columns that the patterns name, here or in their look-up table."""
    named = []
    for column, origin in tables.trace_columns(table).items():
        owners = [*origin.tables, *([get_source(tables, column)] if table == ROWS else [])]
        is_named_in_lookup = matches_column(patterns, origin.name, origin.tables[0])
        if is_named_in_lookup or matches_column(patterns, column, *owners):
            named.append(column)
    return named


def get_source(tables: LinkedTables, column: str) -> str:
    """Return the block that made a main table's column from logs, or RAW."""
    return tables.entries[ROWS].schema.get(column, {}).get("block", RAW)


def hide_columns(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Make these columns null, so that code can still read them but they feed no feature."""
    return frame.with_columns(frame[name].clear(frame.height) for name in names)


def format_override(key: str, name: str) -> str:
    """Write `allow=NAME` or the like so that it can be pasted into a shell, whatever the name."""
    name = escape_pattern(name)
    quoted = name if {",", "'", "["}.isdisjoint(name) else f'"{name}"'
    return f"{key}={quoted if quoted.isalnum() else quote_command([quoted])}"
