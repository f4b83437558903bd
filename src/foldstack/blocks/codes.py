"""The parts of compound codes, such as the deck, number and side of the cabin `B/0/P`."""

from collections.abc import Mapping
from typing import Literal, TypedDict

import polars as pl

# The full stop is last, as it may be a decimal point between the others.
SEPARATORS = "/|_@:;,-."
NUMBER = r"[0-9]+(?:\.[0-9]+)?"
RUN = rf"[\p{{L}}\p{{M}}]+|{NUMBER}"
# Such as "$1,200.50" or "4,5 kg", whose marks separate no parts.
AMOUNT = r"^\D*\d+([.,]\d+|(,\d{3})+(\.\d+)?)\D*$"
MIN_LEVELS, MAX_PARTS, MAX_MEAN_LENGTH = 20, 8, 50
MIN_REGULAR_SHARE, MIN_NUMBER_SHARE = 0.8, 0.9
Part = Literal["number", "text", "skip"]


class Code(TypedDict):
    """What each part of a code is. With no `separator`, its parts are runs of letters or digits."""

    separator: str
    parts: list[Part]


def parts(rows: pl.DataFrame, columns: Mapping[str, Code]) -> pl.DataFrame:
    """Split each code into features that are named by their position, as in `Cabin_part_2`."""
    features = (split_code(rows[name], code) for name, code in columns.items())
    return pl.DataFrame([part for by_position in features for part in by_position.values()])


def split_code(values: pl.Series, code: Code) -> dict[int, pl.Series]:
    pieces, found = _split(values.cast(pl.String), code["separator"]), {}
    for index, kind in enumerate(code["parts"]):
        if kind != "skip":
            part = _take_part(pieces, index).alias(f"{values.name}_part_{index + 1}")
            found[index] = _to_numbers(part) if kind == "number" else part
    return found


def find_code(values: pl.Series) -> Code | None:
    """Describe the texts if most of them have the same form, in which two or more parts vary."""
    values = values.drop_nulls()
    levels = values.unique()
    if len(levels) < MIN_LEVELS or levels.str.len_chars().sum() > MAX_MEAN_LENGTH * len(levels):
        return None
    if levels.str.contains(AMOUNT).sum() > len(levels) / 2:
        return None
    for separator in (*SEPARATORS, ""):
        if not (count := _count_parts(levels, separator)):
            continue
        pieces = _split(values, separator)
        pieces = pieces.filter(pieces.list.len() == count)
        varying = {i: p for i in range(count) if (p := _take_part(pieces, i)).n_unique() > 1}
        kinds = [_classify(varying[i]) if i in varying else "skip" for i in range(count)]
        if len(varying) > 1 and set(kinds) != {"skip"}:
            return {"separator": separator, "parts": kinds}
    return None


def _count_parts(levels: pl.Series, separator: str) -> int:
    """Return the number of parts that most levels have, or 0 if they have no common form."""
    if separator:
        forms = levels.str.count_matches(separator, literal=True)
    else:
        forms = levels.str.replace_all(r"[\p{L}\p{M}]+", "a").str.replace_all(NUMBER, "0")
    form, size = forms.alias("form").value_counts(sort=True).row(0)
    if size < MIN_REGULAR_SHARE * len(levels):
        return 0
    # Runs of letters alone are words.
    count = form + 1 if separator else ("0" in form) * (form.count("a") + form.count("0"))
    return int(count) if 2 <= count <= MAX_PARTS else 0


def _classify(part: pl.Series) -> Part:
    if _to_numbers(part).count() >= MIN_NUMBER_SHARE * part.count():
        return "number"
    return "text" if part.n_unique() <= len(part) / 2 else "skip"


def _split(values: pl.Series, separator: str) -> pl.Series:
    return values.str.split(separator) if separator else values.str.extract_all(RUN)


def _take_part(pieces: pl.Series, index: int) -> pl.Series:
    return pieces.list.get(index, null_on_oob=True).str.strip_chars().replace("", None)


def _to_numbers(part: pl.Series) -> pl.Series:
    return part.str.extract(rf"^[-+]?{NUMBER}$", 0).cast(pl.Float64)
