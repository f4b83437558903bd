"""Giving the automatic aggregates each version of a child once, and not a copy for each row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.blocks import children
from foldstack.blocks.children import ChildPlan
from foldstack.blocks.column_names import AGE, CUTOFF, OWNER
from foldstack.blocks.expressions import first_rows
from foldstack.blocks.histories import CHILD, CLOCK, END, KEY, START, Histories
from foldstack.blocks.sorting import sort_rows
from foldstack.config.competition import ROWS, Block
from foldstack.data.tables.columns import DTYPES
from foldstack.features.keys import keep_keys
from foldstack.features.linking import LinkedTables
from foldstack.features.numbers import as_float


def can_share_history(tables: LinkedTables, block: Block) -> bool:
    """Return whether the children's rows change only at times that are known beforehand.

    They do not under a filter on an age.
    """
    if not tables.competition.cutoff or block.target != f"{children.__name__}.features":
        return False
    # An older run's trends are measured from each row's own cut-off.
    if not block.recipe.arguments["plan"].get("centres_trends"):
        return False

    def can_share(name: str) -> bool:
        table = tables.competition.tables[name]
        if name in tables.emptied or not tables.entries[name].height:
            return False
        times = {table.time, tables.describe_times(name)[table.time].local} if table.time else set()
        filters = " ".join(table.filters.values())
        is_by_age = any(age in filters for age in (AGE, *children.AGES))
        return times.isdisjoint(tables.hidden.get(name, ())) and not is_by_age

    return all(map(can_share, block.tables))


def read_history(tables: LinkedTables, plan: ChildPlan) -> list[pl.DataFrame | Histories]:
    """Return the versions of each of the plan's tables, each followed by its Histories."""
    main = tables.scan_joined(ROWS)
    key = tables.match_key(main, plan["name"]).alias(KEY)
    rows = main.select(key, pl.col(tables.cutoff.name).alias(CUTOFF)).collect()
    ordered = sort_rows(rows.with_row_index(OWNER).drop_nulls(), KEY, CUTOFF)
    is_new = ordered.select(first_rows(1, KEY) | first_rows(1, CUTOFF)).to_series()
    places = pl.Series(dtype=pl.UInt32).clear(rows.height)
    places = places.scatter(ordered[OWNER], is_new.cum_sum() - 1)
    cutoffs = ordered.filter(is_new)
    reader = _Reader(tables, cutoffs[CUTOFF], cutoffs[KEY].rle_id())
    return list(reader.read(plan, cutoffs[KEY], places))


@dataclass(frozen=True)
class _Reader:
    """The `cutoffs` of some parents in order of time, with the number of the parent of each."""

    tables: LinkedTables
    cutoffs: pl.Series
    parents: pl.Series

    def read(
        self, plan: ChildPlan, keys: pl.Series, places: pl.Series
    ) -> Iterator[pl.DataFrame | Histories]:
        """Yield a table and its descendants. `keys` join it to the parent of each cut-off."""
        tables, name, key = self.tables, plan["name"], plan["key"]
        starts = self.parents.is_first_distinct().arg_true()
        ends = starts.shift(-1, fill_value=len(keys))
        rows = self._link(name, pl.DataFrame({key: keys[starts], START: starts, END: ends}))
        rows = sort_rows(rows, START).with_row_index(CHILD)
        changes = pl.concat(self._find_changes(plan, rows, has_windows=False))
        changes = sort_rows(changes, CHILD, START).filter(
            first_rows(1, CHILD) | first_rows(1, START)
        )
        until = pl.when(pl.col(CHILD) == pl.col(CHILD).shift(-1)).then(pl.col(START).shift(-1))
        spans = changes.with_columns(until.otherwise(END).alias(END))

        events = rows.drop(spans.columns)[spans[CHILD]].hstack([self.cutoffs[spans[START]]])
        events = tables.blank_later_dates(name, events.lazy()).collect()
        age = tables.measure_age(name, plan["time"]) if plan["time"] else pl.lit(None)
        times = events.select(pl.selectors.by_name({*age.meta.root_names(), CUTOFF}))
        windows = {days: self._search(times, spans, age > days) for days in plan["windows"]}
        cutoffs = {KEY: self.parents, CUTOFF: self.cutoffs, CLOCK: as_float(self.cutoffs)}
        yield self._finish(plan, events, self.parents[spans[START]], age)
        yield Histories(pl.DataFrame(cutoffs), places, spans, times, age, windows)

        below = _Reader(tables, events[CUTOFF], spans[CHILD])
        for child in plan["children"]:
            links = events.select(tables.match_key(events.lazy(), child["name"])).to_series()
            yield from below.read(child, links, pl.int_range(len(links), eager=True))

    def _finish(
        self, plan: ChildPlan, events: pl.DataFrame, parents: pl.Series, age: pl.Expr
    ) -> pl.DataFrame:
        """Number the keys as a block's are numbered, and give each row its AGE at time zero."""
        zero = pl.lit(0).cast(DTYPES["date"]) if self.tables.cutoff.is_date else pl.lit(0)
        if plan["time"]:
            events = events.with_columns(zero.alias(CUTOFF)).with_columns(age.alias(AGE))
        keys = {child["parent_key"]: pl.row_index().cast(pl.Int64) for child in plan["children"]}
        keys[plan["key"]] = pl.lit(parents)
        hidden = self.tables.blank(plan["name"], events.lazy(), keys)
        return events.drop(CUTOFF).with_columns(**keys, **hidden)

    def _link(self, name: str, parents: pl.DataFrame) -> pl.DataFrame:
        """Return the parents' children, each with the part of its parent's span that sees it."""
        table = self.tables.competition.tables[name]
        rows = keep_keys(self.tables.scan_joined(name), [parents.lazy().select(table.key)])
        linked = rows.collect().join(parents, on=table.key, maintain_order="left_right")
        if not table.time:
            return linked
        is_visible = self.tables.precedes_cutoff(self.tables.find_latest_time(name))
        return self._narrow(linked, is_visible)

    def _find_changes(
        self, plan: ChildPlan, rows: pl.DataFrame, has_windows: bool = True
    ) -> Iterator[pl.DataFrame]:
        """Yield the cut-offs at which these rows, or their children, change their CHILD."""
        tables, name, span = self.tables, plan["name"], [CHILD, START, END]
        conditions = list(tables.find_blanked_dates(name).values())
        if has_windows and plan["time"]:
            conditions += [tables.measure_age(name, plan["time"]) > n for n in plan["windows"]]
        yield rows.select(span)
        for condition in conditions:
            read = pl.selectors.by_name({*span, *condition.meta.root_names()} - {CUTOFF})
            yield self._narrow(rows.select(read), condition).select(span)
        for child in plan["children"]:
            parents = rows.select(tables.match_key(rows.lazy(), child["name"]), *span)
            yield from self._find_changes(child, self._link(child["name"], parents))

    def _narrow(self, rows: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
        """Keep the part of each row's span in which a condition holds, and the rows with any."""
        starts = pl.Series(START, self._search(rows, rows, condition), pl.UInt32)
        return rows.with_columns(starts).filter(pl.col(START) < pl.col(END))

    def _search(self, rows: pl.DataFrame, spans: pl.DataFrame, condition: pl.Expr) -> np.ndarray:
        """Bisect each row's span for the first cut-off from which a condition holds."""
        rows = rows.select(pl.selectors.by_name(set(condition.meta.root_names()) - {CUTOFF}))
        low, high = (spans[name].to_numpy().astype(np.int64) for name in (START, END))
        open_rows = np.flatnonzero(low < high)
        while len(open_rows):
            middle = (low[open_rows] + high[open_rows]) // 2
            pairs = rows[open_rows].hstack([self.cutoffs[middle]])
            holds = pairs.select(condition.fill_null(False)).to_series().to_numpy()
            high[open_rows[holds]], low[open_rows[~holds]] = middle[holds], middle[~holds] + 1
            open_rows = open_rows[low[open_rows] < high[open_rows]]
        return low
