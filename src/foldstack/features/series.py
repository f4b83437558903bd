"""Deciding whether the rows are series, and adding the fold step that forecasts them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import FORECAST, RAW, Competition
from foldstack.config.spec import TargetSpec
from foldstack.core.matrix import StoredMatrix, View
from foldstack.core.sampling import sample_rows
from foldstack.data.infer_columns import ID_NAME
from foldstack.data.infer_time import GROUP_NAME, UNIX_SECONDS
from foldstack.data.loading import CompetitionData
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.names import LOCAL
from foldstack.errors import UserError, suggest
from foldstack.forecasting.periods import Calendar, Unit, blank_stray_times
from foldstack.forecasting.series_keys import MAX_ROWS, find_keys, limit_series, select_latest
from foldstack.forecasting.time_parts import YEARS, name_part, read_times
from foldstack.system.terminal import Terminal

STEP = "forecast"
MIN_KNOWN_SHARE, MAX_CANDIDATES = 0.5, 60
# Rows that mostly have a time to themselves are a series only if each resembles the last.
MIN_ROWS_PER_PERIOD, MIN_AUTOCORRELATION = 1.5, 0.2


def add_forecast(
    competition: Competition, data: CompetitionData, train: StoredMatrix,
    test: StoredMatrix | None, terminal: Terminal,
) -> Competition:  # fmt: skip
    """Return the competition with a forecast among its fold steps, if its rows are series."""
    cv, given = competition.cv, competition.series
    if given is False or competition.has_forecast or STEP in competition.fold_steps:
        return competition
    names = [column.name for column in train.columns if column.source == RAW]
    if obstacle := _find_obstacle(data, names):
        if given is not None:
            raise UserError(f"series cannot be forecast: {obstacle}, or remove series.")
        return competition
    time = [_require_feature(name, names) for name in cv.time_columns]
    keys = None if given is None else [_require_feature(name, names) for name in given]

    def build() -> Artifacts:
        new = View.of(test.loaded) if test else None
        return {"found": _find_series(View.of(train.loaded), new, time, keys, data)}

    inputs = (train.key, test and test.key, data.fingerprint, time, keys, cv.horizon)
    found = data.folder.store.entry("series", *inputs, code_key(__name__), build=build)["found"]
    if not found:
        if data.labels.task.kind == "regression":
            terminal.say("Forecast", "no series were found. If there are any, set series=[A,B]")
        return competition
    by = f", by {' and '.join(found['series'])}" if found["series"] else ""
    terminal.say("Forecast", f"{found['count']:,} series{by}. To decline that, set series=false")
    arguments = {key: found[key] for key in ("series", "unit", "horizon")}
    # The seasons follow the clock on the wall.
    local = [name + LOCAL if name + LOCAL in names else name for name in time]
    arguments |= {"time": local, "gap": cv.gap}
    step = TargetSpec.model_validate({"_target_": FORECAST, **arguments})
    return competition.model_copy(update={"fold_steps": {STEP: step} | competition.fold_steps})


def _find_obstacle(data: CompetitionData, features: Sequence[str]) -> str | None:
    task = data.labels.task
    if task.kind == "multiclass" or task.is_ranking:
        return "the target is neither a number nor of two classes. Set task=regression"
    if not data.folds.is_forward:
        return "the folds do not go forward in time. Set cv=time cv.time=NAME"
    if data.labels.group is not None:
        return "the folds keep groups apart, so no series would have a past. Remove cv.group"
    hidden = [n for n in data.competition.cv.time_columns if not _find_feature(n, features)]
    return f"{hidden[0]} is no feature. Let it in with include or exclude" if hidden else None


def _find_feature(name: str, features: Sequence[str]) -> str | None:
    return next((each for each in (name, name_id_copy(name)) if each in features), None)


def _require_feature(name: str, features: Sequence[str]) -> str:
    if found := _find_feature(name, features):
        return found
    raise UserError(
        f"series names {name}, which is no feature. It takes columns, or false. "
        + suggest(name, features)
    )


def _find_series(
    rows: View, new: View | None, time: list[str], keys: list[str] | None, data: CompetitionData
) -> dict[str, Any] | None:
    times = read_times(rows, time)
    timed = np.flatnonzero(np.isfinite(blank_stray_times(times)))
    is_date = len(time) > 1 or data.train.schema.get(time[0], {}).get("type") == "date"
    unit = "date" if is_date else _guess_unit(time[0], times[timed])
    if keys is None:
        if new is None:  # The latest fold stands in for the test rows.
            split = data.folds.scored[-1]
            past, new = rows.take(split.train), rows.take(split.valid)
        else:
            past = rows
        periods = Calendar.fit(times[timed], unit).number_periods(times[timed])
        is_late = select_latest(periods)
        names = [c.name for c in rows.columns if c.source == RAW and c.name not in time]
        candidates = _list_candidates(
            rows.take(timed[is_late]), new, names, limit_series(periods[is_late])
        )
        keys = find_keys(pl.Series(time[0], periods[is_late]), candidates)
        if keys is None or _measure_known(past, new, keys) < MIN_KNOWN_SHARE:
            return None
        is_panel = len(periods) >= MIN_ROWS_PER_PERIOD * len(np.unique(periods))
        if not (is_panel or _follows_itself(data)):
            return None
    assert data.labels.time is not None
    longest = max(len(np.unique(data.labels.time[split.valid])) for split in data.folds.scored)
    horizon = max(longest, data.competition.cv.horizon or 1)
    count = _read_keys(rows, keys).n_unique()
    return {"series": keys, "unit": unit, "horizon": horizon, "count": count}


def _list_candidates(rows: View, new: View, names: list[str], most: float) -> list[pl.Series]:
    """List the columns that new rows share, codes before amounts, which may yet be revised."""
    ranked, sampled = [], sample_rows(len(new), MAX_ROWS)
    for name in names:
        # A view keeps the columns that it has read, so each column gets a view of its own.
        ours = rows.take(slice(None))
        values = pl.Series(name, ours[name], nan_to_null=True)
        if values.n_unique() > most:
            continue
        if (known := _measure_known(ours, new.take(sampled), [name])) < MIN_KNOWN_SHARE:
            continue
        is_code = (values % 1 == 0).all()
        is_named = bool(ID_NAME.search(name) or GROUP_NAME.search(name.lower()))
        size = 0 if rows.get_column(name).levels else np.nan_to_num(ours[name]).max()
        ranked.append(((-round(known, 2), not is_code, not is_named, size), values))
    return [values for _, values in sorted(ranked, key=lambda entry: entry[0])[:MAX_CANDIDATES]]


def _guess_unit(name: str, times: np.ndarray) -> Unit:
    named, (head, part) = name_part(name), np.divmod(times, 100)
    if _start_with_years(times, 53):
        return "yyyyww" if part.max() > 12 or named == "week" else "yyyymm"
    if _start_with_years(head, 12) and part.min() >= 1 and part.max() <= 31:
        return "yyyymmdd"
    if UNIX_SECONDS[0] < times.min() and times.max() < UNIX_SECONDS[1]:
        return "second"
    return named or "period"


def _start_with_years(numbers: np.ndarray, max_part: int) -> bool:
    """Return whether each number is a year followed by two digits of at most `max_part`."""
    year, part = np.divmod(numbers, 100)
    return bool(YEARS[0] <= year.min() <= year.max() <= YEARS[1] and part.max() <= max_part)


def _read_keys(rows: View, names: Sequence[str]) -> pl.Series:
    columns = [np.zeros(len(rows)), *(rows[name] for name in names)]
    return pl.DataFrame(columns, orient="col").hash_rows()


def _measure_known(past: View, new: View, names: Sequence[str]) -> float:
    """Return the share of the new rows whose values of these columns have a past."""
    known = _read_keys(past, names).unique().implode()
    return float(_read_keys(new, names).is_in(known).to_numpy().mean())


def _follows_itself(data: CompetitionData) -> bool:
    """Judge by the first fold's training rows, whose labels every fold may know."""
    labels = data.labels.take(data.folds.scored[0].train)
    assert labels.time is not None
    y = labels.y[np.argsort(labels.time, kind="stable")] - labels.y.mean()
    return bool(y[1:] @ y[:-1] >= MIN_AUTOCORRELATION * (y @ y))
