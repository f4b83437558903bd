"""Automatic aggregates of a child table, and of its own children."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from foldstack.blocks.aggregates import COUNT, Features, Slice, aggregate, statistics, trend
from foldstack.blocks.column_names import AGE
from foldstack.errors import UserError

Plan = Mapping[str, Any]


def features(*tables: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """`tables` are the child and its descendants, in the order in which `plan` nests them.

    A plan has the table's `name`, `key`, `time`, `windows` and `filters`, and its `children`, each
    with the `parent_key` that it joins on.
    """
    return _summary(list(tables), plan, set())


def counts(plan: Plan) -> list[str]:
    """The names of the features that count the table's rows."""
    return [pattern.format("count") for pattern in _slice_names(plan)]


def _slice_names(plan: Plan) -> list[str]:
    """For all rows, then each window, then each filter."""
    name = plan["name"]
    windows = [f"{name}_{{}}_last_{window:g}" for window in plan["windows"]]
    return [f"{name}_{{}}", *windows, *(f"{name}_{label}_{{}}" for label in plan["filters"])]


def _summary(tables: list[pl.DataFrame], plan: Plan, keys_above: set[str]) -> pl.DataFrame:
    events, name, key = tables.pop(0), plan["name"], plan["key"]
    links = {key, plan["time"], AGE, *(child["parent_key"] for child in plan["children"])}
    own = [column for column in events.columns if column not in links | keys_above]
    inherited = []
    for child in plan["children"]:
        below = _summary(tables, child, {key, *keys_above})
        below = below.rename({child["key"]: child["parent_key"]})
        events = events.join(below, on=child["parent_key"], how="left", maintain_order="left")
        events = events.with_columns(pl.selectors.by_name(counts(child)).fill_null(0))
        inherited += below.columns[1:]
    filters = [_condition(events, name, label, sql) for label, sql in plan["filters"].items()]
    # Before dates become ages, so that a filter sees the columns as the file has them.
    events = events.with_columns(each.alias(f"_filter_{i}") for i, each in enumerate(filters))
    if AGE in events.columns:
        events = _with_dates_as_ages(events, plan["time"])
        # Every column breaks ties, so that "last" does not depend on the order of the file.
        events = events.sort(key, -pl.col(AGE), *sorted(own))
    else:
        events = events.sort(key, maintain_order=True)

    numbers = [column for column in own if events[column].dtype.is_numeric()]
    texts = [column for column in own if events[column].dtype == pl.String]
    brief = COUNT | statistics(**dict.fromkeys(numbers, "mean max sum"))
    overall = brief | statistics(**dict.fromkeys(numbers, "min std"))
    overall |= statistics(**dict.fromkeys(texts, "distinct"))
    overall |= statistics(**{c: "mean max" for c in inherited if events[c].dtype.is_numeric()})
    overall |= {f"{c}_commonest": pl.col(c).drop_nulls().mode().min() for c in texts}
    whole, *patterns = _slice_names(plan)
    conditions = [pl.col(AGE) <= window for window in plan["windows"]]
    conditions += [pl.col(f"_filter_{index}") for index in range(len(filters))]
    parts = [Slice(p, brief, where) for p, where in zip(patterns, conditions, strict=True)]
    return aggregate(events, [key], Slice(whole, overall | _course(events, numbers, texts)), *parts)


def _with_dates_as_ages(events: pl.DataFrame, time: str) -> pl.DataFrame:
    """Other dates, such as a due date, say most as days from the row's own."""
    if events[time].dtype != pl.Datetime:
        return events
    others = pl.selectors.datetime() - pl.selectors.by_name(time)
    return events.with_columns((others.as_expr() - pl.col(time)).dt.total_days())


def _course(events: pl.DataFrame, numbers: Sequence[str], texts: Sequence[str]) -> Features:
    if AGE not in events.columns:
        return {}
    return {
        "time_since_first": pl.col(AGE).max(),
        "time_since_last": pl.col(AGE).min(),
        **statistics(**dict.fromkeys([*numbers, *texts], "last")),
        **{f"{column}_trend": trend(pl.col(column), -pl.col(AGE)) for column in numbers},
    }


def _condition(events: pl.DataFrame, table: str, label: str, condition: str) -> pl.Expr:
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
