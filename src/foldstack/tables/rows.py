"""Rows of a saved sheet that are not records: blank ones, and a totals row."""

import math
import re

import polars as pl

from foldstack.errors import UserError
from foldstack.tables.numbers import read_numbers

TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|合计|总计|合計|總計|汇总)\s*[:：]?")
FEWEST_SUMMED = 3


def without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    # One full column of numbers rules them out, which is the usual case.
    if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
        return frame
    blank = None
    for column in sorted(frame, key=lambda column: column.null_count()):
        empty = column.is_null()
        if column.dtype == pl.String:
            empty = column.str.strip_chars().fill_null("") == ""
        blank = empty if blank is None else blank & empty
        if not blank.any():
            return frame
    return frame if blank is None else frame.filter(~blank)


def without_totals(frame: pl.DataFrame, file: str, decimal: str | None) -> pl.DataFrame:
    """Drop a last row that is labelled as a total, or has no label, if it holds a column's sum."""
    if frame.height < 2:
        return frame
    first = frame[:, 0]
    last = first[-1]
    if last is None:
        labels = (cell for cell in frame.row(-1) if isinstance(cell, str))
        is_labelled = any(TOTAL.fullmatch(label.strip()) for label in labels)
        if first.null_count() > 1 or (not is_labelled and frame.height <= FEWEST_SUMMED):
            return frame
    elif not TOTAL.fullmatch(str(last).strip()) or (first == last).sum() > 1:
        return frame
    if any(_ends_with_its_sum(column, decimal) for column in frame):
        return frame.head(-1)
    if last is None:
        return frame
    raise UserError(
        f"{file} ends with a row labelled {last!r} that is not the sum of the rows above it. "
        "Delete that row if it is a summary, or change its label if it is a record."
    )


def _ends_with_its_sum(column: pl.Series, decimal: str | None) -> bool:
    if column[-1] is None:
        return False
    if column.dtype == pl.String:
        column = read_numbers(column.str.strip_chars(), None, decimal or ".", True).values
    if not column.dtype.is_numeric() or not column[-1]:
        return False
    above = column.head(-1).cast(pl.Float64).fill_nan(None)
    # A total is often shown to the cent; a small one could match a record by chance.
    return math.isclose(
        above.sum(), column[-1], rel_tol=1e-9, abs_tol=0.005 * (abs(column[-1]) > 1)
    )
