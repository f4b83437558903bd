"""Predicting new rows: the competition's test file and any later file take this one path."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from foldstack.learners.contract import Context
from foldstack.matrix import View
from foldstack.recipe import Recipe
from foldstack.source_code import code_key
from foldstack.store import Entry
from foldstack.training import work
from foldstack.training.models import Fitted, Member, StoredMatrix, kept_parts
from foldstack.training.scheduler import Phases, Unit, Work
from foldstack.training.workspace import Workspace


def predict(fitted: Sequence[Fitted], rows: StoredMatrix, workspace: Workspace) -> list[np.ndarray]:
    tasks = [Predicting(one, rows, workspace) for one in fitted]
    workspace.scheduler.run((task.phases() for task in tasks), len(tasks))
    return [averaged(task.entries) for task in tasks]


def averaged(entries: Sequence[Entry]) -> np.ndarray:
    total = sum(entry["values"].astype(np.float64) for entry in entries)
    return np.asarray(total / len(entries), dtype=entries[0]["values"].dtype)


class Predicting:
    """Each member's fold steps are applied to the rows, and then its model."""

    def __init__(self, fitted: Fitted, rows: StoredMatrix, workspace: Workspace) -> None:
        self.model, self.rows, self.workspace = fitted.model, rows, workspace
        self.inputs = (rows.key, code_key(__name__))
        self.units = [self._member(member) for member in fitted.members]
        self.entries = tuple(unit.entry for unit, _ in self.units)

    def phases(self) -> Phases:
        yield [step for unit, steps in self.units for step in steps if not unit.entry.exists()]
        yield [unit for unit, _ in self.units]

    def _step(self, name: str, recipe: Recipe, state: Entry) -> Unit:
        def prepare() -> Work:
            view = View.of(self.rows.loaded)
            return partial(work.apply_step, recipe(), kept_parts(state), view, Context(len(view)))

        entry = self.workspace.features.entry(f"step_{name}", state.key, recipe.key, self.inputs)
        return Unit(f"{name}, new rows", entry, prepare, self._memory)

    def _member(self, member: Member) -> tuple[Unit, list[Unit]]:
        model = self.model
        states = zip(model.steps.items(), member.steps, strict=True)
        steps = [self._step(name, recipe, state) for (name, recipe), state in states]

        def prepare() -> Work:
            own = [(unit.entry["values"], s) for unit, s in zip(steps, member.steps, strict=True)]
            view = work.with_steps(self.rows.loaded, np.arange(len(self.rows.loaded)), own)
            saved = kept_parts(member.model)
            return partial(work.predict, model.learner(), saved, view, model.task)

        shelf = f"{model.learner.name.lower()}_predictions"
        entry = self.workspace.models.entry(shelf, member.model.key, model.key, self.inputs)
        return Unit(f"{model.name}, new rows", entry, prepare, self._memory), steps

    def _memory(self) -> int:
        return 2 * self.rows.loaded.values.nbytes
