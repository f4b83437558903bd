"""Times as whole periods, and the cycles that those periods run through."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from foldstack.forecasting.time_parts import DAYS_PER_YEAR, compose_days

Unit = Literal[
    "date", "second", "hour", "day", "week", "month", "quarter", "year", "yyyymm", "yyyyww",
    "yyyymmdd", "period",
]  # fmt: skip
DAYS_PER_MONTH, MIN_DAYS_PER_MONTH = 30.44, 28
DAYS_PER_UNIT = {"date": 1, "second": 1 / 86_400, "hour": 1 / 24, "day": 1, "week": 7}
DATES = ("date", "yyyymmdd")
MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
# Periods of no known unit may be days, months, hours or weeks. A wrong guess gets no weight.
USUAL_CYCLES = (7, 12, 24, 52)
DAYS_BEFORE_MONTH = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30])
MAX_PHASES = 2_016
STEP_TOLERANCE = 0.3
# So few rows, beyond so many empty periods, are mistakes or placeholders such as 1970-01-01.
STRAY_SHARE, STRAY_GAP = 0.01, 20


class Cycle(NamedTuple):
    """A cycle of `phases`, with each row's `phase` and the number of the `turn` that it is in.

    A period is most like the one `lag` periods before it. A cycle with no such lag has 0.
    """

    name: str
    phases: int
    lag: int
    phase: np.ndarray
    turn: np.ndarray


@dataclass(frozen=True)
class Calendar:
    """Periods of `step` days or months, or of `step` of an unknown unit, numbered from `start`."""

    unit: Unit
    is_monthly: bool
    start: float
    step: float

    @classmethod
    def fit(cls, times: np.ndarray, unit: Unit) -> "Calendar":
        """Take the usual distance between the distinct times for the length of a period."""
        moments = np.unique(times[np.isfinite(times)])
        is_monthly = unit in MONTHS_PER_UNIT or unit == "yyyymm"
        calendar = cls(unit, is_monthly, 0, 1)
        if (
            unit in DATES
            and (days := _measure_step(calendar._convert(moments))) >= MIN_DAYS_PER_MONTH
        ):
            in_months = days / DAYS_PER_MONTH
            calendar = cls(unit, abs(in_months / round(in_months) - 1) < 0.05, 0, 1)
        moments = np.unique(calendar._convert(moments))
        start = float(moments[0]) if len(moments) else 0.0
        return cls(unit, calendar.is_monthly, start, _measure_step(moments))

    def number_periods(self, times: np.ndarray) -> np.ndarray:
        return np.rint((self._convert(times) - self.start) / self.step).astype(np.int64)

    def list_cycles(self, periods: np.ndarray) -> list[Cycle]:
        """List the cycles that are longer than a period, the shortest first."""
        if self.unit == "period":
            return [_repeat(f"{length}_periods", length, periods) for length in USUAL_CYCLES]
        if self.is_monthly:
            cycles = [_repeat("year", round(12 / self.step), periods)]
        else:
            cycles = [_repeat("day", round(1 / self.step), periods)]
            cycles += [_repeat("week", round(7 / self.step), periods)] if self.step <= 1 else []
            cycles += self._list_long_cycles(self.start + periods * self.step)
        return [cycle for cycle in cycles if 1 < cycle.phases <= MAX_PHASES]

    def _list_long_cycles(self, days: np.ndarray) -> list[Cycle]:
        lag = round(364 / self.step)  # This keeps the weekday.
        if self.step > 1:
            turn, share = np.divmod((days - self.start + self.step / 2) / DAYS_PER_YEAR, 1)
            return [Cycle("year", lag, lag, (share * lag).astype(int), turn.astype(int))]
        # Half a period is added because the matrix holds times only to float32's precision.
        dates = np.floor(days + self.step / 2).astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        day, month = (dates - months).astype(int), months.astype(int)
        in_year = DAYS_BEFORE_MONTH[month % 12] + day
        turn = ((days - self.start + self.step / 2) // DAYS_PER_YEAR).astype(int)
        return [Cycle("month", 31, 0, day, month), Cycle("year", 366, lag, in_year, turn)]

    def _convert(self, times: np.ndarray) -> np.ndarray:
        """Return the times as days or as months."""
        if self.unit == "yyyymm":
            return times // 100 * 12 + times % 100
        if self.unit == "yyyyww":
            return compose_days({"year": times // 100, "week": times % 100})
        if self.unit == "yyyymmdd":
            parts = {"year": times // 10_000, "month": times // 100 % 100, "day": times % 100}
            times = compose_days(parts)
        if self.unit in DATES and self.is_monthly:
            days = np.floor(times + 1e-3).astype("datetime64[D]")
            return days.astype("datetime64[M]").astype(float)
        return times * (DAYS_PER_UNIT | MONTHS_PER_UNIT).get(self.unit, 1)


def blank_stray_times(times: np.ndarray) -> np.ndarray:
    """Return the times, with NaN for the few that lie far before or after the rest."""
    known = times[np.isfinite(times)]
    if len(moments := np.unique(known)) < 3:
        return times
    first, last = np.quantile(known, [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest")
    steps = np.diff(moments)
    # Steps that the bulk takes too, such as that from 20231231 to 20240101, are no gap.
    usual = steps[(moments[:-1] >= first) & (moments[1:] <= last)].max(initial=0)
    is_gap = steps > max(STRAY_GAP * np.median(steps), usual)
    low = moments[1:][is_gap & (moments[1:] <= first)].max(initial=-np.inf)
    high = moments[:-1][is_gap & (moments[:-1] >= last)].min(initial=np.inf)
    return np.where((times >= low) & (times <= high), times, np.nan)


def _measure_step(moments: np.ndarray) -> float:
    """Return the mean of the usual steps, which evens out their rounding."""
    steps = np.diff(moments)
    if not len(steps):
        return 1.0
    usual = np.quantile(steps, 0.25, method="lower")
    return float(steps[np.abs(steps - usual) <= STEP_TOLERANCE * usual].mean())


def _repeat(name: str, length: int, periods: np.ndarray) -> Cycle:
    turn, phase = np.divmod(periods, max(length, 1))
    return Cycle(name, length, length, phase, turn)
