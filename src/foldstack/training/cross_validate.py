"""The one fold loop. It serves base models and the stack alike, with or without a time budget."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from foldstack.cache.source_code import code_key
from foldstack.training.cache_keys import CacheKeys
from foldstack.training.fold_fit import FoldFit, fit_final
from foldstack.training.fold_inputs import FoldInputs
from foldstack.training.models import FittedModel, FoldModel, Model, read_artifacts
from foldstack.training.predicting import TestPrediction
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.round_selection import RoundSelection
from foldstack.training.scheduler import Phases, Unit, Work, all_stored
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Split


def cross_validate(
    models: Sequence[Model],
    data: Dataset,
    workspace: Workspace,
    failures: dict[str, str] | None = None,
) -> list[Predictions]:
    """Fit and predict what the store lacks.

    A model that its library cannot fit is left out, and the reason put in `failures`.
    """
    trainings = [Training(model, data, workspace) for model in models]
    unfitted = [training for training in trainings if not training.is_fitted()]
    _check_room(unfitted)
    if len(unfitted) > 1:
        # Fold steps widen the matrix, so only they can tell whether every model has room.
        steps = (training.inputs.fit_steps(training.inputs.steps) for training in unfitted)
        workspace.scheduler.run(steps, len(unfitted))
        data.train.unload()  # Only fold steps read the details.
        _check_room(unfitted)
    workspace.scheduler.run((training.plan_phases() for training in trainings), len(trainings))
    if failures is not None:
        failures |= {each.model.name: each.errors[0] for each in trainings if each.errors}
    return [training.result for training in trainings if training.result]


def _check_room(trainings: Sequence["Training"]) -> None:
    """Check the model that needs most, so that the amount in a refusal is enough for all."""
    if trainings:
        max(trainings, key=lambda training: training.inputs.estimate_memory()).check_room()


class Training:
    """One model on every split. `result` stays None if the deadline passes or a fit fails."""

    def __init__(
        self, model: Model, data: Dataset, workspace: Workspace, deadline: float | None = None
    ) -> None:
        if model.is_refitted(data.size):
            data = replace(data, folds=data.folds.add_refit())
        self.model, self.data, self.workspace = model, data, workspace
        self.keys = CacheKeys(model, data, workspace, code_key(__name__))
        self.inputs = inputs = FoldInputs(data, self.keys, deadline)
        self.learner, self.splits, self.errors = inputs.learner, inputs.splits, inputs.errors
        self.selection = RoundSelection(inputs)
        self.result: Predictions | None = None

    def plan_phases(self, seconds_per_row: float = math.inf) -> Phases:
        """Fit the fold steps, choose the rounds, fit the final models and predict the test rows."""
        rounds = self.selection.find_known_rounds()
        needed = self.inputs.steps if rounds is None else [split.key for split in self.splits]
        has_steps = yield from self.inputs.fit_steps(needed)
        if has_steps and rounds is None:
            rounds = yield from self.selection.select(seconds_per_row)
        if not has_steps or rounds is None:
            return
        finals = {s: self.plan_final_fit(s, rounds.get(s.name)) for s in self.splits}
        cached = all_stored(finals.values())
        yield list(finals.values())
        if not all_stored(finals.values()):
            return
        steps = {key: tuple(u.entry for u in units) for key, units in self.inputs.steps.items()}
        members = {split: FoldModel(unit.entry, steps[split.key]) for split, unit in finals.items()}
        # The clock chose the rounds of a model that was cut short, so only they can repeat it.
        model = replace(self.model, rounds=rounds) if self.selection.cut_short else self.model
        fitted = FittedModel(model, tuple(members[split] for split in self.data.folds.predicting))
        test = self.data.to_predict
        predictor = test and TestPrediction(fitted, test, self.workspace)
        yield from predictor.plan_phases() if predictor else ()
        validated = {split: members[split] for split in self.data.folds.validating}
        tested, early = predictor.entries if predictor else (), self.selection.entries.values()
        self.result = Predictions(fitted, self.data, validated, tested, cached, tuple(early))

    def plan_final_fit(self, split: Split, rounds: int | None) -> Unit:
        def prepare() -> Work:
            entry = self.selection.entries.get(split.key)
            early = FoldFit(read_artifacts(entry)) if entry is not None and entry.exists() else None
            job = replace(self.inputs.build_job(split), rounds=rounds)
            valid = self.inputs.take_rows(split, "valid")
            learner, fresh = self.model.create_learner(), self.model.create_learner()
            return partial(fit_final, learner, fresh, job, early, valid, self.model.task)

        return self.inputs.plan_fit(split, self.keys.locate_final_fit(split, rounds), prepare)

    def is_fitted(self) -> bool:
        rounds = self.selection.find_known_rounds()
        return rounds is not None and all_stored(
            self.plan_final_fit(split, rounds.get(split.name)) for split in self.splits
        )

    def check_room(self) -> None:
        if not self.is_fitted():
            title = f"The model {self.model.name}"
            self.workspace.scheduler.check_room(title, self.inputs.estimate_memory())
            self.data.train.loaded.preload()
