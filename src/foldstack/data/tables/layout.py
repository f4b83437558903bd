"""Where the table is among a file's first rows: under titles, and under how many header rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from foldstack.data.tables.names import check_width, normalise_name
from foldstack.data.tables.numbers import NO_NUMBER
from foldstack.errors import UserError, format_names

Row = Sequence[str]

ROWS_COMPARED = 30
FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?-?[.,]?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?[%)]?")
PLACEHOLDER = re.compile(r"[A-Za-z]{1,8}[ _]?\d+")


@dataclass(frozen=True)
class Layout:
    """A `header` as long as a data row, and the index at which the data rows `start`."""

    header: list[str]
    start: int
    spare: list[int]  # columns with no name and, so far, no value
    extra_headers: int

    @property
    def kept(self) -> list[str]:
        spare = set(self.spare)
        return [name for place, name in enumerate(self.header) if place not in spare]


def find_layout(
    rows: Sequence[Row], file: str, header: int | None, known: Collection[str]
) -> Layout:
    """Lay out stripped rows. `header` is an index, if the user gave one; `known` names help."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise UserError(f"{file} is empty. Save or download it again.")
    check_width(max(len(row) for row in rows), file)
    if header is not None and header not in filled:
        raise UserError(f"competition.read.header_row names an empty row of {file}. Correct it.")
    top = filled.index(header) if header is not None else _count_titles([rows[i] for i in filled])
    first, *below = (rows[index] for index in filled[top : top + ROWS_COMPARED])
    names = first
    is_double = bool(below) and _is_heading(below[0], below[1:])
    if is_double:
        if header is None and _has_better_names(below[0], first, known):
            names = below[0]
        top += 1
    elif header is None and _is_data(first, below) and not _count_known(first, known):
        raise UserError(
            f"{file} starts with values ({format_names(first)}), not column names. Add a header "
            f"row, or set competition.read.header_row={filled[top] + 1} if these are the names."
        )
    body = [rows[index] for index in filled[top + 1 :]]
    names = list(names)
    # A separator may end every line but the header, or the header alone.
    if body and all(len(row) == len(names) + 1 and not row[-1] for row in body):
        names.append("")
    while body and not names[-1] and all(len(row) < len(names) for row in body):
        names.pop()
    spare = [
        place
        for place, name in enumerate(names)
        if not name and (body or place) and not any(any(row[place : place + 1]) for row in body)
    ]
    return Layout(_number_copies(names, body), filled[top] + 1, spare, int(is_double))


def _number_copies(names: list[str], body: Sequence[Row]) -> list[str]:
    """Number a column that repeats another's name and values: n2.1 beside n2, as pandas does."""
    numbered, earlier = [], dict[str, list[int]]()
    for place, name in enumerate(names):
        places = earlier.setdefault(name, [])
        pairs = [(row[places[0]], row[place]) for row in body if len(row) > place] if places else []
        is_copy = name and any(map(all, pairs)) and all(first == copy for first, copy in pairs)
        numbered.append(f"{name}.{len(places)}" if is_copy else name)
        places.append(place)
    return numbered


def is_figure(cell: str) -> bool:
    """Return whether a cell looks like a number or a date, as names seldom do."""
    return FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_figure(cell)


def _count_titles(rows: Sequence[Row]) -> int:
    """Count the first rows that are titles or export notes, being far emptier than the table."""
    counts = [sum(map(bool, row)) for row in rows[:ROWS_COMPARED]]
    widest = max(counts)
    usual = Counter(len(row) for row in rows).most_common(1)[0][0]
    for index, (row, count) in enumerate(zip(rows, counts, strict=False)):
        is_index_and_one_name = widest == len(row) == 2 and not row[0]
        if count * 2 > widest or is_index_and_one_name or (len(row) == usual == count):
            # Only a row of names can follow a title. Otherwise these rows are ragged.
            is_named = sum(map(_is_word, row)) * 2 > count
            return index if is_named or max(counts[:index], default=1) == 1 < len(row) - 1 else 0
    return 0


def _find_figure_columns(rows: Sequence[Row], width: int) -> list[int]:
    columns = zip(*(row for row in rows if len(row) >= width), strict=False)
    return [
        place
        for place, cells in zip(range(width), columns, strict=False)
        if any(map(is_figure, cells)) and not any(map(_is_word, cells))
    ]


def _is_heading(row: Row, below: Sequence[Row]) -> bool:
    """Return whether a row has words, such as names or units, above the columns of figures."""
    if sum(map(is_figure, row)) * 2 > len(row):
        return False
    cells = [row[place] for place in _find_figure_columns(below, len(row))]
    words = [cell for cell in cells if _is_word(cell)]
    filled = {(place, cell) for place, cell in enumerate(row) if cell.lower() not in NO_NUMBER}
    recurs = any(not filled.isdisjoint(enumerate(other)) for other in below)
    if not words or recurs or any(map(is_figure, cells)):
        return False
    # "unknown" among a record's other values is an odd data row instead.
    return len(set(words)) > 1 or len(words) == len(filled) < len(row)


def _count_known(row: Row, known: Collection[str]) -> int:
    return len(set(map(normalise_name, row)).intersection(map(normalise_name, known)))


def _has_better_names(second: Row, first: Row, known: Collection[str]) -> bool:
    """Return whether the lower header row has the names, and the upper only groups or codes."""

    def rate(row: Row) -> tuple[int, bool, bool]:
        codes = sum(PLACEHOLDER.fullmatch(cell) is not None for cell in row)
        complete = all(row[1:]) and len(set(row)) == len(row)
        return _count_known(row, known), complete, codes * 2 <= len(row)

    return rate(second) > rate(first)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Return whether a would-be header has figures wherever the rows below it do."""
    if not any(map(is_figure, row)):
        return False
    cells = [row[place] for place in _find_figure_columns(below, len(row)) if row[place]]
    if not cells or any(map(_is_word, cells)):
        return False
    # Positions, classes, years and wavelengths serve as names, and they rise.
    try:
        steps = [float(after) - float(before) for before, after in pairwise(cells)]
    except ValueError:
        return len(cells) < 3 or cells != sorted(set(cells))
    return not (set(steps) <= {1} or (len(steps) > 1 and min(steps) > 0))
