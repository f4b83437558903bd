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
from foldstack.training.scheduler import Unit, Work
from foldstack.training.workspace import Workspace


def predict(fitted: Sequence[Fitted], rows: StoredMatrix, workspace: Workspace) -> list[np.ndarray]:
    units = [prediction_units(one, rows, workspace) for one in fitted]
    workspace.scheduler.run(unit for own in units for unit in own)
    return [averaged([unit.entry for unit in own]) for own in units]


def averaged(entries: Sequence[Entry]) -> np.ndarray:
    total = sum(entry["values"].astype(np.float64) for entry in entries)
    return np.asarray(total / len(entries), dtype=np.float32)


def prediction_units(
    fitted: Fitted, rows: StoredMatrix, workspace: Workspace, fits: Sequence[Unit] = ()
) -> list[Unit]:
    """One unit for each member. `fits` are the units that make members which may not exist yet."""
    model, code = fitted.model, code_key(__name__)
    makers = {unit.entry.key: [unit] for unit in fits}

    def apply(name: str, recipe: Recipe, state: Entry) -> Unit:
        def prepare() -> Work:
            view = View.of(rows.loaded)
            return partial(work.apply_step, recipe(), kept_parts(state), view, Context(len(view)))

        entry = workspace.features.entry(f"step_{name}", state.key, recipe.key, rows.key, code)
        return Unit(f"{name}, new rows", entry, prepare, makers.get(state.key, []), memory)

    def memory() -> int:
        return 2 * rows.loaded.values.nbytes

    def member_unit(member: Member) -> Unit:
        steps = zip(model.steps.items(), member.steps, strict=True)
        applied = [apply(name, recipe, state) for (name, recipe), state in steps]

        def prepare() -> Work:
            own = [(a.entry["values"], s) for a, s in zip(applied, member.steps, strict=True)]
            view = work.with_steps(rows.loaded, np.arange(len(rows.loaded)), own)
            return partial(
                work.predict, model.learner(), kept_parts(member.model), view, model.task
            )

        shelf = f"{model.learner.name.lower()}_predictions"
        entry = workspace.models.entry(shelf, member.model.key, model.key, rows.key, code)
        needs = [*makers.get(member.model.key, []), *applied]
        return Unit(f"{model.name}, new rows", entry, prepare, needs, memory)

    return [member_unit(member) for member in fitted.members]
