"""From linked tables to the matrix, by a plan that was made on the training rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from foldstack.blocks.building import OWNER, Blocks
from foldstack.blocks.encoding import encode
from foldstack.blocks.linking import Linked
from foldstack.competition import ROWS, Competition
from foldstack.errors import UserError, listed
from foldstack.matrix import Matrix, stored_columns
from foldstack.source_code import code_key
from foldstack.store import Entry, Parts, Store, digest
from foldstack.tables.options import Schema
from foldstack.training.models import StoredMatrix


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

    def linked(self, entries: Mapping[str, Entry]) -> Linked:
        return Linked(self.competition, entries, self.hidden_columns, self.emptied, self.schemas)

    def matrix(self, entries: Mapping[str, Entry], store: Store) -> StoredMatrix:
        blocks = Blocks(self.linked(entries), self.hidden_features, store)
        origins = {column.name: column.source for column in stored_columns(self.layout)}

        def build() -> Parts:
            return _encoded(gathered(blocks, origins), self.layout, entries[ROWS]["rows"]).parts()

        def details(name: str) -> Entry:
            made, layout = blocks.details(name), self.details[name]

            def build() -> Parts:
                frame = made["features"]
                matrix = _encoded(frame.to_dict(), layout, frame.height)
                return replace(matrix, owner=frame[OWNER].to_numpy()).parts()

            return store.entry("matrices", made.key, layout.key, _code(), build=build)

        key = sources_key(blocks, origins.values())
        main = store.entry("matrices", key, self.layout.key, build=build)
        return StoredMatrix(main, {name: details(name) for name in self.details})


def gathered(blocks: Blocks, origins: Mapping[str, str]) -> dict[str, pl.Series]:
    """The values of the features that `origins` maps to their blocks, or to the main table."""
    features: dict[str, pl.Series] = {}
    own = None
    for source in dict.fromkeys(origins.values()):
        if source in blocks.tables.competition.blocks:
            frame = blocks.block(source)["features"]
        else:
            frame = own = blocks.tables.features() if own is None else own
        features |= {c.name: c for c in frame if origins.get(c.name) == source}
    return features


def sources_key(blocks: Blocks, sources: Iterable[str]) -> str:
    built = blocks.tables.competition.blocks.keys() & sources
    keys = {name: blocks.block(name).key for name in built}
    return digest(blocks.tables.key(ROWS), keys, _code())


def _code() -> str:
    return code_key(encode.__module__)


def _encoded(features: Mapping[str, pl.Series], layout: Entry, rows: int) -> Matrix:
    if gone := [column for column in stored_columns(layout) if column.name not in features]:
        raise UserError(
            f"The block {gone[0].source} no longer gives {listed(column.name for column in gone)}, "
            "which the models were trained on. A block must give the same columns for any rows; "
            "if its code has changed, restore it or train again."
        )
    return encode(features, layout, rows)
