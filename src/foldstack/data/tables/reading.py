"""Reading a table, however it was saved, into Int64, Float64, String and Datetime columns."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from foldstack.cache import spill
from foldstack.core.schema import ColumnSchema, DroppedRows, Schema
from foldstack.data.tables.columns import DTYPES, Context, TypedColumn, type_column
from foldstack.data.tables.dialect import read_head
from foldstack.data.tables.layout import Layout
from foldstack.data.tables.names import match_column_names, normalise_name
from foldstack.data.tables.numbers import find_decimal_mark
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.rows import drop_non_records
from foldstack.data.tables.sources import Source, open_source
from foldstack.data.tables.workbooks import open_sheet, read_cells
from foldstack.data.tables.years import BIRTH
from foldstack.errors import UserError

ROWS_WORTH_THREADS, TYPING_BYTES_PER_ROW = 100_000, 64
# Two-digit years that were read as these are sure enough to settle those of other columns.
SURE_SHORT_YEARS = range(1970, 2030)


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
) -> tuple[pl.DataFrame, Schema, DroppedRows]:
    """Return the typed table, its schema, and the count of rows that were no records.

    `like` is the training file's schema: matching columns take its spellings and types, and it
    decides what this file alone leaves open.
    """
    like = like or {}
    kinds = {name: entry.get("type") for name, entry in like.items()} | options.types
    with open_source(source) as content:
        if content.kind == "parquet":
            with _explain_parquet_errors(source.name):
                frame = spill.collect(
                    pl.scan_parquet(content.whole(), glob=False, hive_partitioning=False)
                )
            return *type_frame(frame, source.name, options, like), DroppedRows()
        if content.kind == "workbook":
            with open_sheet(content, options, kinds) as sheet:
                names = _name_columns(sheet.layout, source.name, options, like)
                frame = read_cells(sheet, [kinds.get(name) for name in names])
            layout, context = sheet.layout, _make_context(frame, source.name, options)
        else:
            from foldstack.data.tables.delimited import read_body  # It imports NumPy.

            head = read_head(content, options, kinds)
            if head.decimal is None and any("decimal" in entry for entry in like.values()):
                head = replace(head, decimal=",")
            names = _name_columns(head.layout, source.name, options, like)
            frame = read_body(content, head, options, [kinds.get(name) for name in names])
            layout = head.layout
            context = Context(source.name, options, head.decimal, head.points_are_decimal)
    ids = options.predicted_ids
    places = (
        None
        if ids is None
        else [p for p, n in enumerate(names) if normalise_name(n) in map(normalise_name, ids)]
    )
    frame, dropped = drop_non_records(frame, layout.header, places, source.name, context.decimal)
    dropped = replace(dropped, headers=dropped.headers + layout.extra_headers)
    columns = [column.alias(name) for column, name in zip(frame, names, strict=True)]
    del frame
    for place in reversed(layout.spare):
        if not columns[place].cast(pl.String).str.contains(r"\S").any():
            del columns[place]
    return *_type_columns(columns, context, like), dropped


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
    except pl.exceptions.PanicException as error:
        raise UserError(
            f"{name} has a column that polars cannot read ({str(error)[:80]}). Save it as dates, "
            "numbers or text."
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
    if context.options.only_declared:
        columns[:] = [column for column in columns if column.name in context.options.types]
    trained = {column.name: _find_trained(column.name, context.options, like) for column in columns}
    typed: dict[str, TypedColumn] = {}
    unsettled: dict[int, pl.Series] = {}

    def type_at(place: int) -> None:
        column, columns[place] = columns[place], placeholder
        try:
            typed[column.name] = _type_and_spill(column, context, trained[column.name])
        except UserError:
            unsettled[place] = column
        else:
            if "short_years" in typed[column.name].entry and not trained[column.name]:
                unsettled[place] = column

    placeholder = pl.Series()
    rows = len(columns[0]) if columns else 0
    is_short = spill.is_short_of(rows * TYPING_BYTES_PER_ROW)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        apply = pool.map if rows >= ROWS_WORTH_THREADS and not is_short else map
        list(apply(type_at, range(len(columns))))
    # Dates whose day and month are ambiguous are tried again, in the order that the file's other
    # columns prove if the training file's differs, or else in the training file's.
    proven = {
        entry["order"]
        for name, (_, entry, *_) in typed.items()
        if entry.get("order") not in (None, trained[name].get("order"))
    }
    for _, column in sorted(unsettled.items()):
        entry = trained[column.name]
        order = min(proven) if len(proven) == 1 else entry.get("order")
        years = _list_other_years(typed, column.name)
        known = replace(context, date_order=order, other_years=years)
        typed[column.name] = _type_and_spill(column, known, entry)
    return _add_companions({name: typed[name] for name in trained}, context, like)


def _type_and_spill(column: pl.Series, context: Context, like: ColumnSchema) -> TypedColumn:
    typed = type_column(column, context, like)
    if column.dtype.is_numeric() and typed.values.dtype == column.dtype:
        return typed  # Its values still lie where they were read.
    return typed._replace(values=spill.spill(typed.values.to_frame()).to_series())


def _list_other_years(typed: dict[str, TypedColumn], name: str) -> tuple[int, ...]:
    """List the years of the other columns that can date the file, which births cannot."""
    entries = (c.entry for other, c in typed.items() if other != name and not BIRTH.search(other))
    return tuple(
        year
        for entry in entries
        for year in entry.get("years", ())
        if "short_years" not in entry or year in SURE_SHORT_YEARS
    )


def _add_companions(
    typed: dict[str, TypedColumn], context: Context, like: Schema
) -> tuple[pl.DataFrame, Schema]:
    """Put each companion after its column. A later file gets those that training had."""
    trained = {entry.get("companion_of"): name for name, entry in like.items()}
    columns, schema = [], {}
    for name, (values, entry, companion, _) in typed.items():
        columns.append(values)
        schema[name] = entry
        if name in trained and (companion is None or companion.name != trained[name]):
            dtype = DTYPES[like[trained[name]]["type"]]
            companion = pl.Series(trained[name], dtype=dtype).clear(len(values))
        if companion is None or not (name in trained if like else context.options.companions):
            continue
        if companion.name in typed:
            raise UserError(
                f"{context.file} has a column {companion.name}, but that name is needed for a "
                f"part of {name}. Rename it."
            )
        columns.append(companion)
        kind = "text" if companion.dtype == pl.String else "date"
        schema[companion.name] = {"type": kind, "companion_of": name}
        if "empty" in entry:
            schema[companion.name]["empty"] = True
    return pl.DataFrame(columns), schema
