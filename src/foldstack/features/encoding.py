"""Encoding features as a float32 matrix, by a layout that is learned from the training rows."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np
import polars as pl

from foldstack.cache.spill import allocate
from foldstack.cache.store import Artifacts
from foldstack.config.competition import RAW
from foldstack.core.arrays import find_stretches
from foldstack.core.matrix import Column, Matrix, load_columns
from foldstack.data.tables.names import normalise_name
from foldstack.errors import UserError, format_names
from foldstack.features.hashed_levels import hash_terms, match_hashes
from foldstack.features.numbers import NumberEncoding, as_exact, to_array
from foldstack.features.spellings import respell
from foldstack.features.vocabulary import count_terms, list_vocabulary

COLUMNS_PER_COPY, ROWS_PER_COPY, CELLS_PER_COPY = 48, 4096, 2**24
NO_BOUNDS = (np.nan, np.nan)


def is_constant(values: pl.Series) -> bool:
    """Return whether all rows are the same, counting missing as a value."""
    missing = values.null_count()
    return missing == len(values) or (missing == 0 and values.min() == values.max())


@dataclass(frozen=True)
class Layout:
    """The matrix's columns, each category's levels in code order, and each number's encoding.

    A feature that lists terms is no column, and has an entry in `vocabularies`.
    A layout of format 1 has no `bounds`: it respells no level, and reads infinity as missing.
    An exported one has a `salt`, and holds only the hashes of its levels and terms.
    """

    artifacts: Artifacts

    @property
    def columns(self) -> tuple[Column, ...]:
        return load_columns(self.artifacts)

    @classmethod
    def fit(cls, features: Iterable[tuple[str, pl.Series]], kept: Collection[str] = ()) -> "Layout":
        """Learn the layout from pairs of a source and a feature. Constants go, unless `kept`."""
        columns, levels = [], [pl.DataFrame(schema={"column": pl.String, "level": pl.String})]
        bounds, knots, vocabularies = {}, {}, {}
        for source, values in features:
            name, is_text = values.name, values.dtype == pl.String
            if values.dtype == pl.List:
                vocabularies[name] = list_vocabulary(values).to_frame()
                continue
            if name not in kept and is_constant(values if is_text else as_exact(values)):
                continue
            if is_text:
                levels.append(pl.DataFrame({"column": name, "level": _sort_levels(values)}))
                columns.append(Column(name, source, levels[-1].height))
            else:
                encoding = NumberEncoding.fit(values, source != RAW)
                columns.append(Column(name, source, offset=encoding.offset))
                bounds[name] = encoding.bounds
                if encoding.knots is not None:
                    knots[name] = encoding.knots, encoding.codes
        # The order breaks ties between splits, so it must not depend on the order in the file.
        columns.sort(key=lambda column: (normalise_name(column.name), column.name))
        return cls(
            {
                "columns": [asdict(column) for column in columns],
                "levels": pl.concat(levels),
                "bounds": np.array([bounds.get(column.name, NO_BOUNDS) for column in columns]),
                "knots": knots,
                "vocabularies": vocabularies,
            }
        )

    def encode(self, features: Iterable[pl.Series], rows: int) -> Matrix:
        """Make the matrix from features that come in any order, holding only a few at a time."""
        columns = self.columns
        levels = self.artifacts["levels"].partition_by("column", as_dict=True)
        bounds, knots = self.artifacts.get("bounds"), self.artifacts.get("knots", {})
        unfilled = {column.name: index for index, column in enumerate(columns)}

        def encode_column(values: pl.Series, position: int) -> np.ndarray:
            column = columns[position]
            if column.levels:
                return self._encode_levels(values, column, levels[column.name,])
            low, high = NO_BOUNDS if bounds is None else bounds[position]
            encoding = NumberEncoding(column.offset, (low, high), *knots.get(column.name, ()))
            return encoding.encode(values, column.source != RAW)

        vocabularies, terms = self.artifacts.get("vocabularies", {}), {}

        def select_columns() -> Iterator[pl.Series]:
            for values in features:
                if values.name in vocabularies:
                    if "salt" in self.artifacts and values.dtype == pl.List(pl.String):
                        values = hash_terms(values, self.artifacts["salt"])
                    terms[values.name] = count_terms(values, vocabularies[values.name]["term"])
                elif values.name in unfilled:
                    yield values

        matrix = allocate((rows, len(columns)), np.float32)
        count = max(1, min(COLUMNS_PER_COPY, len(columns), CELLS_PER_COPY // max(rows, 1)))
        by_column = np.empty((count, rows), dtype=np.float32)
        wanted = select_columns()
        while batch := list(islice(wanted, count)):
            positions = [unfilled.pop(values.name) for values in batch]
            for index, (values, position) in enumerate(zip(batch, positions, strict=True)):
                by_column[index] = encode_column(values, position)
            _copy_columns(by_column, matrix, positions)
        if unfilled:
            raise UserError(
                f"The block {columns[min(unfilled.values())].source} no longer gives "
                f"{format_names(unfilled)}, which the models were trained on. A block must give "
                "the same columns for any rows; if its code has changed, restore it or train "
                "again."
            )
        return Matrix(matrix, columns, terms=terms)

    def select(self, places: list[int]) -> "Layout":
        """Return the layout of only these columns."""
        columns, bounds = self.artifacts["columns"], self.artifacts["bounds"][places]
        kept, levels = [columns[place] for place in places], self.artifacts["levels"]
        levels = levels.filter(pl.col("column").is_in([column["name"] for column in kept]))
        return Layout({**self.artifacts, "columns": kept, "bounds": bounds, "levels": levels})

    def _encode_levels(self, values: pl.Series, column: Column, levels: pl.DataFrame) -> np.ndarray:
        # A block's levels are spelt by its code, whichever program saved the file.
        may_respell = "bounds" in self.artifacts and column.source == RAW
        values = values.cast(pl.String)
        if "salt" in self.artifacts:
            values = match_hashes(values, levels, self.artifacts["salt"], may_respell)
            may_respell = False
        return _find_codes(values, levels["level"], may_respell)


def _copy_columns(by_column: np.ndarray, matrix: np.ndarray, positions: list[int]) -> None:
    """Copy each stretch of columns as a slice, which is far quicker than by a list."""
    stretches = find_stretches(positions)

    def copy_from(row: int) -> None:
        chunk, done = slice(row, row + ROWS_PER_COPY), 0
        for start, end in stretches:
            matrix[chunk, start:end] = by_column[done : done + end - start, chunk].T
            done += end - start

    rows = range(0, len(matrix), ROWS_PER_COPY)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list((pool.map if len(rows) > 1 else map)(copy_from, rows))


def _find_codes(values: pl.Series, levels: pl.Series, may_respell: bool) -> np.ndarray:
    codes = values.cast(pl.Enum(levels), strict=False)
    if may_respell and codes.null_count() > values.null_count():
        codes = respell(values, levels).cast(codes.dtype, strict=False)
    numbers = codes.to_physical().cast(pl.Float32).fill_null(len(levels))
    return to_array(numbers.set(values.is_null(), None))


def _sort_levels(values: pl.Series) -> pl.Series:
    """Sort levels by frequency, then by hash: alphabetical codes would reveal an id's order."""
    counts = values.drop_nulls().alias("level").value_counts(name="count")
    return counts.sort("count", pl.col("level").hash(), "level", descending=True)["level"]
