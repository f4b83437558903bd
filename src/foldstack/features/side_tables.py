"""Checking a competition's look-up and child tables, and linking them to its main rows."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import ROWS, Block, Competition, TableSpec
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import require_column
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError, format_names
from foldstack.features.joins import count_linked_rows
from foldstack.features.keys import is_spelling_significant
from foldstack.features.linking import LinkedTables
from foldstack.features.table_files import NOTES, read_table_pairs, spell_key
from foldstack.system.terminal import Terminal

MIN_JOINED_SHARE = 0.5


def link_tables(data: CompetitionData) -> list[LinkedTables]:
    """Read and check the side tables, and link them to the training rows, then to any test rows."""
    pairs = read_table_pairs(data.folder)
    tables = {ROWS: data.train} | {name: pair.train for name, pair in pairs.items()}
    competition = _check_links(data.competition, tables, data.folder.store)
    if data.test is None:
        return [LinkedTables(competition, tables)]
    keys = [c for t in competition.tables.values() if t.parent == ROWS for c in t.parent_columns]
    for name in (competition.cutoff, *keys):
        if name in data.train.schema and name not in data.test.table.schema:
            raise UserError(
                f"{competition.test} lacks {name}, which links other tables to it. Add it."
            )
    test = {ROWS: data.test.table} | {name: pair.test for name, pair in pairs.items()}
    return [LinkedTables(competition, tables), LinkedTables(competition, test)]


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
        link = spell_key(table, name, columns)
        above = tuple(
            require_column(column, f"{key}.parent_key", parent_columns, parent_file)
            for column in table.parent_columns
        )
        time = table.time and require_column(table.time, f"{key}.time", columns, table.file)
        spelt = {
            "key_columns": link,
            "parent_key": () if above == link else above,
            "time": time,
        }
        tables = {**tables, name: table.model_copy(update=spelt)}
        linked = LinkedTables(competition.model_copy(update={"tables": tables}), entries)
        if _needs_exact_keys(linked, name, store):
            tables[name] = tables[name].model_copy(update={"exact_keys": True})
        _check_time(competition, tables[name], entries[ROWS].schema, entries[name], key)
    checked = competition.model_copy(update={"tables": tables})
    for section in ("blocks", "details") if competition.cutoff else ():
        for name, block in getattr(competition, section).items():
            _check_honours_cutoff(checked, block, f"competition.{section}.{name}")
    return checked


def _needs_exact_keys(tables: LinkedTables, name: str, store: Store) -> bool:
    """Return whether the table or its parent tells keys apart by their spelling alone."""

    def build() -> Artifacts:
        keys = tables.scan_keyed(name).select(tables.competition.tables[name].key)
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


def _check_time(
    competition: Competition, table: TableSpec, main: Schema, entry: Table, key: str
) -> None:
    if table.lookup and (table.time or table.filters or table.pivot):
        raise UserError(
            f"{key} is a look-up table, which has no time or filters, and no pivot. Remove them."
        )
    if not table.time:
        if table.windows:
            raise UserError(f"{key}.windows need a time. Set {key}.time to its column.")
        return
    kinds = {"integer": "numbers", "number": "numbers", "date": "dates"}
    cutoff = kinds.get(main[competition.cutoff]["type"]) if competition.cutoff else "numbers"
    time = entry.schema[table.time]
    if competition.cutoff == "" and time["type"] == "date":
        return  # The user has declined a cut-off, so ages count back from each key's last row.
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
    for note in table.entry.get(NOTES, ()):
        terminal.note(note)
    kept = {column.get("companion_of") for column in table.schema.values()}
    for name, column in table.schema.items():
        if column.get("words") and name not in kept and "ruined" not in column:
            words = format_names(column["words"][:3])
            terminal.note(f"In {file}, the numbers of {name} include {words}, read as missing.")
