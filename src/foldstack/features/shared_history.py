"""Giving the automatic aggregates a child table once, and not a copy for each main row."""

import polars as pl

from foldstack.blocks import children
from foldstack.blocks.column_names import AGE, CUTOFF
from foldstack.blocks.histories import Cutoffs
from foldstack.config.competition import ROWS, Block
from foldstack.data.tables.columns import DTYPES
from foldstack.features.keys import keep_keys
from foldstack.features.linking import LinkedTables


def can_share_history(tables: LinkedTables, block: Block) -> bool:
    """Return whether a child looks the same from every cut-off that it precedes.

    It does not if it has children, other dates to blank, or a filter on its age.
    """
    competition = tables.competition
    if not competition.cutoff or block.target != f"{children.__name__}.features":
        return False
    name, *below = block.tables
    table = competition.tables[name]
    if not block.recipe.arguments["plan"].get("centres_trends"):
        return False  # Its trends are measured from each row's own cut-off.
    if below or not table.time or name in tables.emptied or not tables.entries[name].height:
        return False
    times = tables.describe_times(name)
    if not {table.time, times[table.time].local}.isdisjoint(tables.hidden.get(name, ())):
        return False
    dates = {column for column, time in times.items() if time.is_date}
    filters = " ".join(table.filters.values())
    return dates <= {table.time, *table.key_columns} and AGE not in filters


def read_history(tables: LinkedTables, name: str) -> tuple[pl.DataFrame, Cutoffs]:
    """Read the main rows' children that have a time. Their AGE is that at time zero."""
    table, main = tables.competition.tables[name], tables.scan_joined(ROWS)
    rows = main.select(tables.match_key(main, name), pl.col(tables.cutoff.name).alias(CUTOFF))
    events, time = tables.scan_joined(name), tables.describe_times(name)[str(table.time)]
    events = keep_keys(events, [rows.select(table.key)])
    events = events.with_columns(**tables.blank(name, events, [table.key]))
    latest, age = tables.find_latest_time(name), tables.measure_age(name, time.name)
    zero = pl.lit(0).cast(DTYPES["date"]) if tables.cutoff.is_date else pl.lit(0)
    events = events.filter(latest.is_not_null()).with_columns(zero.alias(CUTOFF))
    is_whole_day = time.is_whole_day if time.is_date else pl.lit(False)
    cutoffs = Cutoffs(rows.collect(), latest, is_whole_day, tables.precedes_cutoff(latest), age)
    return events.with_columns(age.alias(AGE)).drop(CUTOFF).collect(), cutoffs
