"""The century of two-digit years, from the column's other years and the file's other dates."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise

import polars as pl

# With nothing else to go on, years run from 1940 to 2039.
FIRST_YEAR = 1940
LAST_BIRTH_YEAR, MAX_AGE = 2029, 130
NEAR_YEARS = 20
# A later file's years may run this far beyond the training file's.
MARGIN_YEARS = 10
# Dates outside this range are placeholders, as in 0001-01-01 and 9999-12-31.
REAL_DATES = (datetime(1800, 1, 1), datetime(2200, 1, 1))
BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])|出生|生日")
MATURITY = re.compile(r"(?i)matur|expir|到期")


def find_years(values: pl.Series) -> list[int]:
    """Return the first and last real year of these dates, or nothing if they have none."""
    real = values.filter(values.is_between(*REAL_DATES))
    ends = pl.Series([real.to_physical().min(), real.to_physical().max()]).cast(values.dtype)
    return ends.dt.year().drop_nulls().to_list()


def choose_years(name: str, short: Iterable[int], others: Sequence[int]) -> list[int]:
    """Return the first and last year that two-digit years stand for, given the `others`."""
    years = sorted({FIRST_YEAR + (year - FIRST_YEAR) % 100 for year in short})
    # The years start after their widest gap, but only a far wider gap moves the usual start.
    gaps = {after: after - before for before, after in pairwise([years[-1] - 100, *years])}
    start = max(gaps, key=lambda year: gaps[year] * (2 if year == years[0] else 1))
    length = 100 - gaps[start]
    starts = [century + start % 100 for century in (1800, 1900, 2000)]
    if BIRTH.search(name):
        last = max([*others, LAST_BIRTH_YEAR])
        possible = [first for first in starts if last - MAX_AGE <= first <= last - length]
        if not possible:
            last = max(others, default=last)
            return [last - 99, last]
        return [possible[-1], possible[-1] + length]

    def is_near(first: int) -> bool:
        return min(others) - NEAR_YEARS <= first + length / 2 <= max(others) + NEAR_YEARS

    end = FIRST_YEAR + (130 if MATURITY.search(name) else 100)
    usual = max(first for first in starts if first + length / 2 < end)
    start = next(filter(is_near, [usual, *starts]), usual) if others else usual
    return [start, start + length]


def move_century(
    values: pl.Series, is_short: pl.Series, name: str, years: Sequence[int]
) -> pl.Series:
    """Move the dates that had two-digit years into a hundred years that include `years`."""
    first = LAST_BIRTH_YEAR - 99 if BIRTH.search(name) and years else FIRST_YEAR
    if years:
        low, high = years
        margin = max(0, min(MARGIN_YEARS, (99 - high + low) // 2))
        first = max(min(first, low - margin), high + margin - 99)
    year = values.dt.year()
    change = (first + (year - first) % 100 - year) * is_short.cast(pl.Int32)
    return values.dt.offset_by(pl.lit(change.cast(pl.String) + "y"))
