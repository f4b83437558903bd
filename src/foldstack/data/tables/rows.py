"""Rows of a saved sheet that are not records: blank ones, repeats of the header, totals."""

import math
import re
from collections.abc import Sequence

import polars as pl

from foldstack.core.schema import DroppedRows
from foldstack.data.tables.levels import PADDING
from foldstack.data.tables.numbers import read_numbers
from foldstack.errors import UserError

TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|合计|总计|合計|總計|汇总)\s*[:：]?")
# Without a label, a sum of few or small terms could be a record's value by chance.
MIN_TERMS = 2
MIN_TOTAL = 1000


def drop_non_records(
    frame: pl.DataFrame,
    header: Sequence[str],
    ids: Sequence[int] | None,
    file: str,
    decimal: str | None,
) -> tuple[pl.DataFrame, DroppedRows]:
    """Drop blank rows, repeated headers and a final total.

    `ids` are the places of the id columns in a file to predict, and None for any other file. A row
    to predict may have nothing but missing values, so only the lack of its id rules it out.
    """
    filled = frame if ids is not None and not ids else _drop_blank_rows(frame)
    body = _drop_repeated_header(filled, header)
    is_total = _ends_with_total(body, ids, file, decimal)
    dropped = DroppedRows(frame.height - filled.height, filled.height - body.height, int(is_total))
    return body.head(-1) if is_total else body, dropped


def _drop_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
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


def _drop_repeated_header(frame: pl.DataFrame, header: Sequence[str]) -> pl.DataFrame:
    """Drop the headers of files that were joined end to end, which make every column text."""
    if frame.width < 2 or set(frame.dtypes) != {pl.String}:
        return frame
    if not frame[:, 0].str.contains(header[0], literal=True).fill_null(not header[0]).any():
        return frame
    cells = (pl.nth(place).str.strip_chars(PADDING).fill_null("") for place in range(frame.width))
    return frame.remove(*(cell == name for cell, name in zip(cells, header, strict=True)))


def _ends_with_total(
    frame: pl.DataFrame, ids: Sequence[int] | None, file: str, decimal: str | None
) -> bool:
    """Return whether the last row is labelled as a total, or has no label, and holds a sum."""
    if frame.height < 2:
        return False
    own_ids = (str(frame[-1, place] or "").strip() for place in ids or ())
    if any(value and not TOTAL.fullmatch(value) for value in own_ids):
        return False
    first = frame[:, 0]
    last = first[-1]
    labels = frame.row(-1) if last is None else [last]
    is_labelled = any(TOTAL.fullmatch(str(label).strip()) for label in labels)
    is_marked = (
        first.null_count() == 1 if last is None else is_labelled and (first == last).sum() == 1
    )
    if not is_marked or (ids is not None and not ids and not is_labelled):
        return False
    if any(_has_sum_last(column, decimal, is_labelled) for column in frame):
        return True
    if last is None:
        return False
    raise UserError(
        f"{file} ends with a row labelled {last!r} that is not the sum of the rows above it. "
        "Delete that row if it is a summary, or change its label if it is a record."
    )


def _has_sum_last(column: pl.Series, decimal: str | None, is_labelled: bool) -> bool:
    if column[-1] is None:
        return False
    if column.dtype == pl.String:
        column = read_numbers(column.str.strip_chars(), None, decimal or ".", True).values
    if not column.dtype.is_numeric() or not column[-1]:
        return False
    above = column.head(-1).cast(pl.Float64).fill_nan(None)
    if not is_labelled and ((above != 0).sum() < MIN_TERMS or abs(column[-1]) < MIN_TOTAL):
        return False
    # A total is often shown to the cent.
    return math.isclose(above.sum(), column[-1], rel_tol=1e-9, abs_tol=0.005)
