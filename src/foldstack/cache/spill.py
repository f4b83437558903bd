"""Keeping within a command's memory, by moving large frames and arrays to temporary files.

What is moved stays an ordinary frame or array, mapped from its file, so no other code changes and
neither does any value. The system reads its pages as they are used.
"""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foldstack.system.resources import memory_in_use, release_freed_memory, usable_memory

if TYPE_CHECKING:
    import numpy as np

# Each file stays open, so many frames share one.
FILE_BYTES = 2**28
MIN_SPILLED_BYTES, CELLS_PER_PIECE = 2**22, 2**21
# A block needs several times the memory of its inputs.
BATCHES_PER_MEMORY, MAX_BATCH_BYTES = 10, 2**30
SECONDS_BETWEEN_RELEASES, MIN_RELEASED_SHARE, FULL_SHARE = 0.005, 0.02, 0.75


class _Files:
    """Unnamed files in `folder`, each of which goes when nothing is mapped from it any more."""

    def __init__(self, folder: Path, memory: int, spills_from: int) -> None:
        self.folder, self.memory, self.spills_from = folder, memory, spills_from
        self.maps: list[tuple[weakref.ref[mmap.mmap], float]] = []
        self.free, self.has_ended = memoryview(b""), threading.Event()

    def allocate(self, size: int) -> memoryview:
        if size > len(self.free):
            self.free = memoryview(self._map(max(size, FILE_BYTES)))
        taken, self.free = self.free[:size], self.free[size + -size % mmap.PAGESIZE :]
        return taken

    def _map(self, size: int) -> mmap.mmap:
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # A full disk would otherwise kill the process.
                os.posix_fallocate(file.fileno(), 0, size)
            mapped = mmap.mmap(file.fileno(), size)
        self.watch(mapped, self.spills_from)
        return mapped

    def watch(self, mapped: mmap.mmap, limit: float) -> None:
        """Release the mapping's pages whenever the process has more than `limit` bytes."""
        if not self.maps and hasattr(mmap, "MADV_DONTNEED"):
            threading.Thread(target=self._release_pages, daemon=True).start()
        self.maps.append((weakref.ref(mapped), limit))

    def _release_pages(self) -> None:
        """Hand pages back to the system's file cache, since they count as ours once touched."""
        while not self.has_ended.wait(SECONDS_BETWEEN_RELEASES):
            used = memory_in_use()
            for reference, limit in self.maps:
                if used > limit and (mapped := reference()) is not None:
                    mapped.madvise(mmap.MADV_DONTNEED)
            mapped = None


_files: ContextVar[_Files | None] = ContextVar("spill_files", default=None)


@contextmanager
def keep_within(memory: int, folder: Path, spills_from: int) -> Iterator[None]:
    """Spill in this thread whenever the process has more than `spills_from` bytes."""
    token = _files.set(files := _Files(folder, memory, spills_from))
    try:
        yield
    finally:
        files.has_ended.set()
        _files.reset(token)


def release_when_full(mapped: mmap.mmap) -> None:
    """Let a large file of the cache give way as memory runs out. Reading it again takes time."""
    if (files := _files.get()) and len(mapped) > MIN_RELEASED_SHARE * files.memory:
        files.watch(mapped, FULL_SHARE * files.memory)


def choose_batch_bytes() -> int:
    """Return how many bytes of tables a block may be given at once."""
    memory = files.memory if (files := _files.get()) else usable_memory()
    return min(memory // BATCHES_PER_MEMORY, MAX_BATCH_BYTES)


def is_short_of(size: float) -> bool:
    """Return whether something this large belongs in a file."""
    files = _files.get()
    return bool(files and size >= MIN_SPILLED_BYTES and memory_in_use() + size > files.spills_from)


def allocate(shape: tuple[int, ...], dtype: Any) -> "np.ndarray":
    """Return an array that is yet to be filled, in a file if memory is short."""
    import numpy as np  # The reader uses this module, and loads no NumPy.

    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if not is_short_of(size) or not (files := _files.get()):
        return np.empty(shape, dtype)
    return np.frombuffer(files.allocate(size), dtype).reshape(shape)


def spill(frame: pl.DataFrame) -> pl.DataFrame:
    """Return an equal frame, which lies in a file if memory is short."""
    if not is_short_of(estimate_bytes(frame.schema, frame.height)):
        return frame
    pieces = frame.iter_slices(CELLS_PER_PIECE // frame.width + 1)
    spilled = pl.concat(map(_move_to_file, pieces))
    release_freed_memory()
    return spilled


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Read a file's rows, a piece at a time if they are to be spilled."""
    schema, rows = frame.collect_schema(), frame.select(pl.len()).collect().item()
    size = max(1, choose_batch_bytes() // max(estimate_bytes(schema, 1), 1))
    if not is_short_of(estimate_bytes(schema, rows)):
        return frame.collect()
    return pl.concat(spill(frame.slice(start, size).collect()) for start in range(0, rows, size))


def collect_columns(frame: pl.LazyFrame, rows: int) -> Iterator[pl.Series]:
    """Yield the columns, holding only a batch of them at a time."""
    if len(batches := split_columns(frame.collect_schema(), rows)) == 1:
        yield from frame.collect()
        return
    for names in batches:
        yield from frame.select(pl.selectors.by_name(names)).collect()


def split_columns(schema: pl.Schema, rows: int) -> list[list[str]]:
    """Return the names in batches, each of which may be held at once."""
    batches = estimate_bytes(schema, rows) // choose_batch_bytes() + 1
    names, size = schema.names(), len(schema) // batches + 1
    return [names[start : start + size] for start in range(0, len(names), size)]


def estimate_bytes(schema: pl.Schema, rows: int) -> int:
    """Count 8 bytes for a number, and for text the 16 of its view and as many again."""
    return rows * sum(32 if dtype == pl.String else 8 for dtype in schema.values())


def _move_to_file(frame: pl.DataFrame) -> pl.DataFrame:
    import pyarrow as pa  # polars cannot read from a mapping that is not its own.

    files = _files.get()
    assert files is not None
    frame.write_ipc(written := BytesIO(), compat_level=pl.CompatLevel.newest())
    content = files.allocate(written.tell())
    content[:] = written.getbuffer()
    return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(content).read_all(), rechunk=False))
