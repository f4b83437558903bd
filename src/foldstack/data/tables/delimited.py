"""The cells of separated text, which polars parses a batch of rows at a time."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl

from foldstack.cache.spill import spill
from foldstack.data.tables.batches import Batch, read_batches
from foldstack.data.tables.dialect import Head, explain_decoding_errors
from foldstack.data.tables.numbers import EXACT_IN_FLOAT, NO_VALUE, find_max_abs
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.sources import Content

PLAIN_NUMBERS = r"(?:-?(?!0\d)\d{{1,15}}(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?\n)*+"

Types = dict[str, pl.DataType]


def read_body(
    content: Content, head: Head, options: ReadOptions, kinds: Sequence[str | None]
) -> pl.DataFrame:
    """Read every row, plain numbers as numbers and the rest as text. `kinds` are known types.

    No value fails the parse: what is not a number gives null. If that leaves more nulls than empty
    cells, the columns that have nulls are cast from their text, which loses nothing.
    """
    numbers, doubtful = _find_plain_columns(head, kinds), set[str]()
    may_be_codes = {p for p, kind in enumerate(kinds) if not (kind and head.points_are_decimal)}
    frames = []
    with explain_decoding_errors(content.name, options):
        for batch in _read_ahead(content, head, options):
            for place in batch.coded & may_be_codes:
                numbers.pop(str(place), None)
            sure = {name: dtype for name, dtype in numbers.items() if name not in doubtful}
            frame = _parse(batch, head, sure)
            nulls = frame.null_count().row(0, named=True)
            if sum(nulls.values()) > batch.empty_cells and (found := [n for n in sure if nulls[n]]):
                doubtful.update(found)
                frame = frame.with_columns(_parse(batch, head, {}).select(found))
            for name in doubtful & numbers.keys():
                frame.replace_column(int(name), _cast(frame[name], numbers[name], head.decimal))
                if frame[name].dtype == pl.String:
                    del numbers[name]
            frames.append(spill(frame))
        if not frames:
            return pl.DataFrame(schema={str(place): pl.String for place in range(len(kinds))})
        frame = pl.concat(frames, how="vertical_relaxed") if len(frames) > 1 else frames[0]
        # These lost their spelling before they turned out to be text, or have too many digits.
        lost = [c.name for c in frames[0] if c.dtype != pl.String and not _is_exact(frame[c.name])]
        if not lost:
            return frame
        texts = (spill(_parse(b, head, {})[lost]) for b in _read_ahead(content, head, options))
        return frame.with_columns(pl.concat(texts))


def _find_plain_columns(head: Head, kinds: Sequence[str | None]) -> Types:
    """Find the columns whose sample is plain numbers, by position."""
    is_plain = re.compile(PLAIN_NUMBERS.format(mark=head.decimal or "."), re.ASCII).fullmatch
    numbers: Types = {}
    for place, cells in enumerate(zip(*head.sample, strict=True)):
        lines = "\n".join([*set(cells).difference(NO_VALUE), ""])
        is_expected = kinds[place] in ("integer", "number") or (lines and not kinds[place])
        if is_expected and is_plain(lines) and head.decimal != head.separator:
            is_whole = kinds[place] != "number" and not re.search("[.,eE]", lines)
            numbers[str(place)] = pl.Int64() if is_whole else pl.Float64()
    return numbers


def _read_ahead(content: Content, head: Head, options: ReadOptions) -> Iterator[Batch]:
    """Read and check the next batch while the caller parses this one."""
    batches = read_batches(content, head, options.encoding)
    with closing(batches), ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while batch := coming.result():
            coming = pool.submit(next, batches, None)
            yield batch


def _parse(batch: Batch, head: Head, numbers: Types) -> pl.DataFrame:
    """Parse a batch. Its rows were checked, so any cell too many or too few is empty."""
    frame = pl.read_csv(
        batch.data,
        separator=head.separator,
        schema={n: numbers.get(n, pl.String) for n in map(str, range(len(head.layout.header)))},
        decimal_comma=bool(numbers) and head.decimal == ",",
        ignore_errors=True,
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    return frame.remove(pl.row_index().is_in(batch.empty_rows)) if batch.empty_rows else frame


def _cast(text: pl.Series, dtype: pl.DataType, decimal: str | None) -> pl.Series:
    """Cast text to numbers, or leave it if that would lose a value."""
    digits = text.str.replace(",", ".", literal=True) if decimal == "," else text
    # The first column keeps its words, so that a row of them is not taken for a blank one.
    missing = [""] if text.name == "0" else NO_VALUE
    for attempt in (dtype, pl.Float64()):
        values = digits.cast(attempt, strict=False)
        is_whole = values.null_count() == text.null_count()
        if is_whole or text.filter(values.is_null()).is_in(missing).all():
            return values
    return text


def _is_exact(column: pl.Series) -> bool:
    if column.dtype == pl.Float64:
        return find_max_abs(column) < EXACT_IN_FLOAT
    return column.dtype == pl.Int64
