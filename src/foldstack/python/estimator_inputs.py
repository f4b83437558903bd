"""Turning an estimator's X, y, weights and groups into a training table and its keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from foldstack.core.pandas_frames import is_pandas, to_polars
from foldstack.data.column_lookup import find_column
from foldstack.data.infer_columns import ID_NAME
from foldstack.errors import UserError


class InputError(UserError, ValueError):
    """A UserError that is also the ValueError that scikit-learn's conventions ask for."""


@contextmanager
def raise_value_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        if isinstance(error, ValueError):
            raise
        raise InputError(str(error)) from error


def check_rows(estimator: Any, rows: Any, reset: bool) -> Any:
    """Return a frame as it is, and anything else as an array. Hold it to the columns of `fit`."""
    rows = rows.collect() if isinstance(rows, pl.LazyFrame) else rows
    if not (is_pandas(rows) or isinstance(rows, pl.DataFrame)):
        if isinstance(rows, list) and np.asarray(rows).dtype.kind == "U":
            rows = np.array(rows, dtype=object)  # NumPy would write a missing number as text.
        rows = check_array(rows, dtype=None, ensure_all_finite=False, estimator=estimator)
    elif 0 in rows.shape:
        raise InputError(f"X has the shape {rows.shape}. Give at least one row and one column.")
    return validate_data(estimator, rows, reset=reset, skip_check_array=True)


def name_columns(rows: Any) -> list[str]:
    if isinstance(rows, np.ndarray):
        return [f"x{number}" for number in range(rows.shape[1])]
    return list(map(str, rows.columns))


def make_table(rows: Any, keeps_index: bool) -> pl.DataFrame:
    """Convert X. A named index is kept only as the key of side tables."""
    import pandas as pd

    if isinstance(rows, np.ndarray):
        rows = pd.DataFrame(rows, columns=name_columns(rows))
    elif is_pandas(rows) and not keeps_index:
        rows = rows.reset_index(drop=True)
    return to_polars("X", rows)


def check_column(name: str, values: Any, rows: int) -> np.ndarray:
    if not hasattr(values, "shape"):
        values = np.asarray(values)
    column = column_or_1d(values, warn=True)
    if len(column) != rows:
        raise InputError(
            f"{name} has {len(column):,} values, and X has {rows:,} rows. Give one for each row."
        )
    return np.asarray(column)


def add_column(table: pl.DataFrame, name: str, values: Any) -> tuple[pl.DataFrame, str]:
    """Add the values under this name, or under a longer one if X has it."""
    import pandas as pd

    while find_column(name, table.columns):
        name += "_y"
    return table.hstack(to_polars(name, pd.DataFrame({name: values}))), name


def find_id(table: pl.DataFrame) -> list[str]:
    """Name the column that the command line would take for the id, if it tells all rows apart."""
    named = sorted(filter(ID_NAME.search, table.columns), key=lambda name: name.lower() != "id")
    return [name for name in named if table[name].drop_nulls().n_unique() == table.height][:1]


def check_labels(y: np.ndarray) -> None:
    import pandas as pd

    if y.dtype.kind == "c":
        raise InputError("Complex data not supported in y. Give real numbers.")
    is_unknown = ~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y)
    if is_unknown.any():
        raise InputError(
            f"Input y contains NaN or infinity in {is_unknown.sum():,} rows, first at position "
            f"{is_unknown.argmax():,}. Fill those labels, or leave their rows out."
        )
