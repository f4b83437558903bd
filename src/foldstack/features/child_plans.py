"""Planning the automatic aggregates of a child table, with the levels of its pivots."""

import polars as pl

from foldstack.blocks.children import ChildPlan
from foldstack.blocks.pivots import Pivot
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.data.column_lookup import require_column
from foldstack.data.tables.levels import to_text
from foldstack.errors import UserError
from foldstack.features.joins import scan_kept
from foldstack.features.linking import LinkedTables

MIN_KEYS_PER_LEVEL = 10
MAX_LEVELS = 300
# A pivot of a table with many keys gets fewer levels, so that it takes at most 200 MB.
MAX_CELLS = 50_000_000


def plan_child(tables: LinkedTables, name: str, store: Store) -> ChildPlan:
    table, children = tables.competition.tables[name], tables.competition.children(name)
    below = [plan_child(tables, child, store) for child in children]
    plan = {"key": table.key} | table.model_dump(mode="json", include={"windows", "filters"})
    plan |= {"time": table.time or None, "name": name, "parent_key": table.joins_on}
    extras = {
        "pivots": [_plan_pivot(tables, name, column, store) for column in table.pivot],
        "parts": list(table.key_columns) if table.is_composite else [],
        "date_gaps": table.date_gaps,
        "counts_from_last": tables.counts_from_last(name),
        "centres_trends": bool(table.time),
    }
    return plan | {"children": below} | {key: value for key, value in extras.items() if value}


def _plan_pivot(tables: LinkedTables, name: str, given: str, store: Store) -> Pivot:
    """Choose the levels that the most keys of the training rows have."""
    table, schema = tables.competition.tables[name], tables.collect_schema(name)
    where = f"competition.tables.{name}.pivot"
    column, *sums = (
        require_column(each, where, schema.names(), table.file)
        for each in (given, *table.pivot[given])
    )
    if wrong := [number for number in sums if not schema[number].is_numeric()]:
        raise UserError(f"{where} sums {wrong[0]}, which is not a number. Remove it.")
    if schema[column].is_temporal() or column in table.key_columns:
        raise UserError(f"{where} names {column}, which is a date or its key. Remove it.")

    def build() -> Artifacts:
        if tables.competition.cutoff:
            rows = scan_kept(tables, name)
        else:
            rows = tables.scan_with_lookups(name)
        pairs = rows.select(key=table.key, level=column).drop_nulls().unique().collect()
        counts = pairs.group_by("level").len().filter(pl.col("len") >= MIN_KEYS_PER_LEVEL)
        most = min(MAX_LEVELS, MAX_CELLS // max(pairs["key"].n_unique() * (1 + len(sums)), 1))
        commonest = counts.sort(-pl.col("len").cast(pl.Int64), "level").head(most)
        return {"levels": to_text(commonest["level"]).unique().sort().to_list()}

    inputs = (tables.compute_key(name), column, len(sums), code_key(__name__))
    levels = store.entry("pivot_levels", *inputs, build=build)["levels"]
    return Pivot(column=column, levels=list(levels), sums=sums)
