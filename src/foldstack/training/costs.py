"""What training a model will cost, in seconds of one thread.

A learner's own estimate is rough, and was made on another machine. Each finished booster corrects
all later estimates, and says how much there is to learn in this data.
"""

import math
from dataclasses import dataclass, field, replace
from statistics import median

from foldstack.training.cross_validate import Training
from foldstack.training.predictions import Predictions

# Predicting a row, as a share of the cost of training on it. Thinned rows fit in the processor's
# cache and train faster, while predicting them does not.
PREDICTING, PREDICTING_THINNED = 0.22, 0.45
# A model that was cut short had at least this many times as far to go.
UNFINISHED = 1.5
USUAL_PATH = 12.0


@dataclass
class Costs:
    threads: int
    paths: list[float] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)

    @property
    def slowness(self) -> float:
        return median(self.ratios) if self.ratios else 1.0

    def of_model(self, training: Training, hurry: float = 1) -> float:
        return self.slowness * self._estimate(training, median(self.paths or [USUAL_PATH]), hurry)

    def of_steps(self, training: Training) -> float:
        """Of those not yet stored. A step with no estimate counts as free."""
        shape = replace(training.shape(), rows=len(training.splits[0].train))
        steps = [recipe() for recipe in training.model.steps.values()]
        return self.slowness * sum(
            step.seconds(shape)
            for units in training.steps.values()
            for unit, step in zip(units, steps, strict=True)
            if hasattr(step, "seconds") and not unit.entry.exists()
        )

    def learn(self, training: Training, result: Predictions) -> None:
        if hasattr(training.learner, "path"):
            path = training.learner.path(
                training.shape(), median(rounds or 1 for rounds in result.rounds)
            )
            self.ratios.append(result.seconds / self._estimate(training, path))
            self.paths.append(path * (UNFINISHED if result.fitted.model.rounds else 1))

    def rows_of_work(self, training: Training, thinning: float, is_alone: bool = False) -> float:
        """The training rows of all fits, and the predicted rows at their lower cost.

        With no other model beside it, the threads that its last wave leaves idle count too.
        """
        data = training.data
        scouted = [len(split.train) for split in training.scouts.values()]
        others = [len(split.train) for split in training.splits if split.key not in training.scouts]
        predicted = sum(len(split.valid) for split in training.splits)
        predicted += len(data.test.loaded) * len(data.folds.predicting) if data.test else 0
        threads = self.threads if is_alone else 1
        return (PREDICTING if thinning == 1 else PREDICTING_THINNED) * predicted + sum(
            sum(fits) / thinning * math.ceil(len(fits) / threads) * threads / len(fits)
            for fits in (scouted, others)
            if fits
        )

    def _estimate(self, training: Training, path: float, hurry: float = 1) -> float:
        shape = replace(training.shape(hurry), path=path)
        rows = self.rows_of_work(training, training.model.hurry * hurry / shape.hurry)
        return float(training.learner.seconds(shape) * rows / shape.rows)
