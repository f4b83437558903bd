"""A metric's mean over several targets."""

from collections.abc import Callable, Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.validation.metrics import Metric


def average(scores: Sequence[float | None]) -> float | None:
    """Return the mean of the scores that are defined."""
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else None


class MeanMetric(Metric):
    """A metric's mean over the columns of rows by targets, in which NaN is a missing label."""

    def load_score_function(self) -> Callable[[Labels, np.ndarray], float]:
        score_column = super().load_score_function()
        truth_type = np.float64 if self.reads == "values" else np.int64
        scored_type = np.int64 if self.reads == "labels" else np.float64

        def score(labels: Labels, scored: np.ndarray) -> float:
            scores = []
            for y, predicted in zip(labels.y.T, scored.T, strict=True):
                if len(rows := np.flatnonzero(~np.isnan(predicted))):
                    truth = y[rows] if (y[rows] % 1).any() else y[rows].astype(truth_type)
                    weight = None if labels.weight is None else labels.weight[rows]
                    own = Labels(labels.task, truth, weight)
                    scores.append(score_column(own, predicted[rows].astype(scored_type)))
            mean = average([each for each in scores if np.isfinite(each)])
            return np.nan if mean is None else mean

        return score
