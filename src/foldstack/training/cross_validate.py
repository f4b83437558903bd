"""The one fold loop. It serves base models and the stack alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from foldstack.folds import Folds, Split
from foldstack.labels import Labels
from foldstack.learners.contract import Context, Job
from foldstack.matrix import Column, View, stored_columns
from foldstack.source_code import code_key
from foldstack.store import Entry, digest
from foldstack.training import work
from foldstack.training.models import Fitted, Member, Model, StoredMatrix, kept_parts
from foldstack.training.predicting import averaged, prediction_units
from foldstack.training.scheduler import Unit, Work
from foldstack.training.workspace import Workspace

STEP_BYTES_PER_ROW = 1_000


@dataclass(frozen=True)
class Dataset:
    """The training rows and their folds, and the rows to predict, if any."""

    train: StoredMatrix
    labels: Labels
    folds: Folds
    test: StoredMatrix | None = None


@dataclass(frozen=True)
class Predictions:
    """One model's results. Arrays are rows by outputs, and are read when first asked for."""

    fitted: Fitted
    data: Dataset
    validated: dict[Split, Member]
    tested: tuple[Entry, ...]
    cached: bool

    @property
    def name(self) -> str:
        return self.fitted.model.name

    @cached_property
    def key(self) -> str:
        return digest([member.model.key for member in self.validated.values()])

    @property
    def test_key(self) -> str:
        return digest([entry.key for entry in self.tested])

    @cached_property
    def oof(self) -> np.ndarray:
        """For every training row: the mean over the splits that validate it, or NaN."""
        total = np.zeros((len(self.data.labels), self.fitted.model.task.outputs))
        count = np.zeros((len(total), 1))
        for split, member in self.validated.items():
            total[split.valid] += member.model["valid"]
            count[split.valid] += 1
        return (total / np.where(count > 0, count, np.nan)).astype(np.float32)

    @cached_property
    def test(self) -> np.ndarray:
        return averaged(self.tested)

    @property
    def seconds(self) -> float:
        """Summed over units, so side by side they took less. Fold steps are shared and left out."""
        models = {m.model.key: m.model for m in (*self.validated.values(), *self.fitted.members)}
        return float(sum(entry["seconds"] for entry in (*models.values(), *self.tested)))

    @property
    def rounds(self) -> list[int | None]:
        return [member.model["rounds"] for member in self.validated.values()]

    def importance(self) -> dict[Column, float]:
        """Each feature's share, averaged over the splits."""
        shares: dict[Column, float] = {}
        for member in self.validated.values():
            own = [column for step in member.steps for column in stored_columns(step)]
            values = member.model["importance"]
            values = values / (values.sum() or 1) / len(self.validated)
            for column, value in zip([*self.data.train.columns, *own], values, strict=True):
                shares[column] = shares.get(column, 0) + float(value)
        return shares


def cross_validate(
    models: Sequence[Model], data: Dataset, workspace: Workspace, deadline: float | None = None
) -> list[Predictions]:
    """Fit what the store lacks. A model that the deadline cuts short is left out of the result."""
    context = Context(len(data.labels), workspace.seed, deadline=deadline)
    plans = [_Plan(model, data, workspace, context) for model in models]
    cached = [all(unit.entry.exists() for unit in plan.finals.values()) for plan in plans]
    workspace.scheduler.run(unit for plan in plans for unit in plan.wanted)
    return [
        plan.predictions(was_cached)
        for plan, was_cached in zip(plans, cached, strict=True)
        if all(unit.entry.exists() for unit in plan.wanted)
    ]


class _Plan:
    """One model's units. Every key is known before anything runs.

    Each split that others rely on is first fitted as a scout, until its own validation loss stops
    falling. Its final model is that fit trimmed to the round that its own scouts chose, or a new
    fit in the rare case that it stopped too early.
    """

    def __init__(self, model: Model, data: Dataset, workspace: Workspace, context: Context) -> None:
        self.model, self.data, self.workspace, self.context = model, data, workspace, context
        self.learner = model.learner()
        self.inputs = digest(data.train.key, data.labels.key, workspace.seed, code_key(__name__))
        splits = dict.fromkeys((*data.folds.validating, *data.folds.predicting))
        scouts = [scout for split in splits for scout in split.scouts if self.has_rounds]
        self.steps = {
            key: [self._step(name, split) for name in model.steps]
            for key, split in {split.key: split for split in (*scouts, *splits)}.items()
        }
        self.scouts = {key: self._scout(split) for key, split in {s.key: s for s in scouts}.items()}
        self.finals = {split: self._final(split) for split in splits}
        self.fitted = Fitted(model, tuple(map(self._member, data.folds.predicting)))
        steps = [step for split in splits for step in self.steps[split.key]]
        fits = [*steps, *self.finals.values()]
        self.tests = prediction_units(self.fitted, data.test, workspace, fits) if data.test else []
        self.wanted = [*fits, *self.tests]

    @property
    def has_rounds(self) -> bool:
        return hasattr(self.learner, "trim")

    def predictions(self, cached: bool) -> Predictions:
        validated = {split: self._member(split) for split in self.data.folds.validating}
        tested = tuple(unit.entry for unit in self.tests)
        return Predictions(self.fitted, self.data, validated, tested, cached)

    def _member(self, split: Split) -> Member:
        return Member(self.finals[split].entry, tuple(s.entry for s in self.steps[split.key]))

    def _step(self, name: str, split: Split) -> Unit:
        recipe = self.model.steps[name]

        def prepare() -> Work:
            matrix, labels = self.data.train.loaded, self.data.labels
            train, valid = View(matrix, split.train), View(matrix, split.valid)
            labels = labels.take(split.train).for_learner(labels.task)
            return partial(work.fit_step, recipe(), name, train, labels, valid, self.context)

        def memory() -> int:
            matrix = self.data.train.loaded
            rows = max(map(len, (matrix, *matrix.details.values())))
            return matrix.values.nbytes // 2 + rows * STEP_BYTES_PER_ROW // 4

        entry = self.workspace.features.entry(f"step_{name}", self.inputs, recipe.key, split.key)
        return Unit(f"{name}, {split.name}", entry, prepare, memory=memory)

    def _scout(self, split: Split) -> Unit:
        def prepare() -> Work:
            labels = self.data.labels.take(split.valid).for_learner(self.model.task)
            job = replace(self._job(split), watched=(self._view(split, "valid"), labels))
            return partial(work.scout, self.learner, job)

        title = f"{self.model.name}, {split.name}"
        entry = self._entry("scouts", split)
        return Unit(title, entry, prepare, self.steps[split.key], partial(self._memory, split))

    def _final(self, split: Split) -> Unit:
        guides = [self.scouts[scout.key] for scout in split.scouts if self.has_rounds]
        own = self.scouts.get(split.key)

        def prepare() -> Work:
            job = self._job(split)
            if guides:
                theirs = np.mean([len(scout.train) for scout in split.scouts])
                more_rows = 1.0 if own else float(len(split.train) / theirs)
                curves = [guide.entry["curve"] for guide in guides]
                job = replace(job, rounds=work.chosen_rounds(self.learner, curves, more_rows))
            scouted = kept_parts(own.entry) if own else None
            valid = self._view(split, "valid")
            return partial(work.finish, self.learner, job, scouted, valid, self.model.task)

        needs = [*self.steps[split.key], *([own] if own else []), *guides]
        entry = self._entry("folds", split, [guide.entry.key for guide in guides])
        title = f"{self.model.name}, {split.name}"
        return Unit(title, entry, prepare, needs, partial(self._memory, split))

    def _entry(self, stage: str, split: Split, *inputs: object) -> Entry:
        shelf = f"{self.model.learner.name.lower()}_{stage}"
        return self.workspace.models.entry(shelf, self.inputs, self.model.key, split.key, *inputs)

    def _job(self, split: Split) -> Job:
        labels = self.data.labels.take(split.train).for_learner(self.model.task)
        return Job(self._view(split, "train"), labels, replace(self.context, seed=self.model.seed))

    def _view(self, split: Split, role: str) -> View:
        own = [(step.entry[f"_{role}"], step.entry) for step in self.steps[split.key]]
        return work.with_steps(self.data.train.loaded, getattr(split, role), own)

    def _memory(self, split: Split) -> int:
        done = [step.entry for step in self.steps[split.key] if step.entry.exists()]
        width = len(self.data.train.columns) + sum(len(entry["columns"]) for entry in done)
        rows = len(split.train) + len(split.valid)
        return int(self.learner.memory(rows, width, self.model.task.outputs))
