"""Encoding features as a float32 matrix, by a layout that is learned from the training rows."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np
import polars as pl

from foldstack.cache.store import Artifacts
from foldstack.core.matrix import Column, Matrix, load_columns
from foldstack.data.tables.names import normalise_name
from foldstack.errors import UserError, format_names

EXACT_IN_FLOAT32 = 2**24
MICROSECONDS_PER_DAY = 86_400e6
COLUMNS_PER_COPY, ROWS_PER_COPY = 32, 4096


def as_number(values: pl.Series) -> pl.Series:
    """Convert values to numbers, with dates as days and what is not finite as null."""
    if values.dtype.is_temporal():
        return values.cast(pl.Datetime("us")).cast(pl.Int64) / MICROSECONDS_PER_DAY
    if not values.dtype.is_float():
        return values.cast(pl.Float64, strict=False)
    return values if math.isfinite(values.sum()) else values.set(~values.is_finite(), None)


def is_constant(values: pl.Series) -> bool:
    """Return whether all rows are the same, counting missing as a value."""
    missing = values.null_count()
    return missing == len(values) or (missing == 0 and values.min() == values.max())


@dataclass(frozen=True)
class Layout:
    """The matrix's columns, and the levels of each category in the order of their codes."""

    artifacts: Artifacts

    @property
    def columns(self) -> tuple[Column, ...]:
        return load_columns(self.artifacts)

    @classmethod
    def fit(cls, features: Iterable[tuple[str, pl.Series]]) -> "Layout":
        """Learn the layout from pairs of a source and a feature, leaving out constant features."""
        columns, levels = [], [pl.DataFrame(schema={"column": pl.String, "level": pl.String})]
        for source, values in features:
            name, is_text = values.name, values.dtype == pl.String
            numbers = values if is_text else as_number(values)
            if is_constant(numbers):
                continue
            if is_text:
                levels.append(pl.DataFrame({"column": name, "level": _sort_levels(values)}))
                columns.append(Column(name, source, levels[-1].height))
            else:
                low, high = numbers.to_frame("x").select(a=pl.min("x"), b=pl.max("x")).row(0)
                # Times and long codes lie close together far from zero, where float32 is coarse.
                is_far = values.dtype.is_temporal() or (low > EXACT_IN_FLOAT32 and high < 2 * low)
                columns.append(Column(name, source, offset=float(low) if is_far else 0.0))
        # The order breaks ties between splits, so it must not depend on the order in the file.
        columns.sort(key=lambda column: (normalise_name(column.name), column.name))
        return cls({"columns": [asdict(c) for c in columns], "levels": pl.concat(levels)})

    def encode(self, features: Iterable[pl.Series], rows: int) -> Matrix:
        """Make the matrix from features that come in any order, holding only a few at a time."""
        columns = self.columns
        levels = self.artifacts["levels"].partition_by("column", as_dict=True)
        unfilled = {column.name: index for index, column in enumerate(columns)}

        def encode_column(values: pl.Series, column: Column) -> pl.Series:
            if not column.levels:
                numbers = as_number(values) - column.offset if column.offset else as_number(values)
                return as_number(numbers.cast(pl.Float32, strict=False))
            known = pl.Enum(levels[column.name,]["level"])
            codes = values.cast(pl.String).cast(known, strict=False).to_physical()
            return codes.cast(pl.Float32).fill_null(column.levels).set(values.is_null(), None)

        matrix = np.empty((rows, len(columns)), dtype=np.float32)
        by_column = np.empty((min(COLUMNS_PER_COPY, len(columns)), rows), dtype=np.float32)
        wanted = (values for values in features if values.name in unfilled)
        while batch := list(islice(wanted, COLUMNS_PER_COPY)):
            positions = [unfilled.pop(values.name) for values in batch]
            for index, (values, position) in enumerate(zip(batch, positions, strict=True)):
                by_column[index] = encode_column(values, columns[position]).to_numpy()
            for start in range(0, rows, ROWS_PER_COPY):
                chunk = slice(start, start + ROWS_PER_COPY)
                matrix[chunk, positions] = by_column[: len(batch), chunk].T
        if unfilled:
            raise UserError(
                f"The block {columns[min(unfilled.values())].source} no longer gives "
                f"{format_names(unfilled)}, which the models were trained on. A block must give "
                "the same columns for any rows; if its code has changed, restore it or train "
                "again."
            )
        return Matrix(matrix, columns)


def _sort_levels(values: pl.Series) -> pl.Series:
    """Sort levels by frequency, then by hash: alphabetical codes would reveal an id's order."""
    counts = values.drop_nulls().alias("level").value_counts(name="count")
    return counts.sort("count", pl.col("level").hash(), "level", descending=True)["level"]
