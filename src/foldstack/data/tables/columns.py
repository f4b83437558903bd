"""Settling one column: from whatever was stored to Int64, Float64, String or Datetime."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from foldstack.data.tables.dates import DATE, DATETIME, iso_dates, naive, read_dates
from foldstack.data.tables.levels import CODE, as_levels, as_text
from foldstack.data.tables.numbers import (
    NO_NUMBER,
    NO_VALUE,
    Reading,
    UndecidedError,
    cast_numbers,
    largest,
    narrowed,
    read_numbers,
    units_differ,
)
from foldstack.data.tables.options import ReadOptions
from foldstack.errors import UserError

Settled = tuple[pl.Series, dict[str, Any]]

NUMERIC = ("integer", "number")
DTYPES = {"integer": pl.Int64(), "number": pl.Float64(), "date": DATETIME}
DTYPES |= {"text": pl.String(), "id": pl.String()}
# Up to this many distinct numbers may be levels beside words, as in 0, 1, 2, C, X.
FEW_LEVELS = 20
FEW_WORDS = 3
STRAY_SHARE = 0.1
PROBED = 200
FIGURE = re.compile(r"[-+−(\s$€£¥￥₹₩]*(?:[.,]?\d|(?i:inf))")


@dataclass(frozen=True)
class Context:
    """What the rest of the file says about a value that could be read two ways."""

    file: str
    options: ReadOptions
    decimal: str | None = None
    points_are_decimal: bool = True
    date_order: str | None = None


def settle_column(column: pl.Series, context: Context, like: Mapping[str, Any]) -> Settled:
    """The typed column and its schema entry. `like` is its entry in the training file, if any."""
    declared = context.options.types.get(column.name)
    kind = declared or like.get("type")
    settling = _Settling(_stored(column, context.file), context, like, kind)
    try:
        values, entry = settling.settle()
    except UserError:
        if declared or not like.get("empty"):
            raise
        # Training saw no value here, so there is nothing to disagree with and nothing to use.
        values, entry = _nulls(len(column), kind)
    if column.dtype == pl.Boolean and entry["type"] in NUMERIC:
        entry["boolean"] = ["False", "True"]
    return values.alias(column.name), entry


def _stored(column: pl.Series, file: str) -> pl.Series:
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise UserError(
            f"{file}: column {column.name} holds {dtype}, not one plain value in each row. "
            "Spread it over several columns, or remove it."
        )
    if dtype.is_float():
        return column.fill_nan(None) if math.isnan(column.sum()) else column
    if dtype in (pl.Date, pl.Datetime):
        return naive(column)
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype.is_integer() and (dtype == pl.Int64 or largest(column) < 2**63):
        return column.cast(pl.Int64)
    if dtype == pl.Decimal:
        return cast_numbers(column.cast(pl.String))
    return column if dtype == pl.Boolean else column.cast(pl.String)


def _marked(decimal: str | None) -> dict[str, Any]:
    return {"decimal": decimal} if decimal == "," else {}


def _nulls(length: int, kind: str | None) -> Settled:
    values = pl.Series([None], dtype=DTYPES[kind or "number"]).new_from_index(0, length)
    return values, {"type": kind or "number", "empty": True}


@dataclass(frozen=True)
class _Settling:
    column: pl.Series
    context: Context
    like: Mapping[str, Any]
    kind: str | None  # None: infer it

    def settle(self) -> Settled:
        column, kind = self.column, self.kind
        if column.null_count() == len(column):
            return _nulls(len(column), kind)
        if kind == "id":
            return as_text(column).replace("", None), {"type": "id"}
        if column.dtype == DATETIME and kind in (None, "date"):
            return column, {"type": "date"}
        if kind in (None, *NUMERIC) and column.dtype not in (pl.String, DATETIME):
            stored = column.cast(pl.Float64 if column.dtype.is_float() else pl.Int64)
            return self._numbers(Reading(stored, _marked(self.context.decimal)))
        text = column if column.dtype == pl.String else as_text(column)
        return self._plain(text) or self._by_distinct_values(text)

    def _plain(self, text: pl.Series) -> Settled | None:
        """Clean numbers and ISO dates need no look at each distinct value."""
        options = self.context.options
        if self.kind in (None, "date") and not options.missing and not options.date_format:
            dates = iso_dates(text)
            if dates is not None:
                return dates, {"type": "date"}
        if self.kind not in (None, *NUMERIC):
            return None
        mark = options.decimal or self._likely_mark()
        points = mark == "." or (mark is None and self.context.points_are_decimal)
        for part in (text.head(PROBED), text):
            if not points and part.str.contains(".", literal=True).any():
                return None
            digits = part.str.replace(",", ".", literal=True) if mark == "," else part
            values = cast_numbers(digits)
            if values.null_count() > part.null_count():
                failed = part.filter(values.is_null()).drop_nulls()
                if not failed.is_in(NO_VALUE).all():
                    return None
        if self.kind is None and text.str.contains(CODE).any():
            return None
        return self._numbers(Reading(_stored(values, self.context.file), _marked(mark)))

    def _by_distinct_values(self, text: pl.Series) -> Settled:
        found = text.drop_nulls().unique(maintain_order=True)
        words = as_text(found)
        present = ~words.is_in([*NO_VALUE, *self.context.options.missing])
        if not present.any():
            return _nulls(len(text), self.kind)
        if self.kind != "text":
            meant = present & ~words.str.to_lowercase().is_in(list(NO_NUMBER))
            if self.kind and not meant.any():
                return _nulls(len(text), self.kind)
            keys = found.filter(meant)
            reading = self._read(text, keys, words.filter(meant)) if len(keys) else None
            if reading:
                values = text.replace_strict(keys, reading.values, default=None)
                if values.dtype == DATETIME:
                    return values, {"type": "date", **reading.spelling}
                return self._numbers(Reading(values, reading.spelling))
        levels, entry = as_levels(words.set(~present, None), self.like.get("digits"))
        return text if levels.equals(found) else text.replace_strict(found, levels), entry

    def _read(self, text: pl.Series, keys: pl.Series, words: pl.Series) -> Reading | None:
        """Distinct words as booleans, dates or numbers. None if they are levels."""
        kind, options = self.kind, self.context.options
        probe = words.head(PROBED)
        if kind != "date" and {word.lower() for word in probe} <= {"true", "false"}:
            truth = words.str.to_lowercase() == "true"
            spellings = [next(iter(words.filter(truth == v)), str(v)) for v in (False, True)]
            return Reading(truth.cast(pl.Int64), {"boolean": spellings})
        if (
            kind is None
            and not options.date_format
            and not any(character.isdigit() for word in probe for character in word[:24])
        ):
            return None
        try:
            if kind == "date" or (kind is None and self._may_be_dates(probe)):
                form = options.date_format or self.like.get("format")
                dates = read_dates(words, form, self.context.date_order, sure=kind == "date")
                if self._holds(text, keys, dates.values, "date"):
                    return dates
            if kind is None and (
                not any(map(FIGURE.match, probe)) or words.str.contains(CODE).any()
            ):
                return None
            plain = self.context.points_are_decimal
            numbers = read_numbers(words, options.decimal, self._likely_mark(), plain)
        except UndecidedError as error:
            raise self._error(text, keys.filter(words == error.value), error.doubt) from None
        return numbers if self._holds(text, keys, numbers.values, "number") else None

    def _may_be_dates(self, probe: pl.Series) -> bool:
        if self.context.options.date_format and probe.cast(pl.Float64, strict=False).has_nulls():
            return True
        figures = probe.cast(pl.Float64, strict=False).is_not_null()
        return (probe.str.contains(DATE) & ~figures).sum() * 2 >= len(probe)

    def _holds(self, text: pl.Series, keys: pl.Series, values: pl.Series, what: str) -> bool:
        """Whether every value parsed. Refuses a few strays, which would make levels of the rest."""
        strays, parsed = keys.filter(values.is_null()), values.drop_nulls()
        if not len(strays):
            return True
        if self.kind is None:
            is_measure = what == "date" or narrowed(parsed).dtype == pl.Float64
            is_many = len(parsed) > FEW_LEVELS
            if not is_many and not (is_measure and len(parsed) >= FEW_WORDS * len(strays)):
                return False
            rows, odd = (int(text.is_in(some.implode()).sum()) for some in (keys, strays))
            is_rare = odd <= rows * (STRAY_SHARE if is_many else 0.5)
            if not is_rare and not (is_many and len(strays) <= FEW_WORDS):
                return False
        name = self.column.name
        if name in self.context.options.types:
            reason = f"competition.types.{name} is {self.kind}"
        else:
            reason = f"the {'training file has' if self.kind else 'other rows have'} {what}s there"
        option = "competition.read.date_format or " if what == "date" else ""
        raise self._error(
            text,
            strays,
            f"which is not a {what}, but {reason}. Correct it, list it in "
            f"competition.read.missing, or set {option}competition.types.{name}=text",
        )

    def _error(self, text: pl.Series, values: pl.Series, problem: str) -> UserError:
        row = text.is_in(values.implode()).arg_true()[0]
        return UserError(
            f"{self.context.file}: column {self.column.name} has {text[row][:60]!r} in data row "
            f"{row + 1:,}, {problem}."
        )

    def _likely_mark(self) -> str | None:
        return self.context.decimal or (self.like.get("decimal", ".") if self.like else None)

    def _numbers(self, reading: Reading) -> Settled:
        values = reading.values
        for word in self.context.options.missing:
            with suppress(ValueError):
                values = values.set(values == float(word), None)
        if values.null_count() == len(values):
            return _nulls(len(values), self.kind)
        spelling = dict(reading.spelling)
        values = values.cast(pl.Float64) if self.kind == "number" else narrowed(values)
        if values.dtype == pl.Float64 and 0 < largest(values) <= 1:
            spelling["within_one"] = True
        if units_differ(spelling, self.like):
            here, there = (entry.get("unit", "plain numbers") for entry in (spelling, self.like))
            raise UserError(
                f"{self.context.file}: column {self.column.name} is in {here}, but the training "
                f"file has it in {there}. Save both in one unit."
            )
        return values, {"type": "integer" if values.dtype == pl.Int64 else "number", **spelling}
