"""Links, losses and gradients for the learners that are written here."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from foldstack.core.labels import Labels, Task
from foldstack.learners.lists import Pairs

MIN_PROBABILITY = 1e-7
# L1 has a corner at zero; within this distance, in units of the target's spread, it is rounded off.
L1_ROUNDING = 0.01
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


def activate(task: Task, raw: np.ndarray) -> np.ndarray:
    """Turn raw scores into predictions."""
    if task.kind == "multiclass":
        odds = np.exp(np.maximum(raw - raw.max(axis=1, keepdims=True), -30))
        return odds / odds.sum(axis=1, keepdims=True)
    return 1 / (1 + np.exp(-raw.clip(-30, 30))) if task.predicts_probabilities else raw


def to_raw_scores(task: Task, predicted: np.ndarray) -> np.ndarray:
    """Turn predictions back into raw scores."""
    if not task.predicts_probabilities:
        return predicted
    inside = np.clip(predicted, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(inside if task.kind == "multiclass" else inside / (1 - inside))


def compute_gradients(task: Task, targets: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return each row's gradient in its raw scores. `targets` are `Labels.columns()`."""
    error = predicted - targets
    if task.loss != "l1":
        return error
    return error / np.hypot(error, L1_ROUNDING) + (1 - 2 * task.quantile)


def measure_errors(task: Task, errors: np.ndarray, rounding: float = 0) -> np.ndarray:
    """Return the loss of each prediction less its target: squared, absolute or twice pinball."""
    if task.loss != "l1":
        return np.square(errors)
    sizes = np.hypot(errors, rounding) if rounding else np.abs(errors)
    return sizes if task.quantile == 0.5 else sizes + (1 - 2 * task.quantile) * errors


def measure_cross_entropy(shares: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    inside = np.clip(predicted, 1e-15, 1 - 1e-15)
    return np.asarray(-shares * np.log(inside) - (1 - shares) * np.log1p(-inside))


def average_loss(labels: Labels, predicted: np.ndarray) -> float:
    if labels.task.kind == "multiclass":
        losses = -np.log(predicted[np.arange(len(labels)), labels.y])
    elif labels.task.kind == "binary":
        losses = -np.log(np.maximum(np.abs(1 - labels.y - predicted[:, 0]), 1e-15))
    elif labels.task.loss == "cross_entropy":
        losses = measure_cross_entropy(labels.y, predicted[:, 0])
    else:
        losses = measure_errors(labels.task, predicted[:, 0] - labels.y, L1_ROUNDING)
        losses = losses if labels.task.loss == "l1" else losses / 2
    return float(np.average(losses, weights=labels.weight))


def build_objective(labels: Labels) -> Objective:
    """Return a function from raw scores to the mean loss and its gradient in them."""
    if labels.task.is_ranking:
        return Pairs.of(labels).loss_and_gradient
    targets = labels.columns()
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    share = (weight / weight.sum())[:, None]

    def loss_and_gradient(raw: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = activate(labels.task, raw)
        gradient = compute_gradients(labels.task, targets, predicted) * share
        return average_loss(labels, predicted), gradient

    return loss_and_gradient


def fit_target_scale(labels: Labels) -> tuple[float, float]:
    """Return a centre and a spread that bring a regression's target near 0 and 1."""
    if labels.task.predicts_probabilities or labels.task.is_ranking:
        return 0.0, 1.0
    if labels.task.loss == "l1":
        centre = float(np.median(labels.y))
        return centre, float(np.abs(labels.y - centre).mean()) or 1.0
    return float(labels.y.mean()), float(labels.y.std()) or 1.0


def rescale(labels: Labels, centre: float, spread: float) -> Labels:
    is_amount = labels.task.kind == "regression"
    return replace(labels, y=(labels.y - centre) / spread) if is_amount else labels
