"""Finding table files in folders and archives, and opening them whatever they are packed in."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal, cast

from foldstack.errors import UserError, format_names

GB = 10**9
MAX_BYTES = 20 * GB
# Tables pack 3 to 100 times. Small files may pack better: they cannot exhaust memory.
MAX_PACKING_RATIO = 500
ALWAYS_UNPACKED = GB // 2
MAX_ARCHIVE_DEPTH = 3
MAX_FOLDER_DEPTH = 2

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq"}
TABLE_SUFFIXES |= {".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"}
ZIP = (b"PK\x03\x04", b"PK\x05\x06")
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
OTHER_ARCHIVES = (b"7z\xbc\xaf", b"Rar!\x1a", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY")
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass(frozen=True)
class Source:
    """A file, or a `member` of a zip. In a nested zip the member is `inner.zip/train.csv`."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name


@dataclass(frozen=True)
class Content:
    """A source with its packing taken off. `path` is set if there was none."""

    name: str
    kind: Literal["text", "parquet", "workbook"]
    stream: IO[bytes]
    path: Path | None
    limit: int

    def whole(self) -> Path | bytes:
        """Return the unpacked bytes, or the path where possible, as polars maps it with no copy."""
        if self.path:
            return self.path
        self.stream.seek(0)
        unpacked = io.BytesIO()
        while piece := self.stream.read(2**24):
            unpacked.write(piece)
            self.check_size(unpacked.tell())
        return unpacked.getvalue()

    def check_size(self, unpacked: int) -> None:
        """Refuse to unpack more. The size that a gzip file states wraps at 4 GB."""
        _check_size(unpacked, self.limit, self.name)


def find_sources(folder_or_zip: Path) -> list[Source]:
    """Find every table-like file: those on disk in path order, then those inside zips."""
    if not folder_or_zip.exists():
        raise UserError(f"{folder_or_zip} does not exist. Set data_dir to a folder or a zip.")
    sources = []
    with _explain_errors(str(folder_or_zip)):
        paths = list(_walk_files(folder_or_zip, 0)) if folder_or_zip.is_dir() else [folder_or_zip]
    for path in paths:
        if _is_table(path.name):
            sources.append(Source(path))
        elif _is_zip(path.name):
            with _explain_errors(path.name), zipfile.ZipFile(path) as archive:
                members = _walk_members(archive, _compute_limit(path), 1)
                sources += [Source(path, member) for member in members]
    return sorted(sources, key=lambda s: (s.member is not None, s.path, s.member or ""))


def check_file_size(source: Source) -> int:
    """Refuse a file that is too large, without reading it. Return the most it may unpack to."""
    with _explain_errors(source.name):
        limit = _compute_limit(source.path)
        _check_size(source.path.stat().st_size, limit, source.name)
    return limit


@contextmanager
def open_source(source: Source) -> Iterator[Content]:
    """Open a source, telling its kind and its packing by content: names often lie."""
    with _explain_errors(source.name), ExitStack() as stack:
        file = stack.enter_context(source.path.open("rb"))
        limit = check_file_size(source)
        stream: IO[bytes] = file
        member = source.member
        for _ in range(MAX_ARCHIVE_DEPTH + 1):
            start = stream.read(8)
            stream.seek(0)
            kind: Literal["text", "parquet", "workbook"] = "workbook"
            if start.startswith(GZIP):
                stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
                continue
            if start.startswith(ZIP):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                if WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                    entry, member = _find_entry(archive, member, source.name)
                    stream = stack.enter_context(_open_entry(archive, entry, limit))
                    continue
                _check_size(sum(e.file_size for e in archive.infolist()), limit, source.name)
            elif start.startswith(OTHER_ARCHIVES):
                raise UserError(f"{source.name} is an archive other than zip or gzip. Unpack it.")
            elif not start.startswith(OLD_EXCEL):
                # Parquet's magic is followed by binary, unlike a first column named PAR1.
                is_parquet = start.startswith(PARQUET) and start[4:5] not in b",;\t|_ \r\n"
                kind = "parquet" if is_parquet else "text"
            stream.seek(0)
            yield Content(source.name, kind, stream, source.path if stream is file else None, limit)
            return
        raise UserError(f"{source.name} is packed more than {MAX_ARCHIVE_DEPTH} deep. Unpack it.")


@contextmanager
def _explain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{name} is damaged or cut short ({error}). Download it again.") from None
    except OSError as error:
        raise UserError(
            f"{name} cannot be read ({error.strerror or error}). Check its path and permissions."
        ) from None


def _compute_limit(path: Path) -> int:
    return min(MAX_BYTES, max(ALWAYS_UNPACKED, MAX_PACKING_RATIO * path.stat().st_size))


def _check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        remedy = "Save a part of it" if limit == MAX_BYTES else "Unpack it yourself if you trust it"
        raise UserError(f"{name} holds more than its limit of {limit / GB:.1f} GB. {remedy}.")


def _is_hidden(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in parts)


def _is_table(name: str) -> bool:
    plain = PurePosixPath(name.lower().removesuffix(".gz"))
    return plain.suffix in TABLE_SUFFIXES or (name.lower().endswith(".gz") and not plain.suffix)


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _walk_files(folder: Path, depth: int) -> Iterator[Path]:
    for path in folder.iterdir():
        if _is_hidden(path.name):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and depth < MAX_FOLDER_DEPTH:
            yield from _walk_files(path, depth + 1)


def _list_visible(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [e for e in archive.infolist() if not e.is_dir() and not _is_hidden(e.filename)]


def _walk_members(archive: zipfile.ZipFile, limit: int, depth: int) -> Iterator[str]:
    for entry in _list_visible(archive):
        if _is_table(entry.filename):
            yield entry.filename
        elif _is_zip(entry.filename):
            if depth == MAX_ARCHIVE_DEPTH:
                yield entry.filename  # It may be clutter, so it is refused only if it is opened.
                continue
            with _open_entry(archive, entry, limit) as stream, zipfile.ZipFile(stream) as inner:
                yield from (f"{entry.filename}/{m}" for m in _walk_members(inner, limit, depth + 1))


def _find_entry(
    archive: zipfile.ZipFile, member: str | None, name: str
) -> tuple[zipfile.ZipInfo, str | None]:
    """Find the entry that is or holds `member`, and what is left of the member's path."""
    entries = _list_visible(archive)
    if member is None:
        tables = [entry for entry in entries if _is_table(entry.filename)] or entries
        if len(tables) == 1:
            return tables[0], None
    else:
        for entry in entries:
            if f"{member}/".startswith(f"{entry.filename}/"):
                return entry, member[len(entry.filename) + 1 :] or None
    raise UserError(
        f"{name} is not one table: the zip holds "
        f"{format_names(e.filename for e in entries) or 'nothing'}. Name the file to read, or "
        "unpack the zip."
    )


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, limit: int) -> IO[bytes]:
    _check_size(entry.file_size, limit, entry.filename)
    try:
        return archive.open(entry)
    except RuntimeError:
        raise UserError(
            f"{entry.filename} is locked by a password or packed by an unusual method. "
            "Unpack the zip yourself."
        ) from None
