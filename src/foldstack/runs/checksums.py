"""Checksums of a run's own files. The entries under fitted/ have theirs in their manifests."""

import json
from pathlib import Path

from foldstack.errors import UserError
from foldstack.system.checksums import checksum_bytes, checksum_file

CHECKSUMS = "checksums.json"


def write_checksums(folder: Path) -> None:
    files = sorted(
        file for pattern in ("*", "*/*") for file in folder.glob(pattern) if file.is_file()
    )
    checksums = {f.relative_to(folder).as_posix(): int(checksum_file(f), 16) for f in files}
    (folder / CHECKSUMS).write_text(json.dumps(checksums, indent=1), encoding="utf-8")


def read_checked(folder: Path, name: str) -> bytes:
    """Read one of a run's files. A run of format 1 has no checksums, and is taken on trust."""
    index = folder / CHECKSUMS
    try:
        checksums = dict(json.loads(index.read_bytes())) if index.exists() else {}
    except (ValueError, TypeError):
        raise explain_damage(index) from None
    try:
        content = (folder / name).read_bytes()
    except FileNotFoundError:
        raise explain_damage(folder / name) from None
    if name in checksums and checksums[name] != int(checksum_bytes(content), 16):
        raise explain_damage(folder / name)
    return content


def explain_damage(file: Path) -> UserError:
    return UserError(f"{file} is damaged. Restore it, undoing any edit, or remove that run.")
