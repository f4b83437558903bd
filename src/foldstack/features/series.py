"""Finding the series of a forecast: the columns that, with the time, tell the rows apart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import FORECAST, RAW, Competition
from foldstack.config.spec import TargetSpec
from foldstack.core.matrix import StoredMatrix, View
from foldstack.data.infer_time import UNIX_SECONDS
from foldstack.data.loading import CompetitionData
from foldstack.data.tables.id_values import name_id_copy
from foldstack.data.tables.names import LOCAL
from foldstack.errors import UserError, suggest
from foldstack.forecasting.periods import Calendar, Unit
from foldstack.forecasting.time_parts import YEARS, name_part, read_times
from foldstack.system.terminal import Terminal

STEP = "forecast"
MAX_ROWS, MAX_KEYS = 300_000, 8
MIN_MOMENTS, MIN_ROWS_PER_SERIES = 6, 4
# A few rows may repeat, as when the clocks go back.
MIN_DISTINCT_SHARE = 0.998
# Rows that fill less of the grid of series by periods than this are distinct by mere chance.
MIN_FILLED_SHARE, MIN_FILLED_SHARE_ALONE = 0.02, 0.5
MIN_KNOWN_SHARE = 0.5


def add_forecast(
    competition: Competition, data: CompetitionData, matrix: StoredMatrix, terminal: Terminal
) -> Competition:
    """Return the competition with a forecast among its fold steps, if its rows are series."""
    cv, given, task = competition.cv, competition.series, data.labels.task
    if given is False or competition.has_forecast or STEP in competition.fold_steps:
        return competition
    names = [column.name for column in matrix.columns if column.source == RAW]
    time = [found for name in cv.time_columns if (found := _find_feature(name, names))]
    is_suited = task.kind != "multiclass" and not task.is_ranking and data.labels.group is None
    if not (is_suited and data.folds.is_forward and len(time) == len(cv.time_columns)):
        if given is not None:
            raise UserError(
                "series needs a numeric or binary target, and time folds on a column that is a "
                "feature, with no cv.group. Set cv.time, or remove series."
            )
        return competition
    keys = None if given is None else [_require_feature(name, names) for name in given]
    is_date = len(time) > 1 or data.train.schema.get(time[0], {}).get("type") == "date"

    def build() -> Artifacts:
        rows = View.of(matrix.loaded)
        return {"found": _find_series(rows, time, is_date, keys, data)}

    inputs = (matrix.key, time, keys, data.folds.fingerprint, cv.horizon, code_key(__name__))
    if not (found := data.folder.store.entry("series", *inputs, build=build)["found"]):
        return competition
    by = f", by {' and '.join(found['series'])}" if found["series"] else ""
    terminal.say("Forecast", f"{found['count']:,} series{by}. To decline that, set series=false")
    arguments = {key: found[key] for key in ("series", "unit", "horizon")}
    # The seasons follow the clock on the wall.
    local = [name + LOCAL if name + LOCAL in names else name for name in time]
    arguments |= {"time": local, "gap": cv.gap}
    step = TargetSpec.model_validate({"_target_": FORECAST, **arguments})
    return competition.model_copy(update={"fold_steps": {STEP: step} | competition.fold_steps})


def _find_feature(name: str, features: Sequence[str]) -> str | None:
    return next((each for each in (name, name_id_copy(name)) if each in features), None)


def _require_feature(name: str, features: Sequence[str]) -> str:
    if found := _find_feature(name, features):
        return found
    raise UserError(f"series names {name}, which is no feature. {suggest(name, features)}")


def _find_series(
    rows: View, time: list[str], is_date: bool, keys: list[str] | None, data: CompetitionData
) -> dict[str, Any] | None:
    times = read_times(rows, time)
    timed = np.flatnonzero(np.isfinite(times))
    unit = "date" if is_date else _guess_unit(time[0], times[timed])
    periods = Calendar.fit(times, unit).number_periods(times[timed])
    if keys is None:
        moments = np.unique(periods)
        if len(moments) < MIN_MOMENTS:
            return None
        start = np.sort(periods)[-min(MAX_ROWS, len(periods))]
        is_late = periods >= min(start, moments[-min(3 * MIN_MOMENTS, len(moments))])
        if (keys := _find_keys(rows.take(timed[is_late]), periods[is_late], time)) is None:
            return None
        if not _series_go_on(_read_keys(rows, keys), data):
            return None
    assert data.labels.time is not None
    longest = max(len(np.unique(data.labels.time[split.valid])) for split in data.folds.scored)
    horizon = max(longest, data.competition.cv.horizon or 1)
    count = _read_keys(rows, keys).n_unique()
    return {"series": keys, "unit": unit, "horizon": horizon, "count": count}


def _guess_unit(name: str, times: np.ndarray) -> Unit:
    named = name_part(name)
    year, part = np.divmod(times, 100)
    if YEARS[0] <= year.min() <= year.max() <= YEARS[1] and part.max() <= 53:
        return "yyyyww" if part.max() > 12 or named == "week" else "yyyymm"
    if UNIX_SECONDS[0] < times.min() and times.max() < UNIX_SECONDS[1]:
        return "second"
    return named or "period"


def _read_keys(rows: View, names: Sequence[str]) -> pl.Series:
    columns = [np.zeros(len(rows)), *(rows[name] for name in names)]
    return pl.DataFrame(columns, orient="col").hash_rows()


def _find_keys(rows: View, periods: np.ndarray, times: list[str]) -> list[str] | None:
    """Add the column that separates most rows for the fewest series, until all rows differ."""
    time = times[0]
    columns = {time: pl.Series(periods)}
    for column in rows.columns:
        if column.source == RAW and column.name not in times:
            values = pl.Series(rows[column.name], nan_to_null=True)
            if values.n_unique() <= len(rows) / MIN_ROWS_PER_SERIES:
                columns[column.name] = values
    frame = pl.DataFrame(columns)

    def count(names: Sequence[str]) -> int:
        return frame[list(names)].n_unique() if names else 1

    def is_enough(names: Sequence[str]) -> bool:
        return count([time, *names]) >= MIN_DISTINCT_SHARE * len(rows)

    keys: list[str] = []
    while not is_enough(keys):
        cells, series = count([time, *keys]), count(keys)
        gains = {}
        for name in (name for name in columns if name not in (time, *keys)):
            if series < (more := count([*keys, name])) <= len(rows) / MIN_ROWS_PER_SERIES:
                gain = math.log(count([time, *keys, name]) / cells)
                gains[name] = round(gain / math.log(more / series), 1), gain
        if not gains or len(keys) == MAX_KEYS or not max(gains.values())[1]:
            return None
        keys.append(max(gains, key=gains.__getitem__))
    for name in list(keys):
        if is_enough(others := [key for key in keys if key != name]):
            keys = others
    filled = len(rows) / count(keys) / (np.ptp(periods) + 1)
    return (
        sorted(keys) if filled >= (MIN_FILLED_SHARE if keys else MIN_FILLED_SHARE_ALONE) else None
    )


def _series_go_on(series: pl.Series, data: CompetitionData) -> bool:
    """Return whether the latest validation rows are mostly of series that have a past."""
    split = data.folds.scored[-1]
    is_known = series.gather(split.valid).is_in(series.gather(split.train).implode())
    return bool(is_known.to_numpy().mean() >= MIN_KNOWN_SHARE)
