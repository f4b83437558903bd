"""What a study says: an estimate that no choice flatters, trials to stack, and what mattered."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foldstack.config.sweep import Dimension
from foldstack.sweeps.spaces import Space
from foldstack.sweeps.study import Trial

STACKED = 4
FEWEST_FOR_IMPORTANCE = 6


def unselected_estimate(trials: Sequence[Trial], sign: int) -> float | None:
    """The defaults' OOF score, plus what the search's own pick gains on rows that it never saw."""
    defaults = trials[0]
    pick = max((one for one in trials if one.seen is not None), key=lambda t: sign * (t.seen or 0))
    if defaults.oof is None or defaults.unseen is None or pick.unseen is None:
        return None
    return defaults.oof + pick.unseen - defaults.unseen


def varied(oof: Mapping[int, np.ndarray]) -> list[int]:
    """The first trial, then again and again the one least like any that is already taken."""
    numbers = list(oof)
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.atleast_2d(np.corrcoef([values.ravel() for values in oof.values()]))
    alike, taken = np.nan_to_num(alike, nan=1), [0]
    while len(taken) < min(STACKED, len(numbers)):
        others = [index for index in range(len(numbers)) if index not in taken]
        taken.append(min(others, key=lambda index: alike[index, taken].max()))
    return [numbers[index] for index in taken]


def importance(trials: Sequence[Trial], space: Space) -> dict[str, float]:
    """Shares of a forest's fit to the first fold's scores, which pruned trials have too."""
    from scipy.stats import rankdata
    from sklearn.ensemble import ExtraTreesRegressor

    scored = [one for one in trials if one.previews and one.params]
    if len(scored) < FEWEST_FOR_IMPORTANCE:
        return {}
    points = [[place(space[name], one.params.get(name)) for name in space] for one in scored]
    forest = ExtraTreesRegressor(100, min_samples_leaf=2, random_state=0)
    # Ranks, or one ruinous trial would decide it all.
    forest.fit(points, rankdata([one.previews[0] for one in scored]))
    shares = zip(space, forest.feature_importances_.round(4).tolist(), strict=True)
    return dict(sorted(shares, key=lambda item: -item[1]))


def place(dimension: Dimension, value: Any) -> float:
    """A value as a number along its dimension; NaN where a trial left it at its default."""
    if dimension.choices:
        return dimension.choices.index(value) if value in dimension.choices else math.nan
    return math.nan if value is None else math.log10(value) if dimension.log else value
