"""Reading the side tables from their files, of which a table may have one for the test rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import TableSpec
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import require_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.tables.names import UNNAMED
from foldstack.data.tables.options import ReadOptions
from foldstack.errors import UserError, format_names
from foldstack.features.exclusion import find_excluded_tables
from foldstack.features.keys import combine_key

# A table that differs from its file says how, in the artifact of this name.
NOTES = "notes"


class TablePair(NamedTuple):
    """A side table as the training rows see it, and as the test rows do."""

    train: Table
    test: Table


def read_tables(
    folders: Sequence[DataFolder], like: Mapping[str, Schema] | None = None
) -> dict[str, Table]:
    """Read the training rows' side tables, or with `like` those of new rows.

    New rows get each table from the first folder that has it.
    """
    usual, tables = folders[-1], {}
    if like is None:
        return {name: pair.train for name, pair in read_table_pairs(usual).items()}
    for name, spec in usual.competition.tables.items():
        newer = ((f, file) for f in folders[:-1] for file in spec.files[::-1] if f.has(file))
        folder, file = next(newer, (usual, spec.files[-1]))
        table = _open(folder, name, file).table(spec.types, like[name])
        if spec.pooled and spec.test_file and name not in usual.frames:
            other = _open(usual, name, spec.file).table(spec.types, like[name], may_be_ruined=True)
            table = _match_files(table, other, name, spec, usual.store)
        tables[name] = _drop_repeats(table, name, spec, usual.store)
    return tables


def read_table_pairs(folder: DataFolder) -> dict[str, TablePair]:
    specs = folder.competition.tables
    # Every file is found before any is read, so that a missing one is reported at once.
    files = {
        name: [_open(folder, name, file) for file in spec.files] for name, spec in specs.items()
    }
    return {name: read_pair(files[name], name, spec) for name, spec in specs.items()}


def read_pair(files: Sequence[RawFile], name: str, spec: TableSpec) -> TablePair:
    store, tables = files[0].store, read_files(files, spec.types)
    if len(tables) > 1:
        tables = [_match_files(a, b, name, spec, store) for a, b in (tables, tables[::-1])]
    tables = [_drop_repeats(table, name, spec, store) for table in tables]
    return TablePair(tables[0], tables[-1])


def read_files(files: Sequence[RawFile], types: Mapping[str, str]) -> list[Table]:
    """Read a table's file, and then any test file with the same names and types."""
    first = files[0].table(types)
    return [first, *(raw.table(types, first.schema, may_be_ruined=True) for raw in files[1:])]


def spell_key(spec: TableSpec, name: str, columns: Collection[str]) -> tuple[str, ...]:
    where = f"competition.tables.{name}.key"
    return tuple(require_column(column, where, columns, spec.file) for column in spec.key_columns)


def _open(folder: DataFolder, name: str, file: str) -> RawFile:
    spec = folder.competition.tables[name]
    if not (spec.types and name in find_excluded_tables(folder.competition)):
        return folder.find_table_file(name, file)
    header = pl.DataFrame(schema=dict.fromkeys(spec.types, pl.String))
    return RawFile(file, header, ReadOptions(), folder.store)


def list_shared_columns(tables: Sequence[Table]) -> list[str]:
    """List the columns that all the files have, and that could be read in each."""
    return [
        column
        for column in tables[0].schema
        if all(column in t.schema and "ruined" not in t.schema[column] for t in tables)
    ]


def _match_files(own: Table, other: Table, name: str, spec: TableSpec, store: Store) -> Table:
    """Keep the columns of both files. If they are pooled, add the other's rows for further keys."""
    columns = list_shared_columns([own, other])
    if not spec.pooled and len(columns) == len(own.schema):
        return own
    key = spell_key(spec, name, columns)

    def build() -> Artifacts:
        rows = own.select(columns)
        if spec.pooled:
            rows = pl.concat([rows, other.select(columns)], how="vertical_relaxed")
            keys, is_own = combine_key(key, rows.schema), pl.row_index() < own.height
            rows = rows.filter(is_own | ~keys.is_in(keys.filter(is_own).implode()))
        schema = {column: own.schema[column].copy() for column in columns}
        for column in rows:
            if column.dtype.is_float() and schema[column.name]["type"] == "integer":
                schema[column.name]["type"] = "number"
        lost = format_names(c for c in own.schema if c not in columns and c != UNNAMED)
        note = f"Kept out of {name}, since one of its files lacks them or has them ruined: {lost}."
        return {**Table.to_artifacts(rows, schema, own.dropped), NOTES: [note] if lost else []}

    inputs = (own.key, other.key, name, key, spec.pooled, code_key(__name__))
    return Table(store.entry("tables", *inputs, build=build))


def _drop_repeats(table: Table, name: str, spec: TableSpec, store: Store) -> Table:
    """Give a look-up one row for each key, or refuse it if a key's rows disagree."""
    if not spec.lookup:
        return table.ensure()
    key = list(spell_key(spec, name, table.schema))

    def count() -> Artifacts:
        keys = table.select(key).drop_nulls()
        return {"repeats": keys.height - keys.n_unique()}

    inputs = (table.key, key, spec.keep_first, code_key(__name__))
    repeats = store.entry("joins", *inputs, build=count)["repeats"]

    def build() -> Artifacts:
        compared = key if spec.keep_first else [c for c in table.schema if c != UNNAMED or c in key]
        rows = table.read().unique(compared, keep="first", maintain_order=True)
        keys = rows.select(key).drop_nulls()
        if (clashing := keys.filter(keys.is_duplicated()).unique(maintain_order=True)).height:
            shown = format_names(" ".join(map(str, row)) for row in clashing.head(3).rows())
            where = f"competition.tables.{name}"
            raise UserError(
                f"{' or '.join(spec.files)} is a look-up table, but its {spec.key} repeats "
                f"({shown}) with other values. Remove the repeats, set {where}.lookup=false to "
                f"aggregate them, or set {where}.keep_first=true."
            )
        what = f"{spec.key} of an earlier row" if spec.keep_first else "an earlier row"
        note = f"Dropped {repeats:,} of the rows of {name}, which repeat {what}."
        notes = [*table.entry.get(NOTES, ()), note]
        return {**Table.to_artifacts(rows, table.schema, table.dropped), NOTES: notes}

    return Table(store.entry("tables", *inputs, name, build=build)).ensure() if repeats else table
