"""Converting between polars and the pandas frames that users' code gives and takes."""

from collections import Counter
from typing import Any

import polars as pl

from foldstack.errors import UserError


def is_pandas(value: object) -> bool:
    """Tell a pandas frame without importing pandas."""
    kinds = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__)
    return ("pandas", "DataFrame") in kinds


def to_polars(name: str, frame: Any) -> pl.DataFrame:
    """Convert a frame. The named levels of a pandas index become columns."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not is_pandas(frame):
        raise UserError(f"{name} is a {type(frame).__name__}. Give a pandas or polars DataFrame.")
    if levels := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(levels)
    names = list(map(str, frame.columns))
    if repeated := [label for label, count in Counter(names).items() if count > 1]:
        raise UserError(f"{name} has two columns named {min(repeated)}. Rename one of them.")
    return pl.DataFrame([_convert(name, str(label), column) for label, column in frame.items()])


def _convert(frame: str, name: str, column: Any) -> pl.Series:
    """Convert a pandas column, which may have a type that polars lacks."""
    import pandas as pd

    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if dtype.kind == "c":
        raise UserError(f"{frame}: column {name} is complex. Split it into two, or remove it.")
    if isinstance(dtype, pd.PeriodDtype):
        column = column.astype(dtype).dt.to_timestamp()
    # Arrow refuses a column that mixes numbers and text; as text, it is typed as a file's would be.
    elif dtype == "object" or isinstance(dtype, pd.IntervalDtype):
        column = column.astype("string")
    return pl.Series(name, pl.from_pandas(column))


def to_pandas(frame: pl.DataFrame) -> Any:
    """Convert a frame, with NaN for missing text as in a file that pandas read."""
    converted = frame.to_pandas()
    for name in converted.columns[converted.dtypes == "object"]:
        converted[name] = converted[name].to_numpy(na_value=float("nan"))
    return converted
