"""The calendar fields of each date, and the days between dates."""

from itertools import combinations

import polars as pl

from foldstack.data.tables.names import LOCAL, normalise_name

MAX_DATES_COMPARED = 8
GAP_PREFIX = "days_from_"


def features(rows: pl.DataFrame) -> pl.DataFrame:
    """Take calendar fields from a zoned column's local times, where the table has those."""
    names = {column.name for column in rows if column.dtype == pl.Datetime}
    local = {name: name + LOCAL for name in names if name + LOCAL in names}
    dates = sorted((n for n in rows.columns if n in names - {*local.values()}), key=normalise_name)
    columns: dict[str, pl.Expr] = {}
    for name in dates:
        date = pl.col(local.get(name, name)).dt
        columns |= {
            f"{name}_year": date.year(),
            f"{name}_month": date.month(),
            f"{name}_day": date.day(),
            f"{name}_weekday": date.weekday(),
            f"{name}_day_of_year": date.ordinal_day(),
            f"{name}_hour": date.hour() + date.minute() / 60,
        }
    for first, second in combinations(dates[:MAX_DATES_COMPARED], 2):
        columns[f"{GAP_PREFIX}{first}_to_{second}"] = pl.col(second) - pl.col(first)
    return rows.select(**columns)
