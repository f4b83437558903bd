"""A typed table in the store, and the schema that says how its columns were read."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import polars as pl

from foldstack.cache.memory_store import MemoryEntry
from foldstack.cache.store import Artifacts, Entry, digest, frame_digest
from foldstack.core.schema import DroppedRows, Schema


@dataclass(frozen=True)
class Table:
    """A stored table. Its key costs nothing, and its file is read only when it is needed."""

    entry: Entry

    @staticmethod
    def to_artifacts(
        frame: pl.DataFrame, schema: Schema, dropped: DroppedRows | None = None
    ) -> Artifacts:
        counts = astuple(dropped or DroppedRows())
        return {"table": frame, "schema": schema, "rows": frame.height, "dropped": list(counts)}

    @property
    def key(self) -> str:
        return self.entry.key

    @property
    def schema(self) -> Schema:
        return self.entry["schema"]

    @property
    def height(self) -> int:
        return int(self.entry["rows"])

    @property
    def dropped(self) -> DroppedRows:
        return DroppedRows(*self.entry.get("dropped", ()))

    @property
    def is_derived(self) -> bool:
        """Whether blocks made its columns, as opposed to their being read from a file."""
        return any("block" in column for column in self.schema.values())

    def replace(self, frame: pl.DataFrame) -> "Table":
        """Return a table in memory of other rows, which have the same schema."""
        artifacts = self.to_artifacts(frame, self.schema)
        return Table(MemoryEntry(digest(self.key, frame_digest(frame)), lambda: artifacts))

    def ensure(self) -> "Table":
        """Read the file now if the store lacks it, so that any error comes at this point."""
        self.entry.ensure()
        return self

    def scan(self) -> pl.LazyFrame:
        return self.entry.scan("table")

    def scan_empty(self) -> pl.LazyFrame:
        """Return its columns with no rows, which spares reading the file to check it."""
        return self.entry.scan_empty("table")

    def read(self) -> pl.DataFrame:
        return self.scan().collect()

    def select(self, names: Iterable[str | None]) -> pl.DataFrame:
        """Read these columns, each once, taking no name for a pattern."""
        wanted = [name for name in dict.fromkeys(names) if name]
        return self.scan().select(pl.selectors.by_name(wanted)).collect()
