"""Separated text in batches of whole rows, checked for what polars would pass over in silence."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from foldstack.data.tables.bitmaps import (
    Bitmap,
    count_before,
    locate,
    mark_enclosed,
    mark_next,
    mark_previous,
    pack,
)
from foldstack.data.tables.dialect import Head
from foldstack.data.tables.sources import Content
from foldstack.errors import UserError

# A piece is checked within the processor's cache. A batch is worth a call to polars.
PIECE_BYTES, MIN_BATCH_BYTES, MIN_BYTES_PER_COLUMN = 2**19, 2**24, 2**13
NEWLINE, RETURN, QUOTE, POINT, ZERO = b'\n\r".0'
UNCLOSED = (
    "{}: line {:,} opens a quote that is not closed at the end of a cell. Close it, and double any "
    "quote inside the cell."
)


class Batch(NamedTuple):
    """Rows in UTF-8 with standard quoting, under a header that numbers the columns."""

    data: bytes
    empty_rows: list[int]
    empty_cells: int  # Never more than polars will find.
    coded: set[int]  # The columns with a leading zero, or with a point that may mark thousands.


class _Rows(NamedTuple):
    breaks: np.ndarray  # The positions of the line breaks before and after each row.
    widths: np.ndarray
    empty_cells: int
    lines: int
    coded: list[int]
    stray_quote: int | None


def read_batches(content: Content, head: Head, encoding: str) -> Generator[Batch]:
    """Yield the rows under the header. Refuse an unclosed quote or a row of the wrong length."""
    size = max(MIN_BATCH_BYTES, MIN_BYTES_PER_COLUMN * len(head.layout.header))
    header = f"{head.separator.join(map(str, range(len(head.layout.header))))}\n".encode()
    pieces, empty_rows, coded = list[memoryview](), list[int](), set[int]()
    line, height, empty_cells, rest = head.lines_above, 0, 0, b""
    for text in _read_lines(content, head, encoding):
        data = b"\n" + rest + text
        rows = _find_rows(data, head)
        if rows.stray_quote or head.has_bare_returns:
            data = _standardise(data, head.separator)
            rows = _find_rows(data, head)
        empty_rows += [height + row for row in _check_rows(data, rows, head, content.name, line)]
        # A piece may end inside a quoted cell, whose row then goes to the next.
        end = rows.breaks[-1] + 1
        pieces.append(memoryview(data)[1:end])
        rest = data[end:]
        empty_cells += rows.empty_cells * bool((rows.widths == len(head.layout.header)).all())
        coded.update(rows.coded)
        line, height = line + rows.lines - rest.count(NEWLINE), height + len(rows.widths)
        if height and sum(map(len, pieces)) >= size:
            yield Batch(b"".join([header, *pieces]), empty_rows, empty_cells, coded)
            pieces, empty_rows, coded, height, empty_cells = [], [], set(), 0, 0
    if rest:
        raise UserError(UNCLOSED.format(content.name, line + 1))
    if height:
        yield Batch(b"".join([header, *pieces]), empty_rows, empty_cells, coded)


def _read_lines(content: Content, head: Head, encoding: str) -> Iterator[bytes]:
    """Yield pieces of whole lines in valid UTF-8."""
    content.stream.seek(0)
    is_plain = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and not head.has_bare_returns
    decoded = io.TextIOWrapper(content.stream, encoding, newline="")
    stream = content.stream if is_plain else decoded
    try:
        for _ in range(head.lines_above):
            stream.readline()
        while piece := stream.read(PIECE_BYTES) + stream.readline():  # type: ignore[operator]
            content.check_size(content.stream.tell())
            data = piece.encode() if isinstance(piece, str) else piece
            if not data.isascii():
                data.decode()
            yield data if data.endswith((b"\n", b"\r")) else data + b"\n"
    finally:
        decoded.detach()


def _find_rows(data: bytes, head: Head) -> _Rows:
    """Find where the rows end, count their cells, and look for stray quotes and for codes."""
    signs = np.frombuffer(data, np.uint8)
    newlines = pack(signs == NEWLINE)

    def find(sign: int) -> Bitmap:
        return pack(signs == sign) if sign in data else np.zeros_like(newlines)

    separators, returns, quotes = find(ord(head.separator)), find(RETURN), find(QUOTE)
    unquoted = ~(mark_enclosed(quotes) if QUOTE in data else quotes)
    ends = separators | newlines | returns
    # On its outer side, a quote must have the edge of a cell or another quote.
    edges = ends | quotes
    strays = locate(quotes & ~(mark_previous(edges) & unquoted | mark_next(edges) & ~unquoted))
    starts = mark_next(separators | pack(signs <= QUOTE))  # Line breaks and spaces are below it.
    codes = starts & find(ZERO) & mark_previous(pack(signs - ZERO < 10))
    coded = locate(codes if head.points_are_decimal else codes | find(POINT))
    empty = (separators | newlines) & unquoted & mark_previous(ends)
    breaks, separators = locate(newlines & unquoted), separators & unquoted
    above = count_before(separators, breaks)
    columns = count_before(separators, coded) - above[breaks.searchsorted(coded) - 1]
    return _Rows(
        breaks,
        np.diff(above) + 1,
        int(count_before(empty, breaks[-1:])[0]),
        int(np.bitwise_count(newlines).sum()) - 1,
        np.flatnonzero(np.bincount(columns)).tolist(),
        int(strays[0]) if strays.size else None,
    )


def _standardise(data: bytes, separator: str) -> bytes:
    """Mend old Mac line breaks, spaces around quoted cells, and quotes inside unquoted cells."""
    edge, space = re.escape(separator) + r"\r\n", "" if separator == " " else " *+"
    quoted = rf'{space}("[^"]*+(?:""[^"]*+)*+"?){space}'
    pattern = rf'(?<=[{edge}])(?:{quoted}|([^{edge}"]*+"[^{edge}]*))|\r(?!\n)'

    def mend(cell: re.Match[bytes]) -> bytes:
        return cell[1] or (b'"%b"' % cell[2].replace(b'"', b'""') if cell[2] else b"\n")

    return re.sub(pattern.encode(), mend, data)


def _check_rows(data: bytes, rows: _Rows, head: Head, file: str, lines_above: int) -> list[int]:
    """Refuse a row that lacks a cell or has a value too many, and return those that are empty."""
    if rows.stray_quote:
        start = rows.breaks[rows.breaks < rows.stray_quote][-1]
        raise UserError(UNCLOSED.format(file, lines_above + data.count(NEWLINE, 0, start + 1)))
    width, empty_rows = len(head.layout.header), []
    least = width - (width - 1 in head.layout.spare)
    for row in np.flatnonzero((rows.widths < least) | (rows.widths > width)).tolist():
        start, count = rows.breaks[row] + 1, rows.widths[row]
        text = data[start : rows.breaks[row + 1]]
        filled = text.rstrip(f'{head.separator} \t\r"'.encode())
        if not filled:
            empty_rows.append(row)
        elif count < least or count - text.count(ord(head.separator), len(filled)) > width:
            raise UserError(
                f"{file}: line {lines_above + data.count(NEWLINE, 0, start):,} has {count:,} "
                f"cells, but the header has {least:,}. Correct or delete that line, put values "
                f"that contain {head.separator!r} in quotes, or set competition.read.separator."
            )
    return empty_rows
