"""Columns that hold dates or ages, whatever their type."""

import re

import numpy as np
import polars as pl

from foldstack.eda.study import Study
from foldstack.reports.bands import as_floats

MOST_DATES = 3
DAYS_PER_YEAR = 365.25
YEARS_OF_ADULTS = (15, 90)


def dated_columns(study: Study) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
    """The days since 1970 of the sample's training and test rows."""
    found, test = {}, study.test_sample
    for column in study.sample:
        if study.profiles[column.name].distinct > 2 and (days := _days(column)) is not None:
            in_test = test is not None and column.name in test
            found[column.name] = (
                days,
                _days(test[column.name]) if test is not None and in_test else None,
            )
    return dict(list(found.items())[:MOST_DATES])


def _days(column: pl.Series) -> np.ndarray | None:
    """Whole numbers such as 20160404 count, even if some are no real day."""
    known = column.count()
    if column.dtype.is_integer() and column.is_between(19_00_00_00, 21_00_00_00).sum() == known:
        column = column.cast(pl.String).str.to_date("%Y%m%d", strict=False)
    return (
        as_floats(column) if column.dtype.is_temporal() and column.count() > 0.7 * known else None
    )


def age_in_years(study: Study) -> tuple[str, np.ndarray] | None:
    """From a column named for age or birth whose values are people's years or days."""
    for column in study.sample:
        is_named = re.fullmatch(r"(.*[\W_])?(age|birth)([\W_].*)?|年龄", column.name.casefold())
        if is_named and column.dtype.is_numeric() and column.count():
            values = np.abs(study.numbers(column))
            for years in (values, values / DAYS_PER_YEAR):
                if YEARS_OF_ADULTS[0] < np.nanmedian(years) < YEARS_OF_ADULTS[1]:
                    return column.name, years
    return None
