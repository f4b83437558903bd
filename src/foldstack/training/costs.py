"""What training a model will cost, in seconds of one thread.

A learner's own estimate is rough, and was made on another machine. Each finished booster corrects
all later estimates, and says how much there is to learn in this data. Any other model corrects the
estimates of its own learner.
"""

import math
from dataclasses import dataclass, field, replace
from statistics import median

from foldstack.learners.boosting import Booster
from foldstack.training.cross_validate import Training
from foldstack.training.predictions import Predictions

# Predicting a row costs this share of training on it. A row subsample fits in the processor's
# cache and trains faster, while predicting does not.
PREDICTION_COST, PREDICTION_COST_WITH_SUBSAMPLE = 0.22, 0.45
# A model that was cut short had at least this many times as far to go.
CUT_SHORT_PATH_FACTOR = 1.5
DEFAULT_PATH = 12.0


@dataclass
class Costs:
    threads: int
    paths: list[float] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)
    # The path that each kind of learner was estimated with, and its real time over that estimate.
    by_learner: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    @property
    def slowness(self) -> float:
        return median(self.ratios or [1.0])

    @property
    def path(self) -> float:
        return median(self.paths or [DEFAULT_PATH])

    def estimate_model(self, training: Training, hurry: float = 1) -> float:
        known = self.by_learner.get(training.model.learner.target, [(self.path, self.slowness)])
        path = median(path for path, _ in known)
        return median(ratio for _, ratio in known) * self._estimate(training, path, hurry)

    def estimate_steps(self, training: Training) -> float:
        """Estimate the fold steps not yet stored. A step with no estimate counts as free."""
        shape = replace(training.inputs.measure_shape(), rows=len(training.splits[0].train))
        steps = [recipe() for recipe in training.model.steps.values()]
        return self.slowness * sum(
            step.seconds(shape)
            for units in training.inputs.steps.values()
            for unit, step in zip(units, steps, strict=True)
            if hasattr(step, "seconds") and not unit.entry.exists()
        )

    def calibrate(self, training: Training, result: Predictions) -> None:
        if isinstance(training.learner, Booster):
            rounds = median(count or 1 for count in result.rounds)
            path = training.learner.measure_path(training.inputs.measure_shape(), rounds)
            self.ratios.append(result.seconds / self._estimate(training, path))
            self.paths.append(path * (CUT_SHORT_PATH_FACTOR if result.fitted.model.rounds else 1))
        elif not result.fitted.model.rounds:
            known = self.by_learner.setdefault(training.model.learner.target, [])
            path = known[0][0] if known else self.path
            known.append((path, result.seconds / self._estimate(training, path)))

    def count_rows(self, training: Training, factor: float, is_alone: bool = False) -> float:
        """Count the training rows of all fits, and the predicted rows at their lower cost.

        With no other model beside it, the threads that its last wave leaves idle count too.
        """
        data, stopping = training.data, training.selection.splits
        early = [len(split.train) + data.added_rows for split in stopping.values()]
        final = [len(s.train) + data.added_rows for s in training.splits if s.key not in stopping]
        predicted = sum(len(split.valid) for split in training.splits)
        if data.to_predict:
            predicted += len(data.to_predict.loaded) * len(set(data.folds.predicting))
        threads = self.threads if is_alone else 1
        cost = PREDICTION_COST if factor == 1 else PREDICTION_COST_WITH_SUBSAMPLE
        return cost * predicted + sum(
            sum(fits) / factor * math.ceil(len(fits) / threads) * threads / len(fits)
            for fits in (early, final)
            if fits
        )

    def _estimate(self, training: Training, path: float, hurry: float = 1) -> float:
        shape = replace(training.inputs.measure_shape(hurry), path=path)
        rows = self.count_rows(training, training.model.hurry * hurry / shape.hurry)
        return float(training.learner.seconds(shape) * rows / shape.rows)
