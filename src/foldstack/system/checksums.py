"""Checksums that reveal damage to a file. CRC-32 is as fast as reading, and is no signature."""

import zlib
from collections.abc import Callable
from pathlib import Path

CHUNK_BYTES = 2**20


def checksum_bytes(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def checksum_file(path: Path, copy: Callable[[bytes], object] = len) -> str:
    """Return a file's checksum. `copy` is given each chunk, so that copying reads the file once."""
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
            copy(chunk)
    return f"{checksum:08x}"
