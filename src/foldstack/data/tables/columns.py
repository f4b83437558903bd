"""Typing one column: from whatever was stored to Int64, Float64, String or Datetime."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from foldstack.core.schema import ColumnSchema
from foldstack.data.tables.dates import DateClues, match_dates, parse_iso_dates, read_dates
from foldstack.data.tables.levels import CODE, to_levels, to_text
from foldstack.data.tables.names import LOCAL, WORD
from foldstack.data.tables.numbers import (
    NO_NUMBER,
    NO_VALUE,
    Parsed,
    UndecidedError,
    cast_numbers,
    find_max_abs,
    has_other_unit,
    is_number,
    narrow_to_integers,
    read_marked_numbers,
    read_numbers,
)
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.years import find_years
from foldstack.data.tables.yes_no import find_yes_no, respell_yes_no
from foldstack.data.tables.zones import DATETIME, Times, settle_zone, to_naive
from foldstack.errors import UserError

NUMERIC = ("integer", "number")
DTYPES = {"integer": pl.Int64(), "number": pl.Float64(), "date": DATETIME}
DTYPES |= {"text": pl.String(), "id": pl.String()}
# Up to this many distinct numbers may be levels beside words, as in 0, 1, 2, C, X.
MAX_NUMERIC_LEVELS = 20
MAX_STRAY_WORDS = 3
STRAY_SHARE = 0.1
MAX_WORDS_RECORDED = 100
# In fewer rows than this, new words may be most of a column by chance.
MIN_RUINED_ROWS = 5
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
    other_years: tuple[int, ...] = ()


class TypedColumn(NamedTuple):
    """A typed column and its schema, with its words or its local times if it has any."""

    values: pl.Series
    entry: ColumnSchema
    companion: pl.Series | None = None
    offsets: pl.Series | None = None


class RuinedError(UserError):
    """Most of a later file's column is not of the training file's type."""


def type_column(column: pl.Series, context: Context, like: ColumnSchema) -> TypedColumn:
    """Type a column. `like` is its schema in the training file, if any."""
    name, options = column.name, context.options
    declared = options.types.get(name)
    kind = declared or like.get("type")
    parser = _ColumnParser(_normalise(column, context.file), context, like, kind)
    try:
        values, entry, companion, offsets = parser.parse()
    except UserError as error:
        # If training saw no value here, there is nothing to disagree with and nothing to use.
        is_unused = like.get("empty") and not declared
        if not is_unused and not (isinstance(error, RuinedError) and options.companions):
            raise
        values, entry, companion, offsets = _make_nulls(len(column), kind)
        if not is_unused:
            entry["ruined"] = str(error)
    if column.dtype == pl.Boolean and entry["type"] in NUMERIC:
        entry["boolean"] = ["False", "True"]
    if entry["type"] == "date" and "empty" not in entry and (not like or "zoned" in like):
        times = Times(values, offsets, getattr(column.dtype, "time_zone", None))
        values, keys, local = settle_zone(
            times, like, options.zone, f"{context.file}: column {name}"
        )
        entry |= keys
        entry["years"] = find_years(values)
        companion = None if local is None else local.alias(name + LOCAL)
    elif entry["type"] == "integer" and "boolean" not in entry and _is_zero_or_one(values):
        entry["yes_no"] = ["0", "1"]
    return TypedColumn(values.alias(name), entry, companion)


def _is_zero_or_one(values: pl.Series) -> bool:
    return find_max_abs(values.head(SAMPLE_ROWS)) <= 1 and (values.min(), values.max()) == (0, 1)


def _normalise(column: pl.Series, file: str) -> pl.Series:
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise UserError(
            f"{file}: column {column.name} holds {dtype}, not one plain value in each row. "
            "Spread it over several columns, or remove it."
        )
    if hasattr(dtype, "ext_name"):
        raise UserError(
            f"{file}: column {column.name} is of the type {dtype.ext_name()}, which only the "
            "library that wrote it can read. Save it as dates, numbers or text."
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


def _count_rows(text: pl.Series, values: pl.Series) -> int:
    return int(text.is_in(values.implode()).sum())


def _make_nulls(length: int, kind: str | None) -> TypedColumn:
    values = pl.Series([None], dtype=DTYPES[kind or "number"]).new_from_index(0, length)
    return TypedColumn(values, {"type": kind or "number", "empty": True})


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
            return TypedColumn(to_text(column).replace("", None), {"type": "id"})
        if column.dtype == DATETIME and kind in (None, "date"):
            return TypedColumn(column, {"type": "date"})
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
                return TypedColumn(dates, {"type": "date"})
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
        words = respell_yes_no(words.set(~present, None), self.like)
        if self.kind != "text":
            meant = present & ~words.str.to_lowercase().is_in(list(NO_NUMBER))
            if self.kind and not meant.any():
                return _make_nulls(len(text), self.kind)
            keys = distinct.filter(meant)
            parsed = self._parse_words(text, keys, words.filter(meant)) if len(keys) else None
            if parsed and parsed.offsets is not None:
                values, offsets = (
                    text.replace_strict(keys, part, default=None) if part.count() else None
                    for part in (parsed.values, parsed.offsets)
                )
                assert values is not None
                return TypedColumn(values, {"type": "date", **parsed.spelling}, offsets=offsets)
            if parsed:
                return self._split_words(text, keys, parsed)
        levels, entry = to_levels(words, self.like)
        if len(levels) <= SAMPLE_ROWS:
            entry |= find_yes_no(levels.drop_nulls().unique())
        is_same = levels.equals(distinct)
        return TypedColumn(text if is_same else text.replace_strict(distinct, levels), entry)

    def _split_words(self, text: pl.Series, keys: pl.Series, parsed: Parsed) -> TypedColumn:
        """Return the numbers, with any words that stood among them as their companion."""
        numbers = parsed.values
        if not numbers.has_nulls():
            values = text.replace_strict(keys, numbers, default=None)
            return self._to_numbers(values, parsed.spelling)
        words, _ = to_levels(to_text(keys).set(numbers.is_not_null(), None), {})
        numbers = numbers.fill_null(read_marked_numbers(words).cast(numbers.dtype))
        values, companion = (text.replace_strict(keys, v, default=None) for v in (numbers, words))
        values, entry, *_ = self._to_numbers(values, parsed.spelling)
        entry.pop("empty", None)
        entry["words"] = (
            words.drop_nulls().unique(maintain_order=True).head(MAX_WORDS_RECORDED).to_list()
        )
        entry["word_row"] = companion.is_not_null().arg_true()[0] + 1
        return TypedColumn(values, entry, companion.alias(self.column.name + WORD))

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
                known = (options.date_format, self.context.date_order, self.context.other_years)
                dates = read_dates(words, DateClues(text.name, self.like, *known, kind == "date"))
                if self._is_parsed(text, keys, dates, "date"):
                    return dates
            if kind is None and (
                not any(map(FIGURE.match, sample)) or words.str.contains(CODE).any()
            ):
                return None
            plain = self.context.points_are_decimal
            numbers = read_numbers(words, options.decimal, self._guess_decimal(), plain)
        except UndecidedError as error:
            raise self._make_error(text, keys.filter(words == error.value), error.doubt) from None
        return numbers if self._is_parsed(text, keys, numbers, "number") else None

    def _may_be_dates(self, sample: pl.Series) -> bool:
        is_word = sample.cast(pl.Float64, strict=False).is_null()
        if self.context.options.date_format and is_word.any():
            return True
        return (match_dates(sample) & is_word).sum() * 2 >= len(sample)

    def _is_parsed(self, text: pl.Series, keys: pl.Series, parsed: Parsed, what: str) -> bool:
        """Return whether the column is dates or numbers. Refuse strays that cannot be kept."""
        strays = keys.filter(parsed.values.is_null())
        if not len(strays):
            return True
        if self.kind is None and self._is_levels(text, keys, parsed, what):
            return False
        name, is_ruined = self.column.name, self._is_ruined(text, keys, strays)
        if what == "number" and self.context.options.companions and not is_ruined:
            # An amount in another currency, or with another decimal mark, is no word.
            strays = strays.filter(is_number(to_text(strays)))
            if not len(strays):
                return True
        if name in self.context.options.types:
            reason = f"competition.types.{name} is {self.kind}"
        else:
            reason = f"the {'training file has' if self.kind else 'other rows have'} {what}s there"
        option = "competition.read.date_format or " if what == "date" else ""
        error = self._make_error(
            text,
            strays,
            f"which is not a {what}, but {reason}. Correct it, list it in "
            f"competition.read.missing, or set {option}competition.types.{name}=text",
        )
        raise RuinedError(str(error)) if is_ruined and self.like else error

    def _is_levels(self, text: pl.Series, keys: pl.Series, parsed: Parsed, what: str) -> bool:
        """Return whether the cells that parsed are levels like the rest, as in 0, 1, 2, C, X."""
        strays, values = keys.filter(parsed.values.is_null()), parsed.values.drop_nulls()
        if "format" in parsed.spelling and len(values) >= len(strays):
            return False
        is_measure = what == "date" or narrow_to_integers(values).dtype == pl.Float64
        is_many = len(values) > MAX_NUMERIC_LEVELS
        if not is_many and not (is_measure and len(values) >= MAX_STRAY_WORDS * len(strays)):
            return True
        if _count_rows(text, strays) <= _count_rows(text, keys) * (STRAY_SHARE if is_many else 0.5):
            return False
        # Words with digits in them may be codes, as the whole numbers beside them then are.
        may_split = what == "number" and self.context.options.companions
        may_split = may_split and (is_measure or not strays.str.contains("[0-9]").any())
        most = max(MAX_STRAY_WORDS, len(values) * STRAY_SHARE if may_split else 0)
        return not is_many or len(strays) > most

    def _is_ruined(self, text: pl.Series, keys: pl.Series, strays: pl.Series) -> bool:
        """Return whether most cells hold what neither the type nor the training file explains."""
        new = _count_rows(text, strays.filter(~to_text(strays).is_in(self.like.get("words", []))))
        is_expected = bool(self.like) or len(strays) == len(keys)
        return is_expected and new >= MIN_RUINED_ROWS and new * 2 > _count_rows(text, keys)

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
        kind = "integer" if values.dtype == pl.Int64 else "number"
        return TypedColumn(values, {"type": kind, **spelling})
