"""The file formats of arrays, frames, series and bytes."""

import os
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from foldstack.cache.spill import release_when_full
from foldstack.system.garbage_collection import pause_garbage_collection

# A larger array is mapped from its file, and so is read-only.
MAPPED_FROM_BYTES = 2**20
MAX_HEADER_BYTES = 2**24
KINDS: dict[type, str] = {
    np.ndarray: "array",
    np.memmap: "array",
    pl.DataFrame: "frame",
    pl.Series: "series",
    bytes: "bytes",
}
SUFFIXES = {"array": ".npy", "frame": ".parquet", "series": ".parquet", "bytes": ""}


def find_kind(value: Any) -> str | None:
    """Return the format that holds this value exactly, if any does."""
    kind = KINDS.get(type(value))
    if kind == "array":
        return None if value.dtype.hasobject else kind
    if kind == "frame":
        return kind if all(map(_fits_parquet, value.dtypes)) else None
    if kind == "series":
        return kind if _fits_parquet(value.dtype) else None
    return kind


def _fits_parquet(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return bool(dtype.fields) and all(_fits_parquet(field.dtype) for field in dtype.fields)
    return _fits_parquet(dtype.inner) if dtype.is_nested() else not dtype.is_object()


def write(value: Any, target: Path | BytesIO) -> None:
    if isinstance(value, pl.DataFrame | pl.Series):
        frame = value.to_frame() if isinstance(value, pl.Series) else value
        frame.write_parquet(target, compression="lz4", statistics=False)
    elif isinstance(target, Path):
        with target.open("wb") as file:
            # Given the file itself, NumPy can leave it cut short on a full disk, and raise nothing.
            _write_stream(value, SimpleNamespace(write=file.write))
    else:
        _write_stream(value, target)


def _write_stream(value: np.ndarray | bytes, stream: Any) -> None:
    if isinstance(value, bytes):
        stream.write(value)
    elif value.nbytes >= MAPPED_FROM_BYTES and value.flags.c_contiguous and value.dtype.kind == "f":
        # NumPy would copy it on the way.
        npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(value))
        for piece in np.array_split(value.reshape(-1), value.nbytes // MAPPED_FROM_BYTES):
            stream.write(piece.data)
    else:
        npy.write_array(stream, value, allow_pickle=False)


def read(kind: str, source: Path | BytesIO) -> Any:
    if kind == "bytes":
        return source.read_bytes() if isinstance(source, Path) else source.getvalue()
    if kind != "array":
        frame = pl.scan_parquet(source, glob=False).collect()
        return frame.to_series() if kind == "series" else frame
    is_large = isinstance(source, Path) and source.stat().st_size >= MAPPED_FROM_BYTES
    with pause_garbage_collection():
        array = np.load(source, "r" if is_large else None, max_header_size=MAX_HEADER_BYTES)
    if not is_large or array.nbytes < MAPPED_FROM_BYTES:
        return _copy(array)
    release_when_full(array.base)
    return np.asarray(array)


def read_parquet_footer(path: Path) -> bytes:
    """Return the end of a Parquet file: its metadata, the length of that, and four magic bytes."""
    with path.open("rb") as file:
        end = file.seek(-8, os.SEEK_END)
        file.seek(max(0, end - int.from_bytes(file.read(4), "little")))
        return file.read()


def round_trip(kind: str, value: Any) -> Any:
    """Return what writing a value and reading it back would give."""
    if kind in ("array", "bytes"):
        return _copy(value) if kind == "array" else value
    write(value, buffer := BytesIO())
    buffer.seek(0)
    return read(kind, buffer)


def _copy(array: np.ndarray) -> np.ndarray:
    copied = np.array(array, order="F" if np.isfortran(array) else "C")
    copied.flags.writeable = copied.nbytes < MAPPED_FROM_BYTES
    return copied
