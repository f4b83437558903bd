"""Predicting the test file in training, as units whose results are cached."""

from collections.abc import Sequence
from functools import partial

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Entry
from foldstack.core.matrix import StoredMatrix, View, make_step_matrix
from foldstack.learners.contract import Context
from foldstack.training import memory, step_work
from foldstack.training.fold_fit import FoldFit, predict_rows
from foldstack.training.models import FittedModel, FoldModel, read_artifacts
from foldstack.training.scheduler import Phases, Unit, Work
from foldstack.training.workspace import Workspace


class TestPrediction:
    """The work of applying each member's fold steps to the rows, and then its model."""

    def __init__(self, fitted: FittedModel, rows: StoredMatrix, workspace: Workspace) -> None:
        self.model, self.rows, self.workspace = fitted.model, rows, workspace
        self.inputs = (rows.key, code_key(__name__))
        self.memory = partial(memory.estimate_prediction, rows)
        self.units = [self._plan_member(member) for member in fitted.members]
        self.entries = tuple(unit.entry for unit, _ in self.units)

    def plan_phases(self) -> Phases:
        needed = [steps for unit, steps in self.units if not unit.entry.exists()]
        yield from self.model.group_in_waves(needed)
        yield [unit for unit, _ in self.units]

    def _take_rows(self, steps: Sequence[Unit], member: FoldModel) -> View:
        fitted = zip(steps, member.steps, strict=False)
        outputs = [make_step_matrix(unit.entry["values"], state) for unit, state in fitted]
        return View.of(self.rows.loaded, outputs)

    def _plan_step(self, name: str, state: Entry, earlier: list[Unit], member: FoldModel) -> Unit:
        recipe = self.model.steps[name]

        def prepare() -> Work:
            view, saved = self._take_rows(earlier, member), read_artifacts(state)
            return partial(step_work.apply_step, recipe(), saved, view, Context(len(view)))

        inputs = (state.key, recipe.key, self.inputs, *(unit.entry.key for unit in earlier))
        entry = self.workspace.features.entry(f"step_{name}", *inputs)
        return Unit(f"{name}, new rows", entry, prepare, self.memory)

    def _plan_member(self, member: FoldModel) -> tuple[Unit, list[Unit]]:
        model = self.model
        steps: list[Unit] = []
        fitted = zip(model.steps, member.steps, model.visible_step_counts, strict=True)
        for name, state, visible in fitted:
            steps.append(self._plan_step(name, state, steps[:visible], member))

        def prepare() -> Work:
            fit, view = FoldFit(read_artifacts(member.model)), self._take_rows(steps, member)
            return partial(predict_rows, model.create_learner(), fit, view, model.task)

        namespace = f"{model.learner.name.lower()}_predictions"
        entry = self.workspace.models.entry(namespace, member.model.key, model.key, self.inputs)
        return Unit(f"{model.name}, new rows", entry, prepare, self.memory), steps
