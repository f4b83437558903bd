"""Reading a table, however it was saved, into Int64, Float64, String and Datetime columns."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from foldstack.core.schema import Schema
from foldstack.data.tables.columns import Context, Settled, settle_column
from foldstack.data.tables.delimited import read_body
from foldstack.data.tables.dialect import read_head
from foldstack.data.tables.layout import Layout
from foldstack.data.tables.names import column_names, fold_name
from foldstack.data.tables.numbers import proven_mark
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.rows import without_blank_rows, without_repeated_header, without_totals
from foldstack.data.tables.sources import Source, opened
from foldstack.data.tables.workbooks import opened_sheet, read_cells
from foldstack.errors import UserError

__all__ = ["ReadOptions", "Schema", "read_header", "read_table", "settle_frame"]

ROWS_WORTH_THREADS = 100_000


def read_header(source: Source, options: ReadOptions) -> list[str]:
    """The column names that `read_table` gives, from the start of the file alone."""
    with opened(source) as content:
        if content.kind == "parquet":
            with _parquet_errors(source.name):
                header = pl.scan_parquet(content.whole(), glob=False).collect_schema().names()
        elif content.kind == "workbook":
            with opened_sheet(content, options, options.types) as sheet:
                header = sheet.layout.kept
        else:
            header = read_head(content, options, options.types).layout.kept
    return column_names(header, source.name, options.types)


def read_table(
    source: Source, options: ReadOptions, like: Schema | None = None
) -> tuple[pl.DataFrame, Schema]:
    """The typed table and how it was read.

    `like` is the training file's schema: matching columns take its spellings and types, and it
    settles what this file alone leaves open.
    """
    like = like or {}
    known = [*options.types, *like]
    with opened(source) as content:
        if content.kind == "parquet":
            with _parquet_errors(source.name):
                frame = pl.read_parquet(content.whole(), glob=False, hive_partitioning=False)
            return settle_frame(frame, source.name, options, like)
        if content.kind == "workbook":
            with opened_sheet(content, options, known) as sheet:
                names = _names(sheet.layout, source.name, options, like)
                frame = read_cells(sheet, [_kind(name, options, like) for name in names])
            layout, context = sheet.layout, _context(frame, source.name, options)
        else:
            head = read_head(content, options, known)
            if head.decimal is None and any("decimal" in entry for entry in like.values()):
                head = replace(head, decimal=",")
            names = _names(head.layout, source.name, options, like)
            frame = read_body(
                content, head, options, [_kind(name, options, like) for name in names]
            )
            layout = head.layout
            context = Context(source.name, options, head.decimal, head.points_are_decimal)
    frame = without_repeated_header(without_blank_rows(frame), layout.header)
    frame = without_totals(frame, source.name, context.decimal)
    columns = [column.alias(name) for column, name in zip(frame, names, strict=True)]
    del frame
    for place in reversed(layout.spare):
        if not columns[place].cast(pl.String).str.contains(r"\S").any():
            del columns[place]
    return _settled(columns, context, like)


def settle_frame(
    frame: pl.DataFrame, name: str, options: ReadOptions, like: Schema | None = None
) -> tuple[pl.DataFrame, Schema]:
    """Type a frame that is already in memory, as `read_table` types a file. No row is dropped."""
    names = column_names(frame.columns, name, options.types, like or {})
    columns = [column.alias(new) for column, new in zip(frame, names, strict=True)]
    return _settled(columns, _context(frame, name, options), like or {})


@contextmanager
def _parquet_errors(name: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UserError(
            f"{name} is damaged or cut short ({str(error).splitlines()[0]}). Download it again."
        ) from None


def _names(layout: Layout, file: str, options: ReadOptions, like: Schema) -> list[str]:
    """A name for every column; spare ones keep theirs only if they turn out to hold values."""
    names = column_names(layout.kept, file, options.types, like)
    for place in layout.spare:
        name = f"Unnamed: {place}"
        names.insert(place, f"{name}_" if name in names else name)
    return names


def _entry(name: str, options: ReadOptions, like: Schema) -> dict:
    """The column in the training file, even if `types` now spells its name another way."""
    if name in like or name not in options.types:
        return like.get(name, {})
    return next((entry for other, entry in like.items() if fold_name(other) == fold_name(name)), {})


def _kind(name: str, options: ReadOptions, like: Schema) -> str | None:
    return options.types.get(name) or like.get(name, {}).get("type")


def _context(frame: pl.DataFrame, name: str, options: ReadOptions) -> Context:
    texts = (column.head(50).drop_nulls() for column in frame if column.dtype == pl.String)
    return Context(name, options, proven_mark(cell for text in texts for cell in text))


def _settled(
    columns: list[pl.Series], context: Context, like: Schema
) -> tuple[pl.DataFrame, Schema]:
    """Empties `columns` as it goes, so that the table is never held twice."""
    trained = {column.name: _entry(column.name, context.options, like) for column in columns}
    settled: dict[str, Settled] = {}
    refused: dict[int, pl.Series] = {}

    def settle(place: int) -> None:
        column, columns[place] = columns[place], spent
        try:
            settled[column.name] = settle_column(column, context, trained[column.name])
        except UserError:
            refused[place] = column

    spent = pl.Series()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        each = pool.map if columns and len(columns[0]) >= ROWS_WORTH_THREADS else map
        list(each(settle, range(len(columns))))
    # Dates of open order get a second chance: the order that the file's other columns prove,
    # where that is news, or else the training file's.
    proven = {
        entry["order"]
        for name, (_, entry) in settled.items()
        if entry.get("order") not in (None, trained[name].get("order"))
    }
    for _, column in sorted(refused.items()):
        entry = trained[column.name]
        order = min(proven) if len(proven) == 1 else entry.get("order")
        settled[column.name] = settle_column(column, replace(context, date_order=order), entry)
    frame = pl.DataFrame([settled[name][0] for name in trained])
    return frame, {name: settled[name][1] for name in trained}
