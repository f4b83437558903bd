"""Predicting new rows with a saved run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.config.competition import Competition
from foldstack.data.files import RawFile
from foldstack.errors import UserError, format_names
from foldstack.runs.folders import RunFolder
from foldstack.runs.new_rows import NewRows, read_new_rows
from foldstack.runs.new_values import check_new_values
from foldstack.runs.reference_rows import check_unchanged
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import Branch, SavedRun
from foldstack.runs.scores import RunScores
from foldstack.stacking.postprocessing import postprocess_new_rows
from foldstack.stacking.stack import store_stack_inputs
from foldstack.training.predicting import predict


@dataclass(frozen=True)
class Prediction:
    """The `values` that were predicted for `file`, and what goes in their run folder.

    `scores` are added to scores.json, and `write_files` writes `new_files`.
    """

    file: RawFile
    values: np.ndarray
    submission: pl.DataFrame
    write_files: Callable[[Path], None] = lambda folder: None
    scores: RunScores = field(default_factory=RunScores)
    new_files: tuple[str, ...] = ()


def predict_stack(
    run: SavedRun, folder: RunFolder, given: Competition, source: RowSource
) -> Prediction:
    """Predict the file or folder that `given.test` names."""
    workspace, name = source.workspace, folder.name
    weights = run.read_weights()
    saved = {model for branch in run.branches for model in branch.models}
    if imported := [model for model in run.inputs if model not in saved and weights[model]]:
        raise UserError(
            f"The run {name} stacks {format_names(imported)}, made elsewhere, so it cannot "
            "predict a new file. Run step=stack with that file as test and predictions for it in "
            "stack.imports."
        )
    predicted: dict[str, np.ndarray] = {}
    for branch in run.branches:
        rows = read_new_rows(branch.plan, name, run.submission_format, given, source)
        check_new_rows(run, branch, rows, given.allow, source)
        used = {model: fitted for model, fitted in branch.models.items() if weights[model]}
        predicted |= predict_branch(replace(branch, models=used), name, rows, source)
    task = run.stack.model.task
    # A model with no weight is not run; any valid prediction can stand in its place.
    filler = np.full((len(rows.test.order), task.outputs), 0.5, dtype=np.float32)
    inputs = [predicted.get(model, filler) for model in run.inputs]
    matrix = store_stack_inputs(digest(*inputs), lambda: inputs, workspace.features)
    (stacked,) = predict([run.stack], matrix, workspace)
    if run.postprocessor is not None:
        with run.use_code():
            stacked = postprocess_new_rows(run.postprocessor, stacked, rows.test.table, task)
    submission = run.submission_format.fill(rows.test.ids, stacked, task, run.thresholds)
    return Prediction(rows.file, stacked, submission)


def check_new_rows(
    run: SavedRun, branch: Branch, rows: NewRows, allow: Sequence[str], source: RowSource
) -> None:
    store = source.workspace.features
    for note in check_new_values(run, branch, rows.tables, rows.file.name, allow, store):
        source.terminal.note(note)


def predict_branch(
    branch: Branch, run_name: str, rows: NewRows, source: RowSource
) -> dict[str, np.ndarray]:
    """Predict with each of a branch's models, by its own copy of the user's code."""
    plan, store, models = branch.plan, source.workspace.features, list(branch.models.values())
    with plan.use_code():
        source.check_unchanged(branch.reference.tables, plan.competition, run_name)
        check_unchanged(branch.reference, plan, models, run_name, store)
        values = predict(models, plan.build_matrix(rows.tables, store), source.workspace)
    return dict(zip(branch.models, values, strict=True))
