"""Spending a time budget: which models to train, in how much of a hurry, and for how long.

A scout that overruns its allowance is cut short, so a wrong estimate costs accuracy, not time.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from foldstack.cache.store import Entry, digest
from foldstack.errors import UserError
from foldstack.training.costs import Costs
from foldstack.training.cross_validate import Training
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.scheduler import Phases, all_stored
from foldstack.training.workspace import Workspace

VERSION_MARK = "_version_"
HURRIES = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 16.0)
# Beside two others, a model in more of a hurry than this adds nothing to the stack.
MOST_HURRY_IN_COMPANY = 3
# Being cut short harms a model about as much as this much more hurry.
CUT = 1.5
# Fold steps cannot hurry or be cut short, so they get at most this share of what is left.
MOST_FOR_STEPS = 0.4
# However small the budget, a stack needs a model of more than one tree.
LEAST_FIRST_SECONDS = 1.0
# Work that is nearly done may run this share of the budget past the end of training.
GRACE = 0.04
# The stack costs about as much as scoring this many more models.
STACKS = 6
FINISHING_SECONDS, SECONDS_PER_VALUE = 0.7, 0.7e-6


@dataclass(frozen=True)
class Candidate:
    """`share` is the part of the remaining time that the model may take before it must hurry."""

    model: Model
    share: float


class Budget:
    def __init__(
        self,
        data: Dataset,
        workspace: Workspace,
        started: float,
        seconds: float,
        failures: dict[str, str],
    ) -> None:
        self.failures = failures
        self.data, self.workspace, self.started, self.seconds = data, workspace, started, seconds
        self.costs = Costs(workspace.scheduler.slots)
        # The finished versions of each candidate, by its name.
        self.versions: dict[str, list[Predictions]] = {}
        # When each model in training began, and what it should cost.
        self.promised: dict[Training, tuple[float, float]] = {}
        self.is_deciding = False

    def spend(self, candidates: Sequence[Candidate]) -> list[Predictions]:
        """What earlier budgets finished comes first and is free."""
        self.versions = {candidate.model.name: [] for candidate in candidates}
        earlier = [training for one in candidates for training in self._earlier(one.model)]
        self.workspace.scheduler.run(map(self._trained, earlier), len(earlier))
        if not (earlier and self._receipt().exists()):
            self.workspace.scheduler.run(self._attempts(candidates), len(candidates))
            self._receipt().write({})
        return [
            replace(result, fitted=replace(result.fitted, model=_named(result, number)))
            for results in self.versions.values()
            for number, result in enumerate(sorted(results, key=_care))
        ]

    def _receipt(self) -> Entry:
        """Says that this budget was spent on these models, so that repeating it trains nothing."""
        keys = {name: sorted(one.key for one in done) for name, done in self.versions.items()}
        return self.workspace.models.entry("budgets", keys, self.seconds)

    def _shelf(self, model: Model) -> str:
        """Where the versions of a candidate are listed."""
        training = Training(model, self.data, self.workspace)
        return f"versions_{digest(training.inputs, model.key, [s.key for s in training.splits])}"

    def _earlier(self, model: Model) -> list[Training]:
        """Also the full fit, which a run with no budget may have made."""
        listed = self.workspace.models.on_shelf(self._shelf(model))
        versions = [model, *(replace(model, **version) for version in listed)]
        trainings = [Training(version, self.data, self.workspace) for version in versions]
        return [training for training in trainings if training.is_fitted()]

    def _attempts(self, candidates: Sequence[Candidate]) -> Iterator[Phases | None]:
        """Twice through the list: time that is left over goes to redoing hurried models."""
        for is_second_time in (False, True):
            for candidate in candidates:
                while self.is_deciding or (is_second_time and self.promised):
                    yield None
                self.is_deciding = True
                yield self._attempt(candidate.model, 1 if is_second_time else candidate.share)
        while self.is_deciding or self.promised:
            yield None
        if not any(self.versions.values()):
            yield self._attempt(min(candidates, key=self._least_cost).model, 1, is_forced=True)

    def _least_cost(self, candidate: Candidate) -> tuple[bool, bool, float]:
        """Boosters first: cut very short, they are still of some use."""
        training = Training(candidate.model, self.data, self.workspace)
        cost = self.costs.of_steps(training) + self.costs.of_model(training, HURRIES[-1])
        return training.model.name in self.failures, not hasattr(training.learner, "path"), cost

    def _attempt(self, model: Model, share: float, is_forced: bool = False) -> Phases:
        # The first model has no deadline, so that there is always a stack.
        is_first = not self._begun()
        deadline = None if is_first else self._end() + GRACE * self.seconds
        training = Training(model, self.data, self.workspace, deadline)
        hurry = None
        if is_forced or self._affordable_hurry(training, share):
            yield from training.step_phases(training.steps)
            # The steps' width is known only now.
            if all_stored(training.step_units):
                hurry = self._affordable_hurry(training, share) or is_forced * HURRIES[-1]
        self.is_deciding = False
        if not hurry:
            return
        hurried = replace(model, hurry=model.hurry * hurry)
        training = Training(hurried, self.data, self.workspace, deadline)
        try:
            training.check_room()
        except UserError as error:
            self.failures[model.name] = str(error)
            return
        left = max(self._left(), LEAST_FIRST_SECONDS if is_first else 0)
        expected = self.costs.of_model(training)
        allowed = min(left, max(expected, _grown(share, hurry) * left))
        rows = self.costs.rows_of_work(training, training.thinning, is_alone=allowed > 0.7 * left)
        self.promised[training] = (time.time(), min(expected, allowed))
        yield from self._trained(training, allowed / rows)
        del self.promised[training]
        if training.errors:
            self.failures[model.name] = training.errors[0]
        if training.result:
            version = {"hurry": hurried.hurry, "rounds": training.result.fitted.model.rounds}
            self.workspace.models.entry(self._shelf(model), version).write(version)

    def _trained(self, training: Training, seconds_per_row: float = math.inf) -> Phases:
        yield from training.phases(seconds_per_row)
        result, versions = training.result, self.versions[training.model.name]
        if result and all(result.key != other.key for other in versions):
            versions.append(result)
            self.costs.learn(training, result)

    def _affordable_hurry(self, training: Training, share: float) -> float | None:
        """The least hurry that fits the share, or else the most. None if even that takes too long,
        or is no clear gain on a finished version.
        """
        left, steps = self._left(), self.costs.of_steps(training)
        if steps > max(left, 0) * MOST_FOR_STEPS or training.model.name in self.failures:
            return None
        left -= steps
        cost = {hurry: self.costs.of_model(training, hurry) for hurry in HURRIES}
        useful = [
            1.0,
            *(more for less, more in pairwise(HURRIES) if cost[more] < 0.88 * cost[less]),
        ]
        fitting = (one for one in useful if cost[one] <= _grown(share, one) * left)
        hurry = next(fitting, useful[-1])
        if hurry > MOST_HURRY_IN_COMPANY and len(self._begun()) >= 2:
            return None
        finished = min(map(_hurry_of, self.versions[training.model.name]), default=math.inf)
        gain = finished / (hurry * training.model.hurry)
        is_worth_it = gain >= 2 or (hurry == 1 and gain > 1)
        return hurry if is_worth_it and cost[hurry] <= left else None

    def _begun(self) -> list[object]:
        return [*self.promised, *chain.from_iterable(self.versions.values())]

    def _end(self) -> float:
        """When training must be over, to leave time for the stack and the report."""
        others, labels = len(self._begun()), self.data.labels
        values = len(labels) * labels.task.outputs**0.6 * (others + STACKS if others else 4)
        return self.started + self.seconds - FINISHING_SECONDS - values * SECONDS_PER_VALUE

    def _left(self) -> float:
        """Seconds of one thread that are not yet promised."""
        threads, now = self.workspace.scheduler.slots, time.time()
        owed = [
            max(cost - threads * (now - start), cost / 5) for start, cost in self.promised.values()
        ]
        return threads * (self._end() - now) - sum(owed)


def _grown(share: float, hurry: float) -> float:
    """A model that must hurry gets more of the time: a few good models beat many poor ones."""
    return min(1, share * math.sqrt(hurry))


def _hurry_of(result: Predictions) -> float:
    model = result.fitted.model
    return model.hurry * (CUT if model.rounds else 1)


def _care(result: Predictions) -> tuple[float, bool, str]:
    """Ties must not go by the order in which a folder happens to list the versions."""
    return _hurry_of(result), bool(result.fitted.model.rounds), result.key


def _named(result: Predictions, number: int) -> Model:
    """The most careful version keeps the candidate's name, and the others are numbered."""
    model = result.fitted.model
    return replace(model, name=f"{model.name}{VERSION_MARK}{number + 1}") if number else model
