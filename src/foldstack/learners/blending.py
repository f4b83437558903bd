"""The loss of a weighted mean of models' predictions, and choosing its weights greedily."""

from collections.abc import Callable
from functools import partial

import numpy as np

from foldstack.core.labels import Labels
from foldstack.learners import losses
from foldstack.learners.lists import Pairs

GREEDY_STEPS = 30
BlendLoss = Callable[[np.ndarray], np.ndarray]


def select_greedily(columns: np.ndarray, loss: BlendLoss) -> np.ndarray:
    """Keep adding the model that most lowers the blend's loss (Caruana et al., 2004)."""
    counts, total = np.zeros(len(columns)), np.zeros_like(columns[0])
    best_loss, best = np.inf, counts
    for step in range(1, GREEDY_STEPS + 1):
        trials = loss((total + columns) / np.float32(step))
        chosen = np.argmin(trials)
        counts[chosen] += 1
        total += columns[chosen]
        if trials[chosen] < best_loss:
            best_loss, best = trials[chosen], counts / step
    return best


def build_blend_loss(inputs: np.ndarray, labels: Labels) -> tuple[np.ndarray, BlendLoss]:
    """Return a line of numbers for each model, and a function that gives each line's loss.

    The numbers average as predictions do: the true class's probability, an error or a pair's lead.
    """
    if labels.task.is_ranking:
        pairs = Pairs.of(labels)
        leads = (inputs[pairs.above, :, 0] - inputs[pairs.below, :, 0]).T
        leads = np.ascontiguousarray(leads, np.float32)
        return leads, lambda lines: np.log1p(np.exp(np.minimum(-lines, 50))) @ pairs.share
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    weight = weight.astype(np.float32)
    if labels.task.loss == "cross_entropy":
        shares = np.ascontiguousarray(inputs[:, :, 0].T)
        return shares, lambda lines: losses.measure_cross_entropy(labels.y, lines) @ weight
    if labels.task.kind == "regression":
        errors = (inputs[:, :, 0].T - labels.y) / losses.fit_target_scale(labels)[1]
        size = partial(losses.measure_errors, labels.task)
        return np.ascontiguousarray(errors, np.float32), lambda lines: size(lines) @ weight
    if labels.task.kind == "binary":
        likelihood = np.abs(1 - labels.y - inputs[:, :, 0].T)
    else:
        likelihood = inputs[np.arange(len(labels)), :, labels.y].T
    likelihood = np.ascontiguousarray(np.maximum(likelihood, 1e-15), np.float32)
    return likelihood, lambda lines: -(np.log(lines) @ weight)
