"""A full disk, a read-only folder and Ctrl-C, which each library meets in its own way."""

import re
import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foldstack.errors import UserError
from foldstack.system.staging import UNFINISHED

# polars gives the system's error only as text. Starting only after a colon keeps the search linear.
POLARS = re.compile(r"(?<![^:])(?P<reason>[^:]+) \(os error \d+\)(: (?P<file>.+))?")
# In a Parquet file's footer, polars loses even that.
FOOTER_UNWRITTEN = "Invalid thrift: transport error"
SQLITE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


@contextmanager
def explain_faults(written: Path, key: str) -> Iterator[None]:
    """Turn disk faults into a UserError about the folder `written`, whose setting is `key`."""
    try:
        yield
    except Exception as error:
        for cause in _walk_causes(error):
            if isinstance(cause, KeyboardInterrupt):
                # Compiled code that is interrupted, as in an import, raises an error of its own.
                raise cause from None
            if _is_from_numbas_cache(cause):
                raise UserError(
                    f"numba cannot use its cache of compiled code ({cause}). Set the environment "
                    "variable NUMBA_CACHE_DIR to a new folder that you may write to."
                ) from error
        if fault := find_disk_fault(error):
            raise UserError(_describe_fault(*fault, written, key)) from error
        raise


def find_disk_fault(error: BaseException) -> tuple[str, str | None] | None:
    """Return the system's reason for a disk fault, and the file if it is named."""
    for cause in _walk_causes(error):
        if isinstance(cause, OSError) and isinstance(error, UserError):
            return None  # It was caught and worded where more was known.
        if isinstance(cause, OSError) and cause.strerror:
            # Of a copy's two files, only a failure to open one tells which is at fault.
            is_known = cause.filename and not cause.filename2
            return cause.strerror, str(cause.filename) if is_known else None
        if isinstance(cause, sqlite3.Error):
            is_disk_fault = getattr(cause, "sqlite_errorname", "").startswith(SQLITE)
            return (str(cause), None) if is_disk_fault else None
        if isinstance(cause, UserError):
            continue
        if FOOTER_UNWRITTEN in str(cause):
            return "A file could not be written to its end", None
        if match := POLARS.search(str(cause)):
            return match["reason"].strip(), match["file"]
    return None


def _describe_fault(reason: str, file: str | None, written: Path, key: str) -> str:
    if file is None or UNFINISHED in file or file.endswith(".lock"):
        return (
            f"Cannot write in {written.absolute()}: {reason}. Make room, as step=clean does, or "
            f"allow writing there, or set {key} to another folder. Finished work is kept."
        )
    remedy = f", or set {key}" if Path(file).absolute().is_relative_to(written.absolute()) else ""
    return (
        f"{file}: {reason}. Check its path, permissions and free space{remedy}. "
        "Finished work is kept."
    )


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_from_numbas_cache(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__") == "numba.core.caching" for frame, _ in frames)
