"""Training models again with further seeds, on the same folds, and averaging each model's seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldstack.cache.store import digest
from foldstack.training.cross_validate import Training
from foldstack.training.models import FittedModel
from foldstack.training.predictions import Predictions
from foldstack.training.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class SeedAverage(Predictions):
    """The mean of a model's `seeds`. Its rounds, curves and importances are the first seed's.

    `fitted` has the members of each seed in turn.
    """

    seeds: tuple[Predictions, ...]

    @cached_property
    def key(self) -> str:
        return digest([seed.key for seed in self.seeds])

    @cached_property
    def oof(self) -> np.ndarray:
        total = sum(seed.oof.astype(np.float64) for seed in self.seeds)
        return np.asarray(total / len(self.seeds), dtype=self.fitted.model.task.dtype)

    @property
    def seconds(self) -> float:
        return sum(seed.seconds for seed in self.seeds)


def average_seeds(
    firsts: Sequence[Predictions], workspace: Workspace, deadline: float | None = None
) -> list[Predictions]:
    """Bring each model up to its number of seeds. The fold steps are not fitted again.

    A model stops short if a seed fails or is not done by the deadline, or if its seed changes
    nothing. Its `seeds` then says how many it has.
    """
    by_model = [[first] for first in firsts]
    growing = by_model
    while growing := [done for done in growing if len(done) < done[0].fitted.model.seeds]:
        trainings = [_plan_next_seed(done, workspace, deadline) for done in growing]
        workspace.scheduler.run((each.plan_phases() for each in trainings), len(trainings))
        pairs, growing = zip(growing, trainings, strict=True), []
        for done, training in pairs:
            if training.result and not _is_repeat(training.result, done):
                done.append(training.result)
                growing.append(done)
    return [_average(done) for done in by_model]


def _plan_next_seed(
    done: list[Predictions], workspace: Workspace, deadline: float | None
) -> Training:
    model = done[0].fitted.model
    return Training(replace(model, seed=model.seed + len(done)), done[0].data, workspace, deadline)


def _is_repeat(result: Predictions, done: list[Predictions]) -> bool:
    return len(done) == 1 and np.array_equal(result.oof, done[0].oof, equal_nan=True)


def _average(seeds: list[Predictions]) -> Predictions:
    first, members = seeds[0], tuple(member for seed in seeds for member in seed.fitted.members)
    fitted = FittedModel(replace(first.fitted.model, seeds=len(seeds)), members)
    if len(seeds) == 1:
        return replace(first, fitted=fitted)
    tested, cached = tuple(e for seed in seeds for e in seed.tested), all(s.cached for s in seeds)
    curves = first.early_stopping_fits
    return SeedAverage(fitted, first.data, first.validated, tested, cached, curves, seeds=(*seeds,))
