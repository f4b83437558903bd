"""Bad rates by score band, and the population stability index (PSI) by period."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TypedDict

import numpy as np
import polars as pl

from foldstack.binning.bins import Bin
from foldstack.binning.cuts import find_quantile_cuts
from foldstack.binning.sample import Outcomes
from foldstack.data.tables.levels import to_text
from foldstack.features.findings import LARGE_SHIFT, SOME_SHIFT
from foldstack.scorecard.card import Card
from foldstack.validation.metrics import psi

MAX_PERIODS, NUMERIC_PERIODS = 120, 10
PERIOD_FORMATS = {
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "quarter": "%Y-Q%q",
    "year": "%Y",
}


class BandFigures(TypedDict):
    """A score band, and what a cut-off at its lowest score would accept."""

    band: str
    rows: float
    bads: float
    bad_rate: float
    expected_rate: float
    accepted: float
    accepted_bad_rate: float


class PeriodFigures(TypedDict):
    """A period, with the PSI of its scores and of each of the card's features."""

    period: str
    rows: int
    bad_rate: float | None
    mean_score: float
    psi: float
    features: dict[str, float]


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


def measure_bands(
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


def group_by_period(column: pl.Series, unit: str) -> dict[str, np.ndarray] | None:
    """Return the rows of each period in order of time, or None if there are too many periods."""
    if column.dtype.is_temporal():
        labels = order = column.dt.strftime(PERIOD_FORMATS[unit])
    elif column.dtype.is_numeric() and column.n_unique() > MAX_PERIODS:
        ranges = Bands.fit(column.drop_nulls().cast(float).to_numpy(), NUMERIC_PERIODS, None)
        order = pl.Series(ranges.locate(column.to_numpy())).set(column.is_null(), None)
        labels = pl.Series(ranges.labels).gather(order)
    else:
        labels, order = to_text(column), column
    if labels.n_unique() > MAX_PERIODS:
        return None
    frame = pl.DataFrame({"label": labels.fill_null("(missing)"), "order": order}).with_row_index()
    groups = frame.group_by("label").agg("index", pl.min("order")).sort("order", nulls_last=True)
    return {label: np.array(rows) for label, rows, _ in groups.rows()}


def measure_stability(
    card: Card,
    bands: Bands,
    positions: np.ndarray,
    periods: dict[str, np.ndarray],
    outcomes: Outcomes | None = None,
) -> Iterator[PeriodFigures]:
    """Compare each period with all the training rows, on the card's own bins and bands."""
    scores = card.score(positions)
    for period, rows in periods.items():
        weight = None if outcomes is None or outcomes.weight is None else outcomes.weight[rows]
        if weight is not None and not weight.any():
            continue
        by_band = np.bincount(bands.locate(scores[rows]), weight, len(bands.rows))
        yield {
            "period": period,
            "rows": len(rows),
            "bad_rate": np.average(outcomes.bad[rows], weights=weight) if outcomes else None,
            "mean_score": np.average(scores[rows], weights=weight),
            "psi": psi(np.array(bands.rows), by_band),
            "features": {
                each.name: psi(each.column("rows"), np.bincount(bins[rows], weight, len(each.bins)))
                for each, bins in zip(card.characteristics, positions, strict=True)
            },
        }


def describe_shifts(card: Card, bands: Bands, periods: list[PeriodFigures]) -> Iterator[str]:
    """Yield a sentence for the score, and each feature, that shifted more than chance explains."""
    sizes = {"The score": len(bands.rows)}
    sizes |= {f.name: int(np.count_nonzero(f.column("rows"))) for f in card.characteristics}
    for name, size in sizes.items():
        # With no shift, PSI times the rows is about chi-square, unless few rows leave bins empty.
        shifts = [
            (value, figures["period"])
            for figures in periods
            if (value := figures["features"].get(name, figures["psi"])) > SOME_SHIFT
            if figures["rows"] >= 10 * size and value * figures["rows"] > 10 + 3 * size
        ]
        if shifts:
            value, period = max(shifts)
            more = f", and over {SOME_SHIFT} in {len(shifts) - 1} more" if shifts[1:] else ""
            degree = "large" if value > LARGE_SHIFT else "moderate"
            yield f"{name} has a {degree} shift: its PSI is {value:.2f} in {period}{more}."
