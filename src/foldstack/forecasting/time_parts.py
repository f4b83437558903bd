"""Times that are written as numbers: a year with its month or week, in one column or several."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from foldstack.core.matrix import View
from foldstack.core.names import split_words
from foldstack.errors import UserError

Part = Literal["hour", "week", "month", "quarter", "year", "day"]
PART_NAMES: dict[Part, str] = {
    "hour": r"hour|(?<![a-z])hr|小时",
    "day": r"(?<!week)day(?!.?of.?week)|日|天",
    "week": r"week|(?<![a-z])wk|周",
    "month": r"month|月",
    "quarter": r"quarter|(?<![a-z])qtr|季",
    "year": r"year|(?<![a-z])(yr|fy)|年",
}
YEARS = (1900, 2100)
DAYS_PER_YEAR = 365.25
# Every year gets 53 equal weeks, so that a week's number is always as far from last year's.
WEEKS_PER_YEAR = 53


def name_part(column: str) -> Part | None:
    """Return the part of a time that a column's name speaks of. `week_of_year` is a week."""
    words = split_words(column)
    return next((part for part, pattern in PART_NAMES.items() if re.search(pattern, words)), None)


def compose_days(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the days since 1970 of a year and its parts, which their names tell apart."""
    parts = {name_part(name): np.asarray(values, float) for name, values in columns.items()}
    if None in parts or "year" not in parts or len(parts) < len(columns):
        raise UserError(
            f"Cannot make one time of {', '.join(columns)}. Their names must say that one is the "
            "year, and that each other is its quarter, month, week, day or hour."
        )
    years = parts["year"] - 1970
    if "week" in parts:
        return (years + parts["week"] / WEEKS_PER_YEAR) * DAYS_PER_YEAR
    months = 12 * years + parts.get("month", 3 * parts.get("quarter", 1) - 2) - 1
    first = np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[D]").astype(float)
    days = first + parts.get("day", 1) - 1 + parts.get("hour", 0) / 24
    return np.asarray(np.where(np.isnan(months), np.nan, days))


def read_times(rows: View, names: Sequence[str]) -> np.ndarray:
    """Read one column of the matrix as it is, or a year and its parts as days."""
    columns = {name: rows[name].astype(float) + rows.get_column(name).offset for name in names}
    return compose_days(columns) if len(columns) > 1 else columns[names[0]]
