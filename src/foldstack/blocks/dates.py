"""The calendar fields of each date, and the days between dates."""

from itertools import combinations

import polars as pl

from foldstack.data.tables.names import normalise_name

MAX_DATES_COMPARED = 8


def features(rows: pl.DataFrame) -> pl.DataFrame:
    dates = sorted((c.name for c in rows if c.dtype == pl.Datetime), key=normalise_name)
    columns: dict[str, pl.Expr] = {}
    for name in dates:
        date = pl.col(name).dt
        columns |= {
            f"{name}_year": date.year(),
            f"{name}_month": date.month(),
            f"{name}_day": date.day(),
            f"{name}_weekday": date.weekday(),
            f"{name}_day_of_year": date.ordinal_day(),
            f"{name}_hour": date.hour() + date.minute() / 60,
        }
    for first, second in combinations(dates[:MAX_DATES_COMPARED], 2):
        columns[f"days_from_{first}_to_{second}"] = pl.col(second) - pl.col(first)
    return rows.select(**columns)
