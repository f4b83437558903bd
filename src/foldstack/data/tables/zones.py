"""Time zones. A zoned column holds UTC instants, and its local times are kept beside it."""

import re
from typing import NamedTuple

import polars as pl

from foldstack.core.schema import ColumnSchema
from foldstack.errors import UserError, format_names

UTC = "UTC"
OFFSET = re.compile(r"([-+])([01]\d):([0-5]\d)")
MINUTE, HOUR, DAY = 60 * 10**6, 3600 * 10**6, 86_400 * 10**6
DATETIME = pl.Datetime("us")
REMEDY = "Set competition.read.zone to the zone of the times that have none, such as Asia/Shanghai."


class Times(NamedTuple):
    """Instants, with their `offsets` from UTC in microseconds. A bare time has a null offset."""

    values: pl.Series
    offsets: pl.Series | None = None
    zone: str | None = None  # The zone's name, which only Parquet and frames can give.


def is_zone(zone: str) -> bool:
    try:
        _compute_offsets(pl.Series([0], dtype=DATETIME), zone)
    except pl.exceptions.PolarsError:
        return False
    return True


def to_naive(values: pl.Series) -> pl.Series:
    """Cast dates and times to microseconds with no zone; zoned times become UTC."""
    if getattr(values.dtype, "time_zone", None):
        values = values.dt.convert_time_zone(UTC).dt.replace_time_zone(None)
    return values.cast(DATETIME)


def settle_zone(
    times: Times, like: ColumnSchema, given: str | None, where: str
) -> tuple[pl.Series, ColumnSchema, pl.Series | None]:
    """Make a column wholly zoned or wholly bare, as it was in training.

    Return its values, its schema keys, and its local times if they differ. `given` is the zone of
    bare times.
    """
    values, offsets, name = times
    if name:
        offsets = _compute_offsets(values, name)
    found = [] if offsets is None else offsets.drop_nulls().unique().sort().to_list()
    # A date with no time of day belongs to no zone.
    if not found and not (like["zoned"] if like else given and (values.to_physical() % DAY).max()):
        return values, {"zoned": False}, None
    offsets = pl.Series([None] * len(values), dtype=pl.Int64) if offsets is None else offsets
    own = [name] if name and any(found) else [_format_offset(offset) for offset in found]
    if like and not like["zoned"]:
        if not given:
            raise UserError(
                f"{where} has times in {format_names(own)}, but the training file's have no zone. "
                f"{REMEDY}"
            )
        local = _shift(values, _compute_offsets(values, given))
        return values.zip_with(offsets.is_null(), local), {"zoned": False}, None
    zones = like.get("zones", own)
    is_bare = offsets.is_null() & values.is_not_null()
    if is_bare.any():
        if not given and len(zones) > 1:
            raise UserError(
                f"{where} has times with no zone, but {'in training it' if like else 'also'} has "
                f"times in {format_names(zones)}. {REMEDY}"
            )
        zone = given or zones[0]
        # The offset at the first guess of the instant corrects for a change of clocks near it.
        assumed = _compute_offsets(_shift(values, -_compute_offsets(values, zone)), zone)
        values = _shift(values, -assumed).zip_with(is_bare, values)
        offsets = assumed.zip_with(is_bare, offsets)
        zones = zones if like or zone in zones else [*zones, zone]
    if like and len(zones) == 1:
        # Summer time moves an offset by an hour. Any other change comes from saving the file.
        usual = _compute_offsets(values, zones[0])
        is_summer = (offsets != 0) & ((offsets - usual).abs() <= HOUR)
        if OFFSET.fullmatch(zones[0]):
            offsets = offsets.zip_with(is_summer.fill_null(False), usual)
        else:
            offsets = usual
    elif like and own == [UTC] and UTC not in zones:
        raise UserError(
            f"{where} is in UTC, but in training it has times in {format_names(zones)}, so its "
            "local hours are unknown. Save each time with its own offset."
        )
    local_times = None if zones == [UTC] else _shift(values, offsets)
    return values, {"zoned": True, "zones": zones}, local_times


def _compute_offsets(instants: pl.Series, zone: str) -> pl.Series:
    microseconds = instants.to_physical()
    if fixed := OFFSET.fullmatch(zone):
        sign, hours, minutes = fixed.groups()
        return microseconds * 0 + int(f"{sign}1") * (int(hours) * HOUR + int(minutes) * MINUTE)
    local = instants.dt.replace_time_zone(UTC).dt.convert_time_zone(zone)
    return local.dt.replace_time_zone(None).to_physical() - microseconds


def _shift(values: pl.Series, microseconds: pl.Series) -> pl.Series:
    return (values.to_physical() + microseconds).cast(DATETIME)


def _format_offset(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else UTC
