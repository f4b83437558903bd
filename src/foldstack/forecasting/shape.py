"""The part of a series that its own row explains: its seasons, and the effects of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.matrix import View
from foldstack.forecasting.history import History, Spans, accumulate
from foldstack.forecasting.periods import Cycle
from foldstack.forecasting.seasons import fit_season

MAX_COVARIATES, MAX_LEVELS = 40, 10
TAIL_SHARE = 0.001
# Values beyond this many standard deviations, such as a lockdown's, are cut back to it.
OUTLIER_SPREADS = 3.0
MIN_TREND_WINDOW, TURNS_PER_WINDOW = 9, 4
MIN_TURNS, MIN_UNEVEN_TURNS = 0.95, 6
RIDGE_ROWS, SPREAD_PRIOR_ROWS = 4.0, 20.0

# Each row's group in one way of grouping the series, and the number of groups.
Grouping = tuple[np.ndarray, int]


@dataclass(frozen=True)
class Detrender:
    """A series' trend is its straight line, plus the centred moving average of the rest."""

    series: np.ndarray
    line: np.ndarray
    windows: Spans

    @classmethod
    def fit(
        cls, history: History, series: np.ndarray, periods: np.ndarray, window: int
    ) -> "Detrender":
        ends = np.cumsum(counts := np.bincount(series))
        first, last = periods[ends - counts][series], periods[ends - 1][series]
        # At either end the window slides inwards, so that it still covers a whole cycle.
        end = np.minimum(np.maximum(periods + window // 2, first + window - 1), last)
        centred = periods - (np.bincount(series, periods) / counts)[series]
        # Within less than two cycles, a line would take up a part of the season.
        has_line = (last - first >= 2 * window - 1) & (counts >= MIN_TREND_WINDOW)[series]
        size = np.sqrt(np.bincount(series, centred**2))[series]
        line = np.where(has_line, centred / np.maximum(size, 1e-9), 0)
        return cls(series, line, history.find_spans(series, end, window))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = values - np.bincount(self.series, values * self.line)[self.series] * self.line
        return np.asarray(values - self.windows.average(accumulate(values)))


def list_seen_cycles(cycles: Sequence[Cycle], span: int) -> list[Cycle]:
    """Keep the cycles that `span` periods go round once, or many times if they are uneven."""
    return [
        cycle
        for cycle in cycles
        if (span >= MIN_TURNS * cycle.lag if cycle.lag else np.ptp(cycle.turn) >= MIN_UNEVEN_TURNS)
    ]


def choose_window(cycles: Sequence[Cycle]) -> int:
    """Return a number of periods over which the seasons average out."""
    longest = max(cycles, key=lambda cycle: cycle.lag, default=None)
    if longest is None:
        return MIN_TREND_WINDOW
    is_year = longest.name == "year"
    return longest.lag * (1 if is_year else TURNS_PER_WINDOW)


def fit_shape(
    rows: View, values: np.ndarray, detrend: Detrender, cycles: Sequence[Cycle],
    groupings: Sequence[Grouping], covariates: Sequence[str],
) -> tuple[dict[str, Any], np.ndarray]:  # fmt: skip
    """Return the state, and the training rows' seasons. The rows are in the history's order.

    A row's season comes from the other turns of each cycle, as a new row's does.
    """
    raw = wave = detrend(values)
    terms, inputs = _choose_terms(rows, covariates, detrend, wave)
    gram = inputs @ inputs.T
    # No row, however far out its value, can then set more than a small share of a slope.
    # The slope applies to the whole value, of which the moving part may be a sliver.
    gram += RIDGE_ROWS * np.diag([np.ptp(_read_term(rows, *term)) ** 2 for term in terms])
    season = np.zeros(len(values))
    for is_last in (False, False, True):
        slopes = np.linalg.solve(gram, inputs @ (wave - season))
        left = wave - slopes @ inputs
        tables, left, crossed = _fit_seasons(left, cycles, groupings)
        season = wave - slopes @ inputs - left
        if not is_last:
            left = raw - slopes @ inputs - crossed
            limit = OUTLIER_SPREADS * _measure_spreads(left, detrend.series)
            wave = detrend(values - left + left.clip(-limit, limit))
    return {"terms": terms, "slopes": slopes, "seasons": tables}, crossed


def apply_seasons(
    state: Artifacts, cycles: Sequence[Cycle], groupings: Sequence[Grouping]
) -> np.ndarray:
    total = np.zeros(len(groupings[0][0]))
    for cycle in cycles:
        for number, (group, groups) in enumerate(groupings):
            if (table := state["seasons"].get(f"{cycle.name}_{number}")) is not None:
                total += table[np.minimum(group, groups - 1), cycle.phase] * (group < groups)
    return total


def apply_effects(rows: View, state: Artifacts) -> np.ndarray:
    terms = zip(state["terms"], state["slopes"], strict=True)
    return sum((slope * _read_term(rows, *term) for term, slope in terms), np.zeros(len(rows)))


def _fit_seasons(
    values: np.ndarray, cycles: Sequence[Cycle], groupings: Sequence[Grouping]
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """Fit each season to what the coarser ones leave, and return what all of them leave too."""
    tables, crossed = {}, np.zeros(len(values))
    for cycle in cycles:
        for number, (group, groups) in enumerate(groupings):
            if number and groups * cycle.phases > len(values):
                continue
            table, from_others = fit_season(values, group, groups, cycle)
            if table.any():
                tables[f"{cycle.name}_{number}"] = table.astype(np.float32)
                values, crossed = values - table[group, cycle.phase], crossed + from_others
    return tables, values, crossed


def _measure_spreads(errors: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return the spread of each row's series, drawn towards that of all the series."""
    sizes = np.abs(errors)
    counts = np.bincount(series) + SPREAD_PRIOR_ROWS
    spread = np.full(len(sizes), np.inf)
    for _ in range(2):
        sizes = np.minimum(sizes, OUTLIER_SPREADS * spread)
        spread = (
            1.25
            * ((np.bincount(series, sizes) + SPREAD_PRIOR_ROWS * sizes.mean()) / counts)[series]
        )
    return spread


def _choose_terms(
    rows: View, names: Sequence[str], detrend: Detrender, wave: np.ndarray
) -> tuple[list[list[Any]], np.ndarray]:
    """Choose the numbers and levels that move most with the series, and return them detrended."""
    found: list[tuple[float, list[Any], np.ndarray]] = []
    for name in names:
        values, levels = rows[name], rows.get_column(name).levels
        if np.isnan(values).all():
            continue
        terms: list[list[Any]] = [[name, code, 0, 1, 0] for code in range(min(levels, MAX_LEVELS))]
        if not levels:
            low, high = np.nanquantile(values, [TAIL_SHARE, 1 - TAIL_SHARE]).tolist()
            if low == high:  # It flags a rare day.
                low, high = float(np.nanmin(values)), float(np.nanmax(values))
            terms = [[name, None, low, high, float(np.nanmean(values.clip(low, high)))]]
        for term in terms:
            column = _read_term(rows, *term)
            moving = detrend(column)
            if (size := np.linalg.norm(moving)) > 1e-6 * np.linalg.norm(column):
                found.append((abs(moving @ wave) / size, term, moving))
        found = sorted(found, key=lambda entry: -entry[0])[:MAX_COVARIATES]
    inputs = np.array([moving for _, _, moving in found]).reshape(len(found), len(rows))
    return [term for _, term, _ in found], inputs


def _read_term(
    rows: View, name: str, code: int | None, low: float, high: float, mean: float
) -> np.ndarray:
    """Return a level's flag, or a number less its mean and within the training rows' range."""
    if code is not None:
        return (rows[name] == code).astype(np.float64)
    return np.nan_to_num(rows[name].astype(np.float64).clip(low, high) - mean)
