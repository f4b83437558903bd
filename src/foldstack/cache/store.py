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
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from foldstack.errors import UserError
from foldstack.system.garbage_collection import pause_garbage_collection
from foldstack.system.staging import make_unfinished_folder, publish

# Frames are kept as Parquet, arrays as .npy, bytes under their own name and the rest as JSON.
# An artifact whose name starts with "_" only saves time; a saved run does not keep it.
Artifacts = Mapping[str, Any]

MANIFEST = "manifest.json"
MAPPED_FROM_BYTES = 2**20
# A smaller file can be rewritten within one tick of a coarse file clock, and is quick to hash.
HASH_REMEMBERED_FROM_BYTES = 2**20


def digest(*inputs: object) -> str:
    """Return a key for arrays and JSON-like values."""
    hashed = hashlib.sha256()
    for value in inputs:
        if isinstance(value, np.ndarray):
            hashed.update(f"{value.dtype}{value.shape}".encode())
            hashed.update(_view_bytes(value))
        else:
            hashed.update(json.dumps(value, sort_keys=True, default=str).encode() + b"\n")
    return hashed.hexdigest()[:20]


def frame_digest(frame: pl.DataFrame) -> str:
    """Return a key for a frame. It holds for one polars version, so never save it in a run."""
    return digest(str(frame.schema), pl.__version__, frame.hash_rows().to_numpy())


def _view_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Entry(Mapping[str, Any]):
    """One stored result. Given `build`, it builds itself when it is first read."""

    def __init__(self, path: Path, key: str, build: Callable[[], Artifacts] | None = None) -> None:
        self.path = path
        self.key = key
        self._build = build
        self._manifest: dict[str, Any] | None = None

    def exists(self) -> bool:
        """Return whether the entry is there, with no file missing or cut short."""
        if self._manifest is None:
            with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                manifest = json.loads((self.path / MANIFEST).read_bytes())
                files = manifest["files"].values()
                if all((self.path / file).stat().st_size == size for file, size in files):
                    self._manifest = manifest
        return self._manifest is not None

    def ensure(self) -> "Entry":
        self._load_manifest()
        return self

    def write(self, artifacts: Artifacts) -> None:
        with make_unfinished_folder(self.path.parent) as folder:
            files, values = {}, {}
            for name, value in artifacts.items():
                if file := _write_file(folder, name, value):
                    files[name] = file
                else:
                    values[name] = value
            self.take(folder, files, values)

    def take(self, staged: Path, files: Mapping[str, Path], values: Artifacts) -> None:
        """Make the staged folder this entry, unless another process has written it first."""
        sizes = {name: (file.name, file.stat().st_size) for name, file in files.items()}
        _write_manifest(staged, sizes, values)
        if not publish(staged, self.path) and not self.exists():
            # The damaged one is moved aside first, so that no other writer's is half removed.
            with make_unfinished_folder(self.path.parent) as aside, suppress(FileNotFoundError):
                self.path.rename(aside / self.path.name)
            publish(staged, self.path)

    def save_to(self, folder: Path) -> None:
        """Copy the entry out of the store, without the artifacts that only save time.

        A hard link would let damage to the cache reach every run.
        """
        manifest = self._load_manifest()
        folder.mkdir(parents=True)
        files = {name: file for name, file in manifest["files"].items() if name[0] != "_"}
        for file, _ in files.values():
            shutil.copyfile(self.path / file, folder / file)
        _write_manifest(folder, files, manifest["values"])

    def scan(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.path / self._load_manifest()["files"][name][0], glob=False)

    def __getitem__(self, name: str) -> Any:
        manifest = self._load_manifest()
        if name in manifest["values"]:
            return manifest["values"][name]
        file, size = manifest["files"][name]
        if file.endswith(".parquet"):
            return self.scan(name).collect()
        if file.endswith(".npy"):
            mapped = size >= MAPPED_FROM_BYTES
            with pause_garbage_collection():
                return np.asarray(np.load(self.path / file, mmap_mode="r" if mapped else None))
        return (self.path / file).read_bytes()

    def __iter__(self) -> Iterator[str]:
        manifest = self._load_manifest()
        return iter([*manifest["values"], *manifest["files"]])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _load_manifest(self) -> dict[str, Any]:
        if not self.exists() and self._build:
            self.write(self._build())
        if not self.exists() or self._manifest is None:
            raise UserError(f"{self.path} is missing or damaged. Restore it, or train again.")
        return self._manifest


def _write_file(folder: Path, name: str, value: object) -> Path | None:
    if isinstance(value, pl.DataFrame):
        file = folder / f"{name}.parquet"
        value.write_parquet(file, compression="lz4", statistics=False)
    elif isinstance(value, np.ndarray):
        file = folder / f"{name}.npy"
        # np.save can leave a small array cut short on a full disk, and raise nothing.
        header = npy.header_data_from_array_1_0(value)
        with file.open("wb") as opened:
            npy.write_array_header_1_0(opened, header)
            opened.write(_view_bytes(value.T if header["fortran_order"] else value))
    elif isinstance(value, bytes):
        file = folder / name
        file.write_bytes(value)
    else:
        return None
    return file


def _write_manifest(folder: Path, files: Artifacts, values: Artifacts) -> None:
    manifest = {"files": files, "values": values}
    (folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


class Store:
    """A folder of entries, in a subfolder for each namespace so that people can browse it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._raw_files: dict[Path, tuple[object, str]] = {}

    def entry(
        self, namespace: str, *inputs: object, build: Callable[[], Artifacts] | None = None
    ) -> Entry:
        key = digest(namespace, *inputs)
        return Entry(self.root / re.sub(r"[^\w-]", "_", namespace) / key, key, build)

    def list_entries(self, namespace: str) -> list[Entry]:
        paths = self.entry(namespace).path.parent.glob("[!.]*")
        entries = (Entry(path, path.name) for path in paths)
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
            stamp = _read_stamp(path)

            def build() -> Artifacts:
                with path.open("rb") as file:
                    hashed = hashlib.file_digest(file, "sha256").hexdigest()
                _check_stamp(path, stamp)
                return {"sha256": hashed}

            is_large = path.stat().st_size >= HASH_REMEMBERED_FROM_BYTES
            hashes = self.entry("file_hashes", stamp, build=build) if is_large else build()
            self._raw_files[path] = stamp, hashes["sha256"]
        self.check_unchanged(path)
        return self._raw_files[path][1]

    def check_unchanged(self, path: Path) -> None:
        """Refuse a file that has changed since `hash_file` hashed it."""
        _check_stamp(path, self._raw_files[path][0])


def _read_stamp(path: Path) -> object:
    """Identify a file's version. On Windows only the inode shows a replacement, not ctime."""
    stat = path.stat()
    return path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _check_stamp(path: Path, stamp: object) -> None:
    if _read_stamp(path) != stamp:
        raise UserError(
            f"{path} changed while this command was using it. Run the command again, once nothing "
            "is writing to that file."
        )


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
