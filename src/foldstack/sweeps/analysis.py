"""Analysing a study: a score free of selection bias, trials to stack, and importances."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foldstack.config.sweep import Dimension
from foldstack.learners.search_space import Space
from foldstack.sweeps.study import Trial

MAX_STACKED = 4
MIN_TRIALS_FOR_IMPORTANCE = 6


def estimate_unbiased_score(trials: Sequence[Trial], sign: int) -> float | None:
    """Return the defaults' OOF score, plus the gain of tuning on rows that the search never saw."""
    defaults = trials[0]
    best = max((t for t in trials if t.seen is not None), key=lambda t: sign * (t.seen or 0))
    if defaults.oof is None or defaults.unseen is None or best.unseen is None:
        return None
    return defaults.oof + best.unseen - defaults.unseen


def choose_diverse_trials(oof: Mapping[int, np.ndarray]) -> list[int]:
    """Choose the first trial, then repeatedly the one least correlated with those chosen."""
    numbers = list(oof)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.atleast_2d(np.corrcoef([values.ravel() for values in oof.values()]))
    correlations, chosen = np.nan_to_num(correlations, nan=1), [0]
    while len(chosen) < min(MAX_STACKED, len(numbers)):
        others = [index for index in range(len(numbers)) if index not in chosen]
        chosen.append(min(others, key=lambda index: correlations[index, chosen].max()))
    return [numbers[index] for index in chosen]


def compute_importances(trials: Sequence[Trial], space: Space) -> dict[str, float]:
    """Return a forest's importances for the first fold's score, which pruned trials have too."""
    from scipy.stats import rankdata
    from sklearn.ensemble import ExtraTreesRegressor

    scored = [trial for trial in trials if trial.previews and trial.params]
    if len(scored) < MIN_TRIALS_FOR_IMPORTANCE:
        return {}
    points = [[to_coordinate(space[n], trial.params.get(n)) for n in space] for trial in scored]
    forest = ExtraTreesRegressor(100, min_samples_leaf=2, random_state=0)
    # On the scores themselves, one very bad trial would dominate the fit.
    forest.fit(points, rankdata([trial.previews[0] for trial in scored]))
    shares = zip(space, forest.feature_importances_.round(4).tolist(), strict=True)
    return dict(sorted(shares, key=lambda item: -item[1]))


def to_coordinate(dimension: Dimension, value: Any) -> float:
    """Return a value's position along its dimension, or NaN if it was left at its default."""
    if dimension.choices:
        return dimension.choices.index(value) if value in dimension.choices else math.nan
    return math.nan if value is None else math.log10(value) if dimension.log else value
