"""Automatic aggregates of a child table, and of its own children."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, statistics
from foldstack.blocks.column_names import AGE
from foldstack.blocks.expressions import first_rows
from foldstack.blocks.histories import CHILD, CLOCK, START, Histories
from foldstack.blocks.pivots import name_pivot, pivot
from foldstack.blocks.sorting import sort_rows
from foldstack.blocks.statistics import Feature, Features, Formula, Statistic, trend
from foldstack.data.tables.names import LOCAL
from foldstack.errors import UserError

# A table's name, key, parent_key, time, windows and filters, and the plans of its children. It may
# have `pivots`, the `parts` of a composite key, `date_gaps`, `counts_from_last` and
# `centres_trends`. Runs store it as the block's argument.
ChildPlan = Mapping[str, Any]
MAX_DATES_COMPARED = 4
AGES = ("time_since_first", "time_since_last")
_ELAPSED, _VERSION = "_elapsed", "_version_number"


def features(*tables: pl.DataFrame | Histories, plan: ChildPlan) -> pl.DataFrame:
    """Aggregate a child table and its descendants, which come in the order of `list_tables`.

    A table that is followed by Histories is aggregated at each of their cut-offs.
    """
    return _summarise(list(tables), plan, set())


def list_tables(plan: ChildPlan) -> list[str]:
    return [plan["name"], *(name for child in plan["children"] for name in list_tables(child))]


def name_counts(plan: ChildPlan) -> list[str]:
    """Return the names of the features that are 0 for a key with no rows."""
    pivoted = [name for each in plan.get("pivots", ()) for name in name_pivot(plan["name"], each)]
    return [*(pattern.format("count") for pattern in _name_slices(plan)), *pivoted]


def _name_slices(plan: ChildPlan) -> list[str]:
    """Return the name patterns for all rows, then for each window, then for each filter."""
    name = plan["name"]
    windows = [f"{name}_{{}}_last_{window:g}" for window in plan["windows"]]
    return [f"{name}_{{}}", *windows, *(f"{name}_{label}_{{}}" for label in plan["filters"])]


def _name_ages(plan: ChildPlan) -> list[str]:
    """Name the features that grow with the cut-off even if nothing happens."""
    below = [name for child in plan["children"] for name in _name_ages(child)]
    ages = [*(AGES if plan["time"] else ()), *statistics(**dict.fromkeys(below, "mean max"))]
    return [f"{plan['name']}_{age}" for age in ages]


def _summarise(tables: list[Any], plan: ChildPlan, keys_above: set[str]) -> pl.DataFrame:
    events: pl.DataFrame = tables.pop(0)
    name, key = plan["name"], plan["key"]
    histories: Histories | None = None
    if tables and isinstance(tables[0], Histories):
        histories = tables.pop(0)
    links = {key, plan["time"], AGE, *(child["parent_key"] for child in plan["children"])}
    links.update(plan.get("parts", ()))
    # A zoned time's local twin would only repeat its features.
    links |= {column.name + LOCAL for column in events if column.dtype == pl.Datetime}
    columns = [column for column in events.columns if column not in links | keys_above]
    inherited = []
    for child in plan["children"]:
        below = _summarise(tables, child, {key, *keys_above})
        below = below.rename({child["key"]: child["parent_key"]})
        events = events.join(below, on=child["parent_key"], how="left", maintain_order="left")
        events = events.with_columns(pl.selectors.by_name(name_counts(child)).fill_null(0))
        inherited += below.columns[1:]
        if histories:
            # A version serves many cut-offs, so these are aggregated as they were at time zero.
            clock = histories.cutoffs[CLOCK][histories.spans[START]]
            events = events.with_columns(pl.selectors.by_name(_name_ages(child)).as_expr() - clock)
    filters = [_parse_filter(events, name, label, sql) for label, sql in plan["filters"].items()]
    # Filters come before dates become days, so that they see the columns as in the file.
    events = events.with_columns(each.alias(f"_filter_{i}") for i, each in enumerate(filters))
    if plan.get("date_gaps"):
        gaps = _measure_gaps([c for c in columns if events[c].dtype == pl.Datetime])
        events, columns = events.with_columns(**gaps), [*columns, *gaps]
    events = events.with_row_index(_VERSION) if histories else events
    if AGE in events.columns:
        events = _convert_dates(events, plan["time"])
        # Every column breaks ties, so that "last" does not depend on the order of the file.
        events = sort_rows(events, key, -pl.col(AGE), *sorted(columns))
    else:
        events = sort_rows(events, key)
    histories = histories and histories.take(events[_VERSION])

    numbers = [column for column in columns if events[column].dtype.is_numeric()]
    texts = [column for column in columns if events[column].dtype == pl.String]
    levels = {c: _count_levels(events[key], events[c], histories) for c in texts}
    brief = COUNT | statistics(**dict.fromkeys(numbers, "mean max sum"))
    overall = brief | statistics(**dict.fromkeys(numbers, "min std"))
    overall |= {f"{c}_distinct": levels[c][0] for c in texts}
    overall |= statistics(**{c: "mean max" for c in inherited if events[c].dtype.is_numeric()})
    overall |= {f"{c}_commonest": levels[c][1] for c in texts}
    if AGE in events.columns:
        overall |= _define_ages(histories)
        if plan.get("counts_from_last"):
            overall["last_time"] = pl.col(plan["time"]).max()
        overall |= statistics(**dict.fromkeys([*numbers, *texts], "last"))
        # Times that lie close together far from zero would lose their spread to rounding.
        start = pl.col(AGE).max().over(key) if plan.get("centres_trends") else 0
        events = events.with_columns((start - pl.col(AGE)).alias(_ELAPSED))
        overall |= {f"{c}_trend": trend(pl.col(c), pl.col(_ELAPSED)) for c in numbers}
    windows = [None, *plan["windows"], *[None] * len(filters)]
    conditions = [None, *(None if histories else pl.col(AGE) <= days for days in plan["windows"])]
    conditions += [pl.col(f"_filter_{index}") for index in range(len(filters))]
    slices = [
        Slice(pattern, brief if place else overall, where)
        for place, (pattern, where) in enumerate(zip(_name_slices(plan), conditions, strict=True))
    ]

    def pivot_all(rows: pl.DataFrame, by: str) -> Iterator[pl.Series]:
        return (column for each in plan.get("pivots", ()) for column in pivot(rows, by, name, each))

    if histories is None:
        summary, pivoted = aggregate(events, [key], *slices), pivot_all(events, key)
    else:
        ages = pl.selectors.by_name(set(_name_ages(plan)) - {f"{name}_{age}" for age in AGES})
        summary = histories.aggregate(events, slices, windows)
        summary = summary.with_columns(ages.as_expr() + histories.cutoffs[CLOCK])
        pivoted = histories.accumulate(events, pivot_all) if plan.get("pivots") else iter(())
    summary = summary.hstack([column.cast(pl.Float32) for column in pivoted])
    return histories.spread(summary, key) if histories else summary


def _define_ages(histories: Histories | None) -> Features:
    if histories is None:
        return {name: Statistic(AGE, end) for name, end in zip(AGES, ("max", "min"), strict=True)}

    def measure_age(child: pl.Expr) -> pl.Expr:
        return pl.lit(histories.measure_age(pl.select(child).to_series()))

    ends = zip(AGES, ("min", "max"), strict=True)
    return {name: Formula(measure_age, (Statistic(pl.row_index(), end),)) for name, end in ends}


def _count_levels(
    keys: pl.Series, values: pl.Series, histories: Histories | None
) -> tuple[Feature, Feature]:
    """Define the count of distinct values, and the commonest one, which is the least of any tie.

    Each row is told how often its key has had its value so far. Sums and maxima then do the rest.
    """
    levels = values.drop_nulls().unique().sort(descending=True)
    codes = values.cast(pl.Enum(levels)).to_physical().cast(pl.Int64)
    rows = pl.DataFrame({"key": keys.rle_id(), "code": codes}).with_row_index("row")
    if histories:
        rows = sort_rows(rows.hstack([histories.spans[CHILD]]), "key", "code", CHILD)
        number = pl.col(CHILD).rle_id()  # A child counts once, however many versions it has.
    else:
        rows, number = sort_rows(rows, "key", "code"), pl.row_index()
    is_new = first_rows(1, "key") | first_rows(1, "code")
    first = pl.when(is_new).then(number).otherwise(0).cum_max()
    repeats = np.empty(len(values), np.int64)
    repeats[rows["row"].to_numpy()] = rows.select(number - first).to_series().to_numpy()
    is_first = pl.Series(repeats == 0) & values.is_not_null()
    width = max(len(levels), 1)
    leader = Statistic(codes + pl.Series(repeats) * width, "max")
    commonest = Formula(lambda best: pl.lit(levels).gather(best.cast(pl.Int64) % width), (leader,))
    return Statistic(is_first, "sum"), commonest


def _measure_gaps(dates: list[str]) -> dict[str, pl.Expr]:
    """Compare a row's other dates with each other, as lateness compares paying with falling due."""
    gaps = {}
    for first, second in combinations(sorted(dates)[:MAX_DATES_COMPARED], 2):
        days = (pl.col(second).dt.date() - pl.col(first).dt.date()).dt.total_days()
        gaps[f"days_from_{first}_to_{second}"] = days
        gaps[f"{second}_after_{first}"] = (days > 0).cast(pl.Int8)
    return gaps


def _convert_dates(events: pl.DataFrame, time: str) -> pl.DataFrame:
    """Turn other dates, such as a due date, into days from the row's time."""
    if events[time].dtype != pl.Datetime:
        return events
    others = pl.selectors.datetime() - pl.selectors.by_name(time)
    return events.with_columns((others.as_expr() - pl.col(time)).dt.total_days())


def _parse_filter(events: pl.DataFrame, table: str, label: str, condition: str) -> pl.Expr:
    try:
        expression = pl.sql_expr(condition)
        if events.is_empty() and set(expression.meta.root_names()) <= set(events.columns):
            return pl.lit(False)  # With no rows, the columns' types are unknown.
        events.head(1).filter(expression)
    except pl.exceptions.PolarsError as error:
        raise UserError(
            f"competition.tables.{table}.filters.{label} is not a condition on that table: "
            f"{str(error).splitlines()[0]}. Write it as in SQL, such as \"status = 'late'\"."
        ) from None
    return expression
