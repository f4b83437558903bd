"""Numbers as people write them: `$60,000.00`, `1.234,5`, `12%`, `(35)`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from foldstack.core.schema import ColumnSchema

# Missing in any column but an id.
NO_VALUE = ["", "-", "NA", "N/A", "n/a", "<NA>", "#N/A"]
NO_VALUE += ["null", "NULL", "Null", "\\N", "nan", "NaN"]
# Missing among numbers and dates, in any letter case. Among words, "None" and "?" are levels.
NO_NUMBER = frozenset(
    {word.lower() for word in NO_VALUE}
    | {"none", "nat", "?", ".", "--", "\u2013", "\u2014", "#div/0!", "#value!", "#num!", "#ref!"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)
EXACT_IN_FLOAT = 2**53
CURRENCY = "[$€£¥₹₩]"


def _build_pattern(point: str, group: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    whole = f"(?:[0-9]+|{grouped}{lakhs})"
    return rf"^[-+]?(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


SPELLINGS = {".": _build_pattern(".", ","), ",": _build_pattern(",", ".")}


class UndecidedError(Exception):
    """A value has two readings, and nothing in its column chooses between them."""

    def __init__(self, value: str, doubt: str) -> None:
        self.value, self.doubt = value, doubt


@dataclass(frozen=True)
class Parsed:
    """Parsed values, null where the text is something else, and how they were spelt."""

    values: pl.Series
    spelling: ColumnSchema
    offsets: pl.Series | None = None  # Those of times from UTC, in microseconds.


def find_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that some cells need and none rules out."""
    point, comma = (re.compile(pattern).match for pattern in SPELLINGS.values())
    figures = (cell.strip("$€£¥% ") for cell in cells if "." in cell or "," in cell)
    marks = {"." if point(f) else "," for f in figures if bool(point(f)) != bool(comma(f))}
    return marks.pop() if len(marks) == 1 else None


def read_numbers(text: pl.Series, given: str | None, likely: str | None, plain: bool) -> Parsed:
    """Parse stripped text.

    The decimal mark is `given`, else proven by the values, else the `likely` one. Failing all
    three, `1.234` is taken at face value only if `plain`.
    """
    bare, spelling = _strip_units(text)
    fits = {mark: bare.str.contains(pattern) for mark, pattern in SPELLINGS.items()}
    points, commas = fits["."].sum(), fits[","].sum()
    mark = given or ("." if points > commas else "," if commas > points else likely)
    if mark is None and points == len(text):
        doubtful = text.filter(fits["."] & bare.str.contains("," if plain else "[.,]"))
        if len(doubtful) and spelling.get("unit") not in ("$", "£"):
            raise UndecidedError(
                doubtful[0],
                "which may have a decimal mark or a thousands mark. "
                "Set competition.read.decimal to '.' or ','",
            )
    digits = bare.str.replace_all("[. ']" if mark == "," else "[, ']", "")
    if mark == ",":
        digits = digits.str.replace(",", ".", literal=True)
        spelling["decimal"] = mark
    valid = fits[mark or "."] | bare.str.contains("^(?i)[-+]?inf(inity)?$")
    return Parsed(cast_numbers(digits.set(~valid, None)), spelling)


def is_number(text: pl.Series) -> pl.Series:
    """Return which cells are numbers with some decimal mark, and with any currency or none."""
    bare = text.str.replace_all(rf"{CURRENCY}|[%()]", "").str.strip_chars()
    return bare.str.contains("|".join(SPELLINGS.values()))


def read_marked_numbers(words: pl.Series) -> pl.Series:
    """Read the whole number in `1976A` or `10+`. A k, an m or a B may multiply it, so is left."""
    return words.str.extract(r"^([0-9]{1,15})[[A-Za-z+*]--[kKmMB]]$").cast(pl.Int64)


def cast_numbers(digits: pl.Series) -> pl.Series:
    """Cast plain digits to floats, or to integers where floats would round them."""
    values = digits.cast(pl.Float64, strict=False)
    if find_max_abs(values) >= EXACT_IN_FLOAT:
        whole = digits.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
        if whole.null_count() == values.null_count():
            return whole
    return values


def has_other_unit(first: ColumnSchema, second: ColumnSchema) -> bool:
    """Return whether two spellings are on different scales: $ and €, or 12% and a bare 0.12."""
    if "unit" in first and "unit" in second:
        return bool(first["unit"] != second["unit"])
    percent, bare = (first, second) if "unit" in first else (second, first)
    return percent.get("unit") == "%" and "within_one" in bare and "within_one" not in percent


def find_max_abs(values: pl.Series) -> float:
    low: Any = values.min()
    high: Any = values.max()
    return 0 if low is None else max(-low, high)


def find_first(values: pl.Series) -> Any:
    """Return the first value that is not missing, without copying the others."""
    return values[values.is_not_null().arg_max() or 0] if len(values) else None


def narrow_to_integers(values: pl.Series) -> pl.Series:
    """Cast whole floats to integers, so that `3.0` and `3` give one frame."""
    first: Any = find_first(values)
    # Most columns with fractions show one at once.
    if values.dtype == pl.Int64 or (first and first % 1):
        return values
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(values) else values


def _strip_units(text: pl.Series) -> tuple[pl.Series, ColumnSchema]:
    """Bring signs to the front, and take off the column's one currency or unit."""
    if not text.str.contains(r"[^0-9.,-]|.-").any():
        return text, {}
    bare = (
        text.str.normalize("NFKC")
        .str.replace_many(["−", "\u2019"], ["-", "'"])
        .str.replace(r"^\((.+)\)$", "-${1}")
        .str.replace(r"^([^-]+)-$", "-${1}")
    )
    signs = bare.str.extract(f"({CURRENCY}|%)").drop_nulls()
    if len(signs):
        # A second currency is left on, and so is reported as not a number.
        unit = signs.mode().sort()[0]
        sign = re.escape(unit)
        bare = bare.str.replace(rf"^([-+]?) *{sign} *| *{sign}$", "${1}")
        # The accounting format writes a zero as `$ -`.
        return bare.str.replace(r"^\((.+)\)$", "-${1}").replace("-", "0"), {"unit": unit}
    words = bare.str.extract(r"^[-+]?[0-9][0-9.,]* (\p{L}[\p{L}/]*)$")
    if not words.has_nulls() and words.n_unique() == 1:
        return bare.str.strip_suffix(f" {words[0]}"), {"unit": words[0]}
    return bare, {}
