"""Checksums of files. CRC-32 is as fast as reading and reveals damage, but is no signature."""

import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

CHUNK_BYTES, CHUNKS_PER_PIECE = 2**20, 16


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


def hash_in_pieces(path: Path, threads: int = 1) -> str:
    """Hash the hashes of a file's pieces, so that each thread can take a share."""

    def hash_piece(start: int) -> bytes:
        hashed = sha256()
        with path.open("rb", buffering=CHUNK_BYTES) as file:
            file.seek(start)
            for _ in range(CHUNKS_PER_PIECE):
                hashed.update(file.read(CHUNK_BYTES))
        return hashed.digest()

    starts = range(0, path.stat().st_size, CHUNK_BYTES * CHUNKS_PER_PIECE)
    with ThreadPoolExecutor(threads) as pool:
        return sha256(b"".join(pool.map(hash_piece, starts))).hexdigest()
