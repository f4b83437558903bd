"""Scoring a new file with a saved run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.blocks.other_tables import read_tables
from foldstack.competition import ROWS, Competition
from foldstack.contest import Sheet, read_sheet
from foldstack.errors import UserError, listed
from foldstack.probe import check_unchanged
from foldstack.raw_files import Folder, Raw
from foldstack.runs.saved import Branch, SavedRun
from foldstack.source_code import importable
from foldstack.stacking.stack import side_by_side
from foldstack.store import Store, digest
from foldstack.submission import Form
from foldstack.training.predicting import predict
from foldstack.training.workspace import Workspace

# What describes the new files rather than the run.
FILE_KEYS = {"encoding", "encodings", "read", "data_dir"}


def predict_stack(
    run: SavedRun,
    name: str,
    given: Competition,
    frames: Mapping[str, pl.DataFrame],
    workspace: Workspace,
) -> pl.DataFrame:
    """The submission for the file or folder that `given.test` names."""
    weights = dict(zip(run.inputs, run.stack.members[0].model["weights"], strict=True))
    own = {model for branch in run.branches for model in branch.models}
    if foreign := [model for model in run.inputs if model not in own and weights[model] > 0]:
        raise UserError(
            f"The run {name} stacks {listed(foreign)}, made elsewhere, so it cannot predict a new "
            "file. Run step=stack with that file as test and predictions for it in stack.imports."
        )
    predicted: dict[str, np.ndarray] = {}
    for branch in run.branches:
        used = {model: fitted for model, fitted in branch.models.items() if weights[model] > 0}
        sheet, values = predict_branch(
            replace(branch, models=used), name, run.form, given, frames, workspace
        )
        predicted |= values
    task = run.stack.model.task
    # A model with no weight is not run; any valid prediction can stand in its place.
    filler = np.full((len(sheet.order), task.outputs), 0.5, dtype=np.float32)
    inputs = [predicted.get(model, filler) for model in run.inputs]
    matrix = side_by_side(digest(*inputs), lambda: inputs, workspace.features)
    (stacked,) = predict([run.stack], matrix, workspace)
    return run.form.filled(sheet.ids, stacked, task, run.thresholds)


def predict_branch(
    branch: Branch,
    run_name: str,
    form: Form,
    given: Competition,
    frames: Mapping[str, pl.DataFrame],
    workspace: Workspace,
) -> tuple[Sheet, dict[str, np.ndarray]]:
    plan, store = branch.plan, workspace.features
    changes = {key: getattr(given, key) for key in FILE_KEYS & given.model_fields_set}
    competition = plan.competition.model_copy(update=changes | {"test": given.test})
    raw, folders = _new_files(competition, plan.competition, frames, store)
    unused = competition.unused(plan.hidden_columns[ROWS])
    schema = plan.schemas[ROWS]
    sheet = read_sheet(raw, competition, schema, form, unused)
    if absent := [c for c in schema if c not in unused and c not in sheet.table["schema"]]:
        raise UserError(
            f"{raw.name} lacks {listed(absent)}, which {run_name} was trained on. Add them."
        )
    entries = {ROWS: sheet.table, **read_tables(folders, plan.schemas)}
    with importable(*([Path(competition.code_dir)] if competition.code_dir else [])):
        check_unchanged(branch.probe, plan, branch.models.values(), run_name, store)
        values = predict(list(branch.models.values()), plan.matrix(entries, store), workspace)
    return sheet, dict(zip(branch.models, values, strict=True))


def _new_files(
    competition: Competition, trained: Competition, frames: Mapping[str, pl.DataFrame], store: Store
) -> tuple[Raw, list[Folder]]:
    """The rows to predict, and the folders in which to look for the other tables, in order."""
    folders = [Folder(competition, frames, store)]
    if isinstance(competition.test, str) and Path(competition.test).expanduser().is_dir():
        new = {"data_dir": str(Path(competition.test).expanduser()), "test": None}
        inside = Folder(competition.model_copy(update=new), frames, store)
        if isinstance(trained.test, str) and inside.has(trained.test):
            return inside.named(Path(trained.test).name, "test"), [inside, *folders]
        folders.insert(0, inside)
    raw = folders[0].main_file("test")
    if raw is None:
        raise UserError("There is no file to predict. Set test to it.")
    return raw, folders
