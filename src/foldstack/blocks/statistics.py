"""What can be asked of a group's rows: plain statistics, and formulas of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from foldstack.blocks.expressions import ratio
from foldstack.errors import UserError, suggest

TALLIED = ("sum", "mean", "min", "max", "var", "std")
_OF_A_FLAG = {"count": "sum", "share": "mean"}
_AT_AN_END = {"first": "min", "last": "max"}


@dataclass(frozen=True, eq=False)
class Statistic:
    """A statistic in TALLIED of numbers or flags, or with no `column` the row count."""

    column: str | pl.Expr | pl.Series | None = None
    name: str = "count"

    @cached_property
    def source(self) -> object:
        """This is equal for statistics of the same values, which one pass then serves."""
        if isinstance(self.column, pl.Series):
            return id(self.column)
        return self.column.meta.serialize() if isinstance(self.column, pl.Expr) else self.column


@dataclass(frozen=True)
class Formula:
    """An expression of some statistics, which is far quicker than the same in a group_by."""

    combine: Callable[..., pl.Expr]
    parts: tuple[Statistic, ...]


Feature = pl.Expr | Statistic | Formula
Features = dict[str, Feature]

COUNT: Features = {"count": Statistic()}


def statistics(**wanted: str) -> Features:
    """Define features by column: `statistics(debt="sum max")` gives `debt_sum` and `debt_max`."""
    return {
        f"{column}_{name}": _define_statistic(column, name)
        for column, names in wanted.items()
        for name in names.split()
    }


def _define_statistic(column: str, name: str) -> Feature:
    values = pl.selectors.by_name(column).as_expr()
    if name in _AT_AN_END:
        end = Statistic(pl.row_index(), _AT_AN_END[name])
        return Formula(lambda row: values.gather(row.cast(pl.UInt32)), (end,))
    if name == "distinct":
        return pl.col(column).n_unique().cast(pl.Int64) - pl.col(column).has_nulls()
    if name not in (*TALLIED, *_OF_A_FLAG):
        hint = suggest(name, [*TALLIED, *_OF_A_FLAG, *_AT_AN_END, "distinct"])
        raise UserError(f"There is no statistic {name}, as asked of {column}. {hint}")
    return Statistic(column, _OF_A_FLAG.get(name, name))


def share(condition: pl.Expr) -> Statistic:
    return Statistic(condition, "mean")


def ratio_of_sums(numerator: str, denominator: str) -> Formula:
    return Formula(ratio, (Statistic(numerator, "sum"), Statistic(denominator, "sum")))


def trend(values: pl.Expr, time: pl.Expr) -> Formula:
    """Fit the least-squares slope per unit of time. It is null without two different times."""
    values, time = values.cast(pl.Float64), time.cast(pl.Float64)
    # Each is then null wherever the other is.
    y, x = values + 0 * time, time + 0 * values
    means = [Statistic(each, "mean") for each in (y, x, values * time, x * time)]
    ranges = [Statistic(each, end) for each in (y, x) for end in ("min", "max")]
    return Formula(_find_slope, (*means, *ranges))


def _find_slope(*parts: pl.Expr) -> pl.Expr:
    y, x, xy, xx, lowest, highest, earliest, latest = parts
    # Rounding would give a flat series a tiny slope of either sign, which trees would split on.
    slope = pl.when(highest > lowest).then((xy - y * x) / (xx - x * x)).otherwise(0.0)
    return pl.when(latest > earliest).then(slope)
