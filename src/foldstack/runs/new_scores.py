"""Scoring a saved run on a new file that has labels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldstack.config.competition import ROWS
from foldstack.core.labels import Labels, Task
from foldstack.core.schema import Schema
from foldstack.data.classes import find_class_by_figure
from foldstack.data.column_lookup import find_column
from foldstack.data.files import RawFile
from foldstack.data.infer_task import resolve_metric
from foldstack.errors import UserError
from foldstack.runs.saved import SavedRun
from foldstack.validation.metrics import get_metric
from foldstack.validation.thresholds import apply_thresholds


def read_new_labels(run: SavedRun, file: RawFile) -> tuple[np.ndarray, Labels] | None:
    """Return the file's labelled rows and their labels, or None if it has none.

    A UserError means that the labels cannot be read.
    """
    plan, task = run.branches[0].plan, run.stack.model.task
    competition, schema = plan.competition, plan.schemas[ROWS]
    target, group = str(competition.target), competition.cv.group if task.is_ranking else None
    if not find_column(target, file.header):
        return None
    names = [n for n in (target, competition.weight, group) if n and find_column(n, file.header)]
    named = filter(None, [group, target if task.classes else None])
    as_text: Schema = {name: {"type": "id"} for name in named}
    table = _read_columns(file, {name: schema[name] for name in names} | as_text)
    rows = table[target].is_not_null().arg_true().to_numpy()
    table = table[rows]
    # Test files often come with a placeholder in the target's column.
    if table[target].n_unique() < 2:
        return None
    weight = table.get_column(competition.weight or "", default=None)
    if weight is not None and not weight.sum():  # A test file may have the column, but empty.
        weight = None
    return rows, Labels(
        task,
        _encode(table[target], task, run.submission_format.labels, file.name),
        None if weight is None else weight.fill_null(0).cast(pl.Float64).to_numpy(),
        (table[group].rank("dense") - 1).cast(pl.Int64).to_numpy() if group else None,
    )


def score_new_rows(run: SavedRun, file: RawFile, predicted: np.ndarray) -> dict[str, Any]:
    """Return the number of labelled `rows` and their `scores` by metric, or nothing if none is."""
    if (labelled := read_new_labels(run, file)) is None:
        return {}
    (rows, labels), competition = labelled, run.branches[0].plan.competition
    predicted, scores = predicted[rows], dict[str, float | None]()
    for metric in filter(None, [resolve_metric(competition), *map(get_metric, competition.also)]):
        # Thresholds were fitted for the run's own metric alone.
        if metric.reads != "labels" or (not scores and run.thresholds is not None):
            is_decided = metric.reads == "labels" and run.thresholds is not None
            scored = apply_thresholds(predicted, run.thresholds or []) if is_decided else predicted
            with run.use_code():
                score = metric.load_score_function()(labels, scored)
            scores[metric.name] = score if math.isfinite(score) else None
    return {"rows": len(rows), "scores": scores}


def _read_columns(file: RawFile, schema: Schema) -> pl.DataFrame:
    """Read these columns as training did, and the others as text so that they raise no error."""
    others = [name for name in file.header if not find_column(name, schema)]
    return file.table(dict.fromkeys(others, "id"), schema).select(schema)


def _encode(target: pl.Series, task: Task, submitted: Sequence[str], file: str) -> np.ndarray:
    if not task.classes:
        return target.cast(pl.Float64).to_numpy()
    texts, names = target.unique().sort(), task.classes
    # The answers may be spelt as the submission is, and not as the training file.
    if not any(find_class_by_figure(text, names) for text in texts):
        names = tuple(submitted) or names
    classes = {text: find_class_by_figure(text, names) for text in texts}
    if unknown := [text for text, name in classes.items() if name is None]:
        raise UserError(f"{file} has the label {unknown[0]}, which is not a class of the run.")
    codes = target.replace_strict({t: names.index(str(name)) for t, name in classes.items()})
    return codes.cast(pl.Float64 if task.kind == "regression" else pl.Int64).to_numpy()
