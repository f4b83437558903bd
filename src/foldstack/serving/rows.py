"""The forms in which Python code may give rows to predict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from foldstack.core.pandas_frames import is_pandas, to_polars
from foldstack.errors import UserError, format_names
from foldstack.features.familiar import MAX_ROWS, Records


def make_frame(rows: Any, columns: Sequence[str]) -> Any:
    """Return a frame for any rows. An array has the run's `columns`, and a dict may be one row."""
    if is_pandas(rows) or isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return rows
    import pandas as pd

    if isinstance(rows, pd.Series):
        rows = rows.to_dict()
    if isinstance(rows, Mapping):
        is_one_row = not any(map(pd.api.types.is_list_like, rows.values()))
        return pd.DataFrame([rows] if is_one_row else rows)
    if _is_dicts(rows):
        return pd.DataFrame(rows)
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
    if array.shape[1:] != (len(columns),):
        raise UserError(
            f"The rows have the shape {array.shape}. Give a frame, or an array of rows by "
            f"{len(columns)} columns in this order: {format_names(columns)}."
        )
    return pd.DataFrame(array, columns=columns)


def list_records(rows: Any, columns: Sequence[str]) -> Records | None:
    """Return the values of a few rows without polars, or None if that is not simple."""
    if isinstance(rows, dict):
        return Records(list(rows), [list(rows.values())])
    if not hasattr(rows, "__len__") or not 0 < len(rows) <= MAX_ROWS:
        return None
    if isinstance(rows, pl.DataFrame):
        return Records(rows.columns, rows.rows())
    if is_pandas(rows):
        return Records(rows.columns.tolist(), rows.to_numpy(object).tolist())
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (len(columns),):
        return Records(columns, rows.tolist())
    if _is_dicts(rows) and all(row.keys() == rows[0].keys() for row in rows):
        return Records(list(rows[0]), [[row[name] for name in rows[0]] for row in rows])
    return None


def convert_tables(tables: Mapping[str, Any] | None) -> dict[str, pl.DataFrame]:
    return {name: to_polars(name, frame) for name, frame in (tables or {}).items()}


def _is_dicts(rows: object) -> bool:
    return isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
