"""Scoring a new file with a saved run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import allow_imports_from
from foldstack.cache.store import Store, digest
from foldstack.commands.command import Command, Result
from foldstack.commands.settings import Demo
from foldstack.commands.with_logs import check_log_blocks, rows_to_predict
from foldstack.config.competition import ROWS, Competition, TableSpec
from foldstack.core.table import Table
from foldstack.data import stand_in
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.loading import TestSet, read_test_set
from foldstack.data.submission_format import SubmissionFormat
from foldstack.data.tables.sources import Source, find_sources
from foldstack.errors import UserError, listed
from foldstack.features.linking import LinkedTables
from foldstack.features.plan import FeaturePlan
from foldstack.features.side_tables import read_tables, rows_joined
from foldstack.runs import folders
from foldstack.runs.reference_rows import check_unchanged
from foldstack.runs.saved import Branch, SavedRun
from foldstack.runs.submission import write_submission
from foldstack.stacking.stack import side_by_side
from foldstack.training.predicting import predict
from foldstack.training.workspace import Workspace

# What describes the new files rather than the run.
FILE_KEYS = {"encoding", "encodings", "read", "data_dir"}


@dataclass(frozen=True)
class NewRows:
    """Rows to predict: their file, and its table with the others that one branch needs."""

    file: RawFile
    sheet: TestSet
    tables: dict[str, Table]


def with_data_of(source: folders.RunFolder, command: Command) -> Command:
    """A run on generated files does not record their folder, so they are made again."""
    if source.scores["demo"] and "data_dir" not in source.config["competition"]:
        same_size = {"demo": Demo.model_validate(source.config.get("demo", {}))}
        command = replace(command, settings=command.settings.model_copy(update=same_size))
        command = command.with_data()
    return replace(command, demo=source.scores["demo"])


def add_prediction(
    submission: pl.DataFrame,
    file: RawFile,
    source: folders.RunFolder,
    saved: SavedRun,
    command: Command,
    write_others: Callable[[Path], None],
    **figures: Any,
) -> Result:
    """The run folder of `step=predict`. `figures` are added to the source's scores."""
    given = command.competition
    command = replace(command, demo=command.demo or stand_in.is_generated(file))
    scores = {**source.scores, "demo": command.demo, "predicted_from": source.name, **figures}

    def fill(folder: Path) -> None:
        write_submission(submission, saved, scores, folder)
        folders.write_scores(folder, scores)
        kaggle = given.kaggle or source.config["competition"].get("kaggle")
        recorded = given.model_copy(update={"kaggle": kaggle})
        config = {"step": "predict", "run": source.name, "competition": recorded.to_plain()}
        folders.write_yaml(folder / folders.CONFIG, folders.CONFIG_COMMENT, config)
        write_others(folder)

    folder = folders.add_run(command.folder("submissions"), None, fill)
    command.terminal.say("Predicted", f"{submission.height:,} rows of {file.name} by {source.name}")
    command.terminal.say("Wrote", str(folder / folders.SUBMISSION))
    if command.demo:
        command.terminal.note(stand_in.LABEL)
    return Result(folder, scores, submission=submission)


def predict_stack(run: SavedRun, name: str, command: Command) -> tuple[pl.DataFrame, RawFile]:
    """The submission for the file or folder that `test` names, and the file that was found."""
    given, workspace, terminal = command.competition, command.workspace, command.terminal
    weights = dict(zip(run.inputs, run.stack.members[0].model["weights"], strict=True))
    own = {model for branch in run.branches for model in branch.models}
    if foreign := [model for model in run.inputs if model not in own and weights[model]]:
        raise UserError(
            f"The run {name} stacks {listed(foreign)}, made elsewhere, so it cannot predict a new "
            "file. Run step=stack with that file as test and predictions for it in stack.imports."
        )
    predicted: dict[str, np.ndarray] = {}
    for branch in run.branches:
        rows = read_new_rows(branch.plan, name, run.form, given, command.frames, workspace.features)
        for note in join_notes(branch.plan.linked(rows.tables), workspace.features):
            terminal.note(note)
        used = {model: fitted for model, fitted in branch.models.items() if weights[model]}
        predicted |= predict_branch(replace(branch, models=used), name, rows, workspace)
    task = run.stack.model.task
    # A model with no weight is not run; any valid prediction can stand in its place.
    filler = np.full((len(rows.sheet.order), task.outputs), 0.5, dtype=np.float32)
    inputs = [predicted.get(model, filler) for model in run.inputs]
    matrix = side_by_side(digest(*inputs), lambda: inputs, workspace.features)
    (stacked,) = predict([run.stack], matrix, workspace)
    return run.form.filled(rows.sheet.ids, stacked, task, run.thresholds), rows.file


def predict_branch(
    branch: Branch, run_name: str, rows: NewRows, workspace: Workspace
) -> dict[str, np.ndarray]:
    plan, store, models = branch.plan, workspace.features, list(branch.models.values())
    with allow_imports_from(plan.competition.code_dir):
        check_log_blocks(branch.probe.tables, plan.competition, run_name, store)
        check_unchanged(branch.probe, plan, models, run_name, store)
        values = predict(models, plan.matrix(rows.tables, store), workspace)
    return dict(zip(branch.models, values, strict=True))


def read_new_rows(
    plan: FeaturePlan,
    run_name: str,
    form: SubmissionFormat,
    given: Competition,
    frames: Mapping[str, pl.DataFrame],
    store: Store,
) -> NewRows:
    trained, schema = plan.competition, plan.schemas[ROWS]
    changes = {key: getattr(given, key) for key in FILE_KEYS & given.model_fields_set}
    competition = trained.model_copy(update=changes | {"test": given.test or trained.test or None})
    usual = DataFolder(competition, frames, store)
    raw, places = _new_files(usual, trained)
    raw = rows_to_predict(raw, usual, places[0] if len(places) > 1 else None)
    unused = competition.unused(plan.hidden_columns[ROWS])
    sheet = read_test_set(raw, competition, schema, form, unused)
    tables = {ROWS: sheet.table, **read_tables(places, plan.schemas)}
    for name, entry in tables.items():
        spare = unused if name == ROWS else plan.hidden_columns[name]
        if absent := [c for c in plan.schemas[name] if c not in spare and c not in entry.schema]:
            file = raw.name if name == ROWS else competition.tables[name].file
            raise UserError(
                f"{file} lacks {listed(absent)}, which {run_name} was trained on. Add them."
            )
    return NewRows(raw, sheet, tables)


def _new_files(usual: DataFolder, trained: Competition) -> tuple[RawFile, list[DataFolder]]:
    """The rows to predict, and the folders in which to look for the other tables, in order."""
    competition = usual.competition
    path = Path(str(competition.test)).expanduser()
    if "test" not in usual.frames and (path.is_dir() or _holds_several(path)):
        new = competition.model_copy(update={"data_dir": str(path), "test": None})
        inside = replace(usual, competition=new)
        return _test_file_in(inside, trained), [inside, usual]
    raw = usual.main_file("test")
    if raw is None:
        raise UserError("There is no file to predict. Set test to it.")
    if isinstance(raw.content, Source):
        tables = {n: _beside(table, raw.content.path) for n, table in competition.tables.items()}
        usual = replace(usual, competition=competition.model_copy(update={"tables": tables}))
    return raw, [usual]


def _beside(table: TableSpec, test: Path) -> TableSpec:
    """New rows come with their own children, so a table beside their file goes first."""
    file = test.with_name(Path(table.file).name)
    return table.model_copy(update={"file": str(file.resolve())}) if file.is_file() else table


def _holds_several(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file() and len(find_sources(path)) > 1


def _test_file_in(folder: DataFolder, trained: Competition) -> RawFile:
    """The file named as the run's was, or as a test file is, or the only one with no other role."""
    if isinstance(trained.test, str) and folder.has(trained.test):
        return folder.named(Path(trained.test).name, "test")
    if raw := folder.main_file("test"):
        return raw
    taken = [trained.train, trained.sample, *(table.file for table in trained.tables.values())]
    names = [source.name for source in folder.sources if source.name not in taken]
    if len(names) != 1:
        raise UserError(
            f"{folder.competition.data_dir} has no one file to predict "
            f"(found: {listed(names) or 'none'}). Set test to the file itself."
        )
    return folder.named(names[0], "test")


def join_notes(tables: LinkedTables, store: Store) -> list[str]:
    return [
        f"No row of {table.file} belongs to these rows. If they came with a {table.file} of their "
        "own, put it beside their file."
        for name, table in tables.competition.tables.items()
        if table.parent == ROWS and name not in tables.emptied
        if not rows_joined(name, [tables], store)
    ]
