"""Hill climbing: a blend whose weights are chosen by the competition's metric itself.

A metric is a black box, and may sort its rows at every call. So the climb starts from the greedy
blend, which a cheap loss has brought near the top, and tries every model only once in each pass.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import digest
from foldstack.core.labels import Labels
from foldstack.learners.contract import Job
from foldstack.stacking.combiners import GreedyBlend
from foldstack.validation.scoring import Scorer
from foldstack.validation.thresholds import apply_thresholds

# Each pass moves this share of the blend's weight to or from a model, or a multiple of it.
STEPS = (0.2, 0.1, 0.05, 0.025)
MAX_MOVES_PER_PASS = 8
# Moves are shortlisted on a sample of up to this many predictions, and then judged on all rows.
MAX_SCREENING_VALUES = 40_000

Classifier = Callable[[np.ndarray], np.ndarray]


class HillClimb(GreedyBlend):
    """A blend that shifts weight between the models for as long as the metric improves.

    Only fitting needs the `scorer`, so a saved run predicts without one.
    """

    def __init__(self, families: Sequence[int] = (), scorer: Scorer | None = None) -> None:
        super().__init__(families)
        self.scorer = scorer

    def fit_weights(self, inputs: np.ndarray, job: Job) -> np.ndarray:
        assert self.scorer is not None
        weights = super().fit_weights(inputs, job)
        # The job's labels are scaled and weighted for a loss, and the metric needs the true ones.
        labels = self.scorer.labels.take(job.rows.rows)
        everything = sample = Blends(inputs, labels, self.scorer)
        if (parts := math.ceil(len(labels) * labels.task.outputs / MAX_SCREENING_VALUES)) > 1:
            rows = np.flatnonzero(labels.partition(parts, seed=0) == 0)
            sample = Blends(inputs[rows], labels.take(rows), self.scorer)
        for step in STEPS:
            sample.classify = everything.classify = everything.fit_classifier(weights)
            for model, share in sample.shortlist_moves(weights, step):
                weights = everything.climb(weights, model, share)
        return weights


@dataclass(frozen=True)
class HillClimbRecipe(Recipe):
    """The recipe of a climb on one scorer's metric. A run stores it as a plain recipe."""

    scorer: Scorer = field(kw_only=True)

    @cached_property
    def key(self) -> str:
        rules = self.scorer.threshold.rules
        return digest(Recipe(self.target, self.arguments).key, self.scorer.metric.key, rules)

    def __call__(self, *inputs: object) -> HillClimb:
        return HillClimb(**self.arguments, scorer=self.scorer)


class Blends:
    """The weighted means of some rows' predictions, scored so that higher is better."""

    def __init__(self, inputs: np.ndarray, labels: Labels, scorer: Scorer) -> None:
        self.by_model = np.ascontiguousarray(np.moveaxis(inputs, 1, 0), labels.task.dtype)
        self.labels, self.scorer = labels, scorer
        self.score_function = scorer.metric.load_score_function()
        self.classify: Classifier | None = None

    def fit_classifier(self, weights: np.ndarray) -> Classifier | None:
        """Fit thresholds for a metric on labels. Doing so for each trial would be slow.

        A trial shifts the blend's level, so cuts of one output follow it, keeping their quantiles.
        """
        if self.scorer.metric.reads != "labels":
            return None
        predicted = self.labels.task.unscale_target(self._blend(weights))
        thresholds = self.scorer.fit_thresholds(self.labels, predicted)
        if self.labels.task.outputs > 1 or "at" in self.scorer.threshold.rules:
            return partial(apply_thresholds, thresholds=thresholds)
        below = (predicted <= thresholds).mean(axis=0)
        return lambda trial: apply_thresholds(trial, np.quantile(trial, below).tolist())

    def shortlist_moves(self, weights: np.ndarray, step: float) -> list[tuple[int, float]]:
        """List the models and signed shares that improve the blend, the best first."""
        blend = self._blend(weights)
        start, moves = self._score(blend), [(model, step) for model in range(len(weights))]
        moves += [(model, -step) for model, weight in enumerate(weights) if 0 < weight < 1]
        scores = {
            (model, share): self._score(self._mix(blend, model, _limit(share, weights[model])))
            for model, share in moves
        }
        better = [move for move in moves if scores[move] > start]
        return sorted(better, key=scores.__getitem__, reverse=True)[:MAX_MOVES_PER_PASS]

    def climb(self, weights: np.ndarray, model: int, first_share: float) -> np.ndarray:
        """Return the weights after doubling a move for as long as that improves the score."""
        blend, best = self._blend(weights), 0.0
        best_score = self._score(blend)
        for share in _double(first_share, weights[model]):
            if (score := self._score(self._mix(blend, model, share))) <= best_score:
                break
            best, best_score = share, score
        moved = (1 - best) * weights
        moved[model] = round(moved[model] + best, 12)  # A model that is taken out gets exactly 0.
        return moved / moved.sum()

    def _blend(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(sum(float(w) * self.by_model[m] for m, w in enumerate(weights) if w))

    def _mix(self, blend: np.ndarray, model: int, share: float) -> np.ndarray:
        mixed = (1 - share) * blend + share * self.by_model[model]
        # Taking a model out can leave a probability just outside its range.
        return mixed.clip(0, 1) if self.labels.task.predicts_probabilities else mixed

    def _score(self, blend: np.ndarray) -> float:
        predicted = self.labels.task.unscale_target(blend)
        predicted = self.classify(predicted) if self.classify else predicted
        try:
            score = self.scorer.metric.sign * self.score_function(self.labels, predicted)
        except (ValueError, ZeroDivisionError):  # A user's function may refuse some rows.
            return -math.inf
        return -math.inf if math.isnan(score) else score


def _limit(share: float, weight: float) -> float:
    """Limit a move to what leaves the model's weight between 0 and 1."""
    return float(np.clip(share, -weight / (1 - weight), 1)) if weight < 1 else 0.0


def _double(share: float, weight: float) -> Iterator[float]:
    while _limit(share, weight) == share:
        yield share
        share *= 2
    yield _limit(share, weight)
