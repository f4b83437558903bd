"""What the first lines of separated text show: separator, header and decimal mark."""

import csv
import io
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from foldstack.data.tables.layout import Layout, find_layout, is_figure
from foldstack.data.tables.numbers import find_decimal_mark
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Content
from foldstack.errors import UserError

if TYPE_CHECKING:
    from _csv import Reader

HEAD_CHARACTERS = 2**17
HEAD_LINES = 40
MAX_LINE = 2**24
# In order of preference: a comma or a space is the likeliest to be part of a value.
SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class Head:
    layout: Layout
    separator: str
    decimal: str | None
    sample: list[list[str]]
    lines_above: int
    has_bare_returns: bool  # Lines end as they did on old Macs.

    @property
    def points_are_decimal(self) -> bool:
        """Whether `1.234` can be taken at face value. Semicolons suggest that it cannot."""
        return self.decimal == "." or (self.decimal is None and self.separator != ";")


def read_head(content: Content, options: ReadOptions, known: Collection[str]) -> Head:
    lines: list[str] = []
    size = 0
    text = io.TextIOWrapper(content.stream, options.encoding, newline="")
    with explain_decoding_errors(content.name, options):
        wanted = HEAD_LINES + (options.header_row or 0)
        while (size < HEAD_CHARACTERS or len(lines) < wanted) and (line := text.readline(MAX_LINE)):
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
    separator = separator or _find_separator(lines[(options.header_row or 1) - 1 :][:HEAD_LINES])
    reader = _make_csv_reader(lines, separator)
    rows, starts = [], [0]
    for row in reader:
        rows.append([cell.strip() for cell in row])
        starts.append(reader.line_num)
    if is_cut and len(rows) > 2:
        del rows[-1], starts[-1]  # it may stop inside a quoted line break
    header = bisect_left(starts, options.header_row) - 1 if options.header_row else None
    layout = find_layout(rows, content.name, header, known)
    sample = [row for row in rows[layout.start :] if len(row) == len(layout.header)]
    cells = (cell for row in sample for cell in row)
    decimal = options.decimal or find_decimal_mark(islice(cells, 5000))
    has_bare_returns = any(line.endswith("\r") for line in lines)
    decimal = decimal or ("." if separator == "," else None)
    return Head(layout, separator, decimal, sample, starts[layout.start], has_bare_returns)


@contextmanager
def explain_decoding_errors(file: str, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UserError(
            f"{file} is not {options.encoding} text. Set encoding to the one it was saved in: "
            "often gb18030 on Chinese Windows, cp1252 on Western Windows, or utf-16."
        ) from None


def _make_csv_reader(lines: Iterable[str], separator: str) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    # Between single spaces, a second space is an empty cell.
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _find_separator(lines: Sequence[str]) -> str:
    """Find the sign that splits the most lines into the same number of cells."""
    best, score = ",", 0.0
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows = [row for row in _make_csv_reader(lines, separator) if "".join(row).strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        width, count = widths.most_common(1)[0]
        share = count / len(rows)
        if separator == " ":
            # Words have spaces too, so figures must stand alone, and no other sign may do well.
            has_figures = any(is_figure(cell) and "," not in cell for row in rows for cell in row)
            if not (has_figures or len(rows) == 1) or (score >= 0.5 and share < 1) or share <= 0.5:
                continue
        elif share < 0.5 and len(rows[0]) < 2 and separator != ",":
            continue
        # A sign inside every value splits the rows evenly too, but not the header above them.
        elif len(rows[0]) == width and all(len(row) > 1 for row in rows[:2]):
            share += 0.5
        if share > score:
            best, score = separator, share
    return best
