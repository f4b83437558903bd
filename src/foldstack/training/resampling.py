"""Applying a model's samplers to a fit, and undoing what they do to its probabilities.

A sampler's `resample(rows, labels, context)` gives other rows or weights to train on, after all
fold steps. With `corrects = True`, probabilities are corrected for the classes' new shares.
"""

from dataclasses import replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.learners.contract import Job
from foldstack.training.user_code import blame


def resample_job(job: Job) -> tuple[Job, list[float] | None]:
    """Return the resampled job, and the shift in each class's share that is to be corrected."""
    rows, labels, shift = job.rows, job.labels, None
    for sampler in job.samplers:
        before = labels
        with blame("sampler", sampler):
            rows, labels = sampler.resample(rows, labels, job.context)
        if getattr(sampler, "corrects", False) and labels.task.kind != "regression":
            so_far = 1 if shift is None else shift
            shift = so_far * _measure_shares(labels) / _measure_shares(before)
    eval_set = job.watched
    if eval_set and shift is not None:
        # Otherwise the loss would favour the first rounds, before the new shares are learned.
        weight = shift[eval_set[1].y] * (1 if eval_set[1].weight is None else eval_set[1].weight)
        eval_set = (eval_set[0], replace(eval_set[1], weight=weight / (weight.mean() or 1)))
    ready = replace(job, rows=rows, labels=labels, watched=eval_set, samplers=())
    return ready, None if shift is None else shift.tolist()


def _measure_shares(labels: Labels) -> np.ndarray:
    """Give a class with no rows a tiny share, so that it has no shift."""
    totals = np.bincount(labels.y, labels.weight, len(labels.task.classes))
    return np.maximum(totals / totals.sum(), 1e-12)


def correct_probabilities(predicted: np.ndarray, shift: list[float] | None) -> np.ndarray:
    """Return the probabilities under the classes' true shares, by Bayes' rule."""
    if shift is None:
        return predicted
    given = predicted.astype(np.float64)
    odds = (np.hstack([1 - given, given]) if given.shape[1] == 1 else given) / shift
    return (odds / odds.sum(axis=1, keepdims=True))[:, -given.shape[1] :].astype(predicted.dtype)
