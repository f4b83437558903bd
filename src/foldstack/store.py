"""The content-keyed store, which holds tables, blocks, fold steps and fold models alike.

An entry is a folder of named parts. It is written under a temporary name and then renamed, so it is
whole or absent: resuming after a kill and sharing between concurrent runs need nothing more.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.collector import uncollected
from foldstack.errors import UserError

# Frames are kept as Parquet, arrays as .npy, bytes under their own name and the rest as JSON.
# A part whose name starts with "_" only saves time; a saved run does not keep it.
Parts = Mapping[str, Any]

MANIFEST = "manifest.json"
UNFINISHED = ".unfinished-"
MAPPED_FROM_BYTES = 2**20


def digest(*inputs: object) -> str:
    """A key for arrays and JSON-like values."""
    hashed = hashlib.sha256()
    for value in inputs:
        if isinstance(value, np.ndarray):
            hashed.update(f"{value.dtype}{value.shape}".encode())
            hashed.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            hashed.update(json.dumps(value, sort_keys=True, default=str).encode() + b"\n")
    return hashed.hexdigest()[:20]


def frame_digest(frame: pl.DataFrame) -> str:
    """A key for a frame's contents. It holds for one polars version, so never save it in a run."""
    return digest(str(frame.schema), pl.__version__, frame.hash_rows().to_numpy())


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder to fill and rename. It is removed if it was not renamed."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=parent) as private:
        # The temporary folder itself is readable by its owner alone; this one follows the umask.
        folder = Path(private) / "new"
        folder.mkdir()
        yield folder


def publish(staged: Path, path: Path) -> bool:
    """Give a finished folder its name. False if another process took that name first."""
    try:
        staged.rename(path)
    except OSError:
        if not path.exists():
            raise
        return False
    return True


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    """Stored files never change, so a hard link is as good as a copy and takes no space."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


class Entry(Mapping[str, Any]):
    """One stored result. Given `build`, it builds itself when it is first read."""

    def __init__(self, path: Path, key: str, build: Callable[[], Parts] | None = None) -> None:
        self.path = path
        self.key = key
        self._build = build
        self._manifest: dict[str, Any] | None = None

    def exists(self) -> bool:
        """Whether it is there, with no file missing or cut short."""
        if self._manifest is None:
            try:
                manifest = json.loads((self.path / MANIFEST).read_bytes())
                files = manifest["files"].values()
                if all((self.path / file).stat().st_size == size for file, size in files):
                    self._manifest = manifest
            except (FileNotFoundError, ValueError):
                pass
        return self._manifest is not None

    def ensure(self) -> "Entry":
        self._whole_manifest()
        return self

    def write(self, parts: Parts) -> None:
        with staging(self.path.parent) as folder:
            files, values = {}, {}
            for name, value in parts.items():
                if file := _write_file(folder, name, value):
                    files[name] = (file.name, file.stat().st_size)
                else:
                    values[name] = value
            _write_manifest(folder, files, values)
            if not publish(folder, self.path) and not self.exists():
                shutil.rmtree(self.path, ignore_errors=True)
                publish(folder, self.path)

    def save_to(self, folder: Path) -> None:
        """Put a copy, without the parts that only save time, outside the store."""
        manifest = self._whole_manifest()
        folder.mkdir(parents=True)
        files = {name: file for name, file in manifest["files"].items() if name[0] != "_"}
        for file, _ in files.values():
            link_or_copy(self.path / file, folder / file)
        _write_manifest(folder, files, manifest["values"])

    def scan(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.path / self._whole_manifest()["files"][name][0], glob=False)

    def __getitem__(self, name: str) -> Any:
        manifest = self._whole_manifest()
        if name in manifest["values"]:
            return manifest["values"][name]
        file, size = manifest["files"][name]
        if file.endswith(".parquet"):
            return self.scan(name).collect()
        if file.endswith(".npy"):
            mapped = size >= MAPPED_FROM_BYTES
            with uncollected():
                return np.asarray(np.load(self.path / file, mmap_mode="r" if mapped else None))
        return (self.path / file).read_bytes()

    def __iter__(self) -> Iterator[str]:
        manifest = self._whole_manifest()
        return iter([*manifest["values"], *manifest["files"]])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _whole_manifest(self) -> dict[str, Any]:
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
        np.save(file, value, allow_pickle=False)
    elif isinstance(value, bytes):
        file = folder / name
        file.write_bytes(value)
    else:
        return None
    return file


def _write_manifest(folder: Path, files: Parts, values: Parts) -> None:
    manifest = {"files": files, "values": values}
    (folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


class Store:
    """A folder of entries, sorted onto shelves that are named for people to browse."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def entry(self, shelf: str, *inputs: object, build: Callable[[], Parts] | None = None) -> Entry:
        key = digest(shelf, *inputs)
        return Entry(self.root / re.sub(r"[^\w-]", "_", shelf) / key, key, build)

    def on_shelf(self, shelf: str) -> list[Entry]:
        entries = (Entry(path, path.name) for path in self.entry(shelf).path.parent.glob("[!.]*"))
        return [entry for entry in entries if entry.exists()]

    def adopt(self, other: "Store") -> None:
        """Take in the other's entries, which keep their keys."""
        for source in other.root.glob("*/[!.]*"):
            if not (path := self.root / source.relative_to(other.root)).exists():
                with staging(path.parent) as folder:
                    shutil.copytree(source, folder, copy_function=link_or_copy, dirs_exist_ok=True)
                    publish(folder, path)

    def file_key(self, path: Path) -> str:
        """The hash of a raw file, remembered by its size and times."""

        def build() -> Parts:
            with path.open("rb") as file:
                return {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}

        stat = path.stat()
        seen = (path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return str(self.entry("file_hashes", seen, build=build)["sha256"])
