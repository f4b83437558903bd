"""Inferring whether the test rows are later than the training rows, and by how much."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.core.arrays import split_nulls
from foldstack.core.names import split_words
from foldstack.data.column_pairs import ColumnPair, FilePair
from foldstack.data.fold_columns import MAX_BLANK_SHARE
from foldstack.data.tables.id_values import name_id_copy
from foldstack.forecasting.time_parts import YEARS, Part, compose_days, name_part
from foldstack.validation.time_folds import MAX_GAP_SHARE

TIME_NAME = re.compile(
    r"(?<![a-z])(date|time|year|quarter|month|week|day|hour|minute|second|period|season|epoch|era)"
    r"|(date|time|stamp|year|month|week|day)(?![a-z])"
    r"|(?<![a-z])(t|ts|ds|dt|fy|yr|wk|step|yyyy\w*)(?![a-z])|[年月周日]|时间"
)
GROUP_NAME = re.compile(
    r"customer|client|user|account|member|patient|subject|person|household|store|shop|site|group"
    r"|item|product|session|order|device|batch|query|客户|用户"
)
# Stray dates and placeholders may lie beyond the training rows' true end.
END_QUANTILE = 0.98
MIN_LATER_SHARE = 0.9
# This is minus the log of the chance that random rows would be as late.
MIN_EVIDENCE = 9
# Numbers that lie more than this many of their own spans further on are in another unit.
MAX_SPANS_AHEAD = 3
# A number with no telling name is a period, and not a group's number, if it has this many rows.
MIN_ROWS_PER_PERIOD = 20
UNIX_SECONDS = (9e8, 2.2e9)
# Months differ in length by this factor, and still come at regular steps.
STEP_TOLERANCE = 1.15


@dataclass(frozen=True)
class LaterRows:
    """The column by which the test rows are later, with its horizon and gap in moments."""

    name: str
    horizon: int
    gap: int
    times: pl.Series
    parts: tuple[str, ...] = ()


def find_later_rows(files: FilePair) -> LaterRows | None:
    """Find the column that most surely shows the test rows to be later, if any does."""
    found, has_clock, parts = [], False, list[ColumnPair]()
    for pair in files:
        if pair.is_id and (
            _has_time_name(pair.name) or name_id_copy(pair.name) in files.train.schema
        ):
            pair = files.parse(pair)
        if pair.train.dtype == pl.String or pair.train.null_count() > MAX_BLANK_SHARE * len(
            pair.train
        ):
            continue
        is_clock = pair.train.dtype == pl.Datetime or _has_time_name(pair.name)
        if share := _measure_lateness(pair):
            found.append((pair, share, is_clock))
        has_clock |= is_clock and _is_period(pair.train)
        parts += [pair] if pair.train.dtype.is_numeric() and name_part(pair.name) else []
    whole, names = _compose_time(parts)
    if whole and (share := _measure_lateness(whole)):
        found.append((whole, share, True))
    ranked = [
        (
            (
                pair.name == files.competition.cutoff,
                round(share, 2),
                is_clock,
                pair.train.dtype == pl.Datetime,
                pair.train.n_unique(),
            ),
            pair,
        )
        for pair, share, is_clock in found
        if _is_time(pair, is_clock, has_clock)
    ]
    if not ranked:
        return None
    best = max(ranked, key=lambda entry: entry[0])[1]
    return replace(_measure_horizon(best), parts=names if best is whole else ())


def _compose_time(pairs: list[ColumnPair]) -> tuple[ColumnPair | None, tuple[str, ...]]:
    """Join a year to the columns that divide it, and return the result with those columns."""

    def find(part: Part, lowest: int, highest: int, reaches: int = 0) -> list[ColumnPair]:
        named = [pair for pair in pairs if name_part(pair.name) == part]
        values = [_to_numbers(pl.concat([pair.train, pair.test])) for pair in named]
        fitting = [
            pair
            for pair, v in zip(named, values, strict=True)
            if lowest <= v.min() and reaches < v.max() <= highest and not (v % 1).any()
            if part == "year" or v.min() < v.max()
        ]
        return fitting if len(fitting) == 1 else []

    year, month, hour = find("year", *YEARS), find("month", 1, 12), find("hour", 0, 24)
    day = find("day", 1, 31, reaches=7) if month else find("day", 1, 366, reaches=31)
    within = [*month, *day, *hour] if day else find("week", 0, 53, reaches=12) or month
    if not (year and (within := within or find("quarter", 1, 4))):
        return None, ()
    train, test = (
        compose_days({pair.name: getattr(pair, side).to_numpy() for pair in (*year, *within)})
        for side in ("train", "test")
    )
    times = pl.Series(train, nan_to_null=True), pl.Series(test, nan_to_null=True)
    return ColumnPair(year[0].name, *times, False, False), tuple(pair.name for pair in within)


def _has_time_name(name: str) -> bool:
    return bool(TIME_NAME.search(split_words(name)))


def _to_numbers(values: pl.Series) -> np.ndarray:
    numbers, is_known = split_nulls(values.to_physical().cast(pl.Float64))
    return numbers[is_known & np.isfinite(numbers)]


def _is_period(values: pl.Series) -> bool:
    """Return whether many rows share each value, as the series of a panel share each week."""
    return 1 < values.n_unique() <= len(values) / MIN_ROWS_PER_PERIOD


def _measure_lateness(pair: ColumnPair) -> float:
    """Return the share of test rows at or after the training rows' end, or 0 if not nearly all."""
    train, test = _to_numbers(pair.train), _to_numbers(pair.test)
    if not len(train) or not len(test) or np.mean(test > train.mean()) < MIN_LATER_SHARE / 2:
        return 0
    end = np.quantile(train, END_QUANTILE, method="lower")
    if np.mean(test >= end) < MIN_LATER_SHARE or np.mean(test > end) < MIN_LATER_SHARE / 2:
        return 0
    as_late = len(train) - np.searchsorted(np.sort(train), test)
    if train.min() == train.max() or -np.log((as_late + 1) / (len(train) + 1)).sum() < MIN_EVIDENCE:
        return 0
    return float(np.mean(test >= end))


def _is_time(pair: ColumnPair, is_clock: bool, has_clock: bool) -> bool:
    """Tell a time from a row counter, a group's number and an amount in another unit."""
    if pair.train.dtype == pl.Datetime:
        return True
    train, test = _to_numbers(pair.train), _to_numbers(pair.test)
    if np.median(test) - train.max() > MAX_SPANS_AHEAD * (np.ptp(train) + 1):
        return False
    if is_clock:
        return True
    if pair.is_key or GROUP_NAME.search(pair.name.lower()):
        return False
    steps = np.diff(np.unique(train))
    is_unix_time = any(UNIX_SECONDS[0] < train[0] / unit < UNIX_SECONDS[1] for unit in (1, 1e3))
    if is_unix_time and np.median(steps) > 1:
        return True
    goes_on = _is_regular(steps) and test.min() - train.max() <= MAX_SPANS_AHEAD * np.median(steps)
    return bool(goes_on and _is_period(pair.train) and not has_clock)


def _is_regular(steps: np.ndarray) -> bool:
    return bool(np.mean(steps <= STEP_TOLERANCE * steps.min()) >= 0.5)


def _measure_horizon(pair: ColumnPair) -> LaterRows:
    """Count the training file's last moments that span as much as the test rows, and as the gap."""
    train, test = _to_numbers(pair.train), _to_numbers(pair.test)
    end = np.quantile(train, END_QUANTILE, method="lower")
    test, moments = np.unique(test[test >= end]), np.unique(train)
    past = moments[moments <= max(end, test[0])]
    steps, wait = np.diff(moments), test[0] - past[-1]

    def count_within(span: float) -> int:
        return len(past) - int(np.searchsorted(past, past[-1] - span, side="right"))

    # A step that the training rows take too, such as a weekend or 202012 to 202101, is no gap.
    if _is_regular(steps):
        horizon, is_usual = len(test), wait in steps
    else:
        horizon, is_usual = count_within(test[-1] - test[0]), wait <= steps.max()
    gap = 0 if is_usual else count_within(wait - 1.5 * float(np.median(steps)))
    return LaterRows(
        pair.name, max(horizon, 1), min(gap, int(MAX_GAP_SHARE * len(past))), pair.train
    )
