"""Applying a model's samplers to a fit, and undoing what they do to its probabilities.

A sampler's `resample(rows, labels, context)` gives other rows or weights to train on, after all
fold steps. With `corrects = True`, probabilities are corrected for the classes' new shares.
"""

from dataclasses import replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.learners.contract import Job


def resampled(job: Job) -> tuple[Job, list[float] | None]:
    """The job to fit, and how many times as common each class was made, where that is corrected."""
    rows, labels = job.rows, job.labels
    shift = None
    for sampler in job.samplers:
        before = labels
        rows, labels = sampler.resample(rows, labels, job.context)
        if getattr(sampler, "corrects", False) and labels.task.kind != "regression":
            shift = (1 if shift is None else shift) * _shares(labels) / _shares(before)
    watched = job.watched
    if watched and shift is not None:
        # Otherwise the loss would favour the first rounds, before the new shares are learned.
        weight = shift[watched[1].y] * (1 if watched[1].weight is None else watched[1].weight)
        watched = (watched[0], replace(watched[1], weight=weight / (weight.mean() or 1)))
    ready = replace(job, rows=rows, labels=labels, watched=watched, samplers=())
    return ready, None if shift is None else shift.tolist()


def _shares(labels: Labels) -> np.ndarray:
    """A class with no rows counts as a trace, so that it has no shift."""
    totals = np.bincount(labels.y, labels.weight, len(labels.task.classes))
    return np.maximum(totals / totals.sum(), 1e-12)


def corrected(predicted: np.ndarray, shift: list[float] | None) -> np.ndarray:
    """Probabilities under the classes' true shares, by Bayes' rule."""
    if shift is None:
        return predicted
    chances = predicted.astype(np.float64)
    odds = (np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances) / shift
    chances = odds / odds.sum(axis=1, keepdims=True)
    return chances[:, -predicted.shape[1] :].astype(predicted.dtype)
