"""The cut-off, which is the lowest score that is approved: choosing it, and what it does."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from foldstack.binning.options import Cutoff
from foldstack.binning.sample import Outcomes
from foldstack.errors import UserError
from foldstack.scorecard.card import Scale

APPROVE, DECLINE = "approve", "decline"
# A bad rate among fewer approved rows than this may meet any limit by luck.
MIN_APPROVED = 30


class CutoffFigures(TypedDict):
    """What a cut-off does. A bad rate is None where there is nobody to have one."""

    points: float
    approval_rate: float
    approved_bad_rate: float | None
    declined_bad_rate: float | None
    bads_declined: float | None


def choose_cutoff(
    rule: Cutoff, scale: Scale, scores: np.ndarray, outcomes: Outcomes
) -> float | None:
    """Apply the rule to these rows, which must be out of fold if the rule reads their outcomes."""
    if rule.points is not None:
        return scale.round_points(math.ceil(round(rule.points / scale.step, 6)) * scale.step)
    if rule.cost is not None:
        return scale.to_lowest_score(1 / (1 + rule.cost))
    if rule.approval is None and rule.bad_rate is None:
        return None
    levels = np.unique(scores)
    approved = _count_approved(scores, outcomes, levels)
    rows = approved.sum(axis=1)
    if rule.approval is not None:
        return float(levels[np.abs(rows / rows[0] - rule.approval).argmin()])
    rates = np.where(rows >= min(MIN_APPROVED, rows[0]), approved[:, 1] / np.maximum(rows, 1), 1)
    if rates.min() > (rule.bad_rate or 0):
        raise UserError(
            f"No cut-off gives a bad rate of {rule.bad_rate:g}: the lowest is {rates.min():.3g}. "
            "Raise scorecard.cutoff.bad_rate."
        )
    return float(levels[np.argmax(rates <= rule.bad_rate)])


def measure_cutoffs(
    scores: np.ndarray, outcomes: Outcomes, cutoffs: Sequence[float]
) -> list[CutoffFigures]:
    everyone, *approved = _count_approved(scores, outcomes, np.array([-np.inf, *cutoffs]))

    def divide(part: float, whole: float) -> float | None:
        return float(part / whole) if whole > 1e-9 else None

    return [
        {
            "points": float(points),
            "approval_rate": float(counts.sum() / everyone.sum()),
            "approved_bad_rate": divide(counts[1], counts.sum()),
            "declined_bad_rate": divide((everyone - counts)[1], (everyone - counts).sum()),
            "bads_declined": divide((everyone - counts)[1], everyone[1]),
        }
        for points, counts in zip(cutoffs, approved, strict=True)
    ]


def _count_approved(scores: np.ndarray, outcomes: Outcomes, cutoffs: np.ndarray) -> np.ndarray:
    """Return the goods and bads at or above each of these ascending cut-offs."""
    reached = np.searchsorted(cutoffs, scores, side="right")
    return outcomes.counts(reached, len(cutoffs) + 1)[::-1].cumsum(axis=0)[::-1][1:]
