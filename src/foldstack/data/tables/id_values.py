"""Typed copies of the ids that say something about their row.

An id is text, to be written back as it came, and is no feature. But an id that is a date, or is one
part of (store, week), may be all that a model has to go on.
"""

from collections.abc import Sequence

import polars as pl

from foldstack.core.schema import Schema
from foldstack.data.tables.dates import match_dates
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import type_frame
from foldstack.errors import UserError

SAMPLE_ROWS = 100


def name_id_copy(id_name: str) -> str:
    return f"{id_name} (value)"


def add_id_values(
    frame: pl.DataFrame,
    schema: Schema,
    file: str,
    options: ReadOptions,
    like: Schema | None,
    ids: Sequence[str],
    compound: bool,
) -> tuple[pl.DataFrame, Schema]:
    """Add a typed copy of each column of a `compound` id, or of a date, following any `like`."""
    for name in ids:
        copy = frame[name].alias(name_id_copy(name))
        if not (copy.name in like if like else compound or _may_be_dates(copy)):
            continue
        types = {c: t for c, t in options.types.items() if c == copy.name}
        try:
            typed, entries = type_frame(copy.to_frame(), file, options.replace(types=types), like)
        except UserError:
            if like or compound:
                raise
            continue  # Codes such as 12-07 only look like dates.
        if like or compound or entries[copy.name]["type"] == "date":
            frame, schema = frame.hstack(typed), schema | entries
    return frame, schema


def _may_be_dates(text: pl.Series) -> bool:
    return match_dates(text.head(SAMPLE_ROWS)).all()
