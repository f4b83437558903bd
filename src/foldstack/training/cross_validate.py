"""The one fold loop. It serves base models and the stack alike, with or without a time budget."""

import math
import time
import uuid
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, digest
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.learners.contract import Alarm, Context, Job, Shape
from foldstack.training import work
from foldstack.training.models import FittedModel, FoldModel, Model, read_artifacts
from foldstack.training.predicting import Predicting
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.scheduler import Phases, Unit, Work, all_stored
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Split

STEP_BYTES_PER_ROW = 250
Rounds = dict[str, int]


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
        steps = (training.step_phases(training.steps) for training in unfitted)
        workspace.scheduler.run(steps, len(unfitted))
        data.train.unload()  # Only they read the details.
        _check_room(unfitted)
    workspace.scheduler.run((training.phases() for training in trainings), len(trainings))
    if failures is not None:
        failures |= {one.model.name: one.errors[0] for one in trainings if one.errors}
    return [training.result for training in trainings if training.result]


def _check_room(trainings: Sequence["Training"]) -> None:
    """For the hungriest, so that the amount in a refusal is enough for all."""
    if trainings:
        max(trainings, key=Training.memory).check_room()


class Training:
    """One model on every split.

    Each split that others rely on is first fitted as a scout, until its own validation loss stops
    falling. A split's final model is that fit trimmed to the round that its own scouts chose, or
    a new fit if it stopped before then. `result` stays None if the deadline passes or a
    fit fails.
    """

    def __init__(
        self, model: Model, data: Dataset, workspace: Workspace, deadline: float | None = None
    ) -> None:
        self.model, self.data, self.workspace = model, data, workspace
        self.context = Context(len(data.labels), workspace.seed, deadline=deadline)
        self.learner, self.thinning = model.learner(), model.thinning(len(data.labels))
        self.inputs = digest(data.train.key, data.labels.key, workspace.seed, code_key(__name__))
        self.splits = list(dict.fromkeys((*data.folds.validating, *data.folds.predicting)))
        has_rounds = hasattr(self.learner, "trim")
        self.scouts = {s.key: s for split in self.splits for s in split.scouts if has_rounds}
        self.errors: list[str] = []
        self.steps = {
            key: self._steps(split)
            for key, split in (self.scouts | {split.key: split for split in self.splits}).items()
        }
        self.scouted = {key: self._entry("scouts", key) for key in self.scouts}
        self.cut: set[str] = set()
        self.result: Predictions | None = None

    @property
    def step_units(self) -> list[Unit]:
        return [unit for units in self.steps.values() for unit in units]

    def step_phases(self, splits: Iterable[str]) -> Phases:
        for wave in self.model.waves([self.steps[key] for key in splits]):
            yield wave
            if not all_stored(wave):
                return

    def shape(self, hurry: float = 1) -> Shape:
        """Of one fit in this much more hurry, with the columns of the fold steps that are done."""
        model = replace(self.model, hurry=self.model.hurry * hurry)
        thinning = model.thinning(len(self.data.labels))
        rows = round(max(len(split.train) for split in self.splits) / thinning)
        done = [unit.entry for unit in self.steps[self.splits[0].key] if unit.entry.exists()]
        width = len(self.data.train.columns)
        width += sum(len(entry["columns"]) - len(entry.get("dropped", ())) for entry in done)
        hurry, balance = model.hurry / thinning, self._balance(thinning)
        return Shape(self.model.task, rows, max(width, 1), hurry, balance=balance)

    def _balance(self, thinning: float) -> float:
        """Thinning spares the rare class."""
        return min(1, 2 * self.data.labels.rarest_share * thinning)

    def is_fitted(self) -> bool:
        rounds = self._known_rounds()
        return rounds is not None and all_stored(
            self._final(split, rounds.get(split.name)) for split in self.splits
        )

    def check_room(self) -> None:
        if not self.is_fitted():
            self.data.train.loaded.bring_in()
            self.workspace.scheduler.check_room(f"The model {self.model.name}", self.memory())

    def phases(self, seconds_per_row: float = math.inf) -> Phases:
        """A scout is cut short after `seconds_per_row` for each of its training rows."""
        steps = [unit for split in self.splits for unit in self.steps[split.key]]
        rounds = self._known_rounds()
        yield from self.step_phases(self.steps if rounds is None else [s.key for s in self.splits])
        if rounds is None and all_stored(self.step_units):
            rounds = yield from self._scout_all(seconds_per_row)
        if rounds is None or not all_stored(steps):
            return
        finals = {split: self._final(split, rounds.get(split.name)) for split in self.splits}
        cached = all_stored(finals.values())
        yield list(finals.values())
        if not all_stored(finals.values()):
            return

        def member(split: Split) -> FoldModel:
            return FoldModel(finals[split].entry, tuple(u.entry for u in self.steps[split.key]))

        # The clock chose a cut model's rounds, so only they can bring it back.
        model = replace(self.model, rounds=rounds) if self.cut else self.model
        fitted = FittedModel(model, tuple(map(member, self.data.folds.predicting)))
        tested: tuple[Entry, ...] = ()
        if self.data.test:
            predicting = Predicting(fitted, self.data.test, self.workspace)
            yield from predicting.phases()
            tested = predicting.entries
        validated = {split: member(split) for split in self.data.folds.validating}
        scouted = tuple(self.scouted.values())
        self.result = Predictions(fitted, self.data, validated, tested, cached, scouted)

    def previews(self) -> list[Split]:
        """The splits that are fitted first, whose scores say early on how good the model is."""
        return list(self.scouts.values() or self.data.folds.scored)

    def preview(self, split: Split) -> Generator[Sequence[Unit], None, np.ndarray | None]:
        """Predictions for its validation rows at their own best round, or None if a fit fails.

        They flatter the model, so they serve only to compare it with others treated alike.
        """
        yield from self.step_phases([split.key])
        rounds = None
        if self.scouts and not self.errors:
            yield [self._scout(split, math.inf)]
            if not self.errors:
                curve = self.scouted[split.key]["curve"]
                rounds = work.chosen_rounds(self.learner, [(curve, False)], 1)
        if not self.errors:
            yield [unit := self._final(split, rounds)]
        return None if self.errors else np.asarray(unit.entry["valid"])

    @cached_property
    def _decision(self) -> Entry:
        return self._entry(
            "rounds", [(s.name, s.key, [o.key for o in s.scouts]) for s in self.splits]
        )

    def _known_rounds(self) -> Rounds | None:
        given = self.model.rounds
        if not self.scouts or all(split.name in given for split in self.splits):
            return given
        return dict(self._decision["rounds"]) if self._decision.exists() else None

    def _scout_all(self, seconds_per_row: float) -> Generator[list[Unit], None, Rounds | None]:
        yield [self._scout(split, seconds_per_row) for split in self.scouts.values()]
        if not all(entry.exists() for entry in self.scouted.values()):
            return None
        curves = {key: entry["curve"] for key, entry in self.scouted.items()}
        rounds = {}
        for split in self.splits:
            theirs = np.mean([len(scout.train) for scout in split.scouts])
            more_rows = 1.0 if split.key in curves else float(len(split.train) / theirs)
            guides = [(curves[scout.key], scout.key in self.cut) for scout in split.scouts]
            chosen = work.chosen_rounds(self.learner, guides, more_rows)
            reached = max(len(curves[split.key]), 1) if split.key in self.cut else chosen
            rounds[split.name] = min(chosen, reached)
        if not self.cut:
            self._decision.write({"rounds": rounds})
        return rounds

    def _steps(self, split: Split) -> list[Unit]:
        units: list[Unit] = []
        for name, fed in zip(self.model.steps, self.model.feeders, strict=True):
            units.append(self._step(name, split, [unit.entry for unit in units[:fed]]))
        return units

    def _step(self, name: str, split: Split, feeders: Sequence[Entry]) -> Unit:
        recipe = self.model.steps[name]

        def prepare() -> Work:
            train, valid = (self.data.view(split, role, feeders) for role in ("train", "valid"))
            labels = self.data.labels
            labels = labels.take(split.train).for_learner(labels.task.pointwise)
            return partial(work.fit_step, recipe(), name, train, labels, valid, self.context)

        def memory() -> int:
            matrix = self.data.train.loaded
            rows = max(map(len, (matrix, *matrix.details.values())))
            return matrix.nbytes // 2 + rows * STEP_BYTES_PER_ROW

        inputs = (self.inputs, recipe.key, split.key, *(entry.key for entry in feeders))
        entry = self.workspace.features.entry(f"step_{name}", *inputs)
        return Unit(f"{name}, {split.name}", entry, prepare, memory, errors=self.errors)

    def _scout(self, split: Split, seconds_per_row: float) -> Unit:
        def prepare() -> Work:
            job, watched = self._job(split), self._labelled(split, "valid")
            context = replace(
                job.context, alarm=Alarm(time.time() + seconds_per_row * len(job.rows))
            )
            return partial(work.scout, self.learner, replace(job, watched=watched, context=context))

        def keep(parts: Artifacts) -> None:
            if parts["cut"]:
                # It is not the full fit, so it must not take the full fit's key.
                self.scouted[split.key] = self._entry("scouts", uuid.uuid4().hex)
                self.cut.add(split.key)
            self.scouted[split.key].write(parts)

        title = f"{self.model.name}, {split.name}"
        return Unit(title, self.scouted[split.key], prepare, self.memory, keep, self.errors)

    def _final(self, split: Split, rounds: int | None) -> Unit:
        def prepare() -> Work:
            own = self.scouted.get(split.key)
            scouted = read_artifacts(own) if own is not None and own.exists() else None
            job, valid = replace(self._job(split), rounds=rounds), self._view(split, "valid")
            return partial(work.finish, self.learner, job, scouted, valid, self.model.task)

        entry = self._entry("folds", split.key, rounds)
        return Unit(
            f"{self.model.name}, {split.name}", entry, prepare, self.memory, errors=self.errors
        )

    def _entry(self, stage: str, *inputs: object) -> Entry:
        shelf = f"{self.model.learner.name.lower()}_{stage}"
        return self.workspace.models.entry(shelf, self.inputs, self.model.key, *inputs)

    def _job(self, split: Split) -> Job:
        rows, hurry = round(len(self.data.labels) / self.thinning), self.model.hurry / self.thinning
        context = replace(self.context, rows=rows, seed=self.model.seed, hurry=hurry)
        context = replace(context, device=self.model.device, balance=self._balance(self.thinning))
        samplers = tuple(recipe() for recipe in self.model.samplers.values())
        key = (
            digest(self.inputs, self.model.rows_key, split.key)
            if self.workspace.keeps_bins
            else None
        )
        return Job(*self._labelled(split, "train"), context, samplers=samplers, rows_key=key)

    def _labelled(self, split: Split, role: str) -> tuple[View, Labels]:
        view, labels = self._view(split, role), self.data.labels.take(getattr(split, role))
        if self.thinning > 1:
            kept, labels = labels.thinned(self.thinning, self.model.seed)
            view = view.take(kept)
        return view, labels.for_learner(self.model.task)

    def _view(self, split: Split, role: str) -> View:
        return self.data.view(split, role, [step.entry for step in self.steps[split.key]])

    def memory(self) -> int:
        return int(1.25 * self.learner.memory(self.shape()))
