"""The profile of a single column: its range or levels, sentinels, a cap and outliers."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.binning.special import find_special_values
from foldstack.reports.bins import count_levels, format_value, to_floats

MIN_REPEATS, MIN_OTHER_VALUES = 5, 4
# How far from the other values an outlier and a 999 must be, as a multiple of their range.
OUTLIER_GAP, NINES_GAP = 3, 0.25
MIN_DISTINCT, LEVELS_NAMED = 30, 3
PLACEHOLDERS = ("xna", "?", "-", "--", "n/a", "na", "null", "missing", "unknown", "未知", "不详")


class Outliers(NamedTuple):
    """Values beyond the middle 98% by more than three times its width."""

    rows: int
    low: float
    high: float
    furthest: float


class Profile(NamedTuple):
    """A column's summary. `sentinels` and `cap` pair a value with its number of rows."""

    name: str
    kind: str
    missing: float
    distinct: int
    summary: str
    sentinels: tuple[tuple[float | str, int], ...] = ()
    cap: tuple[float, int] | None = None
    outliers: Outliers | None = None


def profile_column(column: pl.Series) -> Profile:
    if column.dtype == pl.String:
        return _profile_text(column)
    values = to_floats(column)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    kind = "date" if column.dtype.is_temporal() else "number"
    missing = 1 - counts.sum() / max(len(column), 1)
    profile = Profile(column.name, kind, missing, len(distinct), "")
    if not len(distinct):
        return profile
    quantiles = _compute_quantiles(distinct, counts, 0, 0.5, 1)
    low, median, high = (format_value(value, column.dtype) for value in quantiles)
    profile = profile._replace(summary=low if low == high else f"{low} to {high}, median {median}")
    if kind == "date":
        return profile
    odd = _mark_sentinels(distinct, counts)
    sentinels = tuple(zip(distinct[odd].tolist(), counts[odd].tolist(), strict=True))
    distinct, counts = distinct[~odd], counts[~odd]
    if len(distinct) < MIN_DISTINCT:
        return profile._replace(sentinels=sentinels)
    cap, outliers = _find_cap(distinct, counts), _find_outliers(distinct, counts)
    return profile._replace(sentinels=sentinels, cap=cap, outliers=outliers)


def _profile_text(column: pl.Series) -> Profile:
    counts = count_levels(column)
    named = (f"{v[:40]} ({n / len(column):.0%})" for v, n in counts.head(LEVELS_NAMED).rows())
    odd = counts.filter(pl.col("level").str.to_lowercase().is_in(PLACEHOLDERS))
    missing = column.null_count() / max(len(column), 1)
    return Profile(column.name, "text", missing, counts.height, ", ".join(named), tuple(odd.rows()))


def _compute_quantiles(distinct: np.ndarray, counts: np.ndarray, *shares: float) -> list[float]:
    return list(distinct[np.searchsorted(np.cumsum(counts), np.multiply(shares, counts.sum()))])


def _mark_sentinels(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark a scorecard's special values, and also an isolated 0 or a largest value like 999."""
    odd = np.isin(distinct, find_special_values(distinct.repeat(counts), MIN_REPEATS))
    rest = np.flatnonzero(~odd)
    if len(rest) >= MIN_OTHER_VALUES:
        odd[rest[0]] = _has_isolated_zero(distinct[rest], counts[rest])
        odd[rest[-1]] = _has_trailing_nines(distinct[rest], counts[rest])
    return odd


def _has_trailing_nines(distinct: np.ndarray, counts: np.ndarray) -> bool:
    gap, span = distinct[-1] - distinct[-2], distinct[-2] - distinct[0]
    is_apart = counts[-1] >= MIN_REPEATS and gap > NINES_GAP * span
    return bool(is_apart and re.fullmatch("99+", format_value(distinct[-1])))


def _has_isolated_zero(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the other values stay well above 0, as an engine's power does."""
    if len(distinct) < 10 or distinct[0] != 0 or counts[0] < MIN_REPEATS:
        return False
    lowest, median = _compute_quantiles(distinct[1:], counts[1:], 0.02, 0.5)
    is_apart = lowest > median / 4 and lowest > 10 * np.median(np.diff(distinct))
    return bool(is_apart and 0.005 < counts[0] / counts.sum() < 0.25)


def _find_cap(distinct: np.ndarray, counts: np.ndarray) -> tuple[float, int] | None:
    min_rows = max(0.01 * counts.sum(), 3 * counts[-6:-1].max(), 2 * MIN_REPEATS)
    return (float(distinct[-1]), int(counts[-1])) if counts[-1] >= min_rows else None


def _find_outliers(distinct: np.ndarray, counts: np.ndarray) -> Outliers | None:
    low, high = _compute_quantiles(distinct, counts, 0.01, 0.99)
    beyond = np.maximum(low - distinct, distinct - high)
    rows = int(counts[beyond > OUTLIER_GAP * (high - low)].sum())
    return Outliers(rows, low, high, distinct[beyond.argmax()]) if rows and high > low else None
