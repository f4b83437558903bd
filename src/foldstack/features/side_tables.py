"""Reading and checking a competition's look-up and child tables."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS, Block, Competition, TableSpec
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import require_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.loading import CompetitionData
from foldstack.data.tables.options import ReadOptions
from foldstack.errors import UserError, format_names
from foldstack.features.exclusion import find_excluded_tables
from foldstack.features.joins import count_linked_rows
from foldstack.features.keys import is_spelling_significant
from foldstack.features.linking import LinkedTables
from foldstack.system.terminal import Terminal

MIN_JOINED_SHARE = 0.5


def link_tables(data: CompetitionData) -> list[LinkedTables]:
    """Read and check the side tables, and link them to the training rows, then to any test rows."""
    tables = {ROWS: data.train, **read_tables([data.folder])}
    competition = _check_links(data.competition, tables, data.folder.store)
    if data.test is None:
        return [LinkedTables(competition, tables)]
    keys = [table.joins_on for table in data.competition.tables.values() if table.parent == ROWS]
    for name in (competition.cutoff, *keys):
        if name in data.train.schema and name not in data.test.table.schema:
            raise UserError(
                f"{competition.test} lacks {name}, which links other tables to it. Add it."
            )
    return [LinkedTables(competition, tables | {ROWS: t}) for t in (data.train, data.test.table)]


def read_tables(
    folders: Sequence[DataFolder], like: Mapping[str, Schema] | None = None
) -> dict[str, Table]:
    """Read each side table from the first folder that has it."""
    competition, files = folders[-1].competition, {}
    # Every file is found before any is read, so that a missing one is reported at once.
    for name, table in competition.tables.items():
        folder = next((f for f in folders[:-1] if f.has(table.file)), folders[-1])
        if table.types and name in find_excluded_tables(competition):
            header = pl.DataFrame(schema=dict.fromkeys(table.types, pl.String))
            files[name] = RawFile(table.file, header, ReadOptions(), folder.store)
        else:
            files[name] = folder.find_table_file(name)
    return {
        name: raw.table(competition.tables[name].types, like[name] if like else None).ensure()
        for name, raw in files.items()
    }


def _check_links(
    competition: Competition, entries: Mapping[str, Table], store: Store
) -> Competition:
    """Check the tables' keys and times, and return the competition with the files' spellings."""
    tables: dict[str, TableSpec] = {}
    for name, table in competition.tables.items():
        key, columns = f"competition.tables.{name}", list(entries[name].schema)
        so_far = competition.model_copy(update={"tables": tables})
        parent_columns = LinkedTables(so_far, entries).collect_schema(table.parent).names()
        parent_file = tables[table.parent].file if table.parent != ROWS else str(competition.train)
        link = require_column(table.key, f"{key}.key", columns, table.file)
        above = require_column(table.joins_on, f"{key}.parent_key", parent_columns, parent_file)
        time = table.time and require_column(table.time, f"{key}.time", columns, table.file)
        spelt = {
            "key_columns": (link,),
            "parent_key": () if above == link else (above,),
            "time": time,
        }
        tables = {**tables, name: table.model_copy(update=spelt)}
        linked = LinkedTables(competition.model_copy(update={"tables": tables}), entries)
        if _needs_exact_keys(linked, name, store):
            tables[name] = tables[name].model_copy(update={"exact_keys": True})
        if table.lookup:
            _check_one_row_each(tables[name], entries[name], key)
        _check_time(competition, tables[name], entries[ROWS].schema, entries[name], key)
    checked = competition.model_copy(update={"tables": tables})
    for section in ("blocks", "details") if competition.cutoff else ():
        for name, block in getattr(competition, section).items():
            _check_honours_cutoff(checked, block, f"competition.{section}.{name}")
    return checked


def _needs_exact_keys(tables: LinkedTables, name: str, store: Store) -> bool:
    """Return whether the table or its parent tells keys apart by their spelling alone."""

    def build() -> Artifacts:
        keys = tables.entries[name].scan().select(tables.competition.tables[name].key)
        return {"exact": is_spelling_significant(keys, tables.scan_parent_keys(name))}

    return bool(
        store.entry("joins", tables.compute_key(name), code_key(__name__), build=build)["exact"]
    )


def _check_honours_cutoff(competition: Competition, block: Block, key: str) -> None:
    """Refuse a block that would reach children other than by the keys that a cut-off renumbers."""
    read = {name: competition.tables[name] for name in block.tables if name != ROWS}
    children = [table for table in read.values() if table.parent == ROWS and not table.lookup]
    links = {column for table in children for column in (table.key, table.joins_on)}
    for name, table in read.items():
        if table.lookup and table.joins_on in links:
            raise UserError(
                f"{key}.tables: with a cutoff, {table.joins_on} is renumbered and would not match "
                f"{name}. Remove {name}: its columns are already in {table.parent}."
            )
        if not table.lookup and table.parent not in (ROWS, *read):
            raise UserError(
                f"{key}.tables: {name} reaches each row's cutoff through {table.parent}. Add that."
            )
    ids = competition.id or () if ROWS in block.tables else ()
    if children and block.key not in (None, *links, *ids):
        raise UserError(
            f"{key}.key={block.key} would mix rows with different cutoffs. "
            f"Set it to {children[0].key}."
        )


def _check_one_row_each(table: TableSpec, entry: Table, key: str) -> None:
    keys = entry.scan().select(table.key).collect().to_series().drop_nulls()
    if keys.n_unique() < len(keys):
        repeated = format_names(keys.filter(keys.is_duplicated()).unique(maintain_order=True)[:3])
        raise UserError(
            f"{table.file} is a look-up table, but its {table.key} repeats ({repeated}). Remove "
            f"the repeats, or set {key}.lookup=false to aggregate them."
        )


def _check_time(
    competition: Competition, table: TableSpec, main: Schema, entry: Table, key: str
) -> None:
    if table.lookup and (table.time or table.filters):
        raise UserError(f"{key} is a look-up table, which has no time or filters. Remove them.")
    if not table.time:
        if table.windows:
            raise UserError(f"{key}.windows need a time. Set {key}.time to its column.")
        return
    kinds = {"integer": "numbers", "number": "numbers", "date": "dates"}
    cutoff = kinds.get(main[competition.cutoff]["type"]) if competition.cutoff else "numbers"
    time = entry.schema[table.time]
    fits = cutoff is not None and (time.get("empty") or kinds.get(time["type"]) == cutoff)
    if fits and not competition.cutoff:
        fits = entry.scan().select((pl.col(table.time) <= 0).all()).collect().item()
    if not fits:
        raise UserError(
            f"{table.file}: {table.time} ({time['type']}) has no cut-off to match. "
            "Set competition.cutoff to the main table's column with each row's time. Both must be "
            "dates, or both numbers; with no cutoff, times are numbers counted up to 0."
        )


def note_unused_rows(batches: Sequence[LinkedTables], store: Store) -> Iterator[str]:
    """Yield a note for each table of which suspiciously few rows belong to any main row."""
    for name, table in batches[0].competition.tables.items():
        if name in batches[0].emptied:
            continue
        rows, joined = batches[0].entries[name].height, count_linked_rows(name, batches, store)
        if rows and (joined == 0 if table.lookup else joined < MIN_JOINED_SHARE * rows):
            yield (
                f"Only {joined:,} of the {rows:,} rows of {table.file} ({joined / rows:.1%}) join "
                f"on {table.key}. Check that the files belong together."
            )


def note_reading(file: str, table: Table, terminal: Terminal) -> None:
    """Say which rows of a file were dropped, and which of its words were read as missing."""
    if table.dropped:
        terminal.say("Dropped", f"{table.dropped} of {file}")
    kept = {column.get("companion_of") for column in table.schema.values()}
    for name, column in table.schema.items():
        if column.get("words") and name not in kept and "ruined" not in column:
            words = format_names(column["words"][:3])
            terminal.note(f"In {file}, the numbers of {name} include {words}, read as missing.")
