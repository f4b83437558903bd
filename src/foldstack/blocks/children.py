"""Automatic aggregates of a child table, and of its own children."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, statistics
from foldstack.blocks.column_names import AGE
from foldstack.blocks.expressions import trend
from foldstack.blocks.pivots import name_pivot, pivot
from foldstack.data.tables.names import LOCAL
from foldstack.errors import UserError

# A table's name, key, parent_key, time, windows and filters, and the plans of its children. It may
# have `pivots`, the `parts` of a composite key, `date_gaps` and `counts_from_last`. Runs store it
# as the block's argument.
ChildPlan = Mapping[str, Any]
MAX_DATES_COMPARED = 4


def features(*tables: pl.DataFrame, plan: ChildPlan) -> pl.DataFrame:
    """Aggregate a child table and its descendants, which come in the order of `list_tables`."""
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


def _summarise(tables: list[pl.DataFrame], plan: ChildPlan, keys_above: set[str]) -> pl.DataFrame:
    events, name, key = tables.pop(0), plan["name"], plan["key"]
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
    filters = [_parse_filter(events, name, label, sql) for label, sql in plan["filters"].items()]
    # Filters come before dates become days, so that they see the columns as in the file.
    events = events.with_columns(each.alias(f"_filter_{i}") for i, each in enumerate(filters))
    if plan.get("date_gaps"):
        gaps = _measure_gaps([c for c in columns if events[c].dtype == pl.Datetime])
        events, columns = events.with_columns(**gaps), [*columns, *gaps]
    if AGE in events.columns:
        events = _convert_dates(events, plan["time"])
        # Every column breaks ties, so that "last" does not depend on the order of the file.
        events = events.sort(key, -pl.col(AGE), *sorted(columns))
    else:
        events = events.sort(key, maintain_order=True)

    numbers = [column for column in columns if events[column].dtype.is_numeric()]
    texts = [column for column in columns if events[column].dtype == pl.String]
    brief = COUNT | statistics(**dict.fromkeys(numbers, "mean max sum"))
    overall = brief | statistics(**dict.fromkeys(numbers, "min std"))
    overall |= statistics(**dict.fromkeys(texts, "distinct"))
    overall |= statistics(**{c: "mean max" for c in inherited if events[c].dtype.is_numeric()})
    overall |= {f"{c}_commonest": pl.col(c).drop_nulls().mode().min() for c in texts}
    if AGE in events.columns:
        overall |= {"time_since_first": pl.col(AGE).max(), "time_since_last": pl.col(AGE).min()}
        if plan.get("counts_from_last"):
            overall["last_time"] = pl.col(plan["time"]).max()
        overall |= statistics(**dict.fromkeys([*numbers, *texts], "last"))
        overall |= {f"{column}_trend": trend(pl.col(column), -pl.col(AGE)) for column in numbers}
    whole, *patterns = _name_slices(plan)
    conditions = [pl.col(AGE) <= window for window in plan["windows"]]
    conditions += [pl.col(f"_filter_{index}") for index in range(len(filters))]
    slices = [Slice(p, brief, where) for p, where in zip(patterns, conditions, strict=True)]
    pivoted = [
        column for each in plan.get("pivots", ()) for column in pivot(events, key, name, each)
    ]
    return aggregate(events, [key], Slice(whole, overall), *slices).hstack(pivoted)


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
