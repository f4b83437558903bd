"""One table of the logs, read under the documented names and checked."""

import polars as pl

from foldstack.data.column_lookup import find_column, require_column
from foldstack.data.files import RawFile
from foldstack.errors import UserError, listed, suggestion
from foldstack.ranking.log_options import LogOptions, LogTable

TIME = "time"
# Each table's documented columns and their types. The first few must be there.
COLUMNS: dict[str, dict[str, str]] = {
    "cars": {"car_id": "id", "market": "id", "type": "id"}
    | dict.fromkeys(("price", "latitude", "longitude"), "number"),
    "renters": {"renter_id": "id"},
    "searches": {"search_id": "id", "renter_id": "id", "time": TIME, "shown": "id"}
    | {"prices": "id", "market": "id", "start": TIME, "end": TIME},
    "events": {"renter_id": "id", "time": TIME, "action": "id", "car_id": "id"}
    | {"search_id": "id", "dwell": "number", "private": "number"},
    "availability": {"car_id": "id", "start": TIME, "end": TIME},
}
REQUIRED = {"cars": 1, "renters": 1, "searches": 4, "events": 4, "availability": 3}
MAY_BE_EMPTY = {("searches", "shown"), ("events", "car_id")}
KEYS = {"cars": "car_id", "renters": "renter_id", "searches": "search_id"}
MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
# From 1973 to 2286. This rules out milliseconds, and dates such as 20250131.
UNIX_SECONDS = (1e8, 1e10)


def read_log_table(name: str, raw: RawFile, options: LogOptions) -> pl.DataFrame:
    """Documented times are microseconds. Other columns keep the names and types that they have."""
    table: LogTable = getattr(options, name)
    found = documented_columns(name, raw, options)
    kinds = COLUMNS[name]
    types = table.types | {own: kinds[ours] for ours, own in found.items() if kinds[ours] != TIME}
    frame: pl.DataFrame = raw.table(types).read()
    for ours, own in found.items():
        if kinds[ours] == TIME:
            if frame[own].dtype == pl.String:
                # The reader names the value that is no date.
                frame = frame.with_columns(raw.table(types | {own: "date"}).read()[own])
            frame = frame.with_columns(_microseconds(frame[own], raw.name, options))
    for ours in list(kinds)[: REQUIRED[name]]:
        if (name, ours) not in MAY_BE_EMPTY and (empty := frame[found[ours]].null_count()):
            raise UserError(
                f"{raw.name}: {found[ours]} is empty in {empty:,} of {frame.height:,} rows. "
                "Fill them, or remove those rows."
            )
    if name in KEYS and (keys := frame[found[KEYS[name]]]).n_unique() < len(keys):
        repeated = listed(keys.filter(keys.is_duplicated()).unique(maintain_order=True).head(3))
        raise UserError(f"{raw.name}: {keys.name} repeats ({repeated}). Keep one row for each.")
    others = [c for c in frame.columns if c not in {*found.values(), *kinds} and name in KEYS]
    renamed = [frame[own].alias(ours) for ours, own in found.items()]
    return pl.DataFrame([*renamed, *(frame[column] for column in others)])


def documented_columns(name: str, raw: RawFile, options: LogOptions) -> dict[str, str]:
    """The file's own name for each documented column that it has."""
    mapped, key = getattr(options, name).columns, f"competition.logs.{name}.columns"
    if unknown := mapped.keys() - COLUMNS[name].keys():
        raise UserError(f"{key} has no {min(unknown)}. {suggestion(min(unknown), COLUMNS[name])}")
    found = {}
    for place, ours in enumerate(COLUMNS[name]):
        if ours in mapped:
            found[ours] = require_column(mapped[ours], f"{key}.{ours}", raw.header, raw.name)
        elif (own := find_column(ours, raw.header)) and not find_column(own, list(mapped.values())):
            found[ours] = own
        elif place < REQUIRED[name]:
            raise UserError(
                f"{raw.name} has no column {ours} (found: {listed(raw.header)}). "
                f"Set {key}.{ours} to its name."
            )
    return found


def _microseconds(times: pl.Series, file: str, options: LogOptions) -> pl.Series:
    if times.dtype.is_temporal():
        return times.cast(pl.Int64)
    if options.time_unit is None and len(odd := times.filter(~times.is_between(*UNIX_SECONDS))):
        raise UserError(
            f"{file}: {times.name} holds {odd[0]}, which is neither a date nor Unix seconds. Set "
            "competition.logs.time_unit to s, ms or us, or that column's type to date."
        )
    scaled = times.cast(pl.Float64) * MICROSECONDS[options.time_unit or "s"]
    if len(odd := times.filter(~(scaled.abs() < 2**62))):
        raise UserError(f"{file}: {times.name} holds {odd[0]}. Check competition.logs.time_unit.")
    return scaled.round().cast(pl.Int64)
