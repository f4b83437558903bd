"""What learning to rank needs: rows in their lists, and the pairs of them that have an order."""

from dataclasses import dataclass, replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.learners.contract import Job

# Long lists of many grades would otherwise have a quadratic number of pairs.
MAX_PAIRS_PER_ROW = 8


def sort_by_list(job: Job, max_rows: int | None = None) -> Job:
    """Put each list's rows together, as the boosters need them, in lists of up to `max_rows`."""

    def sort(rows: View, labels: Labels) -> tuple[View, Labels]:
        if max_rows and count_rows(labels).max() > max_rows:
            labels = _split_long_lists(labels, max_rows)
        order = np.argsort(_get_group(labels), kind="stable")
        return rows.take(order), labels.take(order)

    if not job.labels.task.is_ranking:
        return job
    rows, labels = sort(job.rows, job.labels)
    return replace(job, rows=rows, labels=labels, watched=job.watched and sort(*job.watched))


def _split_long_lists(labels: Labels, max_rows: int) -> Labels:
    """Deal a long list's rows into shorter lists, which get even shares of each grade."""
    _, codes, sizes = np.unique(_get_group(labels), return_inverse=True, return_counts=True)
    pieces = -(-sizes // max_rows)
    turn = np.argsort(np.lexsort((labels.y, codes)))
    return replace(labels, group=(np.cumsum(pieces) - pieces)[codes] + turn % pieces[codes])


def count_rows(labels: Labels) -> np.ndarray:
    return np.unique(_get_group(labels), return_counts=True)[1]


def average_weights(labels: Labels) -> np.ndarray | None:
    """Return each list's weight, which is the mean of its rows' weights."""
    if labels.weight is None:
        return None
    codes = np.unique(_get_group(labels), return_inverse=True)[1]
    return np.bincount(codes, labels.weight) / np.bincount(codes)


def find_grades(labels: Labels) -> np.ndarray:
    return np.maximum(np.searchsorted(labels.task.grades, labels.y, side="right") - 1, 0)


def scale_gains(labels: Labels) -> np.ndarray:
    """Return each grade's gain, shifted into 0 to 1 because libraries take no negative gain."""
    utilities = np.array(labels.task.grades)
    return (utilities - utilities[0]) / np.ptp(utilities)


def _get_group(labels: Labels) -> np.ndarray:
    assert labels.group is not None
    return labels.group


@dataclass(frozen=True)
class Pairs:
    """The pairs of rows in a list of which one should rank `above` the other.

    Each list has an equal `share` in all, split among its pairs by their difference in utility.
    """

    above: np.ndarray
    below: np.ndarray
    share: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "Pairs":
        order = np.lexsort((labels.y, _get_group(labels)))
        y, places = labels.y[order], np.arange(len(order))
        starts = np.diff(_get_group(labels)[order], prepend=-1) != 0
        first = np.maximum.accumulate(places * starts)
        worse = np.maximum.accumulate(places * (starts | (np.diff(y, prepend=np.nan) != 0))) - first
        kept = min(1, MAX_PAIRS_PER_ROW * len(order) / max(worse.sum(), 1))
        taken = np.ceil(worse * kept).astype(np.int64)
        above = np.repeat(places, taken)
        number = np.arange(len(above)) - np.repeat(np.cumsum(taken) - taken, taken)
        below = first[above] + number * worse[above] // taken[above]
        share = (y[above] - y[below]) * worse[above] / taken[above]
        share = share / np.bincount(first[above], share)[first[above]]
        share *= 1 if labels.weight is None else labels.weight[order[above]]
        return cls(order[above], order[below], share / (share.sum() or 1))

    def loss_and_gradient(self, raw: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the logistic loss of the pairs' differences in score, and its gradient."""
        lead = raw[self.above, 0] - raw[self.below, 0]
        pull = self.share / (1 + np.exp(np.minimum(lead, 30)))
        gradient = np.bincount(self.below, pull, len(raw)) - np.bincount(self.above, pull, len(raw))
        return float(np.logaddexp(0, -lead) @ self.share), gradient[:, None]
