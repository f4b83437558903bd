"""Combining the models' predictions, each way cross-fitted, and choosing among the ways."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.core.matrix import Column, Matrix, StoredMatrix
from foldstack.stacking import combiners
from foldstack.stacking.hill_climbing import HillClimb, HillClimbRecipe
from foldstack.stacking.inverse_loss import InverseLoss
from foldstack.stacking.second_level import SecondLevel
from foldstack.training.cross_validate import cross_validate
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.scheduler import Scheduler
from foldstack.training.variants import name_family
from foldstack.training.workspace import Workspace
from foldstack.validation.intervals import is_surely_higher
from foldstack.validation.scoring import Predicted, Scorer, Scores

# Folds share training rows, so their errors are correlated, and on noise one method often seems
# to win in most of them. Below this many standard errors from chance, no comparison is trusted.
MIN_Z_SCORE = 4.5
# Across many tables the meta-learner is the best on new rows, so another must clearly beat it.
CONFIDENCE_TO_WIN = 0.99
METHODS = {
    "meta": combiners.MetaLearner,
    "mean": combiners.Mean,
    "blend": combiners.GreedyBlend,
    "single": combiners.BestSingle,
    "inverse": InverseLoss,
    "hill": HillClimb,
    "second_level": SecondLevel,
}
# These take too long to be tried in every run.
SLOW_METHODS = ("hill", "second_level")
# The candidate of this name is the chosen method, after clipping, rounding or the user's function.
POSTPROCESSED = "postprocessed"
# Under forward folds, a choice by score would let later labels decide an earlier fold's values.
# The meta-learner also corrects how far the models fell short of the earlier folds' futures.
# A forecast's models follow the level themselves, so what they fell short by was luck.
FORWARD_METHOD, FORECAST_METHOD = "meta", "inverse"


@dataclass(frozen=True)
class Stack:
    inputs: tuple[Predicted, ...]
    candidates: dict[str, Predictions]
    method: str
    postprocessor: Entry | None = None

    @property
    def submitted(self) -> str:
        """The name of the candidate whose predictions are the run's."""
        return self.method if self.postprocessor is None else POSTPROCESSED

    @property
    def chosen(self) -> Predictions:
        return self.candidates[self.submitted]

    def weights(self, method: str | None = None) -> dict[str, float]:
        state = self.candidates[method or self.method].fitted.members[0].fit.state
        return dict(zip((each.name for each in self.inputs), state["weights"], strict=True))


def stack_models(
    inputs: Sequence[Predicted],
    scorer: Scorer,
    has_test: bool,
    workspace: Workspace,
    method: str | None = None,
    thorough: bool = False,
    climbs: bool = False,
    is_forecast: bool = False,
) -> Stack:
    """Fit the combiners, and unless told the `method`, choose by their cross-fitted scores.

    A `thorough` stack tries the slow methods too, and one that `climbs` tries hill climbing.
    """
    has_choice = len(inputs) > 1 or combiners.needs_calibration(scorer.labels.task)
    if scorer.inner_folds.is_forward and has_choice:
        is_amount = not scorer.labels.task.predicts_probabilities
        method = method or (FORECAST_METHOD if is_forecast and is_amount else FORWARD_METHOD)
    keys, store = [each.key for each in inputs], workspace.features
    train = store_stack_inputs(["oof", keys], lambda: [each.oof for each in inputs], store)
    test = None
    if has_test:
        keys = [each.test_key for each in inputs]
        test = store_stack_inputs(["test", keys], lambda: [each.test for each in inputs], store)
    skipped = set() if thorough else set(SLOW_METHODS) - ({"hill"} if climbs else set())
    if len(inputs) == 1:
        skipped = set(METHODS) - {"mean", "meta"}
    skipped.add(FORECAST_METHOD)
    models = [
        define_combiner(name, scorer, [each.name for each in inputs])
        for name in METHODS
        if name == (method or "mean") or (has_choice and name not in skipped)
    ]
    data = Dataset(train, scorer.labels, scorer.inner_folds, test)
    local = Scheduler(workspace.scheduler.threads, workspace.scheduler.memory)
    results = cross_validate(models, data, replace(workspace, scheduler=local))
    candidates = {each.name: each for each in results}
    scores = {name: scorer.scores(each) for name, each in candidates.items()}
    return Stack(tuple(inputs), candidates, method or _choose_method(scores, scorer.metric.sign))


def define_combiner(name: str, scorer: Scorer, inputs: Sequence[str] = ()) -> Model:
    target = f"{METHODS[name].__module__}.{METHODS[name].__name__}"
    arguments: dict[str, object] = {}
    families = list(dict.fromkeys(map(name_family, inputs)))
    if len(families) < len(inputs):
        arguments["families"] = [families.index(name_family(each)) for each in inputs]
    if name == "hill":
        return Model(name, HillClimbRecipe(target, arguments, scorer=scorer), scorer.labels.task)
    if name == "meta" and scorer.labels.task.has_relative_loss:
        arguments["relative"] = True
    return Model(name, Recipe(target, arguments), combiners.choose_task(scorer.labels.task))


def _choose_method(scores: Mapping[str, Scores], sign: int) -> str:
    """Keep the first method until a later one clearly beats it, fold by fold.

    Taking the highest of several close scores would choose noise, and then report it. Pooled scores
    are no guide either: a method that calibrates each fold apart loses by that alone.
    """
    pooled = {name: sign * (entry.oof or 0) for name, entry in scores.items()}
    if scores[max(pooled, key=pooled.__getitem__)].z_score < MIN_Z_SCORE:
        return "mean"
    folds = {n: [s and sign * s for s in entry.inner_folds] for n, entry in scores.items()}
    chosen, *others = scores
    for name in others:
        is_clear = is_surely_higher(folds[name], folds[chosen], CONFIDENCE_TO_WIN)
        chosen = name if is_clear and pooled[name] > pooled[chosen] else chosen
    return chosen


def join_stack_inputs(predictions: Sequence[np.ndarray]) -> Matrix:
    """Make the matrix that a combiner reads, which has each model's outputs in turn."""
    values = np.hstack(predictions)
    return Matrix(values, tuple(Column(str(index), "models") for index in range(values.shape[1])))


def store_stack_inputs(
    identity: object, predictions: Callable[[], Sequence[np.ndarray]], store: Store
) -> StoredMatrix:
    def build() -> Artifacts:
        return join_stack_inputs(predictions()).to_artifacts()

    return StoredMatrix(store.entry("stack_inputs", identity, build=build))
