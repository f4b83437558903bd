"""A store that writes nothing, for predicting in memory."""

import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.manifest import write_artifacts
from foldstack.cache.store import Artifacts, Entry, Store, digest


class MemoryEntry(Entry):
    """An entry that holds its artifacts, which are shared and so must not be changed."""

    def __init__(
        self,
        key: str,
        build: Callable[[], Artifacts] | None = None,
        artifacts: Artifacts | None = None,
    ) -> None:
        self.key, self._build, self._artifacts = key, build, artifacts

    @classmethod
    def copy_of(cls, entry: Entry) -> "MemoryEntry":
        """Read all of a saved entry, so that its folder may then go."""
        return cls(entry.key, artifacts={name: _unmap(entry[name]) for name in entry})

    def exists(self) -> bool:
        return self._artifacts is not None

    def ensure(self) -> "MemoryEntry":
        self._get_artifacts()
        return self

    def write(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts

    def under_key(self, key: str) -> "MemoryEntry":
        return MemoryEntry(key, self._get_artifacts, self._artifacts)

    def save_to(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        write_artifacts(self._get_artifacts(), folder).write(folder)

    def scan(self, name: str) -> pl.LazyFrame:
        frame: pl.DataFrame = self[name]
        return frame.lazy()

    def scan_empty(self, name: str) -> pl.LazyFrame:
        return self.scan(name).clear()

    def locate(self, name: str) -> None:
        return None

    def __getitem__(self, name: str) -> Any:
        return self._get_artifacts()[name]

    def __contains__(self, name: object) -> bool:
        return name in self._get_artifacts()

    def __iter__(self) -> Iterator[str]:
        return iter(self._get_artifacts())

    def __len__(self) -> int:
        return len(self._get_artifacts())

    def _get_artifacts(self) -> Artifacts:
        if self._artifacts is None:
            assert self._build is not None, f"nothing was written to the entry {self.key}"
            self._artifacts, self._build = self._build(), None
        return self._artifacts


class MemoryStore(Store):
    """The entries of one call, which may reuse those of an `earlier` call or of a `cache`."""

    def __init__(
        self, earlier: dict[str, MemoryEntry] | None = None, cache: Store | None = None
    ) -> None:
        super().__init__(Path(uuid.uuid4().hex))  # The root only tells stores apart.
        self._earlier, self._cache = earlier or {}, cache
        self._entries: dict[str, dict[str, MemoryEntry]] = {}

    def entry(
        self, namespace: str, *inputs: object, build: Callable[[], Artifacts] | None = None
    ) -> Entry:
        key, entries = digest(namespace, *inputs), self._entries.setdefault(namespace, {})
        if self._cache and (cached := self._cache.entry(namespace, *inputs, build=build)).exists():
            return cached
        if key not in entries or (build and not entries[key].exists()):
            entries[key] = self._earlier.get(key, MemoryEntry(key, build))
        return entries[key]

    def keep(self, namespaces: Collection[str]) -> dict[str, MemoryEntry]:
        """Return what has been built in these namespaces, for a later store."""
        groups = (self._entries.get(namespace, {}) for namespace in namespaces)
        return {key: entry for group in groups for key, entry in group.items() if entry.exists()}

    def clear(self) -> None:
        """Free the entries now, since those that were never built refer back to the store."""
        self._entries.clear()


def _unmap(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _unmap(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_unmap, value))
    return value.copy("K") if isinstance(value, np.ndarray) and not value.flags.owndata else value
