"""Dates as people write them, with the order of day and month proven and never assumed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from foldstack.core.schema import ColumnSchema
from foldstack.data.tables.numbers import Parsed, UndecidedError, find_first
from foldstack.data.tables.years import choose_years, find_years, move_century
from foldstack.data.tables.zones import HOUR, MINUTE, to_naive
from foldstack.errors import UserError

# Dates as `value` (the clock time), `offset` and `is_short`, and how they were spelt.
Spelt = tuple[pl.DataFrame, ColumnSchema]

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_WORD = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FIELD = rf"[0-9]{{1,4}}|{_WORD}"
_GAP = r"(?:st|nd|rd|th)?[-/., 年月]+"
ZONE = r"(?<zone>Z|UTC|GMT|(?<sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)"
DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>{_FIELD}){_GAP}(?<b>{_FIELD})(?:{_GAP}(?<c>[0-9]{{1,4}}))?[月日]?"
    r"(?:[T, ]+(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9])"
    r"(?:[.,](?<fraction>[0-9]+))?)? ?(?<half>am|pm)?"
    rf" ?{ZONE}?)?$"
)
# Decimals, grouped digits, version numbers and ranges have the shape of a date too.
LOOKALIKE = (
    r"^(?:[0-9]+\.[0-9]+|[0-9., ]*[, ][0-9., ]*"
    r"|[0-9]\.[0-9]+\.[0-9]{2}|[0-9]+\.[0-9]\.[0-9]{2})$"
)
UNSEPARATED = r"^([0-9]{4})([0-9]{2})([0-9]{2})$"
ISO_DATE, ISO_DATE_LENGTH, ISO_TIME_LENGTH = "%Y-%m-%d", 10, 19
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d{1,9})?)?", re.ASCII)
SHORT_FIELDS = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{1,2}\b"
# Logs, databases and file names join a time to its date in ways of their own.
ODD_TIMES = {
    r"^([0-9]{1,4}[-/.][0-9A-Za-z]{1,3}[-/.][0-9]{1,4})[-_:]([0-9]{1,2}:[0-9]{2})": "${1} ${2}",
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[-_T ]([0-9]{2})[-.]([0-9]{2})[-.]": "${1} ${2}:${3}:",
    r"^([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})": "${1}-${2}-${3} ${4}:${5}:",
}


@dataclass(frozen=True)
class DateClues:
    """What settles the dates that a column's own cells leave open."""

    name: str
    like: ColumnSchema
    pattern: str | None  # The user's strptime pattern.
    order: str | None  # dmy or mdy, to take if both fit.
    other_years: Sequence[int]  # The years of the file's other dates.
    is_sure: bool  # The column holds dates, so 20200131 is one.


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """Parse a column that is all ISO dates, or all ISO times with no zone, the quick way."""
    if not (first := ISO.fullmatch(str(find_first(text)))):
        return None
    lengths = text.str.len_bytes()
    clock = f"{first[1]}%H:%M:%S{'' if lengths.max() == ISO_TIME_LENGTH else '%.f'}"
    pattern, least = (
        (ISO_DATE + clock, ISO_TIME_LENGTH) if first[1] else (ISO_DATE, ISO_DATE_LENGTH)
    )
    values = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    same_shape = (lengths >= least).all()
    return values if same_shape and values.null_count() == text.null_count() else None


def match_dates(text: pl.Series) -> pl.Series:
    """Return which cells have the shape of a date."""
    return _respell_times(text).str.contains(DATE)


def read_dates(text: pl.Series, clues: DateClues) -> Parsed:
    """Parse stripped text. Zoned times become UTC, and a cell that is no date becomes null."""
    pattern, like = clues.pattern or clues.like.get("format"), clues.like
    # A run that was saved before zones were recorded must go on reading dates as it did.
    is_old = bool(like) and "zoned" not in like
    spelling: ColumnSchema
    if not pattern:
        dates, spelling = _parse_any(text, clues.order, clues.is_sure)
    elif not (dates := _parse_pattern(text, pattern, is_old))["value"].has_nulls():
        spelling = {"format": pattern}
    elif is_old or not clues.pattern:
        dates, spelling = _parse_any(text, _find_order(pattern) or clues.order, clues.is_sure)
    else:
        dates, spelling = _parse_misfits(text, dates, pattern, clues)
    values, offsets, is_short = dates["value"], dates["offset"], dates["is_short"].fill_null(False)
    if (short := values.filter(is_short).drop_nulls()).len():
        others = [*clues.other_years, *find_years(values.filter(~is_short))]
        years = like.get("years", []) if like else choose_years(clues.name, short.dt.year(), others)
        values = move_century(values, is_short, clues.name, years)
        spelling["short_years"] = True
    return Parsed(values - offsets.fill_null(0).cast(pl.Duration("us")), spelling, offsets)


def _respell_times(text: pl.Series) -> pl.Series:
    for odd, usual in ODD_TIMES.items():
        text = text.str.replace(odd, usual) if text.str.contains(odd).any() else text
    return text


def _find_order(pattern: str) -> str | None:
    if "%d" in pattern and "%m" in pattern and not pattern.lower().startswith("%y"):
        return "dmy" if pattern.index("%d") < pattern.index("%m") else "mdy"
    return None


def _parse_both_orders(text: pl.Series, is_sure: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    spelt = _respell_times(text.str.replace(UNSEPARATED, "${1}-${2}-${3}") if is_sure else text)
    groups = spelt.set(spelt.str.contains(LOOKALIKE), None).str.extract_groups(DATE).struct.unnest()
    # Days repeat far more often than times do, and are the slow part.
    key = pl.concat_str(pl.col("a", "b", "c").fill_null(""), separator="-").alias("key")
    days = groups.select("a", "b", "c", key).unique("key")
    times = groups.select(key, time=_build_time(), offset=_build_offset())

    def read_in(order: str) -> pl.DataFrame:
        dated = times.join(days.select("key", **_build_day(order)), "key", maintain_order="left")
        return dated.select(value=pl.col("day") + pl.col("time"), offset="offset", is_short="short")

    return read_in("dmy"), read_in("mdy")


def _parse_any(text: pl.Series, order: str | None, is_sure: bool) -> Spelt:
    """Parse dates in the order that they prove, or in `order` if both fit."""
    day_first, month_first = _parse_both_orders(text, is_sure)
    dmy, mdy = day_first["value"], month_first["value"]
    differing = text.filter(dmy.ne_missing(mdy))
    if differing.is_empty():
        return day_first, {}
    if dmy.has_nulls() and mdy.has_nulls() and not dmy.fill_null(mdy).has_nulls():
        commoner = min(dmy, mdy, key=pl.Series.null_count)
        raise UndecidedError(
            text.filter(commoner.is_null())[0],
            "but other dates in it have the day and the month the other way round. "
            "Save them all in one order",
        )
    if dmy.has_nulls() or mdy.has_nulls():
        order = "dmy" if dmy.null_count() <= mdy.null_count() else "mdy"
    elif order is None:
        raise UndecidedError(
            differing[0],
            "and no date in it shows whether the day or the month comes first. "
            "Set competition.read.date_format, for example to '%d/%m/%Y' or '%m/%d/%Y'",
        )
    return day_first if order == "dmy" else month_first, {"order": order}


def _parse_pattern(text: pl.Series, pattern: str, is_old: bool = False) -> pl.DataFrame:
    try:
        parsed = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise UserError(
            f"competition.read.date_format={pattern} is not a date format. Write it like "
            "'%d/%m/%Y'."
        ) from None
    frame = text.str.extract_groups(rf"{ZONE}(?: [0-9]{{4}})?$").struct.unnest()
    is_zoned = getattr(parsed.dtype, "time_zone", None) is not None
    offset = _build_offset().fill_null(0) if is_zoned else pl.lit(None, pl.Int64)
    frame = frame.with_columns(value=to_naive(parsed), offset=offset)
    value = pl.col("value") + pl.col("offset").fill_null(0).cast(pl.Duration("us"))
    # Asked for four digits, polars takes 20 for the year 20.
    lacks_century = (value.dt.year() < 100) & pl.lit(~text.str.contains("[0-9]{4}")) & (not is_old)
    return frame.select(value, "offset", is_short=lacks_century | ("%y" in pattern))


def _parse_misfits(text: pl.Series, dates: pl.DataFrame, pattern: str, clues: DateClues) -> Spelt:
    """Fill in the cells that the user's pattern missed, but never in a way that contradicts it."""
    day, time = text.str.extract_groups(r"^(.*?)([T, ]+[0-9]{1,2}:[0-9]{2}.*)?$").struct.unnest()
    days = _parse_pattern(day, pattern).with_columns(pl.col("value").dt.truncate("1d"))
    times, _ = _parse_both_orders("2000-01-01" + time, False)
    clock = times["value"] - datetime(2000, 1, 1)
    timed = days.with_columns(pl.col("value") + clock, offset=times["offset"])
    dates = _fill_dates(dates, timed)
    is_missed, order = dates["value"].is_null(), _find_order(pattern)
    spelling: ColumnSchema = {} if is_missed.all() else {"format": pattern}
    day_first, month_first = _parse_both_orders(text, clues.is_sure)
    is_date = is_missed & (day_first["value"].is_not_null() | month_first["value"].is_not_null())
    if order:
        rest = day_first if order == "dmy" else month_first
        is_contrary = is_date & rest["value"].is_null()
    else:
        # These would be read with the year last, or with the month before the day.
        shape = SHORT_FIELDS if pattern.startswith("%y") else "^$"
        shape = "^[0-9]{4}" if spelling and re.match("%Y.*%d.*%m", pattern) else shape
        is_contrary = is_date & text.str.contains(shape)
    if is_contrary.any():
        raise UndecidedError(
            text.filter(is_contrary)[0],
            f"which does not fit competition.read.date_format={pattern}. Correct one of them",
        )
    if not order:
        unread = text.set(~is_missed, "2000-01-01")
        rest, found = _parse_any(unread, clues.order, clues.is_sure)
        spelling |= found
    return _fill_dates(dates, rest), spelling


def _fill_dates(dates: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    is_missed = dates["value"].is_null()
    return pl.DataFrame([others[column.name].zip_with(is_missed, column) for column in dates])


def _build_offset() -> pl.Expr:
    hours, minutes = (pl.col(n).cast(pl.Int64).fill_null(0) for n in ("zone_hour", "zone_minute"))
    east = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return pl.when(pl.col("zone").is_not_null()).then(east * (hours * HOUR + minutes * MINUTE))


def _build_day(order: str) -> dict[str, pl.Expr]:
    """Build the day that DATE's groups spell, taking dates like 01/02/03 in this order."""
    a, b, c = (pl.col(name).str.to_lowercase() for name in "abc")
    long_first = a.str.contains("^[0-9]{4}$")
    word_first, word_second = a.str.contains("^[a-z]"), b.str.contains("^[a-z]")

    def ymd(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        return pl.struct(year=year, month=month, day=day)

    first = pl.lit("1")
    by_order = {"dmy": ymd(c, b, a), "mdy": ymd(c, a, b)}
    date = (
        pl.when(long_first)
        .then(ymd(a, b, c.fill_null(first)))
        .when(c.is_null() & (word_first | (b.str.len_bytes() == 4)))
        .then(ymd(b, a, first))
        .when(word_first)
        .then(by_order["mdy"])
        .when(word_second)
        .then(by_order["dmy"])
        .otherwise(by_order[order])
    )
    year, month, day = (date.struct.field(name) for name in ("year", "month", "day"))
    is_short = year.str.len_bytes() == 2
    year = pl.when(is_short).then("20" + year).otherwise(year)
    month = month.replace({name: str(number) for name, number in MONTHS.items()})
    iso = pl.concat_str(year, month.str.zfill(2), day.str.zfill(2), separator="-")
    # Any other year makes it a code, unless it is written in full or as a placeholder is.
    is_full = pl.concat_str(a, b, c, separator="-") == iso
    is_far = is_full | (c.is_not_null() & iso.str.contains("^.{4}-(01-01|12-31)$"))
    iso = pl.when(is_far | iso.str.contains("^(1[6-9]|2[0-9]|99)[0-9]{2}-..-..$")).then(iso)
    iso = pl.when(iso.str.len_bytes() == 10).then(iso)
    return {"day": iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False), "short": is_short}


def _build_time() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    afternoon = 12 * (half == "pm").cast(pl.Int64)
    hour = (number("hour") % 12 + afternoon).fill_null(number("hour"))
    micro = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return pl.duration(
        hours=pl.when(number("hour") <= 24).then(hour),
        minutes=number("minute"),
        seconds=number("second"),
        microseconds=micro,
    )
