"""Read one table of the logs under its documented column names, and check it."""

import polars as pl

from foldstack.data.column_lookup import find_column, require_column
from foldstack.data.files import RawFile
from foldstack.errors import UserError, format_names, suggest
from foldstack.ranking.log_options import LogOptions

TIME = "time"
# Each table's documented columns and their types. The first REQUIRED[table] must exist.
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
# This range, 1973 to 2286, rules out milliseconds, and dates such as 20250131.
UNIX_SECONDS = (1e8, 1e10)


def read_log_table(name: str, raw: RawFile, options: LogOptions) -> pl.DataFrame:
    """Read a table, with documented times as microseconds and further columns unchanged."""
    matched = match_columns(name, raw, options)
    kinds, types = COLUMNS[name], _choose_types(name, matched, options)
    frame: pl.DataFrame = raw.table(types).read()
    for column, in_file in matched.items():
        if kinds[column] == TIME:
            if frame[in_file].dtype == pl.String:
                # Reading it again as dates gives an error that names the invalid value.
                frame = frame.with_columns(raw.table(types | {in_file: "date"}).read()[in_file])
            frame = frame.with_columns(_to_microseconds(frame[in_file], raw.name, options))
    for column in list(kinds)[: REQUIRED[name]]:
        if (name, column) not in MAY_BE_EMPTY and (empty := frame[matched[column]].null_count()):
            raise UserError(
                f"{raw.name}: {matched[column]} is empty in {empty:,} of {frame.height:,} rows. "
                "Fill them, or remove those rows."
            )
    if name in KEYS and (keys := frame[matched[KEYS[name]]]).n_unique() < len(keys):
        repeated = format_names(keys.filter(keys.is_duplicated()).unique(maintain_order=True)[:3])
        raise UserError(f"{raw.name}: {keys.name} repeats ({repeated}). Keep one row for each.")
    others = [c for c in frame.columns if c not in {*matched.values(), *kinds} and name in KEYS]
    renamed = [frame[in_file].alias(column) for column, in_file in matched.items()]
    return pl.DataFrame([*renamed, *(frame[other] for other in others)])


def _choose_types(name: str, matched: dict[str, str], options: LogOptions) -> dict[str, str]:
    kinds = COLUMNS[name]
    types = {in_file: kinds[column] for column, in_file in matched.items() if kinds[column] != TIME}
    return options.get_table(name).types | types


def check_one_clock(searches: RawFile, events: RawFile, options: LogOptions) -> None:
    """Refuse zoned times beside bare ones, which could put a search's outcome before it."""
    files = {}
    for name, raw in (("searches", searches), ("events", events)):
        matched = match_columns(name, raw, options)
        schema = raw.table(_choose_types(name, matched, options)).schema
        files[schema[matched[TIME]].get("zoned")] = raw.name
    if True in files and False in files:
        raise UserError(
            f"The times in {files[True]} have a zone, but those in {files[False]} have none. Set "
            "competition.read.zone to the zone of the times that have none, such as Asia/Shanghai."
        )


def match_columns(name: str, raw: RawFile, options: LogOptions) -> dict[str, str]:
    """Map each documented column that the file has to its name in the file."""
    mapped, key = options.get_table(name).columns, f"competition.logs.{name}.columns"
    if unknown := mapped.keys() - COLUMNS[name].keys():
        raise UserError(f"{key} has no {min(unknown)}. {suggest(min(unknown), COLUMNS[name])}")
    matched, header = {}, raw.header
    for place, column in enumerate(COLUMNS[name]):
        in_file = find_column(column, header)
        if column in mapped:
            matched[column] = require_column(mapped[column], f"{key}.{column}", header, raw.name)
        elif in_file and not find_column(in_file, list(mapped.values())):
            matched[column] = in_file
        elif place < REQUIRED[name]:
            raise UserError(
                f"{raw.name} has no column {column} (found: {format_names(header)}). "
                f"Set {key}.{column} to its name."
            )
    return matched


def _to_microseconds(times: pl.Series, file: str, options: LogOptions) -> pl.Series:
    if times.dtype.is_temporal():
        return times.cast(pl.Int64)
    if options.time_unit is None and len(bad := times.filter(~times.is_between(*UNIX_SECONDS))):
        raise UserError(
            f"{file}: {times.name} holds {bad[0]}, which is neither a date nor Unix seconds. "
            "Set competition.logs.time_unit to s, ms or us, or that column's type to date."
        )
    scaled = times.cast(pl.Float64) * MICROSECONDS[options.time_unit or "s"]
    if len(bad := times.filter(~(scaled.abs() < 2**62))):
        raise UserError(f"{file}: {times.name} holds {bad[0]}. Check competition.logs.time_unit.")
    return scaled.round().cast(pl.Int64)
