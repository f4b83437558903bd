"""Reading a table, however it was saved, into Int64, Float64, String and Datetime columns."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from foldstack.core.schema import ColumnSchema, Schema
from foldstack.data.tables.columns import Context, TypedColumn, type_column
from foldstack.data.tables.delimited import read_body
from foldstack.data.tables.dialect import read_head
from foldstack.data.tables.layout import Layout
from foldstack.data.tables.names import match_column_names, normalise_name
from foldstack.data.tables.numbers import find_decimal_mark
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.rows import drop_blank_rows, drop_repeated_header, drop_totals
from foldstack.data.tables.sources import Source, open_source
from foldstack.data.tables.workbooks import open_sheet, read_cells
from foldstack.errors import UserError

ROWS_WORTH_THREADS = 100_000


def read_header(source: Source, options: ReadOptions) -> list[str]:
    """Return the column names that `read_table` gives, from the start of the file alone."""
    with open_source(source) as content:
        if content.kind == "parquet":
            with _explain_parquet_errors(source.name):
                header = pl.scan_parquet(content.whole(), glob=False).collect_schema().names()
        elif content.kind == "workbook":
            with open_sheet(content, options, options.types) as sheet:
                header = sheet.layout.kept
        else:
            header = read_head(content, options, options.types).layout.kept
    return match_column_names(header, source.name, options.types)


def read_table(
    source: Source, options: ReadOptions, like: Schema | None = None
) -> tuple[pl.DataFrame, Schema]:
    """Return the typed table and its schema.

    `like` is the training file's schema: matching columns take its spellings and types, and it
    decides what this file alone leaves open.
    """
    like = like or {}
    kinds = {name: entry.get("type") for name, entry in like.items()} | options.types
    with open_source(source) as content:
        if content.kind == "parquet":
            with _explain_parquet_errors(source.name):
                frame = pl.read_parquet(content.whole(), glob=False, hive_partitioning=False)
            return type_frame(frame, source.name, options, like)
        if content.kind == "workbook":
            with open_sheet(content, options, kinds) as sheet:
                names = _name_columns(sheet.layout, source.name, options, like)
                frame = read_cells(sheet, [kinds.get(name) for name in names])
            layout, context = sheet.layout, _make_context(frame, source.name, options)
        else:
            head = read_head(content, options, kinds)
            if head.decimal is None and any("decimal" in entry for entry in like.values()):
                head = replace(head, decimal=",")
            names = _name_columns(head.layout, source.name, options, like)
            frame = read_body(content, head, options, [kinds.get(name) for name in names])
            layout = head.layout
            context = Context(source.name, options, head.decimal, head.points_are_decimal)
    frame = drop_repeated_header(drop_blank_rows(frame), layout.header)
    frame = drop_totals(frame, source.name, context.decimal)
    columns = [column.alias(name) for column, name in zip(frame, names, strict=True)]
    del frame
    for place in reversed(layout.spare):
        if not columns[place].cast(pl.String).str.contains(r"\S").any():
            del columns[place]
    return _type_columns(columns, context, like)


def type_frame(
    frame: pl.DataFrame, name: str, options: ReadOptions, like: Schema | None = None
) -> tuple[pl.DataFrame, Schema]:
    """Type a frame that is already in memory, as `read_table` types a file. No row is dropped."""
    names = match_column_names(frame.columns, name, options.types, like or {})
    columns = [column.alias(new) for column, new in zip(frame, names, strict=True)]
    return _type_columns(columns, _make_context(frame, name, options), like or {})


@contextmanager
def _explain_parquet_errors(name: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UserError(
            f"{name} is damaged or cut short ({str(error).splitlines()[0]}). Download it again."
        ) from None


def _name_columns(layout: Layout, file: str, options: ReadOptions, like: Schema) -> list[str]:
    """Name every column, even the spare ones, which stay only if they turn out to hold values."""
    names = match_column_names(layout.kept, file, options.types, like)
    for place in layout.spare:
        name = f"Unnamed: {place}"
        names.insert(place, f"{name}_" if name in names else name)
    return names


def _find_trained(name: str, options: ReadOptions, like: Schema) -> ColumnSchema:
    """Find the column in the training file, even if `types` now spells its name another way."""
    if name in like or name not in options.types:
        return like.get(name, {})
    twins = [
        entry for other, entry in like.items() if normalise_name(other) == normalise_name(name)
    ]
    return twins[0] if twins else {}


def _make_context(frame: pl.DataFrame, name: str, options: ReadOptions) -> Context:
    texts = (column.head(50).drop_nulls() for column in frame if column.dtype == pl.String)
    return Context(name, options, find_decimal_mark(cell for text in texts for cell in text))


def _type_columns(
    columns: list[pl.Series], context: Context, like: Schema
) -> tuple[pl.DataFrame, Schema]:
    """Type the columns, emptying the list meanwhile so that the table is never held twice."""
    trained = {column.name: _find_trained(column.name, context.options, like) for column in columns}
    typed: dict[str, TypedColumn] = {}
    refused: dict[int, pl.Series] = {}

    def type_at(place: int) -> None:
        column, columns[place] = columns[place], placeholder
        try:
            typed[column.name] = type_column(column, context, trained[column.name])
        except UserError:
            refused[place] = column

    placeholder = pl.Series()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        apply = pool.map if columns and len(columns[0]) >= ROWS_WORTH_THREADS else map
        list(apply(type_at, range(len(columns))))
    # Dates whose day and month are ambiguous are tried again, in the order that the file's other
    # columns prove if the training file's differs, or else in the training file's.
    proven = {
        entry["order"]
        for name, (_, entry) in typed.items()
        if entry.get("order") not in (None, trained[name].get("order"))
    }
    for _, column in sorted(refused.items()):
        entry = trained[column.name]
        order = min(proven) if len(proven) == 1 else entry.get("order")
        typed[column.name] = type_column(column, replace(context, date_order=order), entry)
    frame = pl.DataFrame([typed[name][0] for name in trained])
    return frame, {name: typed[name][1] for name in trained}
