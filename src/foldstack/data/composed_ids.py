"""Sample ids that join several of the test file's columns, as `1_1_2012-11-02` does."""

from dataclasses import replace
from itertools import islice, product

import polars as pl

from foldstack.data.files import RawFile
from foldstack.data.submission_format import SubmissionFormat, compose_ids
from foldstack.errors import UserError

SEPARATORS = (" X ", " x ", "__", "_", "|", "-", " ", "/", ":")
MAX_PARTS = 6
MAX_TRIALS = 24


def find_composed_id(layout: SubmissionFormat, sample: RawFile, test: RawFile) -> SubmissionFormat:
    """Return the layout with the columns that make up the sample's id, if no one column is it.

    Failing that, rows are matched by position, which is refused if a part of the id belies it.
    """
    if list(layout.ids.values()) != [None]:
        return layout
    ids = sample.read_as_text().select(layout.ids).to_series()
    if ids.has_nulls() or not any(s in "".join(ids.head(1)) for s in SEPARATORS):
        return layout
    rows = test.read_as_text().read()
    if rows.height != len(ids):
        return layout
    columns, misplaced = [column.sort() for column in rows if column.dtype == pl.String], None
    for separator in SEPARATORS:
        # The last part may hold the separator, as a date does.
        for count in range(2, min(ids[0].count(separator) + 1, MAX_PARTS) + 1):
            parts = ids.str.splitn(separator, count).struct.unnest()
            sources = [
                [c.name for c in columns if c.equals(part)] for part in map(pl.Series.sort, parts)
            ]
            if names := _choose_columns(ids, rows, sources, separator):
                return replace(layout, id_parts=names, id_separator=separator)
            for part, found in zip(parts, sources, strict=True):
                if found and not any(part.equals(rows[name]) for name in found):
                    misplaced = found[0]
    if misplaced:
        raise UserError(
            f"The {ids.name} of {sample.name}, such as {ids[0]}, holds the {misplaced} of "
            f"{test.name} in another order, and no columns make up the whole id. Add {ids.name} to "
            f"{test.name}, or put the two files' rows in the same order."
        )
    return layout


def _choose_columns(
    ids: pl.Series, rows: pl.DataFrame, sources: list[list[str]], separator: str
) -> tuple[str, ...]:
    """Choose a source for each part. If several ways fit, prefer the one in the sample's order."""
    ways = islice((way for way in product(*sources) if len(set(way)) == len(way)), MAX_TRIALS)
    composed = {way: compose_ids(rows, way, separator) for way in ways}
    fitting = [way for way, theirs in composed.items() if theirs.sort().equals(ids.sort())]
    return max(fitting, key=lambda way: composed[way].equals(ids), default=())
