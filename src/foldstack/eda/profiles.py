"""What can be said of a column alone: its range or levels, sentinels, a cap and outliers."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.binning.cuts import special_values
from foldstack.reports.bands import as_floats, spelt

FEWEST_REPEATS, FEWEST_OTHERS = 5, 4
# In ranges of the other values: how far off an outlier must be, and how far off a 999.
FAR, FAR_FOR_NINES = 3, 0.25
MANY_VALUES = 30
PLACEHOLDERS = ("xna", "?", "-", "--", "n/a", "na", "null", "missing", "unknown", "未知", "不详")
LEVELS_NAMED = 3


@dataclass(frozen=True)
class Outliers:
    """Values beyond the middle 98% by more than three times its width."""

    rows: int
    low: float
    high: float
    furthest: float


@dataclass(frozen=True)
class Profile:
    """`sentinels` and `cap` give each value's number of rows."""

    name: str
    kind: str
    missing: float
    distinct: int
    summary: str
    sentinels: tuple[tuple[float | str, int], ...] = ()
    cap: tuple[float, int] | None = None
    outliers: Outliers | None = None


def profile(column: pl.Series) -> Profile:
    if column.dtype == pl.String:
        return _of_text(column)
    values = as_floats(column)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    kind = "date" if column.dtype.is_temporal() else "number"
    found = Profile(column.name, kind, 1 - counts.sum() / max(len(column), 1), len(distinct), "")
    if not len(distinct):
        return found
    low, median, high = (spelt(v, column.dtype) for v in _quantiles(distinct, counts, 0, 0.5, 1))
    found = replace(found, summary=low if low == high else f"{low} to {high}, median {median}")
    if kind == "date":
        return found
    odd = _are_sentinels(distinct, counts)
    sentinels = tuple(zip(distinct[odd].tolist(), counts[odd].tolist(), strict=True))
    rest = distinct[~odd], counts[~odd]
    return replace(found, sentinels=sentinels, cap=_cap(*rest), outliers=_outliers(*rest))


def _of_text(column: pl.Series) -> Profile:
    counts = column.drop_nulls().alias("level").value_counts(name="count")
    counts = counts.sort("count", "level", descending=[True, False])
    named = (f"{v[:40]} ({n / len(column):.0%})" for v, n in counts.head(LEVELS_NAMED).rows())
    odd = counts.filter(pl.col("level").str.to_lowercase().is_in(PLACEHOLDERS))
    missing = column.null_count() / max(len(column), 1)
    return Profile(column.name, "text", missing, counts.height, ", ".join(named), tuple(odd.rows()))


def _quantiles(distinct: np.ndarray, counts: np.ndarray, *shares: float) -> list[float]:
    return list(distinct[np.searchsorted(np.cumsum(counts), np.multiply(shares, counts.sum()))])


def _are_sentinels(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A scorecard's special values, and two kinds that are worth a look but no bin unasked."""
    odd = np.isin(distinct, special_values(distinct.repeat(counts), FEWEST_REPEATS))
    rest = np.flatnonzero(~odd)
    if len(rest) >= FEWEST_OTHERS:
        odd[rest[0]] = _starts_with_a_lone_zero(distinct[rest], counts[rest])
        odd[rest[-1]] = _ends_in_nines(distinct[rest], counts[rest])
    return odd


def _ends_in_nines(distinct: np.ndarray, counts: np.ndarray) -> bool:
    gap, span = distinct[-1] - distinct[-2], distinct[-2] - distinct[0]
    is_apart = counts[-1] >= FEWEST_REPEATS and gap > FAR_FOR_NINES * span
    return bool(is_apart and re.fullmatch("99+", spelt(distinct[-1])))


def _starts_with_a_lone_zero(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """A 0 that the others keep well away from, as in an engine's power."""
    if len(distinct) < 10 or distinct[0] != 0 or counts[0] < FEWEST_REPEATS:
        return False
    least, median = _quantiles(distinct[1:], counts[1:], 0.02, 0.5)
    is_apart = least > median / 4 and least > 10 * np.median(np.diff(distinct))
    return bool(is_apart and 0.005 < counts[0] / counts.sum() < 0.25)


def _cap(distinct: np.ndarray, counts: np.ndarray) -> tuple[float, int] | None:
    if len(distinct) < MANY_VALUES:
        return None
    fewest = max(0.01 * counts.sum(), 3 * counts[-6:-1].max(), 2 * FEWEST_REPEATS)
    return (float(distinct[-1]), int(counts[-1])) if counts[-1] >= fewest else None


def _outliers(distinct: np.ndarray, counts: np.ndarray) -> Outliers | None:
    if len(distinct) < MANY_VALUES:
        return None
    low, high = _quantiles(distinct, counts, 0.01, 0.99)
    beyond = np.maximum(low - distinct, distinct - high)
    rows = int(counts[beyond > FAR * (high - low)].sum())
    return Outliers(rows, low, high, distinct[beyond.argmax()]) if rows and high > low else None
