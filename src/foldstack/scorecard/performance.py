"""How a card did on rows with outcomes: discrimination, calibration and score bands."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TypedDict

import numpy as np

from foldstack.binning.bins import Bin
from foldstack.binning.cuts import find_quantile_cuts
from foldstack.binning.sample import Outcomes
from foldstack.scorecard.cutoffs import CutoffFigures, measure_cutoffs
from foldstack.validation.metrics import auc, ks

Z_95 = 1.96
# The validation samples by their keys in scores.json. The first that a card has leads its page.
SAMPLES = {"out_of_time": "out of time", "holdout": "on the holdout", "oof": "out of fold"}


class BandFigures(TypedDict):
    """A score band, and what a cut-off at its lowest score would accept."""

    band: str
    rows: float
    bads: float
    bad_rate: float
    expected_rate: float
    accepted: float
    accepted_bad_rate: float


class SampleFigures(TypedDict):
    """A sample's results. `gini_margin` is half of a 95% interval.

    `calibration_p` is the p-value of the number of bads against the number predicted.
    """

    rows: int
    bad_rate: float
    expected_rate: float
    calibration_p: float
    auc: float | None
    gini: float | None
    gini_margin: float | None
    ks: float | None
    bands: list[BandFigures]
    cutoff: CutoffFigures | None


@dataclass(frozen=True)
class Bands:
    """Ranges of the score, and the training rows in each."""

    cuts: list[float]
    rows: list[float]

    @classmethod
    def fit(cls, scores: np.ndarray, count: int, weight: np.ndarray | None) -> "Bands":
        cuts = find_quantile_cuts(np.sort(scores), count).tolist()
        rows = np.bincount(np.searchsorted(cuts, scores, side="right"), weight, len(cuts) + 1)
        return cls(cuts, rows.tolist())

    @property
    def labels(self) -> list[str]:
        return [Bin("range", *ends).label for ends in pairwise([None, *self.cuts, None])]

    def locate(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, scores, side="right")


@dataclass(frozen=True)
class Sample:
    """Rows with their scores, the probabilities of bad that those stand for, and their outcomes."""

    scores: np.ndarray
    predicted: np.ndarray
    outcomes: Outcomes

    def measure(self, bands: Bands, cutoff: float | None, fitted_rows: float) -> SampleFigures:
        """Measure the sample, whose card was fitted on `fitted_rows` other rows."""
        outcomes, weight = self.outcomes, self.outcomes.weight
        goods, bads = outcomes.counts(np.zeros(len(outcomes)), 1)[0] * outcomes.efficiency
        area = auc(outcomes.bad, -self.scores, weight) if goods and bads else None
        rate, expected = bads / (goods + bads), np.average(self.predicted, weights=weight)
        # The predicted rate is itself an estimate, from the rows that the card was fitted on.
        variance = expected * (1 - expected) * (1 / (goods + bads) + 1 / fitted_rows)
        at_cutoff = measure_cutoffs(self.scores, outcomes, [] if cutoff is None else [cutoff])
        return {
            "rows": len(outcomes),
            "bad_rate": rate,
            "expected_rate": expected,
            "calibration_p": math.erfc(abs(rate - expected) / math.sqrt(2 * variance + 1e-300)),
            "auc": area,
            "gini": None if area is None else 2 * area - 1,
            "gini_margin": None if area is None else 2 * Z_95 * _estimate_error(area, goods, bads),
            "ks": None if area is None else ks(outcomes.bad, -self.scores, weight),
            "bands": _measure_bands(bands, self.scores, self.predicted, outcomes),
            "cutoff": next(iter(at_cutoff), None),
        }


def _estimate_error(area: float, goods: float, bads: float) -> float:
    """Return the standard error of an AUC, by the formula of Hanley and McNeil (1982)."""
    of_bads, of_goods = area / (2 - area) - area**2, 2 * area**2 / (1 + area) - area**2
    variance = area * (1 - area) + (bads - 1) * of_bads + (goods - 1) * of_goods
    return math.sqrt(max(variance, 0) / (goods * bads))


def _measure_bands(
    bands: Bands, scores: np.ndarray, predicted: np.ndarray, outcomes: Outcomes
) -> list[BandFigures]:
    """Measure each band that has rows, safest first."""
    band, size = bands.locate(scores), len(bands.rows)
    counts = outcomes.counts(band, size)[::-1]
    weighted = predicted if outcomes.weight is None else predicted * outcomes.weight
    expected = np.bincount(band, weighted, size)[::-1]
    by_band = bands.labels[::-1], counts, expected, counts.cumsum(axis=0)
    return [
        {
            "band": label,
            "rows": in_band.sum(),
            "bads": in_band[1],
            "bad_rate": in_band[1] / in_band.sum(),
            "expected_rate": expected_bads / in_band.sum(),
            "accepted": so_far.sum() / counts.sum(),
            "accepted_bad_rate": so_far[1] / so_far.sum(),
        }
        for label, in_band, expected_bads, so_far in zip(*by_band, strict=True)
        if in_band.any()
    ]
