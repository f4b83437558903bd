"""An entry's manifest.json, which holds its small values and lists its files with checksums."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from foldstack.cache import binary
from foldstack.cache.values import UnstorableValue, put_inline, require_binary_kind, tag, to_json
from foldstack.system.checksums import checksum_bytes, checksum_file

MANIFEST = "manifest.json"
# A smaller array inside an artifact stays in the manifest, since a state may hold thousands.
MIN_NESTED_FILE_BYTES = 2**12
# These names are safe on every system. Other files are numbered.
SAFE_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)\b)[a-z_][a-z0-9_]{0,60}(\.[a-z]{1,9})?")
FORMAT_1_START = b'{"files": '


class File(NamedTuple):
    """A file that holds part of an `artifact`. Format 1 kept no checksums."""

    artifact: str
    size: int
    checksum: str | None
    # A frame's footer has one of its own, so that its columns can be read without its rows.
    footer_checksum: str | None = None


@dataclass(frozen=True)
class Manifest:
    """Each artifact's JSON, by its name, and the files that those refer to, by theirs."""

    values: dict[str, Any] = field(default_factory=dict)
    files: dict[str, File] = field(default_factory=dict)

    def add_file(self, path: Path, kind: str, artifact: str) -> Any:
        """List a written file, and return the JSON that stands for its content."""
        footer = checksum_bytes(binary.read_parquet_footer(path)) if kind == "frame" else None
        self.files[path.name] = File(artifact, path.stat().st_size, checksum_file(path), footer)
        return tag("outside", kind, path.name)

    def write(self, folder: Path) -> None:
        content = json.dumps({"values": self.values, "files": self.files}).encode()
        (folder / MANIFEST).write_bytes(_add_checksum(content))


def write_artifacts(artifacts: Mapping[str, Any], folder: Path) -> Manifest:
    """Write the artifacts' files, and return the manifest that is still to be written."""
    manifest = Manifest()

    def put(artifact: str, value: Any, name: str) -> Any:
        kind = require_binary_kind(value)
        size = len(value) if kind == "bytes" else getattr(value, "nbytes", MIN_NESTED_FILE_BYTES)
        if value is not artifacts[artifact] and size < MIN_NESTED_FILE_BYTES:
            return put_inline(value)
        file = name + binary.SUFFIXES[kind]
        if not SAFE_NAME.fullmatch(file) or file == MANIFEST or file in manifest.files:
            file = f"{len(manifest.files)}{binary.SUFFIXES[kind]}"
        binary.write(value, folder / file)
        return manifest.add_file(folder / file, kind, artifact)

    artifacts = dict(artifacts)
    for name, value in artifacts.items():
        if type(name) is not str:
            raise UnstorableValue("under a name that is not text").within(name)
        try:
            manifest.values[name] = to_json(value, partial(put, name), name)
        except UnstorableValue as error:
            raise error.within(name) from None
    return manifest


def read_manifest(folder: Path) -> Manifest | None:
    """Return a folder's manifest, unless it is missing or damaged or any file has another size."""
    try:
        content = (folder / MANIFEST).read_bytes()
        if content.startswith(FORMAT_1_START):
            manifest = _read_format_1(json.loads(content))
        elif content == _add_checksum(b"{" + content.partition(b", ")[2]):
            parsed = json.loads(content)
            files = {name: File(*file) for name, file in parsed["files"].items()}
            manifest = Manifest(parsed["values"], files)
        else:
            return None
        sizes = ((folder / name).stat().st_size == f.size for name, f in manifest.files.items())
        return manifest if all(sizes) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _add_checksum(content: bytes) -> bytes:
    """Give a JSON object a first key that holds the checksum of the rest."""
    return f'{{"crc32": "{checksum_bytes(content)}", '.encode() + content[1:]


def _read_format_1(parsed: dict[str, Any]) -> Manifest:
    manifest = Manifest({name: to_json(value) for name, value in parsed["values"].items()})
    for name, (file, size) in parsed["files"].items():
        kind = {".parquet": "frame", ".npy": "array"}.get(Path(file).suffix, "bytes")
        manifest.values[name] = tag("outside", kind, file)
        manifest.files[file] = File(name, size, None)
    return manifest
