"""Predicting new rows: the competition's test file and any later file take this one path."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Entry
from foldstack.core.matrix import StoredMatrix, View, step_matrix
from foldstack.learners.contract import Context
from foldstack.training import work
from foldstack.training.models import FittedModel, FoldModel, read_artifacts
from foldstack.training.scheduler import Phases, Unit, Work
from foldstack.training.workspace import Workspace


def predict(
    fitted: Sequence[FittedModel], rows: StoredMatrix, workspace: Workspace
) -> list[np.ndarray]:
    tasks = [Predicting(one, rows, workspace) for one in fitted]
    workspace.scheduler.run((task.phases() for task in tasks), len(tasks))
    return [average_predictions(task.entries) for task in tasks]


def average_predictions(entries: Sequence[Entry]) -> np.ndarray:
    total = sum(entry["values"].astype(np.float64) for entry in entries)
    return np.asarray(total / len(entries), dtype=entries[0]["values"].dtype)


class Predicting:
    """Each member's fold steps are applied to the rows, and then its model."""

    def __init__(self, fitted: FittedModel, rows: StoredMatrix, workspace: Workspace) -> None:
        self.model, self.rows, self.workspace = fitted.model, rows, workspace
        self.inputs = (rows.key, code_key(__name__))
        self.units = [self._member(member) for member in fitted.members]
        self.entries = tuple(unit.entry for unit, _ in self.units)

    def phases(self) -> Phases:
        yield from self.model.waves([s for unit, s in self.units if not unit.entry.exists()])
        yield [unit for unit, _ in self.units]

    def _view(self, steps: Sequence[Unit], member: FoldModel) -> View:
        fitted = zip(steps, member.steps, strict=False)
        return View.of(self.rows.loaded, [step_matrix(u.entry["values"], s) for u, s in fitted])

    def _step(self, name: str, state: Entry, feeders: Sequence[Unit], member: FoldModel) -> Unit:
        recipe = self.model.steps[name]

        def prepare() -> Work:
            view = self._view(feeders, member)
            return partial(
                work.apply_step, recipe(), read_artifacts(state), view, Context(len(view))
            )

        inputs = (state.key, recipe.key, self.inputs, *(unit.entry.key for unit in feeders))
        entry = self.workspace.features.entry(f"step_{name}", *inputs)
        return Unit(f"{name}, new rows", entry, prepare, self._memory)

    def _member(self, member: FoldModel) -> tuple[Unit, list[Unit]]:
        model = self.model
        steps: list[Unit] = []
        for name, state, fed in zip(model.steps, member.steps, model.feeders, strict=True):
            steps.append(self._step(name, state, steps[:fed], member))

        def prepare() -> Work:
            saved, view = read_artifacts(member.model), self._view(steps, member)
            return partial(work.predict, model.learner(), saved, view, model.task)

        shelf = f"{model.learner.name.lower()}_predictions"
        entry = self.workspace.models.entry(shelf, member.model.key, model.key, self.inputs)
        return Unit(f"{model.name}, new rows", entry, prepare, self._memory), steps

    def _memory(self) -> int:
        return 2 * self.rows.loaded.values.nbytes
