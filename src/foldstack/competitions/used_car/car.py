"""The listed car: its age, wear, power and place, and its fifteen anonymous measures."""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from foldstack.blocks.expressions import ratio

MAX_POWER = 600
DAYS_PER_YEAR = 365.25
MIDDLE_MONTH = 7
DISTRICTS_PER_CITY = 1000


def features(rows: pl.DataFrame) -> pl.DataFrame:
    registered, listed, power = pl.col("regDate"), pl.col("creatDate"), pl.col("power")
    days_in_use = (_parse_date(listed) - _parse_date(registered)).dt.total_days()
    return rows.select(
        # 0 stands for unknown, and typing errors such as 19312 exceed the stated maximum.
        power=pl.when(power.is_between(1, MAX_POWER)).then(power),
        days_in_use=days_in_use,
        month_unknown=_get_month(registered) == 0,
        kilometer_per_year=ratio(pl.col("kilometer"), days_in_use.clip(0) / DAYS_PER_YEAR + 1),
        city=pl.col("regionCode") // DISTRICTS_PER_CITY,
        details_missing=pl.sum_horizontal(
            pl.col("bodyType", "fuelType", "gearbox", "notRepairedDamage").is_null()
        ),
    )


def pairs(rows: pl.DataFrame, sums: Sequence[str], products: Sequence[str]) -> pl.DataFrame:
    """Add or multiply every two columns, since a tree needs many splits for a slanted line."""
    return rows.select(
        **{f"{a}_sum_{b}": pl.col(a) + pl.col(b) for a, b in combinations(sums, 2)},
        **{f"{a}_product_{b}": pl.col(a) * pl.col(b) for a, b in combinations(products, 2)},
    )


def _get_month(digits: pl.Expr) -> pl.Expr:
    return digits // 100 % 100


def _parse_date(digits: pl.Expr) -> pl.Expr:
    """Parse YYYYMMDD. Month 00 is taken as the middle of its year; any other non-date is null."""
    known = pl.when(_get_month(digits) == 0).then(digits + 100 * MIDDLE_MONTH).otherwise(digits)
    return known.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
