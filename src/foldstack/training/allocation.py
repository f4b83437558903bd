"""Sharing the rest of a time budget among the learners, by their weights in a blend of the models.

Labels decide only that, and when to stop. A variant's parameters are drawn blindly and every model
is kept, since picking winners would flatter the OOF score.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median

import numpy as np

from foldstack.learners.blending import build_blend_loss, select_greedily
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.variants import Candidate, find_parent

# These are added to a learner's weight: the first always, and the second until it has a model.
MIN_WEIGHT, UNTRIED_WEIGHT = 0.02, 0.15
MAX_BLENDED_VALUES = 20_000
# The blend is fitted again once the models have grown by this factor.
GROWTH_BETWEEN_BLENDS = 1.12
# The search has converged if its later half lowered the blend's loss by less than this share.
MIN_VARIANTS, MIN_GAIN = 48, 0.001


class Allocation:
    """The choice of what to train next, from the `results` so far, which are listed by name.

    A learner trains its `waiting` models in order, and then variants of those that are finished.
    """

    def __init__(
        self,
        candidates: Sequence[Candidate],
        data: Dataset,
        results: Mapping[str, Sequence[Predictions]],
    ) -> None:
        self.candidates = {candidate.model.name: candidate for candidate in candidates}
        self.data, self.results = data, results
        self.waiting = [candidate for candidate in candidates if candidate.is_spare]
        self.varied = [name for name, candidate in self.candidates.items() if candidate.vary]
        self.variants_begun: Counter[str] = Counter()
        self.weights: dict[str, float] = {}
        self.blended = 0
        self.has_converged = False

    def propose(
        self, seconds_left: float, running: Mapping[str, float]
    ) -> tuple[Candidate, int] | None:
        """Return a waiting model and 0, or a model and the number of its next variant.

        `running` has the expected seconds of the models in training, by name.
        """
        families = self._group_results()
        self._weigh(families)
        costs = {name: median(r.seconds for r in done) for name, done in families.items()}
        affordable = [name for name in self.varied if costs.get(name, np.inf) < seconds_left]
        choices = [
            *self.waiting,
            *(self.candidates[n] for n in affordable if not self.has_converged),
        ]
        if not choices:
            return None
        needs = self._measure_needs(families, running)
        learner = max((_name_learner(each.model) for each in choices), key=needs.__getitem__)
        for index, candidate in enumerate(self.waiting):
            if _name_learner(candidate.model) == learner:
                return self.waiting.pop(index), 0

        def measure_need(name: str) -> float:
            weight = self.weights.get(name, 0) + MIN_WEIGHT
            return float(weight / ((self.variants_begun[name] + 2) * np.sqrt(costs[name] + 0.1)))

        names = [n for n in affordable if _name_learner(self.candidates[n].model) == learner]
        name = max(names, key=measure_need)
        self.variants_begun[name] += 1
        return self.candidates[name], self.variants_begun[name]

    def _measure_needs(
        self, families: Mapping[str, Sequence[Predictions]], running: Mapping[str, float]
    ) -> dict[str, float]:
        """Divide each learner's weight by the time that it will have had after one more model."""
        weights, spent = defaultdict[str, float](float), defaultdict[str, list[float]](list)
        for name, done in families.items():
            learner = _name_learner(self.candidates[name].model)
            weights[learner] += self.weights.get(name, 0)
            spent[learner] += [result.seconds for result in done]
        usual = fmean([seconds for each in spent.values() for seconds in each] or [1])
        for name, seconds in running.items():
            parent = self.candidates[find_parent(name, self.candidates)[0]]
            spent[_name_learner(parent.model)].append(seconds)
        return {
            learner: (weights.get(learner, UNTRIED_WEIGHT) + MIN_WEIGHT)
            / (sum(spent[learner]) + fmean(spent[learner] or [usual]) + 1e-3)
            for learner in (_name_learner(each.model) for each in self.candidates.values())
        }

    def _group_results(self) -> dict[str, list[Predictions]]:
        families: dict[str, list[Predictions]] = {}
        for name, versions in self.results.items():
            if versions:
                families.setdefault(find_parent(name, self.candidates)[0], []).extend(versions)
        return families

    def _weigh(self, families: Mapping[str, Sequence[Predictions]]) -> None:
        """Weigh the models, unless the folds go forward, where later labels must decide nothing."""
        results = [result for done in families.values() for result in done]
        if len(results) <= max(1, GROWTH_BETWEEN_BLENDS * self.blended):
            return
        self.blended = len(results)
        if self.data.folds.is_forward:
            self.weights = dict.fromkeys(families, 1 / len(families))
            self.has_converged = self.variants_begun.total() >= 2 * MIN_VARIANTS
            return
        parents = np.repeat(list(families), [len(done) for done in families.values()])
        weights, loss = self._cross_fit_blend(results)
        self.weights = {name: float(weights[parents == name].sum()) for name in families}
        if self.variants_begun.total() >= MIN_VARIANTS:
            earlier = [r for done in families.values() for r in done[: (len(done) + 1) // 2]]
            self.has_converged = loss > (1 - MIN_GAIN) * self._cross_fit_blend(earlier)[1]

    def _cross_fit_blend(self, results: Sequence[Predictions]) -> tuple[np.ndarray, float]:
        """Blend on each half of a sample, and return the mean weights and the loss on the other."""
        rows, task = self.data.folds.covered, self.data.labels.task
        parts = max(2, 2 * len(rows) * task.outputs // MAX_BLENDED_VALUES)
        part, halves = self.data.labels.take(rows).partition(parts, seed=0), []
        for half in filter(len, (rows[part == 0], rows[part == 1])):
            inputs = np.stack([task.scale_target(r.oof[half]) for r in results], axis=1)
            labels = self.data.labels.take(half).prepare_for_learner(task)
            halves.append(build_blend_loss(inputs, labels))
        weights = [select_greedily(*half) for half in halves]
        pairs = zip(halves, reversed(weights), strict=True)
        total = sum(float(loss((w @ lines)[None])[0]) for (lines, loss), w in pairs)
        return np.mean(weights, axis=0), total


def _name_learner(model: Model) -> str:
    return model.learner.target
