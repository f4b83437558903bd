"""From frames of features to the float32 matrix, through a layout learned from training rows."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice

import numpy as np
import polars as pl

from foldstack.cache.store import Artifacts
from foldstack.core.matrix import Column, Matrix, stored_columns
from foldstack.data.tables.names import fold_name
from foldstack.errors import UserError, listed

EXACT_IN_FLOAT32 = 2**24
MICROSECONDS_PER_DAY = 86_400e6
COLUMNS_PER_COPY, ROWS_PER_COPY = 32, 4096


def as_number(values: pl.Series) -> pl.Series:
    """Dates as days, and what is not finite as null."""
    if values.dtype.is_temporal():
        return values.cast(pl.Datetime("us")).cast(pl.Int64) / MICROSECONDS_PER_DAY
    if not values.dtype.is_float():
        return values.cast(pl.Float64, strict=False)
    return values if math.isfinite(values.sum()) else values.set(~values.is_finite(), None)


def is_constant(values: pl.Series) -> bool:
    """Missing counts as a value."""
    missing = values.null_count()
    return missing == len(values) or (missing == 0 and values.min() == values.max())


def learn_layout(features: Iterable[tuple[str, pl.Series]]) -> Artifacts:
    """`features` are each a source and its named values. Constant ones are left out.

    Columns are sorted by name, since their order breaks ties between splits, and the order of a
    file's columns must not change a prediction.
    """
    columns, vocabularies = [], [pl.DataFrame(schema={"column": pl.String, "level": pl.String})]
    for source, values in features:
        name, is_text = values.name, values.dtype == pl.String
        numbers = values if is_text else as_number(values)
        if is_constant(numbers):
            continue
        if is_text:
            levels = _by_frequency(values)
            vocabularies.append(pl.DataFrame({"column": name, "level": levels}))
            columns.append(Column(name, source, len(levels)))
        else:
            least, most = numbers.to_frame("x").select(a=pl.min("x"), b=pl.max("x")).row(0)
            # Times and long codes lie close together far from zero, where float32 is too coarse.
            far = values.dtype.is_temporal() or (least > EXACT_IN_FLOAT32 and most < 2 * least)
            columns.append(Column(name, source, offset=float(least) if far else 0.0))
    columns.sort(key=lambda column: (fold_name(column.name), column.name))
    return {"columns": [asdict(c) for c in columns], "levels": pl.concat(vocabularies)}


def _by_frequency(values: pl.Series) -> pl.Series:
    """Ties go by hash: in alphabetical order, an id's code would tell its place in the file."""
    counts = values.drop_nulls().alias("level").value_counts(name="count")
    return counts.sort("count", pl.col("level").hash(), "level", descending=True)["level"]


def encode(features: Iterable[pl.Series], layout: Artifacts, rows: int) -> Matrix:
    """`features` come in any order, and only a few are held at a time."""
    columns = stored_columns(layout)
    unfilled = {column.name: place for place, column in enumerate(columns)}
    vocabulary = layout["levels"].partition_by("column", as_dict=True)

    def encoded(values: pl.Series, column: Column) -> pl.Series:
        if not column.levels:
            numbers = as_number(values)
            numbers = numbers - column.offset if column.offset else numbers
            return as_number(numbers.cast(pl.Float32, strict=False))
        levels = vocabulary[column.name,]["level"]
        codes = values.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical()
        return codes.cast(pl.Float32).fill_null(column.levels).set(values.is_null(), None)

    matrix = np.empty((rows, len(columns)), dtype=np.float32)
    by_column = np.empty((min(COLUMNS_PER_COPY, len(columns)), rows), dtype=np.float32)
    wanted = (values for values in features if values.name in unfilled)
    while some := list(islice(wanted, COLUMNS_PER_COPY)):
        places = [unfilled.pop(values.name) for values in some]
        for index, (values, place) in enumerate(zip(some, places, strict=True)):
            by_column[index] = encoded(values, columns[place]).to_numpy()
        for start in range(0, rows, ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            matrix[chunk, places] = by_column[: len(some), chunk].T
    if gone := [columns[place] for place in unfilled.values()]:
        raise UserError(
            f"The block {gone[0].source} no longer gives {listed(column.name for column in gone)}, "
            "which the models were trained on. A block must give the same columns for any rows; "
            "if its code has changed, restore it or train again."
        )
    return Matrix(matrix, columns)
