"""Giving a result's frames the index and the ids' types of the frames that the call was given."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from foldstack.commands.result import Result, RowOrigins, StepResult
from foldstack.core.pandas_frames import is_pandas
from foldstack.data.column_lookup import find_column
from foldstack.data.submission_format import join_ids
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import type_frame


def restore_frames(
    result: StepResult, origins: RowOrigins, given: Mapping[str, Any],
    frames: Mapping[str, pl.DataFrame],
) -> Result[Any]:  # fmt: skip
    """`frames` are the `given` ones as polars has them."""
    as_pandas = any(map(is_pandas, given.values()))
    outputs = {name: getattr(result, name) for name in ("oof", "submission", "table")}
    outputs = {name: frame for name, frame in outputs.items() if frame is not None}
    # For each output, the given frame, its row for each of the output's, and its id columns.
    sources: dict[str, tuple[str, Any, Mapping[str, str | None]]] = {}
    if "oof" in outputs and "train" in frames and origins.ids is not None:
        rows = locate_training_rows(outputs["oof"]["id"], frames["train"], origins.ids)
        is_one = len(origins.ids) < 2 and not rows.is_duplicated().any()
        ids: Mapping[str, str | None] = {"id": next(iter(origins.ids), None)} if is_one else {}
        sources["oof"] = "train", rows.to_numpy(), ids
    # A submission in the long format has several rows for each test row, and so no one index.
    order, has_test = origins.test_order, "submission" in outputs and "test" in frames
    if has_test and order is not None and len(outputs["submission"]) == len(frames["test"]):
        sources["submission"] = "test", order, origins.submitted_ids
    for name, (role, rows, ids) in sources.items():
        outputs[name] = _take_ids(outputs[name], frames[role], rows, ids)
    if as_pandas:
        outputs = {name: frame.to_pandas() for name, frame in outputs.items()}
        for name, (role, rows, ids) in sources.items():
            if is_pandas(given[role]):
                outputs[name] = _take_index(outputs[name], given[role], rows, ids)
    return replace(result, **outputs)


def locate_training_rows(ids: pl.Series, train: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Find the frame's row for each id of the OOF table, where 17#2 is a copy of the row 17."""
    numbers = pl.int_range(train.height, eager=True)
    columns = [find_column(name, train.columns) for name in names]
    known = numbers.cast(pl.String)
    if columns and all(columns):
        chosen = pl.DataFrame([train[str(column)] for column in columns])
        options = ReadOptions(types=dict.fromkeys(names, "id"))
        known = join_ids(type_frame(chosen, "train", options)[0])
    spellings = ids, ids.str.replace(r"#\d+$", "")
    exact, copied = (each.replace_strict(known, numbers, default=None) for each in spellings)
    return exact if not exact.has_nulls() else copied


def _take_ids(
    output: pl.DataFrame, source: pl.DataFrame, rows: Any, ids: Mapping[str, str | None]
) -> pl.DataFrame:
    """Take each id from the source's column, and make row numbers numbers."""
    for name in ids.keys() & output.columns:
        if column := find_column(ids[name] or "", source.columns):
            output = output.with_columns(source[column].gather(rows).alias(name))
        elif (
            (numbers := output[name].cast(pl.Int64, strict=False))
            .cast(pl.String)
            .equals(output[name])
        ):
            output = output.with_columns(numbers)
    return output


def _take_index(output: Any, source: Any, rows: Any, ids: Mapping[str, str | None]) -> Any:
    labels = {str(label): label for label in source.columns}
    for name in ids.keys() & set(output.columns):
        if column := find_column(ids[name] or "", labels):
            output[name] = source[labels[column]].array.take(rows)
    index = source.index.take(rows)
    # pandas could not tell a level of the index from a column of its name.
    return output.set_axis(index.set_names([None if n in output else n for n in index.names]))
