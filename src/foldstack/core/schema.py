"""The schema of a table: the type of each column, and how its values were spelt."""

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
    block: str  # The block that made the column from search logs.


Schema = dict[str, ColumnSchema]
