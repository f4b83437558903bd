"""Spending a time budget: which models to train, in how much of a hurry, and for how long.

A fit that overruns its time limit is cut short, so a wrong estimate costs accuracy, not time.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise, takewhile
from statistics import fmean
from typing import Any

from foldstack.cache.store import Entry, digest
from foldstack.errors import UserError
from foldstack.learners.boosting import Booster
from foldstack.learners.contract import RoundLearner
from foldstack.training.allocation import Allocation
from foldstack.training.costs import Costs
from foldstack.training.cross_validate import Training
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.scheduler import Phases
from foldstack.training.seeds import average_seeds
from foldstack.training.variants import VERSION_MARK, Candidate, find_parent
from foldstack.training.workspace import Workspace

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
# With less than this share of the budget left, no model is begun against its estimate.
IDLE_SHARE = 0.1
# The stack costs about as much as scoring this many more models.
STACK_COST_IN_MODELS = 6
FINISHING_SECONDS, SECONDS_PER_VALUE = 0.7, 0.7e-6


class Budget:
    """After `spend`, `has_converged` says that more time would have bought nothing."""

    def __init__(
        self, candidates: Sequence[Candidate], data: Dataset, workspace: Workspace, started: float,
        seconds: float,
    ) -> None:  # fmt: skip
        self.candidates, self.has_converged = candidates, False
        self.failures: dict[str, str] = {}
        self.data, self.workspace, self.started, self.seconds = data, workspace, started, seconds
        self.costs = Costs(workspace.scheduler.slots)
        # The finished versions of each candidate and variant are under its name.
        self.versions: dict[str, list[Predictions]] = {c.model.name: [] for c in candidates}
        self.allocation = Allocation(candidates, data, self.versions)
        # Each model in training has its start time and its expected cost.
        self.running: dict[Training, tuple[float, float]] = {}
        self.model_keys = [
            (c.model.key, c.model.seeds, c.vary and c.vary(1).key) for c in candidates
        ]
        self.is_deciding, self.staked = False, set[tuple[str, float]]()
        # Further seeds cost as much as the first, which therefore gets only its share of the time.
        self.mean_seeds = fmean(candidate.model.seeds for candidate in candidates)
        self.training_started = time.time()

    def spend(self) -> list[Predictions]:
        """Train within the budget, after taking for free what earlier budgets finished."""
        models = [model for each in self.candidates for model in self._list_family(each)]
        earlier = [version for model in models for version in self._find_earlier(model)]
        self.workspace.scheduler.run(map(self._train, earlier), len(earlier))
        if not (earlier and self._locate_spent_mark().exists()):
            attempts, total = self._plan_attempts(), len(self.candidates)
            self.workspace.scheduler.run(attempts, total, self._count_trained)
            outcome = {"failures": self.failures, "has_converged": self._has_nothing_left()}
            self._locate_spent_mark().write(outcome)
        # A model that failed only in a second attempt still has its first version.
        mark = self._locate_spent_mark()
        self.failures = {n: why for n, why in mark["failures"].items() if not self.versions.get(n)}
        self.has_converged = mark["has_converged"]
        named = [
            _name_version(result, number)
            for name in sorted(self.versions, key=self._rank_name)
            for number, result in enumerate(sorted(self.versions[name], key=_rank_version))
        ]
        return self._add_seeds(named) if self.mean_seeds > 1 else named

    def _has_nothing_left(self) -> bool:
        """Return whether the search has converged, or every model is done and none has variants."""
        is_done = all(map(self._is_done, self.candidates))
        return self.allocation.has_converged or (
            is_done and not any(c.vary for c in self.candidates)
        )

    def _rank_name(self, name: str) -> tuple[int, int]:
        parent, number = find_parent(name, self.allocation.candidates)
        return list(self.allocation.candidates).index(parent), number

    def _list_family(self, candidate: Candidate) -> list[Model]:
        """List a model and the variants that earlier budgets began, and carry their count on."""
        if not candidate.vary:
            return [candidate.model]
        numbers = takewhile(
            lambda number: self._locate_variant(candidate, number).exists(), count(1)
        )
        variants = list(map(candidate.vary, numbers))
        self.allocation.variants_begun[candidate.model.name] = len(variants)
        return [candidate.model, *variants]

    def _locate_variant(self, candidate: Candidate, number: int) -> Entry:
        assert candidate.vary is not None
        return self.workspace.models.entry("variants", self._name_namespace(candidate.vary(number)))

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
        keys = {name: keys[name] for name in sorted(keys) if keys[name]}
        return self.workspace.models.entry("budgets", keys, self.seconds, self.model_keys)

    def _name_namespace(self, model: Model) -> str:
        """Name the place in the store where a candidate's versions are listed."""
        model = replace(model, refit=False)
        training = Training(model, self.data, self.workspace)
        splits = [split.key for split in training.splits]
        return f"versions_{digest(training.keys.common, model.key, splits)}"

    def _find_earlier(self, model: Model) -> list[Training]:
        """Find the stored versions, and the full fit that a run with no budget may have left."""
        listed = self.workspace.models.list_entries(self._name_namespace(model))
        versions = [model, *(replace(model, **version) for version in listed)]
        trainings = [Training(version, self.data, self.workspace) for version in versions]
        return [training for training in trainings if training.is_fitted()]

    def _plan_attempts(self) -> Iterator[Phases | None]:
        """Try the models that are not spare in order, and then whatever the blend needs most."""
        for candidate in (each for each in self.candidates if not each.is_spare):
            yield from self._begin(self._attempt_proposal(candidate, 0))
        while self.running and not any(self.versions.values()):
            yield None
        if not any(self.versions.values()):
            fallback = min(self.candidates, key=self._rank_fallback)
            yield from self._begin(self._attempt(fallback.model, 1, is_forced=True))
        while True:
            running = {each.model.name: cost for each, (_, cost) in self.running.items()}
            if proposal := self.allocation.propose(self._compute_seconds_left(), running):
                yield from self._begin(self._attempt_proposal(*proposal))
            elif running:
                yield None
            elif retry := self._halve_hurry():
                yield from self._begin(self._train_in_time(*retry, share=1))
            else:
                return

    def _halve_hurry(self) -> tuple[Model, float] | None:
        """Stake time that no estimate fits on a hurried model, since estimates can be too high."""
        hurried = [c.model for c in self.candidates if self.versions[c.model.name]]
        hurried = [m for m in hurried if self._find_least_hurry(m.name) >= 2 * m.hurry]
        idle = IDLE_SHARE * self.seconds * self.workspace.scheduler.slots
        if not hurried or self._compute_seconds_left() < idle:
            return None
        model = max(hurried, key=lambda model: self.allocation.weights.get(model.name, 0))
        hurry = self._find_least_hurry(model.name) / 2 / model.hurry
        if (model.name, hurry) in self.staked:
            return None
        self.staked.add((model.name, hurry))
        return model, hurry

    def _find_least_hurry(self, name: str) -> float:
        return min(map(_measure_hurry, self.versions.get(name, ())), default=math.inf)

    def _begin(self, attempt: Phases) -> Iterator[Phases | None]:
        """Hand an attempt to the scheduler, and wait until it has claimed its time."""
        self.is_deciding = True
        yield attempt
        while self.is_deciding:
            yield None

    def _attempt_proposal(self, candidate: Candidate, number: int) -> Phases:
        """Try a model or its variant. One that lacked time waits for a try with no other limit."""
        name, allocation = candidate.model.name, self.allocation
        if number and candidate.vary:
            variant = candidate.vary(number)
            self._locate_variant(candidate, number).write({})
            yield from self._attempt(variant, 1)
            if not self.versions.get(variant.name) and name in allocation.varied:
                allocation.varied.remove(name)
            return
        yield from self._attempt(candidate.model, candidate.share)
        if candidate.share < 1 and not self._is_done(candidate):
            allocation.waiting.append(replace(candidate, share=1))

    def _is_done(self, candidate: Candidate) -> bool:
        model = candidate.model
        hurries = map(_measure_hurry, self.versions[model.name])
        return model.name in self.failures or model.hurry in hurries

    def _rank_fallback(self, candidate: Candidate) -> tuple[bool, bool, bool, float]:
        """Prefer the cheapest booster that has time, or else a model that can be cut short."""
        training = Training(candidate.model, self.data, self.workspace)
        cost = self.costs.estimate_steps(training)
        cost += self.costs.estimate_model(training, HURRIES[-1])
        has_time = cost <= max(self._compute_seconds_left(), MIN_FIRST_SECONDS)
        is_preferred = has_time and isinstance(training.learner, Booster)
        has_rounds = isinstance(training.learner, RoundLearner)
        return training.model.name in self.failures, not is_preferred, not has_rounds, cost

    def _attempt(self, model: Model, share: float, is_forced: bool = False) -> Phases:
        # A model with a margin is as good as that estimate, however short its training is cut.
        is_forced |= self._count_begun() == 0 and model.task.margin is not None
        training, hurry = self._plan_training(model), None
        if is_forced or self._choose_hurry(training, share):
            has_steps = yield from training.inputs.fit_steps(training.inputs.steps)
            if has_steps:  # The steps' width is known only now.
                hurry = self._choose_hurry(training, share) or is_forced * HURRIES[-1]
        self.is_deciding = False
        if training.errors:
            self.failures[model.name] = training.errors[0]
        if hurry:
            yield from self._train_in_time(model, hurry, _grow_share(share, hurry))

    def _plan_training(self, model: Model) -> Training:
        """Give the first model no deadline, so that there is always a stack."""
        deadline = self._compute_end() + GRACE * self.seconds if self._count_begun() else None
        return Training(model, self.data, self.workspace, deadline)

    def _train_in_time(self, unhurried: Model, hurry: float, share: float) -> Phases:
        """Train a model, and cut its fits short once they have had this share of the time left."""
        model = replace(unhurried, hurry=unhurried.hurry * hurry)
        training, self.is_deciding = self._plan_training(model), False
        try:
            training.check_room()
        except UserError as error:
            self.failures[model.name] = str(error)
            return
        left = max(self._compute_seconds_left(), 0 if self._count_begun() else MIN_FIRST_SECONDS)
        expected = self.costs.estimate_model(training)
        allowed = min(left, max(expected, share * left))
        is_alone = allowed > 0.7 * left
        rows = self.costs.count_rows(training, training.inputs.subsample_factor, is_alone)
        self.running[training] = (time.time(), min(expected, allowed))
        yield from self._train(training, allowed / rows)
        del self.running[training]
        if training.errors:
            self.failures[model.name] = training.errors[0]
        if training.result:
            version = {"hurry": model.hurry, "rounds": training.result.fitted.model.rounds}
            self.workspace.models.entry(self._name_namespace(unhurried), version).write(version)

    def _train(self, training: Training, seconds_per_row: float = math.inf) -> Phases:
        yield from training.plan_phases(seconds_per_row)
        result, versions = training.result, self.versions.setdefault(training.model.name, [])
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
        gain = self._find_least_hurry(training.model.name) / (hurry * training.model.hurry)
        is_worth_it = gain >= 2 or (hurry == 1 and gain > 1)
        return hurry if is_worth_it and cost[hurry] <= left else None

    def _count_trained(self) -> int:
        return sum(bool(self.versions[candidate.model.name]) for candidate in self.candidates)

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
