"""The schema of a table: the type and spelling of each column, and the rows left out."""

from dataclasses import astuple, dataclass
from typing import TypedDict


class ColumnSchema(TypedDict, total=False):
    """How a column was read. Runs store these keys, and a key that does not apply is left out."""

    type: str  # integer, number, text, date or id. Every column has this key.
    empty: bool  # The file had no value in the column.
    boolean: list[str]  # The spellings of false and true, which were read as 0 and 1.
    decimal: str  # The decimal mark, if it was a comma.
    unit: str  # The currency, percent sign or word that was taken off each number.
    within_one: bool  # All the numbers lie between -1 and 1, so they may be shares, not percents.
    format: str  # The strptime pattern that fitted every date.
    order: str  # dmy or mdy, if the dates could be read either way.
    digits: int  # The width of codes with leading zeros, which a spreadsheet would drop.
    plain_spaces: bool  # No-break spaces in text became spaces. Older runs lack this key.
    yes_no: list[str]  # The levels for no and yes, then any others, if it is such an answer.
    words: list[str]  # The first few different words that stood among the numbers.
    word_row: int  # The data row of the first of those words, counted from 1.
    ruined: str  # Why a later file's column could not be read. It is then empty too.
    zoned: bool  # The times are UTC instants, not bare clock times. Older runs lack this key.
    zones: list[str]  # The zones that they were written in: UTC, offsets like +08:00, or a name.
    years: list[int]  # The first and last year, leaving out placeholders such as 9999.
    short_years: bool  # Some years had two digits.
    companion_of: str  # The column whose words, or whose local times, this one holds.
    block: str  # The block that made the column from search logs.


Schema = dict[str, ColumnSchema]


@dataclass(frozen=True)
class DroppedRows:
    """The rows of a file that are not records, or have no label. It is false if there are none."""

    blank: int = 0
    headers: int = 0
    totals: int = 0
    unlabelled: int = 0

    def __bool__(self) -> bool:
        return any(astuple(self))

    def __str__(self) -> str:
        counts = zip(astuple(self), ("blank", "extra header", "total", "unlabelled"), strict=True)
        return ", ".join(f"{n:,} {kind} row{'s' * (n > 1)}" for n, kind in counts if n)
