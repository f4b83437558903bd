"""The content-keyed store, which holds tables, blocks, fold steps and fold models alike.

An entry is a folder of named artifacts. It is written under a temporary name and then renamed, so
it is whole or absent: resuming after a kill and sharing between concurrent runs need nothing more.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from typing import Any, TypeVar

import numpy as np
import polars as pl

from foldstack.cache import binary
from foldstack.cache.manifest import Manifest, read_manifest, write_artifacts
from foldstack.cache.values import TAG, from_json, put_inline, tag, to_json
from foldstack.errors import UserError
from foldstack.system.checksums import checksum_bytes, checksum_file, hash_in_pieces
from foldstack.system.staging import make_unfinished_folder, publish

# Any values that `to_json` takes, by name. They are read back equal in value and in type.
# An artifact whose name starts with "_" only saves time; a saved run does not keep its files.
Artifacts = Mapping[str, Any]
T = TypeVar("T")

# A smaller file can be rewritten within one tick of a coarse file clock, and is quick to hash.
HASH_REMEMBERED_FROM_BYTES = 2**20


def digest(*inputs: object) -> str:
    """Return a key that differs with any value, type or order, except the order of a set.

    An input that is itself a tuple counts as a list, as in the fingerprints that runs have saved.
    """
    hashed = hashlib.sha256()
    for value in inputs:
        if binary.find_kind(value) == "array":
            array = np.asarray(value)
            hashed.update(f"{array.dtype}{array.shape}".encode())
            hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        else:
            encoded = to_json(list(value) if type(value) is tuple else value, _put_digest)
            hashed.update(json.dumps(encoded).encode() + b"\n")
    return hashed.hexdigest()[:20]


def _put_digest(value: Any, name: str) -> Any:
    if binary.find_kind(value) == "array":
        return tag("array", digest(value))
    if isinstance(value, PurePath | Enum):
        return tag(type(value).__qualname__, str(value))
    if is_dataclass(value):
        return tag(
            type(value).__qualname__, digest([getattr(value, f.name) for f in fields(value)])
        )
    if isinstance(value, tuple):
        return tag(type(value).__qualname__, digest(list(value)))
    return put_inline(value)


def frame_digest(frame: pl.DataFrame) -> str:
    """Return a key for a frame. It holds for one polars version, so never save it in a run."""
    return digest(str(frame.schema), pl.__version__, frame.hash_rows().to_numpy())


class DamagedCache(BaseException):
    """A cached entry that only its step can make again is damaged, so the step must start over.

    It is no Exception, so that no handler takes it for the failure of a block or a model.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path


class _WrongChecksum(Exception):
    pass


class Entry(Mapping[str, Any]):
    """One stored result. Each of its files is checked when its content is first needed.

    An entry of a `store` is removed if it is damaged. Given `build`, it builds itself when it is
    read. An entry of no store belongs to a saved run, and is never changed.
    """

    def __init__(
        self,
        path: Path,
        key: str,
        build: Callable[[], Artifacts] | None = None,
        store: "Store | None" = None,
    ) -> None:
        self.path = path
        self.key = key
        self._build = build
        self._checked = store.checked_files if store else set()
        self._store = store
        self._manifest: Manifest | None = None
        self._values: dict[str, Any] = {}

    def exists(self) -> bool:
        """Return whether the entry is there, with no file missing or cut short."""
        self._manifest = self._manifest or read_manifest(self.path)
        return self._manifest is not None

    def is_whole(self) -> bool:
        """Read every file afresh, and return whether all have their checksums."""
        manifest = read_manifest(self.path)
        with suppress(FileNotFoundError):
            return manifest is not None and all(
                file.checksum in (None, checksum_file(self.path / name))
                for name, file in manifest.files.items()
            )
        return False

    def ensure(self) -> "Entry":
        self._load_manifest()
        return self

    def write(self, artifacts: Artifacts) -> None:
        with make_unfinished_folder(self.path.parent) as folder:
            self.take(folder, write_artifacts(artifacts, folder))

    def under_key(self, key: str) -> "Entry":
        """Return the same content under another key."""
        return Entry(self.path, key, self._build, self._store)

    def take(self, staged: Path, manifest: Manifest) -> None:
        """Make the staged folder this entry, unless another process has written it first."""
        manifest.write(staged)
        if not publish(staged, self.path) and self.remove_if_damaged():
            publish(staged, self.path)

    def remove_if_damaged(self) -> bool:
        """Look afresh, since another process may have mended it, and return whether it is gone."""
        self._manifest, self._values = None, {}
        if self.is_whole():
            return False
        # It is moved aside first, so that no other writer's is half removed.
        with make_unfinished_folder(self.path.parent) as aside, suppress(FileNotFoundError):
            self.path.rename(aside / self.path.name)
        return True

    def save_to(self, folder: Path) -> None:
        """Copy the entry out of the store, without the artifacts that only save time.

        A hard link would let damage to the cache reach every run.
        """
        folder.mkdir(parents=True)
        self._read(partial(self._copy, folder))

    def scan(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self._find_file(name), glob=False)

    def locate(self, name: str) -> Path | None:
        """Return the file that holds a frame, if any does."""
        return self._find_file(name).resolve()

    def _find_file(self, name: str) -> Path:
        return self._read(lambda manifest: self._check(manifest, manifest.values[name][TAG][-1]))

    def scan_empty(self, name: str) -> pl.LazyFrame:
        """Return a frame's columns with no rows, having read and checked only its footer."""

        def check_footer(manifest: Manifest) -> Path:
            file = manifest.values[name][TAG][-1]
            footer = binary.read_parquet_footer(self.path / file)
            is_whole = checksum_bytes(footer) == manifest.files[file].footer_checksum
            return self.path / file if is_whole else self._check(manifest, file)

        return pl.scan_parquet(self._read(check_footer), glob=False).clear()

    def __getitem__(self, name: str) -> Any:
        return self._values[name] if name in self._values else self._read(partial(self._get, name))

    def __contains__(self, name: object) -> bool:
        return name in self._load_manifest().values

    def __iter__(self) -> Iterator[str]:
        return iter(self._load_manifest().values)

    def __len__(self) -> int:
        return len(self._load_manifest().values)

    def _get(self, name: str, manifest: Manifest) -> Any:
        value = from_json(
            manifest.values[name], lambda kind, file: binary.read(kind, self._check(manifest, file))
        )
        if all(file.artifact != name for file in manifest.files.values()):
            self._values[name] = value
        return value

    def _copy(self, folder: Path, manifest: Manifest) -> None:
        left = {file.artifact for file in manifest.files.values() if file.artifact.startswith("_")}
        kept = Manifest({name: v for name, v in manifest.values.items() if name not in left})
        for name, file in manifest.files.items():
            if file.artifact not in left:
                with (folder / name).open("wb") as copy:
                    checksum = checksum_file(self.path / name, copy.write)
                if file.checksum not in (None, checksum):
                    raise _WrongChecksum
                kept.files[name] = file._replace(checksum=checksum)
        kept.write(folder)

    def _check(self, manifest: Manifest, name: str) -> Path:
        path, expected = self.path / name, manifest.files[name].checksum
        if expected and path not in self._checked and checksum_file(path) != expected:
            raise _WrongChecksum
        self._checked.add(path)
        return path

    def _read(self, read: Callable[[Manifest], T]) -> T:
        """Read from the entry's files, a second time if they were damaged and can be mended."""
        for _ in range(2):
            manifest = self._load_manifest()
            try:
                return read(manifest)
            except (_WrongChecksum, FileNotFoundError):
                if self._store is None:
                    break
                self.remove_if_damaged()
        raise self._describe_damage()

    def _load_manifest(self) -> Manifest:
        if not self.exists() and self._build:
            self.write(self._build())
        if not self.exists() or self._manifest is None:
            raise self._describe_damage()
        return self._manifest

    def _describe_damage(self) -> BaseException:
        if self._store:
            return DamagedCache(self.path)
        return UserError(f"{self.path} is missing or damaged. Restore it, or train again.")


class Store:
    """A folder of entries, in a subfolder for each namespace so that people can browse it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.checked_files: set[Path] = set()
        self._raw_files: dict[Path, tuple[object, str]] = {}

    def entry(
        self, namespace: str, *inputs: object, build: Callable[[], Artifacts] | None = None
    ) -> Entry:
        key = digest(namespace, *inputs)
        return Entry(self.root / re.sub(r"[^\w-]", "_", namespace) / key, key, build, self)

    def list_entries(self, namespace: str) -> list[Entry]:
        paths = self.entry(namespace).path.parent.glob("[!.]*")
        entries = (Entry(path, path.name, store=self) for path in paths)
        return [entry for entry in entries if entry.exists()]

    def adopt(self, other: "Store") -> None:
        """Add the other store's entries, which keep their keys."""
        for source in other.root.glob("*/[!.]*"):
            if not (path := self.root / source.relative_to(other.root)).exists():
                with make_unfinished_folder(path.parent) as folder:
                    for file in source.iterdir():
                        _link_or_copy(file, folder / file.name)
                    publish(folder, path)

    def hash_file(self, path: Path) -> str:
        """Hash a raw file, which must then stay as it is for as long as this store is used."""
        if path not in self._raw_files:
            stamp = read_stamp(path)

            def build() -> Artifacts:
                hashed = hash_in_pieces(path, pl.thread_pool_size())
                _check_stamp(path, stamp)
                return {"hash": hashed}

            is_large = path.stat().st_size >= HASH_REMEMBERED_FROM_BYTES
            hashes = (
                self.entry("file_hashes", stamp, "pieces", build=build) if is_large else build()
            )
            self._raw_files[path] = stamp, hashes["hash"]
        self.check_unchanged(path)
        return self._raw_files[path][1]

    def check_unchanged(self, path: Path) -> None:
        """Refuse a file that has changed since `hash_file` hashed it."""
        _check_stamp(path, self._raw_files[path][0])


def read_stamp(path: Path) -> object:
    """Identify a file's version. On Windows only the inode shows a replacement, not ctime."""
    stat = path.stat()
    return path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _check_stamp(path: Path, stamp: object) -> None:
    if read_stamp(path) != stamp:
        raise UserError(
            f"{path} changed while this command was using it. Run the command again, once nothing "
            "is writing to that file."
        )


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
