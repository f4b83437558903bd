"""The feature plan, which is made on the training rows and turns any rows into a matrix."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store, digest
from foldstack.cache.user_code import UserCode, get_user_code
from foldstack.config.competition import ROWS, Competition
from foldstack.core.matrix import StoredMatrix
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.tables.names import normalise_name
from foldstack.features.blocks import BlockOutput, Blocks
from foldstack.features.encoding import Layout
from foldstack.features.joins import JoinCounts
from foldstack.features.linking import LinkedTables


@dataclass(frozen=True)
class FeaturePlan:
    """All that was learned from the training rows, so that any rows get the same features.

    `competition` includes the automatic features. `layout` and `details` are stored Layouts.
    `code` is the user's code, for the models as well as the blocks.
    `joins` are the training rows' counts, and `is_strict` is as in LinkedTables.
    The matrix also keeps the `raw_columns` as they were read.
    """

    competition: Competition
    schemas: dict[str, Schema]
    hidden_columns: dict[str, list[str]]
    hidden_features: dict[str, list[str]]
    emptied: list[str]
    layout: Entry
    details: dict[str, Entry]
    joins: JoinCounts = field(default_factory=dict)
    is_strict: bool = True
    raw_columns: list[str] = field(default_factory=list)
    code: UserCode = field(default_factory=get_user_code, compare=False)

    def use_code(self) -> AbstractContextManager[None]:
        return self.code.activate(self.competition.code_dir)

    def list_user_blocks(self) -> list[tuple[str, bool]]:
        """List the blocks that are the user's or are fed by one, and whether each gives details."""
        competition, found = self.competition, list[tuple[str, bool]]()
        blocks = [(name, False, block) for name, block in competition.blocks.items()]
        blocks += [(name, True, competition.details[name]) for name in self.details]
        for name, is_details, block in blocks:
            if not block.recipe.is_shipped or any((b, False) in found for b in block.blocks):
                found.append((name, is_details))
        return found

    def link(self, tables: Mapping[str, Table]) -> LinkedTables:
        hidden, strict = self.hidden_columns, self.is_strict
        return LinkedTables(self.competition, tables, hidden, self.emptied, self.schemas, strict)

    def build_matrix(
        self, tables: Mapping[str, Table], store: Store, is_test: bool = True
    ) -> StoredMatrix:
        blocks = Blocks(self.link(tables), self.hidden_features, store, is_test)
        layout = Layout(self.layout)
        origins = {column.name: column.source for column in layout.columns}

        def build() -> Artifacts:
            features = gather_features(blocks, origins)
            matrix = layout.encode(features, tables[ROWS].height)
            if self.raw_columns:
                raw = blocks.tables.read_main().select(pl.selectors.by_name(self.raw_columns))
                matrix = replace(matrix, raw=raw)
            return matrix.to_artifacts()

        key, details = digest_sources(blocks, origins.values()), {}
        for name, entry in self.details.items():
            output = blocks.get_output(name, is_details=True)
            inputs = (output.entry.key, entry.key, code_key(Layout.__module__))
            encode = partial(_encode_details, output, Layout(entry))
            details[name] = store.entry("matrices", *inputs, build=encode)
        main = store.entry("matrices", key, self.layout.key, *self.raw_columns, build=build)
        return StoredMatrix(main, details)


def _encode_details(output: BlockOutput, layout: Layout) -> Artifacts:
    frame = output.read()
    features = sorted(frame, key=lambda column: normalise_name(column.name))
    matrix = layout.encode(features, frame.height)
    return replace(matrix, owner=frame[OWNER].to_numpy()).to_artifacts()


def gather_features(blocks: Blocks, origins: Mapping[str, str]) -> Iterator[pl.Series]:
    """Yield the features that `origins` maps to a block or the main table, a block at a time."""
    names = blocks.tables.competition.blocks.keys()
    if raw := [name for name, source in origins.items() if source not in names]:
        yield from blocks.tables.read_main_columns(raw)
    for source in sorted(names & origins.values()):
        own = [name for name in origins if origins[name] == source]
        yield from _pick(blocks.get_output(source).read(), own)


def _pick(frame: pl.DataFrame, names: Iterable[str]) -> Iterator[pl.Series]:
    columns = frame.to_dict()
    return (columns[name] for name in names if name in columns)


def digest_sources(blocks: Blocks, sources: Iterable[str]) -> str:
    """Return a key that changes with the main table or with any of these blocks."""
    names = blocks.tables.competition.blocks.keys() & sources
    keys = {name: blocks.get_output(name).entry.key for name in sorted(names)}
    return digest(blocks.tables.compute_key(ROWS), keys, code_key(Layout.__module__))
