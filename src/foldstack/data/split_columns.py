"""The columns that `cv.group`, `cv.time` and `cv.column` name, as integer codes."""

import numpy as np
import polars as pl

from foldstack.config.competition import Validation
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.tables.reading import type_frame
from foldstack.errors import UserError

MAX_GIVEN_FOLDS = 1_000


def split_columns(cv: Validation, table: Table, train: RawFile) -> list[np.ndarray | None]:
    """Return each row's group, time and given fold, as codes in sorted order.

    A column that `cv` does not name is None. A fold of -1 marks a row that is always trained on.
    """
    codes: list[np.ndarray | None] = []
    for key in ("group", "time", "column"):
        if (name := getattr(cv, key)) is None:
            codes.append(None)
            continue
        column = table.select([name])
        if key == "time" and table.schema[name]["type"] == "id":
            column, _ = type_frame(column, train.name, train.options)
        values = column.to_series()
        if key == "column" and values.dtype.is_integer():
            values = values.set(values < 0, None)
        elif key != "column" and values.has_nulls():
            raise UserError(f"cv.{key}={name} is empty in {values.null_count():,} rows. Fill them.")
        if key == "time" and values.dtype == pl.String:
            raise UserError(
                f"cv.time={name} holds text such as {values[0]}, whose order in time is unknown. "
                "Set competition.read.date_format, or use a column of dates or numbers."
            )
        if key == "column" and (count := values.n_unique()) > min(MAX_GIVEN_FOLDS, len(values) / 2):
            raise UserError(
                f"cv.column={name} has {count:,} different values, too many for fold numbers. "
                f"To keep the rows that share a value together, set cv.group={name} instead."
            )
        codes.append((values.rank("dense").cast(pl.Int64).fill_null(0) - 1).to_numpy())
    return codes
