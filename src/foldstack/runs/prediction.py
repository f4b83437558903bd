"""Predicting new rows with a saved run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.cache.memory_store import MemoryStore
from foldstack.config.competition import ROWS, Competition
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.errors import UserError, format_names
from foldstack.features.familiar import FamiliarEncoder, FamiliarReader, Records
from foldstack.runs.contributions import check_explainable, compute_contributions
from foldstack.runs.new_rows import NewRows, read_new_rows
from foldstack.runs.new_values import check_new_values
from foldstack.runs.reference_rows import check_unchanged
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import Branch, SavedRun
from foldstack.runs.scores import RunScores
from foldstack.stacking.postprocessing import postprocess_new_rows
from foldstack.stacking.stack import join_stack_inputs
from foldstack.system.terminal import QuietTerminal, Terminal
from foldstack.training.loaded import LoadedModels

ROWS_PER_STACKING = 200_000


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


@dataclass
class BranchPredictor:
    """A branch whose models are loaded, and whose user code is checked, when first needed."""

    branch: Branch
    run_name: str
    is_checked: bool = False

    @cached_property
    def models(self) -> LoadedModels:
        return LoadedModels(self.branch.models)

    @cached_property
    def encoder(self) -> FamiliarEncoder | None:
        plan, is_shipped = self.branch.plan, not self.branch.has_user_code
        reader = FamiliarReader.create(plan, takes_dates=True) if is_shipped else None
        return FamiliarEncoder.create(reader, plan) if reader else None

    def predict(self, tables: Mapping[str, Table], source: RowSource) -> dict[str, np.ndarray]:
        """Predict with each of the branch's models, by its own copy of the user's code."""
        branch, plan, store = self.branch, self.branch.plan, source.workspace.features
        with branch.use_code():
            if not self.is_checked:
                source.check_unchanged(branch.reference.tables, plan.competition, self.run_name)
                models = branch.models.values()
                check_unchanged(branch.reference, plan, models, self.run_name, store)
                self.is_checked = True
            matrix = plan.build_matrix(tables, store).loaded
            # Code that was given a file holds the path of a copy, which lasts for one use.
            loaded = LoadedModels(branch.models) if plan.code.files else self.models
            watch = partial(_show_progress, source.terminal, len(matrix))
            try:
                return loaded.predict(matrix, source.workspace.scheduler.threads, watch)
            finally:
                source.terminal.close()


def _show_progress(terminal: Terminal, rows: int, done: int) -> None:
    terminal.show_progress(f"{done:,}/{rows:,} rows predicted", done, rows)


class StackPredictor:
    """A saved stack. Its models that have no weight are never loaded."""

    def __init__(self, run: SavedRun, name: str) -> None:
        self.run, self.name, weights = run, name, run.read_weights()
        saved = {model for branch in run.branches for model in branch.models}
        if imported := [model for model in run.inputs if model not in saved and weights[model]]:
            raise UserError(
                f"The run {name} stacks {format_names(imported)}, made elsewhere, so it cannot "
                "predict a new file. Run step=stack with that file as test and predictions for it "
                "in stack.imports."
            )
        used = ({n: model for n, model in b.models.items() if weights[n]} for b in run.branches)
        self.branches = [
            BranchPredictor(replace(branch, models=models), name)
            for branch, models in zip(run.branches, used, strict=True)
        ]

    @cached_property
    def _stack(self) -> LoadedModels:
        return LoadedModels({"stack": self.run.stack})

    def predict_file(self, given: Competition, source: RowSource, has_ids: bool) -> Prediction:
        """Predict the file, folder or frame that is the `test`. Only a submission needs ids."""
        run, task, predicted = self.run, self.run.stack.model.task, dict[str, np.ndarray]()
        layout = run.submission_format if has_ids else None
        for whole, each in zip(run.branches, self.branches, strict=True):
            rows = read_new_rows(whole.plan, self.name, layout, given, source)
            check_new_rows(run, whole, rows, given.allow, source)
            predicted |= each.predict(rows.tables, source)
        values = self._finish(predicted, rows.test.table)
        filled = layout.fill(rows.test.ids, values, task, run.thresholds) if layout else None
        return Prediction(rows.file, values, pl.DataFrame() if filled is None else filled)

    def explain_file(self, given: Competition, source: RowSource) -> pl.DataFrame:
        """Return each row's contributions, in the file's order."""
        check_explainable(self.run, self.name)
        (whole,), (branch,) = self.run.branches, self.branches
        quiet = replace(source, terminal=QuietTerminal())
        rows = read_new_rows(whole.plan, self.name, None, given, source)
        check_new_rows(self.run, whole, rows, given.allow, source)

        def predict(tables: Mapping[str, Table]) -> np.ndarray:
            # Nothing of the rows that are made up is worth keeping.
            scratch = replace(quiet, workspace=replace(quiet.workspace, features=MemoryStore()))
            return self._finish(branch.predict(tables, scratch), tables[ROWS])

        return compute_contributions(self.run, rows.tables, predict, source.terminal)

    def _finish(self, predicted: Mapping[str, np.ndarray], table: Table) -> np.ndarray:
        run, values = self.run, self._combine(predicted, table.height)
        if run.postprocessor is None:
            return values
        with run.use_code():
            return postprocess_new_rows(run.postprocessor, values, table, run.stack.model.task)

    def predict_familiar(self, records: Records) -> np.ndarray | None:
        """Predict rows that need no reading, or return None if these do."""
        if self.run.postprocessor is not None:
            return None
        predicted: dict[str, np.ndarray] = {}
        for each in self.branches:
            if not each.encoder or (matrix := each.encoder.encode(records)) is None:
                return None
            predicted |= each.models.predict(matrix)
        return self._combine(predicted, len(records.rows))

    def _combine(self, predicted: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        def combine(start: int) -> np.ndarray:
            some = {
                name: each[start : start + ROWS_PER_STACKING] for name, each in predicted.items()
            }
            # Any valid prediction can stand in the place of a model with no weight.
            shape = min(ROWS_PER_STACKING, rows - start), self.run.stack.model.task.outputs
            filler = np.full(shape, 0.5, dtype=np.float32)
            inputs = join_stack_inputs([some.get(model, filler) for model in self.run.inputs])
            return self._stack.predict(inputs)["stack"]

        return np.concatenate(list(map(combine, range(0, rows, ROWS_PER_STACKING))))


def check_new_rows(
    run: SavedRun, branch: Branch, rows: NewRows, allow: Sequence[str], source: RowSource
) -> None:
    store = source.workspace.features
    for note in check_new_values(run, branch, rows.tables, rows.file.name, allow, store):
        source.terminal.note(note)
