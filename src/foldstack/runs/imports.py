"""Predictions that this run did not train: those of earlier runs, and files made elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.commands.with_logs import open_folder
from foldstack.config.models import Imported
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.infer_task import find_column
from foldstack.data.loading import CompetitionData
from foldstack.data.submission_format import check_ids, joined_ids, positions
from foldstack.errors import UserError, listed
from foldstack.features.side_tables import test_key
from foldstack.runs.folders import RunFolder
from foldstack.runs.prediction import predict_branch, read_new_rows
from foldstack.runs.saved import Branch, open_run
from foldstack.training.predicting import average_predictions
from foldstack.training.workspace import Workspace


@dataclass(frozen=True)
class Borrowed:
    name: str
    oof: np.ndarray
    test: np.ndarray

    @property
    def key(self) -> str:
        return digest(self.oof)

    @property
    def test_key(self) -> str:
        return digest(self.test)


def from_run(
    run: RunFolder,
    contest: CompetitionData,
    frames: Mapping[str, pl.DataFrame],
    workspace: Workspace,
) -> tuple[list[Borrowed], list[Branch]]:
    """The run's own models, named `run/model`, with predictions for the present test file."""
    saved = open_run(run.path)
    if "scorecard" in run.scores:
        raise UserError(f"The run {run.name} is a card. To stack one, train model=scorecard.")
    if saved.fingerprint != contest.fingerprint:
        raise UserError(
            f"The run {run.name} has other rows, labels or folds than this command, so a stack "
            "would leak. Use the same data and cv settings as its config.yaml, or leave it out."
        )
    oof = run.oof
    present = test_key(open_folder(contest.competition, frames, workspace.features))
    borrowed, branches = [], []
    for branch in saved.branches:
        tests: Mapping[str, np.ndarray] = {}
        if contest.test and branch.tested and branch.plan.test_key == present:
            # So the run's feature code may have been edited since.
            tests = {name: average_predictions(entries) for name, entries in branch.tested.items()}
        elif contest.test:
            given, store = contest.competition, workspace.features
            rows = read_new_rows(branch.plan, run.name, saved.form, given, frames, store)
            tests = predict_branch(branch, run.name, rows, workspace)
        for name in branch.models:
            values = oof[name].to_numpy().reshape(oof.height, -1)
            borrowed.append(Borrowed(f"{run.name}/{name}", values, tests.get(name, values[:0])))
        models = {f"{run.name}/{name}": fitted for name, fitted in branch.models.items()}
        tested = {f"{run.name}/{name}": entries for name, entries in branch.tested.items()}
        branches.append(replace(branch, models=models, tested=tested))
    return borrowed, branches


def from_files(
    name: str, files: Imported, contest: CompetitionData, folder: DataFolder
) -> Borrowed:
    """The OOF file has `id`, `fold` and the predictions; the test file has `id` and the same."""
    key = f"stack.imports.{name}"
    raw = folder.named(files.oof, f"{key}.oof")
    oof = _in_order(raw, contest.ids, contest, "the training file")
    fold = find_column("fold", oof.columns)
    if fold is None or contest.competition.cv.repeats > 1:
        raise UserError(
            f"{raw.name} needs a column fold, and cv.repeats must be 1, to show that its folds are "
            "this run's. Take id and fold from a run's oof.parquet."
        )
    covered = contest.folds.covered
    pairs = pl.DataFrame(
        {"ours": contest.folds.number[covered], "theirs": oof[fold].gather(covered)}
    )
    if not pairs.n_unique() == pairs["ours"].n_unique() == pairs["theirs"].n_unique():
        raise UserError(
            f"{raw.name} was made on other folds than this run's, so a stack would leak. Train it "
            "on the folds in a run's oof.parquet, or give its folds to this run with cv=column."
        )
    needed = np.concatenate([split.valid for split in contest.folds.validating])
    values = _values(oof.drop(fold), needed, contest, raw.name)
    if np.allclose(values[needed], contest.labels.columns()[needed]):
        raise UserError(f"{raw.name} holds the labels themselves. Give out-of-fold predictions.")
    if contest.test is None:
        return Borrowed(name, values, values[:0])
    if files.test is None:
        raise UserError(f"There is a test file, so set {key}.test to the predictions for it.")
    raw = folder.named(files.test, f"{key}.test")
    ids = joined_ids(contest.test.ids).gather(np.argsort(contest.test.order))
    test = _in_order(raw, ids, contest, "the test file")
    return Borrowed(name, values, _values(test, np.arange(len(ids)), contest, raw.name))


def _in_order(raw: RawFile, ids: pl.Series, contest: CompetitionData, owner: str) -> pl.DataFrame:
    """The file's rows in the order of `ids`, without its id and target."""
    spellings = (["id"], contest.competition.id or ["id"], list(contest.form.ids) or ["id"])
    names = next((n for n in spellings if all(find_column(c, raw.header) for c in n)), spellings[0])
    table = raw.table(dict.fromkeys(names, "id")).read()
    own = pl.DataFrame([table[name] for name in names])
    check_ids(own, raw.name)
    order = positions(ids, joined_ids(own), owner, raw.name, "Give one row for each id.")
    return table.drop(pl.selectors.by_name(names))[order]


def _values(
    table: pl.DataFrame, needed: np.ndarray, contest: CompetitionData, file: str
) -> np.ndarray:
    task = contest.labels.task
    labels = [name for name in ("target", contest.competition.target) if name in table.columns]
    if table.width == task.outputs + 1 and labels:
        table = table.drop(labels[:1])
    wanted = task.classes if task.kind == "multiclass" else table.columns[:1]
    columns = [find_column(name, table.columns) for name in wanted]
    if table.width != task.outputs or None in columns:
        wanted_text = f"the columns {listed(wanted)}" if task.outputs > 1 else "one column"
        raise UserError(
            f"{file} must have {wanted_text} of predictions; it has {listed(table.columns)}."
        )
    values = np.column_stack([table[str(c)].cast(pl.Float32, strict=False) for c in columns])
    low, high = (-np.inf, np.inf) if task.kind == "regression" else (0, 1)
    used = values[needed]
    if not (np.isfinite(used) & (used >= low) & (used <= high)).all():
        kind = "number" if task.kind == "regression" else "probability"
        raise UserError(f"{file} must have a {kind} in every row that is predicted. Mend it.")
    return values
