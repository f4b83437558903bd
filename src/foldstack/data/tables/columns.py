"""Typing one column: from whatever was stored to Int64, Float64, String or Datetime."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from foldstack.core.schema import ColumnSchema
from foldstack.data.tables.dates import DATE, DATETIME, parse_iso_dates, read_dates, to_naive
from foldstack.data.tables.levels import CODE, to_levels, to_text
from foldstack.data.tables.numbers import (
    NO_NUMBER,
    NO_VALUE,
    Parsed,
    UndecidedError,
    cast_numbers,
    find_max_abs,
    has_other_unit,
    narrow_to_integers,
    read_numbers,
)
from foldstack.data.tables.options import ReadOptions
from foldstack.errors import UserError

TypedColumn = tuple[pl.Series, ColumnSchema]

NUMERIC = ("integer", "number")
DTYPES = {"integer": pl.Int64(), "number": pl.Float64(), "date": DATETIME}
DTYPES |= {"text": pl.String(), "id": pl.String()}
# Up to this many distinct numbers may be levels beside words, as in 0, 1, 2, C, X.
MAX_NUMERIC_LEVELS = 20
MAX_STRAY_WORDS = 3
STRAY_SHARE = 0.1
SAMPLE_ROWS = 200
FIGURE = re.compile(r"[-+−(\s$€£¥￥₹₩]*(?:[.,]?\d|(?i:inf))")


@dataclass(frozen=True)
class Context:
    """What the rest of the file says about a value that could be read two ways."""

    file: str
    options: ReadOptions
    decimal: str | None = None
    points_are_decimal: bool = True
    date_order: str | None = None


def type_column(column: pl.Series, context: Context, like: ColumnSchema) -> TypedColumn:
    """Return the typed column and its schema. `like` is its schema in the training file, if any."""
    declared = context.options.types.get(column.name)
    kind = declared or like.get("type")
    parser = _ColumnParser(_normalise(column, context.file), context, like, kind)
    try:
        values, entry = parser.parse()
    except UserError:
        if declared or not like.get("empty"):
            raise
        # Training saw no value here, so there is nothing to disagree with and nothing to use.
        values, entry = _make_nulls(len(column), kind)
    if column.dtype == pl.Boolean and entry["type"] in NUMERIC:
        entry["boolean"] = ["False", "True"]
    return values.alias(column.name), entry


def _normalise(column: pl.Series, file: str) -> pl.Series:
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise UserError(
            f"{file}: column {column.name} holds {dtype}, not one plain value in each row. "
            "Spread it over several columns, or remove it."
        )
    if dtype.is_float():
        return column.fill_nan(None) if math.isnan(column.sum()) else column
    if dtype in (pl.Date, pl.Datetime):
        return to_naive(column)
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype.is_integer() and (dtype == pl.Int64 or find_max_abs(column) < 2**63):
        return column.cast(pl.Int64)
    if dtype == pl.Decimal:
        return cast_numbers(column.cast(pl.String))
    return column if dtype == pl.Boolean else column.cast(pl.String)


def _record_decimal(decimal: str | None) -> ColumnSchema:
    return {"decimal": decimal} if decimal == "," else {}


def _make_nulls(length: int, kind: str | None) -> TypedColumn:
    values = pl.Series([None], dtype=DTYPES[kind or "number"]).new_from_index(0, length)
    return values, {"type": kind or "number", "empty": True}


@dataclass(frozen=True)
class _ColumnParser:
    column: pl.Series
    context: Context
    like: ColumnSchema
    kind: str | None  # None if it is to be inferred.

    def parse(self) -> TypedColumn:
        column, kind = self.column, self.kind
        if column.null_count() == len(column):
            return _make_nulls(len(column), kind)
        if kind == "id":
            return to_text(column).replace("", None), {"type": "id"}
        if column.dtype == DATETIME and kind in (None, "date"):
            return column, {"type": "date"}
        if kind in (None, *NUMERIC) and column.dtype not in (pl.String, DATETIME):
            stored = column.cast(pl.Float64 if column.dtype.is_float() else pl.Int64)
            return self._to_numbers(stored, _record_decimal(self.context.decimal))
        text = column if column.dtype == pl.String else to_text(column)
        return self._parse_plain(text) or self._parse_distinct_values(text)

    def _parse_plain(self, text: pl.Series) -> TypedColumn | None:
        """Parse clean numbers and ISO dates, which need no look at each distinct value."""
        options = self.context.options
        if self.kind in (None, "date") and not options.missing and not options.date_format:
            dates = parse_iso_dates(text)
            if dates is not None:
                return dates, {"type": "date"}
        if self.kind not in (None, *NUMERIC):
            return None
        mark = options.decimal or self._guess_decimal()
        points = mark == "." or (mark is None and self.context.points_are_decimal)
        for cells in (text.head(SAMPLE_ROWS), text):
            if not points and cells.str.contains(".", literal=True).any():
                return None
            digits = cells.str.replace(",", ".", literal=True) if mark == "," else cells
            values = cast_numbers(digits)
            if values.null_count() > cells.null_count():
                failed = cells.filter(values.is_null()).drop_nulls()
                if not failed.is_in(NO_VALUE).all():
                    return None
        if self.kind is None and text.str.contains(CODE).any():
            return None
        return self._to_numbers(_normalise(values, self.context.file), _record_decimal(mark))

    def _parse_distinct_values(self, text: pl.Series) -> TypedColumn:
        distinct = text.drop_nulls().unique(maintain_order=True)
        words = to_text(distinct)
        present = ~words.is_in([*NO_VALUE, *self.context.options.missing])
        if not present.any():
            return _make_nulls(len(text), self.kind)
        if self.kind != "text":
            meant = present & ~words.str.to_lowercase().is_in(list(NO_NUMBER))
            if self.kind and not meant.any():
                return _make_nulls(len(text), self.kind)
            keys = distinct.filter(meant)
            parsed = self._parse_words(text, keys, words.filter(meant)) if len(keys) else None
            if parsed:
                values = text.replace_strict(keys, parsed.values, default=None)
                if values.dtype == DATETIME:
                    return values, {"type": "date", **parsed.spelling}
                return self._to_numbers(values, parsed.spelling)
        levels, entry = to_levels(words.set(~present, None), self.like.get("digits"))
        return text if levels.equals(distinct) else text.replace_strict(distinct, levels), entry

    def _parse_words(self, text: pl.Series, keys: pl.Series, words: pl.Series) -> Parsed | None:
        """Parse distinct words as booleans, dates or numbers. Return None if they are levels."""
        kind, options = self.kind, self.context.options
        sample = words.head(SAMPLE_ROWS)
        if kind != "date" and {word.lower() for word in sample} <= {"true", "false"}:
            truth = words.str.to_lowercase() == "true"
            spellings = [next(iter(words.filter(truth == v)), str(v)) for v in (False, True)]
            return Parsed(truth.cast(pl.Int64), {"boolean": spellings})
        characters = (character for word in sample for character in word[:24])
        if kind is None and not options.date_format and not any(map(str.isdigit, characters)):
            return None
        try:
            if kind == "date" or (kind is None and self._may_be_dates(sample)):
                date_format = options.date_format or self.like.get("format")
                dates = read_dates(words, date_format, self.context.date_order, sure=kind == "date")
                if self._is_parsed(text, keys, dates.values, "date"):
                    return dates
            if kind is None and (
                not any(map(FIGURE.match, sample)) or words.str.contains(CODE).any()
            ):
                return None
            plain = self.context.points_are_decimal
            numbers = read_numbers(words, options.decimal, self._guess_decimal(), plain)
        except UndecidedError as error:
            raise self._make_error(text, keys.filter(words == error.value), error.doubt) from None
        return numbers if self._is_parsed(text, keys, numbers.values, "number") else None

    def _may_be_dates(self, sample: pl.Series) -> bool:
        is_word = sample.cast(pl.Float64, strict=False).is_null()
        if self.context.options.date_format and is_word.any():
            return True
        return (sample.str.contains(DATE) & is_word).sum() * 2 >= len(sample)

    def _is_parsed(self, text: pl.Series, keys: pl.Series, values: pl.Series, what: str) -> bool:
        """Return whether all values parsed. Refuse a few strays, which would make all levels."""
        strays, parsed = keys.filter(values.is_null()), values.drop_nulls()
        if not len(strays):
            return True
        if self.kind is None:
            is_measure = what == "date" or narrow_to_integers(parsed).dtype == pl.Float64
            is_many = len(parsed) > MAX_NUMERIC_LEVELS
            if not is_many and not (is_measure and len(parsed) >= MAX_STRAY_WORDS * len(strays)):
                return False
            rows, odd = (int(text.is_in(some.implode()).sum()) for some in (keys, strays))
            is_rare = odd <= rows * (STRAY_SHARE if is_many else 0.5)
            if not is_rare and not (is_many and len(strays) <= MAX_STRAY_WORDS):
                return False
        name = self.column.name
        if name in self.context.options.types:
            reason = f"competition.types.{name} is {self.kind}"
        else:
            reason = f"the {'training file has' if self.kind else 'other rows have'} {what}s there"
        option = "competition.read.date_format or " if what == "date" else ""
        raise self._make_error(
            text,
            strays,
            f"which is not a {what}, but {reason}. Correct it, list it in "
            f"competition.read.missing, or set {option}competition.types.{name}=text",
        )

    def _make_error(self, text: pl.Series, values: pl.Series, problem: str) -> UserError:
        row = text.is_in(values.implode()).arg_true()[0]
        return UserError(
            f"{self.context.file}: column {self.column.name} has {text[row][:60]!r} in data row "
            f"{row + 1:,}, {problem}."
        )

    def _guess_decimal(self) -> str | None:
        return self.context.decimal or (self.like.get("decimal", ".") if self.like else None)

    def _to_numbers(self, values: pl.Series, spelling: ColumnSchema) -> TypedColumn:
        for word in self.context.options.missing:
            with suppress(ValueError):
                values = values.set(values == float(word), None)
        if values.null_count() == len(values):
            return _make_nulls(len(values), self.kind)
        values = values.cast(pl.Float64) if self.kind == "number" else narrow_to_integers(values)
        if values.dtype == pl.Float64 and 0 < find_max_abs(values) <= 1:
            spelling["within_one"] = True
        if has_other_unit(spelling, self.like):
            here, there = (entry.get("unit", "plain numbers") for entry in (spelling, self.like))
            raise UserError(
                f"{self.context.file}: column {self.column.name} is in {here}, but the training "
                f"file has it in {there}. Save both in one unit."
            )
        return values, {"type": "integer" if values.dtype == pl.Int64 else "number", **spelling}
