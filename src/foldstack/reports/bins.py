"""A column cut into a few named bins, for charts and tables."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.core.column_statistics import assign_quantile_bins
from foldstack.features.numbers import as_number
from foldstack.reports.axes import EPOCH

MISSING, OTHER = "(missing)", "(other)"


class Bins(NamedTuple):
    """Named bins, none of them empty. `codes` gives each row's index in `names`."""

    names: list[str]
    codes: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    @property
    def masks(self) -> dict[str, np.ndarray]:
        return {name: self.codes == code for code, name in enumerate(self.names)}

    def average(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values) / self.sizes


def to_floats(column: pl.Series) -> np.ndarray:
    """Return a column as floats, with dates as days and missing values as NaN."""
    return np.asarray(as_number(column).to_numpy(), dtype=np.float64)


def format_value(value: float, dtype: pl.DataType | None = None, digits: int = 4) -> str:
    """Format a value of a column. Whole numbers, which may be codes or years, stay exact."""
    if dtype is not None and dtype.is_temporal():
        return f"{EPOCH + timedelta(days=value):%Y-%m-%d}"
    is_whole = value == round(value) or abs(value) >= 10**digits
    return f"{value + 0:.0f}" if is_whole and abs(value) < 1e15 else f"{value:.{digits}g}"


def count_levels(column: pl.Series) -> pl.DataFrame:
    """Return each `level` of a text column and its `count`, the commonest first."""
    counts = column.drop_nulls().alias("level").value_counts(name="count")
    return counts.sort("count", "level", descending=[True, False])


def bin_column(column: pl.Series, count: int, min_rows: int = 1) -> Bins:
    """Cut numbers into about `count` quantile bins, and text into its `count` commonest levels.

    Other levels, and those with under `min_rows`, share one more bin. Missing values get another.
    """
    if column.dtype == pl.String:
        levels = count_levels(column).filter(pl.col("count") >= min_rows)["level"].head(count)
        known = column.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64)
        names, codes = [*levels, OTHER], known.fill_null(len(levels)).to_numpy()
        missing = column.is_null().to_numpy()
    else:
        values = to_floats(column)
        missing = np.isnan(values)
        names, codes = _bin_numbers(values, count, column.dtype)
    names, codes = [*names, MISSING], np.where(missing, len(names), codes)
    used = np.bincount(codes, minlength=len(names)) > 0
    return Bins([names[at] for at in np.flatnonzero(used)], (np.cumsum(used) - 1)[codes])


def _bin_numbers(
    values: np.ndarray, count: int, dtype: pl.DataType
) -> tuple[list[str], np.ndarray]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    first = np.arange(len(distinct))
    if len(distinct) > count:
        # A much repeated value has a bin to itself, and the others share the bins that are left.
        heavy = counts >= counts.sum() / count
        codes = assign_quantile_bins(np.where(heavy, 0, counts), max(count - heavy.sum(), 1))
        first = np.flatnonzero((np.diff(codes, prepend=-1) > 0) | heavy | np.r_[False, heavy[:-1]])
    ends = list(zip(distinct[first], distinct[np.roll(first, -1) - 1], strict=True))
    for digits in (3, 6, 15):
        texts = ([format_value(value, dtype, digits) for value in pair] for pair in ends)
        names = [low if low == high else f"{low} to {high}" for low, high in texts]
        if len(set(names)) == len(names):
            break
    return names, np.searchsorted(distinct[first], values, side="right") - 1
