"""Excel and OpenDocument sheets."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foldstack.data.tables.layout import Layout, find_layout
from foldstack.data.tables.names import normalise_name
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Content
from foldstack.errors import UserError, format_names, suggest

if TYPE_CHECKING:
    from fastexcel import ExcelReader

HEAD_ROWS = 100
# A sheet with this many times the cells of any other is the table; the others are notes.
DOMINANT = 10


@dataclass(frozen=True)
class Sheet:
    book: "ExcelReader"
    name: str
    layout: Layout
    height: int


@contextmanager
def open_sheet(content: Content, options: ReadOptions, known: Collection[str]) -> Iterator[Sheet]:
    import fastexcel

    # It would print a warning for each empty column.
    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)
    data = content.whole()
    try:
        # Given a path, fastexcel would trust its extension.
        book = fastexcel.read_excel(data.read_bytes() if isinstance(data, Path) else data)
        names = book.sheet_names
        if options.sheet is not None:
            names = [
                name for name in names if normalise_name(name) == normalise_name(options.sheet)
            ]
            if not names:
                raise UserError(
                    f"{content.name} has no sheet {options.sheet} (competition.read.sheet). "
                    f"{suggest(options.sheet, book.sheet_names)}"
                )
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names
        ]
        sheets = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
        sizes = {sheet.name: sheet.height * sheet.width for sheet in sheets}
        rivals = [name for name, size in sizes.items() if size * DOMINANT > max(sizes.values())]
        if len(rivals) > 1:
            raise UserError(
                f"{content.name} has tables on several sheets: {format_names(rivals)}. "
                "Set competition.read.sheet to one of them."
            )
        sheet = max(sheets, key=lambda sheet: sizes[sheet.name])
        top = sheet.to_polars().head(HEAD_ROWS + (options.header_row or 0))
        rows = [[(cell or "").strip() for cell in row] for row in top.rows()]
        header = options.header_row - 1 if options.header_row else None
        yield Sheet(book, sheet.name, find_layout(rows, content.name, header, known), sheet.height)
    except fastexcel.FastExcelError as error:
        raise UserError(
            f"{content.name} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "Save it again, with no password."
        ) from None


def read_cells(sheet: Sheet, kinds: Sequence[str | None]) -> pl.DataFrame:
    """Read the rows under the header, as the sheet stores them. `kinds` are the known types."""
    start = sheet.layout.start
    if start >= sheet.height:
        return pl.DataFrame(schema={str(place): pl.String for place in range(len(kinds))})

    def load(dtypes: Any) -> pl.DataFrame:
        return sheet.book.load_sheet(
            sheet.name, header_row=None, skip_rows=start, schema_sample_rows=None, dtypes=dtypes
        ).to_polars()

    # Left to itself, fastexcel drops an id such as NA from a column of numbers.
    ids = {place: "string" for place, kind in enumerate(kinds) if kind == "id"}
    frame = load(ids or None)
    # Where numbers share a column with text they come rounded to nine decimals.
    texts = (c for place, c in enumerate(frame) if c.dtype == pl.String and place not in ids)
    mixed = [text for text in texts if text.cast(pl.Float64, strict=False).count()]
    if mixed:
        floats = load("float")
        for text in mixed:
            exact = floats[text.name]
            rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
            frame = frame.with_columns(exact.cast(pl.String).zip_with(rounded, text))
    return frame
