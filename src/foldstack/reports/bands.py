"""A column cut into a few named bands, for people to read."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from foldstack.features.encoding import as_number
from foldstack.reports.axes import EPOCH

MISSING, OTHER = "(missing)", "(other)"


@dataclass(frozen=True)
class Bands:
    """`codes` gives each row's place in `names`. No band is empty."""

    names: list[str]
    codes: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values) / self.sizes


def as_floats(column: pl.Series) -> np.ndarray:
    """Dates as days, and NaN for what is missing."""
    return np.asarray(as_number(column).to_numpy(), dtype=np.float64)


def spelt(value: float, dtype: pl.DataType | None = None, figures: int = 4) -> str:
    """Whole numbers in full, since they may be codes or years."""
    if dtype is not None and dtype.is_temporal():
        return f"{EPOCH + timedelta(days=value):%Y-%m-%d}"
    is_whole = value == round(value) or abs(value) >= 10**figures
    return f"{value + 0:.0f}" if is_whole and abs(value) < 1e15 else f"{value:.{figures}g}"


def bands(column: pl.Series, most: int, fewest_rows: int = 1) -> Bands:
    """Numbers in about `most` bands of equal size; text by its `most` commonest levels of at least
    `fewest_rows`. Missing values and the other levels each get one more.
    """
    if column.dtype == pl.String:
        counts = column.drop_nulls().alias("level").value_counts(name="count")
        counts = counts.filter(pl.col("count") >= fewest_rows)
        levels = counts.sort("count", "level", descending=[True, False])["level"].head(most)
        known = column.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64)
        names, codes = [*levels, OTHER], known.fill_null(len(levels)).to_numpy()
        missing = column.is_null().to_numpy()
    else:
        values = as_floats(column)
        missing = np.isnan(values)
        names, codes = _ranges(values, np.sort(values[~missing]), most, column.dtype)
    names, codes = [*names, MISSING], np.where(missing, len(names), codes)
    used = np.bincount(codes, minlength=len(names)) > 0
    return Bands([names[at] for at in np.flatnonzero(used)], (np.cumsum(used) - 1)[codes])


def _ranges(
    values: np.ndarray, ordered: np.ndarray, most: int, dtype: pl.DataType
) -> tuple[list[str], np.ndarray]:
    distinct, counts = np.unique(ordered, return_counts=True)
    first = np.arange(len(distinct))
    if len(distinct) > most:
        # A much repeated value has a band to itself, and the others share what bands are left.
        heavy = counts >= len(ordered) / most
        light = np.where(heavy, 0, counts)
        left = max(most - heavy.sum(), 1)
        band = (np.cumsum(light) - light) * left // max(light.sum(), 1)
        first = np.flatnonzero((np.diff(band, prepend=-1) > 0) | heavy | np.r_[False, heavy[:-1]])
    ends = list(zip(distinct[first], distinct[np.roll(first, -1) - 1], strict=True))
    names: list[str] = []
    for figures in (3, 6, 15):
        names = [" to ".join(dict.fromkeys(spelt(v, dtype, figures) for v in two)) for two in ends]
        if len(set(names)) == len(names):
            break
    return names, np.searchsorted(distinct[first], values, side="right") - 1
