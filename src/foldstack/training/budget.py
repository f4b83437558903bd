"""Spending a time budget: which models to train, in how much of a hurry, and for how long.

A fit that overruns its time limit is cut short, so a wrong estimate costs accuracy, not time.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from foldstack.cache.store import Entry, digest
from foldstack.errors import UserError
from foldstack.learners.boosting import Booster
from foldstack.training.costs import Costs
from foldstack.training.cross_validate import Training
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.scheduler import Phases
from foldstack.training.seeds import average_seeds
from foldstack.training.workspace import Workspace

VERSION_MARK = "_version_"
HURRIES = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 16.0)
# Beside two others, a model in more of a hurry than this adds nothing to the stack.
MAX_HURRY_AFTER_TWO_MODELS = 3
# Being cut short harms a model about as much as this much more hurry.
CUT_SHORT_HURRY = 1.5
# Fold steps cannot hurry or be cut short, so they get at most this share of what is left.
MAX_SHARE_FOR_STEPS = 0.4
# However small the budget, a stack needs a model of more than one tree.
MIN_FIRST_SECONDS = 1.0
# Work that is nearly done may run this share of the budget past the end of training.
GRACE = 0.04
# The stack costs about as much as scoring this many more models.
STACK_COST_IN_MODELS = 6
FINISHING_SECONDS, SECONDS_PER_VALUE = 0.7, 0.7e-6


@dataclass(frozen=True)
class Candidate:
    """A model, and the `share` of the remaining time that it may take before it must hurry."""

    model: Model
    share: float


class Budget:
    def __init__(self, data: Dataset, workspace: Workspace, started: float, seconds: float) -> None:
        self.failures: dict[str, str] = {}
        self.data, self.workspace, self.started, self.seconds = data, workspace, started, seconds
        self.costs = Costs(workspace.scheduler.slots)
        # Each candidate's finished versions are under its name.
        self.versions: dict[str, list[Predictions]] = {}
        # Each model in training has its start time and its expected cost.
        self.running: dict[Training, tuple[float, float]] = {}
        self.model_keys: list[tuple[str, int]] = []
        self.is_deciding = False
        # Further seeds cost as much as the first, which therefore gets only its share of the time.
        self.mean_seeds, self.training_started = 1.0, time.time()

    def spend(self, candidates: Sequence[Candidate]) -> list[Predictions]:
        """Train within the budget, after taking for free what earlier budgets finished."""
        self.versions = {candidate.model.name: [] for candidate in candidates}
        self.model_keys = [(each.model.key, each.model.seeds) for each in candidates]
        self.mean_seeds = fmean(candidate.model.seeds for candidate in candidates)
        earlier = [version for each in candidates for version in self._find_earlier(each.model)]
        self.workspace.scheduler.run(map(self._train, earlier), len(earlier))
        if not (earlier and self._locate_spent_mark().exists()):
            attempts = self._plan_attempts(candidates)
            self.workspace.scheduler.run(attempts, len(candidates), self._count_trained)
            self._locate_spent_mark().write({"failures": self.failures})
        # A model that failed only in a second attempt still has its first version.
        failures = self._locate_spent_mark()["failures"]
        self.failures = {name: why for name, why in failures.items() if not self.versions[name]}
        named = [
            _name_version(result, number)
            for results in self.versions.values()
            for number, result in enumerate(sorted(results, key=_rank_version))
        ]
        return self._add_seeds(named) if self.mean_seeds > 1 else named

    def _add_seeds(self, firsts: list[Predictions]) -> list[Predictions]:
        """Add the seeds that there is time for, or those that this budget had time for before."""
        mark = self.workspace.models.entry("budget_seeds", self._locate_spent_mark().key)
        if mark.exists():
            counts = zip(firsts, mark["seeds"], strict=True)
            return average_seeds([_change_model(p, seeds=n) for p, n in counts], self.workspace)
        averaged = average_seeds(firsts, self.workspace, self._compute_last_moment())
        mark.write({"seeds": [each.fitted.model.seeds for each in averaged]})
        return averaged

    def _locate_spent_mark(self) -> Entry:
        """Locate the mark that this budget was spent, so that repeating it trains nothing."""
        keys = {name: sorted(each.key for each in done) for name, done in self.versions.items()}
        return self.workspace.models.entry("budgets", keys, self.seconds, self.model_keys)

    def _name_namespace(self, model: Model) -> str:
        """Name the place in the store where a candidate's versions are listed."""
        training = Training(model, self.data, self.workspace)
        splits = [split.key for split in training.splits]
        return f"versions_{digest(training.keys.common, model.key, splits)}"

    def _find_earlier(self, model: Model) -> list[Training]:
        """Find the stored versions, and the full fit that a run with no budget may have left."""
        listed = self.workspace.models.list_entries(self._name_namespace(model))
        versions = [model, *(replace(model, **version) for version in listed)]
        trainings = [Training(version, self.data, self.workspace) for version in versions]
        return [training for training in trainings if training.is_fitted()]

    def _plan_attempts(self, candidates: Sequence[Candidate]) -> Iterator[Phases | None]:
        """Go through the list twice, so that time left over goes to redoing hurried models."""
        for is_second_time in (False, True):
            for candidate in candidates:
                while self.is_deciding or (is_second_time and self.running):
                    yield None
                self.is_deciding = True
                yield self._attempt(candidate.model, 1 if is_second_time else candidate.share)
        while self.is_deciding or self.running:
            yield None
        if not any(self.versions.values()):
            yield self._attempt(min(candidates, key=self._rank_fallback).model, 1, is_forced=True)

    def _rank_fallback(self, candidate: Candidate) -> tuple[bool, bool, float]:
        """Prefer cheap boosters, which are of some use even when cut very short."""
        training = Training(candidate.model, self.data, self.workspace)
        cost = self.costs.estimate_steps(training)
        cost += self.costs.estimate_model(training, HURRIES[-1])
        return training.model.name in self.failures, not isinstance(training.learner, Booster), cost

    def _attempt(self, model: Model, share: float, is_forced: bool = False) -> Phases:
        # The first model has no deadline, so that there is always a stack.
        is_first = self._count_begun() == 0
        # A model with a margin is as good as that estimate, however short its training is cut.
        is_forced |= is_first and model.task.margin is not None
        deadline = None if is_first else self._compute_end() + GRACE * self.seconds
        training = Training(model, self.data, self.workspace, deadline)
        hurry = None
        if is_forced or self._choose_hurry(training, share):
            has_steps = yield from training.inputs.fit_steps(training.inputs.steps)
            if has_steps:  # The steps' width is known only now.
                hurry = self._choose_hurry(training, share) or is_forced * HURRIES[-1]
        self.is_deciding = False
        if training.errors:
            self.failures[model.name] = training.errors[0]
        if not hurry:
            return
        hurried = replace(model, hurry=model.hurry * hurry)
        training = Training(hurried, self.data, self.workspace, deadline)
        try:
            training.check_room()
        except UserError as error:
            self.failures[model.name] = str(error)
            return
        left = max(self._compute_seconds_left(), MIN_FIRST_SECONDS if is_first else 0)
        expected = self.costs.estimate_model(training)
        allowed = min(left, max(expected, _grow_share(share, hurry) * left))
        is_alone = allowed > 0.7 * left
        rows = self.costs.count_rows(training, training.inputs.subsample_factor, is_alone)
        self.running[training] = (time.time(), min(expected, allowed))
        yield from self._train(training, allowed / rows)
        del self.running[training]
        if training.errors:
            self.failures[model.name] = training.errors[0]
        if training.result:
            version = {"hurry": hurried.hurry, "rounds": training.result.fitted.model.rounds}
            self.workspace.models.entry(self._name_namespace(model), version).write(version)

    def _train(self, training: Training, seconds_per_row: float = math.inf) -> Phases:
        yield from training.plan_phases(seconds_per_row)
        result, versions = training.result, self.versions[training.model.name]
        if result and all(result.key != other.key for other in versions):
            versions.append(result)
            self.costs.calibrate(training, result)

    def _choose_hurry(self, training: Training, share: float) -> float | None:
        """Return the least hurry that fits the share, or else the most.

        Return None if even that takes too long, or is no clear gain on a finished version.
        """
        left, steps = self._compute_seconds_left(), self.costs.estimate_steps(training)
        if steps > max(left, 0) * MAX_SHARE_FOR_STEPS or training.model.name in self.failures:
            return None
        left -= steps
        cost = {hurry: self.costs.estimate_model(training, hurry) for hurry in HURRIES}
        useful = [1.0, *(b for a, b in pairwise(HURRIES) if cost[b] < 0.88 * cost[a])]
        fitting = (hurry for hurry in useful if cost[hurry] <= _grow_share(share, hurry) * left)
        hurry = next(fitting, useful[-1])
        if hurry > MAX_HURRY_AFTER_TWO_MODELS and self._count_begun() >= 2:
            return None
        finished = min(map(_measure_hurry, self.versions[training.model.name]), default=math.inf)
        gain = finished / (hurry * training.model.hurry)
        is_worth_it = gain >= 2 or (hurry == 1 and gain > 1)
        return hurry if is_worth_it and cost[hurry] <= left else None

    def _count_trained(self) -> int:
        return sum(map(bool, self.versions.values()))

    def _count_begun(self) -> int:
        return len(self.running) + sum(map(len, self.versions.values()))

    def _compute_end(self) -> float:
        """Return when the first seeds must be trained."""
        left = self._compute_last_moment() - self.training_started
        return self.training_started + left / self.mean_seeds

    def _compute_last_moment(self) -> float:
        """Return when training must be over, to leave time for the stack and the report."""
        begun, labels = self._count_begun(), self.data.labels
        models = begun + STACK_COST_IN_MODELS if begun else 4
        values = len(labels) * labels.task.outputs**0.6 * models
        return self.started + self.seconds - FINISHING_SECONDS - values * SECONDS_PER_VALUE

    def _compute_seconds_left(self) -> float:
        """Return the seconds of one thread that no running model is expected to need."""
        threads, now = self.workspace.scheduler.slots, time.time()
        started = self.running.values()
        owed = [max(cost - threads * (now - start), cost / 5) for start, cost in started]
        return threads * (self._compute_end() - now) - sum(owed)


def _grow_share(share: float, hurry: float) -> float:
    """Give a hurried model more of the time, since a few good models beat many poor ones."""
    return min(1, share * math.sqrt(hurry))


def _measure_hurry(result: Predictions) -> float:
    model = result.fitted.model
    return model.hurry * (CUT_SHORT_HURRY if model.rounds else 1)


def _rank_version(result: Predictions) -> tuple[float, bool, str]:
    """Put the least hurried first, and break ties by key and not by a folder's order."""
    return _measure_hurry(result), bool(result.fitted.model.rounds), result.key


def _name_version(result: Predictions, number: int) -> Predictions:
    """Number every version but the least hurried, which keeps the candidate's name."""
    model = result.fitted.model
    name = f"{model.name}{VERSION_MARK}{number + 1}" if number else model.name
    return _change_model(result, name=name)


def _change_model(result: Predictions, **changes: Any) -> Predictions:
    model = replace(result.fitted.model, **changes)
    return replace(result, fitted=replace(result.fitted, model=model))
