"""What learning to rank needs: rows in their lists, and the pairs of them that have an order."""

from dataclasses import dataclass, replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.learners.contract import Job

# Long lists of many grades would have pairs by the square of their length.
MOST_PAIRS_PER_ROW = 8


def in_lists(job: Job) -> Job:
    """With each list's rows together, as the boosters need them."""

    def together(rows: View, labels: Labels) -> tuple[View, Labels]:
        order = np.argsort(_group(labels), kind="stable")
        return rows.take(order), labels.take(order)

    if not job.labels.task.ranks:
        return job
    rows, labels = together(job.rows, job.labels)
    return replace(job, rows=rows, labels=labels, watched=job.watched and together(*job.watched))


def sizes(labels: Labels) -> np.ndarray:
    return np.unique(_group(labels), return_counts=True)[1]


def weights(labels: Labels) -> np.ndarray | None:
    """Each list's: the mean of its rows'."""
    if labels.weight is None:
        return None
    codes = np.unique(_group(labels), return_inverse=True)[1]
    return np.bincount(codes, labels.weight) / np.bincount(codes)


def grades(labels: Labels) -> np.ndarray:
    return np.maximum(np.searchsorted(labels.task.grades, labels.y, side="right") - 1, 0)


def gains(labels: Labels) -> np.ndarray:
    """Of each grade, from 0 to 1. Libraries take no negative gain, and shifting them all keeps
    every difference, so a negative utility still ranks below none.
    """
    utilities = np.array(labels.task.grades)
    return (utilities - utilities[0]) / np.ptp(utilities)


def _group(labels: Labels) -> np.ndarray:
    assert labels.group is not None
    return labels.group


@dataclass(frozen=True)
class Pairs:
    """Rows that should rank `above` others of their list. Each list has an equal `share` in all,
    split among its pairs by their difference in utility.
    """

    above: np.ndarray
    below: np.ndarray
    share: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "Pairs":
        order = np.lexsort((labels.y, _group(labels)))
        y, places = labels.y[order], np.arange(len(order))
        starts = np.diff(_group(labels)[order], prepend=-1) != 0
        first = np.maximum.accumulate(places * starts)
        worse = np.maximum.accumulate(places * (starts | (np.diff(y, prepend=np.nan) != 0))) - first
        kept = min(1, MOST_PAIRS_PER_ROW * len(order) / max(worse.sum(), 1))
        taken = np.ceil(worse * kept).astype(np.int64)
        above = np.repeat(places, taken)
        number = np.arange(len(above)) - np.repeat(np.cumsum(taken) - taken, taken)
        below = first[above] + number * worse[above] // taken[above]
        share = (y[above] - y[below]) * worse[above] / taken[above]
        share = share / np.bincount(first[above], share)[first[above]]
        share *= 1 if labels.weight is None else labels.weight[order[above]]
        return cls(order[above], order[below], share / (share.sum() or 1))

    def loss_and_gradient(self, raw: np.ndarray) -> tuple[float, np.ndarray]:
        """The logistic loss of the pairs' differences in score, and its gradient in the scores."""
        lead = raw[self.above, 0] - raw[self.below, 0]
        pull = self.share / (1 + np.exp(np.minimum(lead, 30)))
        gradient = np.bincount(self.below, pull, len(raw)) - np.bincount(self.above, pull, len(raw))
        return float(np.logaddexp(0, -lead) @ self.share), gradient[:, None]
