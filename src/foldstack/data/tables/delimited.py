"""The rows of separated text. Polars parses them, and the csv module what polars cannot."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from foldstack.data.tables.dialect import Head, explain_decoding_errors, make_csv_reader
from foldstack.data.tables.numbers import EXACT_IN_FLOAT, NO_VALUE, find_max_abs
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Content
from foldstack.data.tables.survey import ZERO_LED, Survey
from foldstack.errors import UserError

CELLS_PER_BATCH = 10**6
# After this many failures all columns are read as text, since each try may be a full pass.
MAX_WIDENINGS = 2
PLAIN_NUMBERS = r"(?:(?:-?(?!0\d)\d{{1,15}}(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?)?\n)*+"


@dataclass(frozen=True)
class _Plain:
    """A column that polars can parse as numbers, and its one word for a missing value."""

    dtype: type[pl.DataType]
    missing: str | None


def read_body(
    content: Content, head: Head, options: ReadOptions, kinds: Sequence[str | None]
) -> pl.DataFrame:
    """Read every row, plain numbers as numbers and the rest as text. `kinds` are known types."""
    data = content.whole()
    with explain_decoding_errors(content.name, options):
        if codecs.lookup(options.encoding).name not in ("utf-8", "utf-8-sig"):
            data = data.read_bytes() if isinstance(data, Path) else data
            data = data.decode(options.encoding).encode()
        survey = Survey(data, head)
        if head.is_regular and head.sample:
            plain = _find_plain_columns(head, kinds)
            with ThreadPoolExecutor(1) as pool:
                if pl.thread_pool_size() > 1 and any(not kinds[int(place)] for place in plain):
                    # It will be asked for, and would otherwise leave all cores but one idle.
                    pool.submit(survey.has_cell, ZERO_LED)
                frame = _parse(data, head, plain)
            if frame is not None and _is_rectangular(frame, survey):
                return _reread_doubtful(frame, survey, kinds)
        return _read_row_by_row(survey, content.name)


def _find_plain_columns(head: Head, kinds: Sequence[str | None]) -> dict[str, _Plain]:
    """Find the columns whose sample is plain numbers, by position."""
    if head.decimal == head.separator:
        return {}
    is_plain = re.compile(PLAIN_NUMBERS.format(mark=head.decimal or "."), re.ASCII).fullmatch
    columns = {}
    for place, cells in enumerate(zip(*head.sample, strict=True)):
        values = set(cells) - {""}
        # The first column keeps its words, so that a row of them is not taken for a blank one.
        word = min(values.intersection(NO_VALUE), default=None) if place else None
        values.discard(word)
        is_expected = kinds[place] in ("integer", "number") or (values and not kinds[place])
        lines = "\n".join([*values, ""])
        if is_expected and is_plain(lines):
            is_whole = kinds[place] != "number" and not re.search("[.,eE]", lines)
            columns[str(place)] = _Plain(pl.Int64 if is_whole else pl.Float64, word)
    return columns


def _scan(data: Path | bytes, head: Head, plain: dict[str, _Plain]) -> pl.LazyFrame:
    places = map(str, range(len(head.layout.header)))
    return pl.scan_csv(
        data,
        has_header=False,
        separator=head.separator,
        skip_lines=head.lines_above,
        schema={place: plain[place].dtype if place in plain else pl.String for place in places},
        null_values={place: c.missing for place, c in plain.items() if c.missing} or None,
        decimal_comma=bool(plain) and head.decimal == ",",
        glob=False,
    )


def _parse(data: Path | bytes, head: Head, plain: dict[str, _Plain]) -> pl.DataFrame | None:
    """Parse the `plain` columns strictly as numbers, widening what fails."""
    widenings = 0
    while True:
        try:
            return _scan(data, head, plain).collect()
        except pl.exceptions.PolarsError as error:
            failed = re.search(r"as dtype `([if])64` at column '(\d+)'", str(error))
            if not failed or failed[2] not in plain:
                return None
            widenings += 1
            if widenings > MAX_WIDENINGS:
                plain = {}
            elif failed[1] == "i" and re.match(r"could not parse `[-+.,\deE]*\d`", str(error)):
                # Where one column has a late 1.5 or 1e+05, others tend to. Floats take them all.
                plain = {place: _Plain(pl.Float64, c.missing) for place, c in plain.items()}
            else:
                del plain[failed[2]]


def _is_rectangular(frame: pl.DataFrame, survey: Survey) -> bool:
    """Return whether no row is lost or short. Polars pads short rows, so count separators."""
    if frame.height < len(survey.head.sample):
        return False  # polars takes a file that starts with `x^` for a compressed one
    if frame.width == 1 or not frame[:, -1].has_nulls():
        return True
    texts = (column for column in frame if column.dtype == pl.String)
    quoted = sum(int(t.str.count_matches(survey.head.separator, literal=True).sum()) for t in texts)
    lacking = (frame.width - 1) * frame.height + quoted - survey.separators()
    return not lacking or lacking == (frame.width - 1) * survey.blank_lines()


def _reread_doubtful(
    frame: pl.DataFrame, survey: Survey, kinds: Sequence[str | None]
) -> pl.DataFrame:
    """Read again the columns in which a number may have lost something on the way.

    That is digits beyond a float's, the zeros of a code, or a point that marks thousands.
    """
    data, head = survey.data, survey.head
    numbers = [column for column in frame if column.dtype != pl.String]
    floats = (column for column in numbers if column.dtype == pl.Float64)
    again = [column.name for column in floats if find_max_abs(column) >= EXACT_IN_FLOAT]
    suspects = {ZERO_LED: [column.name for column in numbers if not kinds[int(column.name)]]}
    if not head.points_are_decimal:
        suspects[r"-?[1-9][0-9]{0,2}\.[0-9]{3}"] = [column.name for column in numbers]
    for value, names in suspects.items():
        if names and survey.has_cell(value):
            matches = _scan(data, head, {}).select(pl.col(names).str.contains(f"^ *{value}$").any())
            again += [column.name for column in matches.collect() if column[0]]
    if not again:
        return frame
    return frame.with_columns(_scan(data, head, {}).select(*dict.fromkeys(again)).collect())


def _read_row_by_row(survey: Survey, file: str) -> pl.DataFrame:
    """Read row by row, as text. This is slow, but it takes stray quotes and names a ragged line."""
    width = len(survey.head.layout.header)
    schema = {str(place): pl.String for place in range(width)}
    batches = [pl.DataFrame(schema=schema)]
    with io.TextIOWrapper(survey.stream(), "utf-8", newline="") as text:
        rows = _split_rows(text, survey.head, file)
        while batch := list(islice(rows, CELLS_PER_BATCH // width)):
            batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches)


def _split_rows(lines: Iterator[str], head: Head, file: str) -> Iterator[list[str | None]]:
    width = len(head.layout.header)
    min_width = width - (width - 1 in head.layout.spare)
    reader = make_csv_reader(islice(lines, head.lines_above, None), head.separator, strict=True)
    line = head.lines_above + 1
    try:
        for row in reader:
            if "".join(row).strip():
                if len(row) < min_width or "".join(row[width:]).strip():
                    raise UserError(
                        f"{file}: line {line:,} has {len(row):,} cells, but the header has "
                        f"{min_width:,}. Correct or delete that line, put values that contain "
                        f"{head.separator!r} in quotes, or set competition.read.separator."
                    )
                yield [cell or None for cell in (*row, "")[:width]]
            line = head.lines_above + reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{file}: line {line:,} opens a quote that is not closed at the end of a "
            "cell. Close it, and double any quote inside the cell."
        ) from None
