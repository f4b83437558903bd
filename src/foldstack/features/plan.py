"""From linked tables to the matrix, by a plan that was made on the training rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store, digest
from foldstack.config.competition import ROWS, Competition
from foldstack.core.matrix import StoredMatrix, stored_columns
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.features.blocks import Blocks
from foldstack.features.encoding import encode
from foldstack.features.linking import LinkedTables


@dataclass(frozen=True)
class FeaturePlan:
    """All that was learned from the training rows, so that any rows get the same features.

    `test_key` stands for the files from which the run's own test rows got theirs.
    """

    competition: Competition
    schemas: dict[str, Schema]
    hidden_columns: dict[str, list[str]]
    hidden_features: dict[str, list[str]]
    emptied: list[str]
    layout: Entry
    details: dict[str, Entry]
    test_key: str | None = None

    def linked(self, entries: Mapping[str, Table]) -> LinkedTables:
        return LinkedTables(
            self.competition, entries, self.hidden_columns, self.emptied, self.schemas
        )

    def matrix(self, entries: Mapping[str, Table], store: Store) -> StoredMatrix:
        blocks = Blocks(self.linked(entries), self.hidden_features, store)
        origins = {column.name: column.source for column in stored_columns(self.layout)}

        def build() -> Artifacts:
            return encode(
                gather_features(blocks, origins), self.layout, entries[ROWS].height
            ).parts()

        def details(name: str) -> Entry:
            made, layout = blocks.get_output(name, True).entry, self.details[name]

            def build() -> Artifacts:
                frame = made["features"]
                matrix = encode(frame, layout, frame.height)
                return replace(matrix, owner=frame[OWNER].to_numpy()).parts()

            return store.entry("matrices", made.key, layout.key, _code(), build=build)

        key = sources_key(blocks, origins.values())
        main = store.entry("matrices", key, self.layout.key, build=build)
        return StoredMatrix(main, {name: details(name) for name in self.details})


def gather_features(blocks: Blocks, origins: Mapping[str, str]) -> Iterator[pl.Series]:
    """The features that `origins` maps to their blocks, or to the main table, a block at a time."""
    built = blocks.tables.competition.blocks
    own = {name for name, source in origins.items() if source not in built}
    if own:
        yield from (column for column in blocks.tables.features() if column.name in own)
    for source in sorted(built.keys() & origins.values()):
        yield from (c for c in blocks.block(source)["features"] if origins.get(c.name) == source)


def sources_key(blocks: Blocks, sources: Iterable[str]) -> str:
    built = blocks.tables.competition.blocks.keys() & sources
    keys = {name: blocks.block(name).key for name in built}
    return digest(blocks.tables.key(ROWS), keys, _code())


def _code() -> str:
    return code_key(encode.__module__)
