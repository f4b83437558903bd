"""Dates as people write them, with the order of day and month proven and never assumed."""

import polars as pl

from foldstack.data.tables.numbers import Parsed, UndecidedError
from foldstack.errors import UserError

DATETIME = pl.Datetime("us")
# Two-digit years run from 1940 to 2039: birth dates are commoner than far maturities.
FIRST_SHORT_YEAR = 40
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
DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>{_FIELD}){_GAP}(?<b>{_FIELD})(?:{_GAP}(?<c>[0-9]{{1,4}}))?[月日]?"
    r"(?:[T, ]+(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9])"
    r"(?:[.,](?<fraction>[0-9]+))?)? ?(?<half>am|pm)?"
    r" ?(?:Z|UTC|GMT|(?<sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
# Decimals, grouped digits, version numbers and ranges have the shape of a date too.
LOOKALIKE = (
    r"^(?:[0-9]+\.[0-9]+|[0-9., ]*[, ][0-9., ]*"
    r"|[0-9]\.[0-9]+\.[0-9]{2}|[0-9]+\.[0-9]\.[0-9]{2})$"
)
UNSEPARATED = r"^([0-9]{4})([0-9]{2})([0-9]{2})$"
ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """Parse a column that is all ISO dates, or all ISO times to the second, the quick way."""
    first = str(text.first(ignore_nulls=True))
    if len(first) not in ISO_FORMATS or not first[:4].isdigit() or first[4] != "-":
        return None
    pattern = ISO_FORMATS[len(first)].replace(" ", "T" if "T" in first else " ")
    values = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    same_shape = text.str.len_bytes().min() == len(first)
    return values if same_shape and values.null_count() == text.null_count() else None


def read_dates(text: pl.Series, pattern: str | None, likely: str | None, sure: bool) -> Parsed:
    """Parse stripped text, by the strptime `pattern` if that fits it all.

    `likely` is the order ("dmy", "mdy") to take if both fit. If the column is `sure` to hold
    dates, `20200131` is one.
    """
    if pattern:
        values = _parse_pattern(text, pattern)
        if "%d" in pattern and "%m" in pattern and not pattern.lower().startswith("%y"):
            likely = "dmy" if pattern.index("%d") < pattern.index("%m") else "mdy"
        if not values.has_nulls():
            return Parsed(values, {"format": pattern})
    spelt = text.str.replace(UNSEPARATED, "${1}-${2}-${3}") if sure else text
    groups = spelt.set(spelt.str.contains(LOOKALIKE), None).str.extract_groups(DATE).struct.unnest()
    dmy, mdy = groups.select(dmy=_build_datetime("dmy"), mdy=_build_datetime("mdy"))
    differing = text.filter(dmy.ne_missing(mdy))
    if differing.is_empty():
        return Parsed(dmy, {})
    if dmy.has_nulls() and mdy.has_nulls() and not dmy.fill_null(mdy).has_nulls():
        commoner = min(dmy, mdy, key=pl.Series.null_count)
        raise UndecidedError(
            text.filter(commoner.is_null())[0],
            "but other dates in it have the day and the month the other way round. "
            "Save them all in one order",
        )
    if dmy.has_nulls() or mdy.has_nulls():
        likely = "dmy" if dmy.null_count() <= mdy.null_count() else "mdy"
    elif likely is None:
        raise UndecidedError(
            differing[0],
            "and no date in it shows whether the day or the month comes first. "
            "Set competition.read.date_format, for example to '%d/%m/%Y' or '%m/%d/%Y'",
        )
    return Parsed(dmy if likely == "dmy" else mdy, {"order": likely})


def to_naive(values: pl.Series) -> pl.Series:
    """Cast dates and times to microseconds with no zone; zoned times become UTC."""
    if getattr(values.dtype, "time_zone", None):
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return values.cast(DATETIME)


def _parse_pattern(text: pl.Series, pattern: str) -> pl.Series:
    try:
        values = to_naive(text.str.to_datetime(pattern, time_unit="us", strict=False))
    except pl.exceptions.PolarsError:
        raise UserError(
            f"competition.read.date_format={pattern} is not a date format. Write it like "
            "'%d/%m/%Y'."
        ) from None
    if "%y" in pattern:
        late = values.dt.year() >= 2000 + FIRST_SHORT_YEAR
        return values.dt.offset_by("-100y").zip_with(late.fill_null(False), values)
    return values


def _build_datetime(order: str) -> pl.Expr:
    """Build the time that DATE's groups spell, taking dates like 01/02/03 in this order."""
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
    century = pl.when(year < str(FIRST_SHORT_YEAR)).then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
    month = month.replace({name: str(number) for name, number in MONTHS.items()})
    iso = pl.concat_str(year, month.str.zfill(2), day.str.zfill(2), separator="-")
    iso = pl.when(iso.str.contains("^(1[6-9]|2[0-9]|99)[0-9]{2}-..-..$")).then(iso)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    afternoon = 12 * (half == "pm").cast(pl.Int64)
    hour = (number("hour") % 12 + afternoon).fill_null(number("hour"))
    east = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    micro = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    time = pl.duration(
        hours=pl.when(number("hour") <= 24).then(hour),
        minutes=number("minute") - east * (60 * number("zone_hour") + number("zone_minute")),
        seconds=number("second"),
        microseconds=micro,
    )
    return iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False) + time
