"""Comparing a time with a cut-off, when either may be only a date or lack a zone."""

import re
from dataclasses import dataclass
from datetime import time, timedelta

import polars as pl

from foldstack.core.schema import ColumnSchema

# No clock on earth is further from UTC than this.
MAX_OFFSET = timedelta(hours=14)
REST_OF_DAY = timedelta(days=1, microseconds=-1)


@dataclass(frozen=True)
class TimeColumn:
    """A column of times, with the name of the column that has them as written, if they differ."""

    name: str
    schema: ColumnSchema
    local: str | None = None

    @property
    def is_date(self) -> bool:
        return self.schema.get("type") == "date"

    @property
    def is_zoned(self) -> bool:
        return bool(self.schema.get("zoned"))

    @property
    def is_whole_day(self) -> pl.Expr:
        """Midnight is how a date with no time is read, so it is taken for one."""
        return pl.col(self.local or self.name).dt.time() == time()

    def convert(self, other: "TimeColumn") -> pl.Expr:
        """Return the times on the other column's clock, as far as the zones are known."""
        return self._convert(other)[0]

    def find_latest(self, other: "TimeColumn") -> pl.Expr:
        """Return the latest moment, on the other column's clock, that each time can stand for."""
        converted, doubt = self._convert(other)
        if not self.is_date:
            return converted
        return pl.when(self.is_whole_day).then(converted + REST_OF_DAY).otherwise(converted) + doubt

    def _convert(self, other: "TimeColumn") -> tuple[pl.Expr, timedelta]:
        """Return the converted times, and by how much they may be too early.

        A bare time is taken to be in the zone that the other was written in, unless that is UTC,
        which says nothing of the place.
        """
        values, exact = pl.col(self.name), timedelta()
        if not self.is_date or self.is_zoned == other.is_zoned:
            return values, exact
        if self.is_zoned:
            return (pl.col(self.local), exact) if self.local else (values, MAX_OFFSET)
        offsets = [_parse_offset(zone) for zone in other.schema.get("zones", ())]
        known = [offset for offset in offsets if offset is not None]
        return (values - min(known), exact) if known and known == offsets else (values, MAX_OFFSET)


def to_days(duration: pl.Expr) -> pl.Expr:
    """Multiply, since polars rounds a division differently in a chunk that has one row."""
    return duration.dt.total_seconds(fractional=True) * (1 / 86_400)


def _parse_offset(zone: str) -> timedelta | None:
    match = re.fullmatch(r"([-+])(\d\d):(\d\d)", zone)
    return match and int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3]))
