"""Separated text. Polars parses it; the csv module reads the head, and what polars cannot."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

import polars as pl

from foldstack.errors import UserError
from foldstack.tables.layout import Layout, find_layout, is_figure
from foldstack.tables.numbers import EXACT_IN_FLOAT, NO_VALUE, largest, proven_mark
from foldstack.tables.options import ReadOptions
from foldstack.tables.sources import Content

if TYPE_CHECKING:
    from _csv import Reader

HEAD_CHARACTERS = 2**17
HEAD_LINES = 40
MAX_LINE = 2**24
CELLS_PER_BATCH = 10**6
# In order of preference: a comma or a space is the likeliest to be part of a value.
SEPARATORS = "\t;|, "
PLAIN_NUMBERS = re.compile(r"(?:(?:-?(?!0\d)\d{1,15}(?:\.\d*)?(?:[eE][-+]?\d+)?)?\n)*+", re.ASCII)


@dataclass(frozen=True)
class Head:
    """What the first lines of a file show."""

    layout: Layout
    separator: str
    decimal: str | None
    sample: list[list[str]]
    lines_above: int
    is_regular: bool  # polars splits it as the csv module does


def read_head(content: Content, options: ReadOptions, known: Collection[str]) -> Head:
    lines: list[str] = []
    size = 0
    text = io.TextIOWrapper(content.stream, options.encoding, newline="")
    with _strictly_decoded(content.name, options):
        least = HEAD_LINES + (options.header_row or 0)
        while (size < HEAD_CHARACTERS or len(lines) < least) and (line := text.readline(MAX_LINE)):
            if len(line) == MAX_LINE or (not lines and "\0" in line):
                raise UserError(
                    f"{content.name} is not a table in {options.encoding} text, Parquet or Excel "
                    "form. Save it as one of these, or set encoding (to utf-16, for example)."
                )
            lines.append(line if lines else line.removeprefix("\ufeff"))
            size += len(line)
        is_cut = bool(text.read(1))
    text.detach()
    separator = options.separator
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        separator, lines[0] = separator or hint[1], "\n"
    separator = separator or _separator(lines[(options.header_row or 1) - 1 :][:HEAD_LINES])
    reader = _reader(lines, separator)
    rows, starts = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        starts.append(reader.line_num)
    if is_cut and len(rows) > 2:
        del rows[-1], starts[-1]  # it may stop inside a quoted line break
    header = None
    if options.header_row:
        header = sum(start < options.header_row for start in starts) - 1
    layout = find_layout(rows, content.name, header, known)
    sample = [row for row in rows[layout.start :] if len(row) == len(layout.header)]
    cells = (cell for row in sample for cell in row)
    decimal = options.decimal or proven_mark(islice(cells, 5000))
    is_regular = not any(line.endswith("\r") or f'{separator} "' in line for line in lines)
    decimal = decimal or ("." if separator == "," else None)
    return Head(layout, separator, decimal, sample, starts[layout.start], is_regular)


def read_body(
    content: Content, head: Head, options: ReadOptions, kinds: Sequence[str | None]
) -> pl.DataFrame:
    """Every row: plain numbers as Float64, the rest as text. `kinds` are the known types."""
    data = content.whole()
    with _strictly_decoded(content.name, options):
        if codecs.lookup(options.encoding).name not in ("utf-8", "utf-8-sig"):
            data = data.read_bytes() if isinstance(data, Path) else data
            data = data.decode(options.encoding).encode()
        if head.is_regular and head.sample:
            frame = _parse(data, head, kinds)
            if frame is not None and _is_rectangular(frame, data, head):
                return _with_codes_as_text(frame, data, head, kinds)
        return _walk(data, head, content.name)


@contextmanager
def _strictly_decoded(file: str, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UserError(
            f"{file} is not {options.encoding} text. Set encoding to the one it was saved in: "
            "often gb18030 on Chinese Windows, cp1252 on Western Windows, or utf-16."
        ) from None


def _stream(data: Path | bytes) -> IO[bytes]:
    return data.open("rb") if isinstance(data, Path) else io.BytesIO(data)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    # Between single spaces, a second space is an empty cell.
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _separator(lines: Sequence[str]) -> str:
    """The sign that splits the most lines into the same number of cells."""
    best, most = ",", 0.0
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows = [row for row in _reader(lines, separator) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        if separator == " ":
            # Words have spaces too, so figures must stand alone, and no other sign may do well.
            has_figures = any(is_figure(cell) and "," not in cell for row in rows for cell in row)
            if not (has_figures or len(rows) == 1) or (most >= 0.5 and share < 1) or share <= 0.5:
                continue
        elif share < 0.5 and len(rows[0] if rows else []) < 2 and separator != ",":
            continue
        if share > most:
            best, most = separator, share
    return best


def _scan(data: Path | bytes, head: Head, numeric: dict[str, str | None]) -> pl.LazyFrame:
    """`numeric` maps the columns to parse as numbers to their word for a missing value."""
    places = map(str, range(len(head.layout.header)))
    return pl.scan_csv(
        data,
        has_header=False,
        separator=head.separator,
        skip_lines=head.lines_above,
        schema={place: pl.Float64 if place in numeric else pl.String for place in places},
        null_values={place: word for place, word in numeric.items() if word} or None,
        glob=False,
    )


def _parse(data: Path | bytes, head: Head, kinds: Sequence[str | None]) -> pl.DataFrame | None:
    """Parse strictly what the sample shows to be numbers; take as text what then fails.

    Whole numbers go through Float64 too, so that a late `1.5` or `1e+05` costs no second pass.
    """
    numeric: dict[str, str | None] = {}
    if head.decimal == "." or (head.decimal is None and head.separator != ";"):
        for place, cells in enumerate(zip(*head.sample, strict=True)):
            values = set(cells) - {""}
            # The first column keeps its markers, so that a row of them is not taken for blank.
            word = min(values.intersection(NO_VALUE), default=None) if place else None
            values.discard(word)
            is_expected = kinds[place] in ("integer", "number") or (values and not kinds[place])
            if is_expected and PLAIN_NUMBERS.fullmatch("\n".join([*values, ""])):
                numeric[str(place)] = word
    for attempt in range(4):
        try:
            return _scan(data, head, numeric).collect()
        except pl.exceptions.PolarsError as error:
            failed = re.search(r"as dtype `f64` at column '(\d+)'", str(error))
            if not failed:
                break
            numeric.pop(failed[1], None)
            if attempt == 2:
                numeric.clear()
    return None


def _pieces(data: Path | bytes, head: Head) -> Iterator[pl.Series]:
    """The rows as a few long strings, which polars searches far faster than Python does."""
    with _stream(data) as stream:
        for _ in range(head.lines_above):
            stream.readline()
        while piece := stream.read(2**20):
            yield pl.Series([piece + stream.readline()]).cast(pl.String)


def _is_rectangular(frame: pl.DataFrame, data: Path | bytes, head: Head) -> bool:
    """Whether no row is short. Polars pads short rows in silence, so count the separators."""
    if frame.width == 1 or not frame[:, -1].has_nulls():
        return True

    def count(texts: Iterable[pl.Series], pattern: str) -> int:
        return sum(int(text.str.count_matches(pattern).sum()) for text in texts)

    separator = _escaped(head.separator)
    quoted = count((column for column in frame if column.dtype == pl.String), separator)
    lacking = (frame.width - 1) * frame.height + quoted - count(_pieces(data, head), separator)
    blank_line = f"(?m)^[ \r&&[^{separator}]]*\n"
    return not lacking or lacking == (frame.width - 1) * count(_pieces(data, head), blank_line)


def _escaped(sign: str) -> str:
    return f"\\x{ord(sign):02x}"


def _with_codes_as_text(
    frame: pl.DataFrame, data: Path | bytes, head: Head, kinds: Sequence[str | None]
) -> pl.DataFrame:
    """Read again the columns where a number, past the sample, lost digits or leading zeros."""
    numbers = [column for column in frame if column.dtype == pl.Float64]
    again = [column.name for column in numbers if largest(column) >= EXACT_IN_FLOAT]
    unknown = [column.name for column in numbers if kinds[int(column.name)] is None]
    edge = f'[{_escaped(head.separator)}\r\n"]'
    code = f"(?:{edge}|^) ?0[0-9]+(?:{edge}|$)"
    if unknown and any(piece.str.contains(code)[0] for piece in _pieces(data, head)):
        padded = pl.col(unknown).str.contains("^ *0[0-9]+$").any()
        again += [c.name for c in _scan(data, head, {}).select(padded).collect() if c[0]]
    if not again:
        return frame
    return frame.with_columns(_scan(data, head, {}).select(*dict.fromkeys(again)).collect())


def _walk(data: Path | bytes, head: Head, file: str) -> pl.DataFrame:
    """Read row by row, as text. Slow, but it takes stray quotes and names a ragged line."""
    width = len(head.layout.header)
    least = width - (width - 1 in head.layout.spare)
    schema = {str(place): pl.String for place in range(width)}

    def checked(reader: "Reader") -> Iterator[list[str | None]]:
        line = head.lines_above + 1
        try:
            for row in reader:
                if "".join(row).strip():
                    if len(row) < least or "".join(row[width:]).strip():
                        raise UserError(
                            f"{file}: line {line:,} has {len(row):,} cells, but the header "
                            f"has {least:,}. Correct or delete that line, put values that contain "
                            f"{head.separator!r} in quotes, or set competition.read.separator."
                        )
                    yield [cell or None for cell in (*row, "")[:width]]
                line = head.lines_above + reader.line_num + 1
        except csv.Error:
            raise UserError(
                f"{file}: line {line:,} opens a quote that is not closed at the end of a "
                "cell. Close it, and double any quote inside the cell."
            ) from None

    batches = [pl.DataFrame(schema=schema)]
    with io.TextIOWrapper(_stream(data), "utf-8", newline="") as text:
        rows = checked(_reader(islice(text, head.lines_above, None), head.separator, strict=True))
        while batch := list(islice(rows, CELLS_PER_BATCH // width)):
            batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches)
