"""A linear forecast of each series, with the lags and rolling means known at each row's horizon."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import numpy as np

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggest
from foldstack.fold_steps.contract import Features, State
from foldstack.fold_steps.grouping import find_groups, fit_groups
from foldstack.forecasting import level, shape
from foldstack.forecasting.history import History, pack
from foldstack.forecasting.lags import Past, list_windows
from foldstack.forecasting.periods import Calendar, Unit, blank_stray_times
from foldstack.forecasting.time_parts import read_times
from foldstack.learners.contract import Context, Shape

PREFIX = "forecast_"


@dataclass(frozen=True)
class _Rows:
    """Rows in order of series and period. `groupings` go from all the rows to single series."""

    view: View
    periods: np.ndarray
    groupings: list[shape.Grouping]

    @property
    def series(self) -> np.ndarray:
        return self.groupings[-1][0]


class Forecast:
    """Forecast each of the `series` as the sum of its level, trend, seasons and columns' effects.

    A new row is forecast from the end of the training rows. A training row is forecast from an
    origin that is drawn to lie as far back as a new row's does: after a `gap` of moments, within
    the `horizon`. Its lags and means end there, and its seasons come from the cycles' other turns.
    """

    def __init__(
        self, time: str | Sequence[str], series: Sequence[str] = (), horizon: int = 1, gap: int = 0,
        unit: Unit = "date",
    ) -> None:  # fmt: skip
        if unit not in get_args(Unit):
            raise UserError(f"Forecast has no unit {unit}. {suggest(unit, get_args(Unit))}")
        if horizon < 1 or gap < 0:
            raise UserError("Forecast needs a horizon of 1 or more, and a gap of 0 or more.")
        self.horizon, self.gap, self.unit = horizon, gap, unit
        self.time, self.series = ([x] if isinstance(x, str) else list(x) for x in (time, series))

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        if labels.task.kind == "multiclass":
            raise UserError("Forecast needs a numeric or binary target. Remove that fold step.")
        for name in (name for name in (*self.time, *self.series) if name not in rows):
            raise UserError(f"Forecast names {name}, no feature. {suggest(name, rows.position)}")
        times, names = blank_stray_times(read_times(rows, self.time)), self.series
        if not (is_timed := np.isfinite(times)).any():
            raise UserError(f"Forecast finds no {self.time[0]} in a fold's rows. Fill that column.")
        calendar, timed = Calendar.fit(times, self.unit), np.flatnonzero(is_timed)
        periods = calendar.number_periods(times[timed])
        order = np.argsort(pack(fit_groups(rows, names)[1][timed], periods), kind="stable")
        view = rows.take(timed[order])
        by = [[], *([name] for name in names), *([names] if len(names) > 1 else [])]
        groups = [fit_groups(view, each) for each in by]
        known = _Rows(view, periods[order], [(codes, len(keys)) for keys, codes in groups])
        state = {
            "calendar": asdict(calendar),
            "task": asdict(labels.task),
            "groups": [[each, keys] for each, (keys, _) in zip(by, groups, strict=True)],
            "places": pack(known.series, known.periods),
            "span": int(periods.max()) + 1,
        }
        y = labels.take(timed[order])
        state, features = self._fit_best_scale(state, known, y, context.seed)
        untimed = _forecast(rows.take(np.flatnonzero(~is_timed)), times[~is_timed], state)
        place = np.argsort(np.append(timed[order], np.flatnonzero(~is_timed)))
        return state, {name: np.append(features[name], untimed[name])[place] for name in features}

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return _forecast(rows, read_times(rows, self.time), state)

    def seconds(self, shape: Shape) -> float:
        return 0.05 + shape.rows * 6e-6

    def _fit_best_scale(
        self, state: dict[str, Any], rows: _Rows, labels: Labels, seed: int
    ) -> tuple[dict[str, Any], Features]:
        """Let the parts add up or multiply, whichever forecasts the training rows better."""
        past = Past(History(state["places"]), rows.series, rows.periods, self._draw(rows, seed))
        y, task = labels.y.astype(np.float64), labels.task
        fits = [self._fit_parts(state | {"shift": None}, rows, past, y)]
        if task.kind == "regression" and task.scale == "plain" and y.min() >= 0 < y.max():
            shift = min(float(np.quantile(y[y > 0], 0.01)), 1.0)
            fits.append(self._fit_parts(state | {"shift": shift}, rows, past, np.log(y + shift)))
        counted = (past.whole.count > 0) * (1 if labels.weight is None else labels.weight)

        def measure_loss(features: Features) -> float:
            errors = np.abs(task.scale_target(features[f"{PREFIX}estimate"]) - y)
            return float(counted @ errors ** (1 if task.loss == "l1" else 2))

        return min(fits, key=lambda fit: measure_loss(fit[1]))

    def _draw(self, rows: _Rows, seed: int) -> np.ndarray:
        """Draw each row's horizon in periods, no longer than leaves its series some history."""
        per_moment = (rows.periods.max() + 1) / len(np.unique(rows.periods))
        age = rows.periods - rows.periods[np.searchsorted(rows.series, rows.series)]
        longest = np.clip(age, 1, round((self.gap + self.horizon) * per_moment))
        shortest = np.minimum(round(self.gap * per_moment) + 1, longest)
        return np.random.default_rng(seed).integers(shortest, longest, endpoint=True)

    def _fit_parts(
        self, state: dict[str, Any], rows: _Rows, past: Past, values: np.ndarray
    ) -> tuple[dict[str, Any], Features]:
        cycles = Calendar(**state["calendar"]).list_cycles(rows.periods)
        cycles = shape.list_seen_cycles(cycles, state["span"])
        state |= {"cycles": [cycle.name for cycle in cycles], "window": shape.choose_window(cycles)}
        detrend = shape.Detrender.fit(past.history, rows.series, rows.periods, state["window"])
        # The calendar's fields are left to the seasons, which can tell them from the trend.
        others = [c.name for c in rows.view.columns if c.source != "dates"]
        others = [name for name in others if name not in (*self.time, *self.series)]
        fitted, season = shape.fit_shape(rows.view, values, detrend, cycles, rows.groupings, others)
        adjusted = values - season - shape.apply_effects(rows.view, fitted)
        state |= fitted | level.fit_prior(adjusted, rows.groupings)
        state |= {"values": values, "adjusted": adjusted}
        means, trends = lines = _look_back(state, rows, past)
        # Early origins have no long means or trends yet, so they are unlike the last.
        is_late = past.origin >= min(2 * state["window"], state["span"] / 2)
        used = is_late & (past.whole.count > 0)
        state["weights"] = level.fit_weights(
            means[:, used], trends[:, used], adjusted[used], past.horizon[used], state["span"]
        )
        return state, _describe(state, rows, past, season, lines)


def _forecast(rows: View, times: np.ndarray, state: State) -> Features:
    """Forecast new rows. One with no time counts as the next period's."""
    calendar = Calendar(**state["calendar"])
    periods = np.full(len(rows), state["span"])
    periods[np.isfinite(times)] = calendar.number_periods(times[np.isfinite(times)])
    groupings = [(find_groups(rows, by, keys), len(keys)) for by, keys in state["groups"]]
    # Searching the history in its own order is several times as fast.
    order = np.argsort(pack(groupings[-1][0], periods))
    new = _Rows(rows.take(order), periods[order], [(g[order], n) for g, n in groupings])
    horizon = np.maximum(new.periods - state["span"] + 1, 1)
    past = Past(History(state["places"]), new.series, new.periods, horizon)
    season = shape.apply_seasons(state, calendar.list_cycles(new.periods), new.groupings)
    features = _describe(state, new, past, season, _look_back(state, new, past))
    place = np.argsort(order)
    return {name: values[place] for name, values in features.items()}


def _look_back(state: State, rows: _Rows, past: Past) -> tuple[np.ndarray, np.ndarray]:
    """Return the rolling means and the trends of the series, less their seasons and effects."""
    windows, prior = (
        list_windows(state["window"], state["span"]),
        level.apply_prior(state, rows.groupings),
    )
    means = past.compute_means(state["adjusted"], windows, prior, state["prior_rows"])
    return means, past.compute_trends(state["adjusted"], state["window"])


def _describe(
    state: State, rows: _Rows, past: Past, season: np.ndarray, lines: tuple[np.ndarray, np.ndarray]
) -> Features:
    """Give the means and lags as distances from the forecast, so that trees can pool the series."""
    means, trends = lines
    now = level.apply_weights(state["weights"], [*means, *trends], past.horizon)
    low, high = state["values"].min(), state["values"].max()
    estimate = now + season + shape.apply_effects(rows.view, state)
    estimate = estimate.clip(2 * low - high, 2 * high - low)  # However far ahead a row is.
    features = {"estimate": _unscale(estimate, state), "level": now, "season": season}
    features |= {"horizon": past.horizon, "since_last": past.count_periods_since_last()}
    windows = ["all", *list_windows(state["window"], state["span"])]
    features |= {f"mean_{window}": mean - now for window, mean in zip(windows, means, strict=True)}
    features |= dict(zip(("short_trend", "trend", "long_trend"), trends, strict=True))
    for cycle in Calendar(**state["calendar"]).list_cycles(rows.periods):
        if cycle.name in state["cycles"] and cycle.lag:
            features |= past.compute_lags(state["values"], cycle, estimate)
            angle = 2 * np.pi * cycle.phase / cycle.phases
            features |= {f"{cycle.name}_sin": np.sin(angle), f"{cycle.name}_cos": np.cos(angle)}
    return {PREFIX + name: values for name, values in features.items()}


def _unscale(estimate: np.ndarray, state: State) -> np.ndarray:
    """Return the estimate in the target's own units, which each model puts on its own scale."""
    if state["shift"] is not None:
        estimate = np.exp(estimate) - state["shift"]
    return replace(Task(**state["task"]), bounds=(None, None)).unscale_target(estimate)
