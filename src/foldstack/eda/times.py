"""Columns that hold dates or ages, whatever their type."""

import re

import numpy as np
import polars as pl

from foldstack.eda.frames import Frames
from foldstack.reports.bins import to_floats

MAX_DATE_COLUMNS, DAYS_PER_YEAR, ADULT_AGES = 3, 365.25, (15, 90)


def find_date_columns(frames: Frames) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
    """Return each date column's days since 1970, in the training sample and the test sample."""
    dates, test = {}, frames.test_sample
    for column in frames.sample:
        if frames.profiles[column.name].distinct > 2 and (days := _to_days(column)) is not None:
            dates[column.name] = days, _to_days(test[column.name]) if column.name in test else None
    return dict(list(dates.items())[:MAX_DATE_COLUMNS])


def _to_days(column: pl.Series) -> np.ndarray | None:
    """Convert dates, or integers such as 20160404 of which most are valid dates."""
    known = column.count()
    if column.dtype.is_integer() and column.is_between(19_00_00_00, 21_00_00_00).sum() == known:
        column = column.cast(pl.String).str.to_date("%Y%m%d", strict=False)
    is_date = column.dtype.is_temporal() and column.count() > 0.7 * known
    return to_floats(column) if is_date else None


def find_ages(frames: Frames) -> tuple[str, np.ndarray] | None:
    """Return the first column of ages or births, in years or days, and its ages in years."""
    for column in frames.sample:
        is_named = re.fullmatch(r"(.*[\W_])?(age|birth)([\W_].*)?|年龄", column.name.casefold())
        if is_named and column.dtype.is_numeric() and column.count():
            values = np.abs(frames.mask_sentinels(column))
            for years in (values, values / DAYS_PER_YEAR):
                if ADULT_AGES[0] < np.nanmedian(years) < ADULT_AGES[1]:
                    return column.name, years
    return None
