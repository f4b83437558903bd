"""How a card ranks, by score band, and how far other rows are from those it was built on."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from foldstack.binning.bins import Bin
from foldstack.binning.cuts import quantile_cuts
from foldstack.binning.sample import Outcomes
from foldstack.data.tables.levels import as_text
from foldstack.features.findings import LARGE_SHIFT, SOME_SHIFT
from foldstack.scorecard.card import Card
from foldstack.validation.metrics import psi

MOST_PERIODS, RANGES_OF_TIME = 120, 10
DATE_LABELS = {
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "quarter": "%Y-Q%q",
    "year": "%Y",
}


@dataclass(frozen=True)
class Bands:
    """Ranges of the score, and the training rows in each."""

    cuts: list[float]
    rows: list[float]

    @classmethod
    def of(cls, scores: np.ndarray, count: int, weight: np.ndarray | None) -> "Bands":
        cuts = quantile_cuts(np.sort(scores), count).tolist()
        rows = np.bincount(np.searchsorted(cuts, scores, side="right"), weight, len(cuts) + 1)
        return cls(cuts, rows.tolist())

    @property
    def labels(self) -> list[str]:
        return [Bin("range", *ends).label for ends in pairwise([None, *self.cuts, None])]

    def locate(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, scores, side="right")


def band_table(
    bands: Bands, scores: np.ndarray, predicted: np.ndarray, outcomes: Outcomes
) -> list[dict[str, Any]]:
    """Safest first, with what a cut-off at each band's lowest score would accept."""
    band, size = bands.locate(scores), len(bands.rows)
    counts = outcomes.counts(band, size)[::-1]
    weighted = predicted if outcomes.weight is None else predicted * outcomes.weight
    expected, accepted = np.bincount(band, weighted, size)[::-1], counts.cumsum(axis=0)
    return [
        {
            "band": label,
            "rows": own.sum(),
            "bads": own[1],
            "bad_rate": own[1] / own.sum(),
            "expected_rate": foreseen / own.sum(),
            "accepted": so_far.sum() / counts.sum(),
            "accepted_bad_rate": so_far[1] / so_far.sum(),
        }
        for label, own, foreseen, so_far in zip(
            bands.labels[::-1], counts, expected, accepted, strict=True
        )
        if own.any()
    ]


def periods_of(column: pl.Series, unit: str) -> dict[str, np.ndarray] | None:
    """The rows of each period in order of time, or None if there are too many periods."""
    if column.dtype.is_temporal():
        labels = order = column.dt.strftime(DATE_LABELS[unit])
    elif column.dtype.is_numeric() and column.n_unique() > MOST_PERIODS:
        ranges = Bands.of(column.drop_nulls().cast(float).to_numpy(), RANGES_OF_TIME, None)
        order = pl.Series(ranges.locate(column.to_numpy())).set(column.is_null(), None)
        labels = pl.Series(ranges.labels).gather(order)
    else:
        labels, order = as_text(column), column
    if labels.n_unique() > MOST_PERIODS:
        return None
    frame = pl.DataFrame({"label": labels.fill_null("(missing)"), "order": order}).with_row_index()
    groups = frame.group_by("label").agg("index", pl.min("order")).sort("order", nulls_last=True)
    return {label: np.array(rows) for label, rows, _ in groups.rows()}


def stability(
    card: Card,
    bands: Bands,
    positions: np.ndarray,
    periods: dict[str, np.ndarray],
    outcomes: Outcomes | None = None,
) -> list[dict[str, Any]]:
    """Each period against all the training rows, on the card's own bins and bands."""
    scores, found = card.scores(positions), []
    for period, rows in periods.items():
        weight = None if outcomes is None or outcomes.weight is None else outcomes.weight[rows]
        if weight is not None and not weight.any():
            continue
        by_band = np.bincount(bands.locate(scores[rows]), weight, len(bands.rows))
        features = {
            one.name: psi(one.column("rows"), np.bincount(own[rows], weight, len(one.bins)))
            for one, own in zip(card.characteristics, positions, strict=True)
        }
        found.append(
            {
                "period": period,
                "rows": len(rows),
                "bad_rate": np.average(outcomes.bad[rows], weights=weight) if outcomes else None,
                "mean_score": np.average(scores[rows], weights=weight),
                "psi": psi(np.array(bands.rows), by_band),
                "features": features,
            }
        )
    return found


def shifts(card: Card, bands: Bands, periods: list[dict[str, Any]]) -> list[str]:
    """A sentence for the score and for each feature that has moved more than chance explains."""
    sizes = {"The score": len(bands.rows)}
    sizes |= {one.name: int(np.count_nonzero(one.column("rows"))) for one in card.characteristics}
    found = []
    for name, size in sizes.items():
        # By chance, PSI times the rows is about a chi-square; a few rows leave bins empty too.
        moved = [
            (value, one["period"])
            for one in periods
            if (value := one["features"].get(name, one["psi"])) > SOME_SHIFT
            if one["rows"] >= 10 * size and value * one["rows"] > 10 + 3 * size
        ]
        if moved:
            value, period = max(moved)
            more = f", and over {SOME_SHIFT} in {len(moved) - 1} more" if moved[1:] else ""
            how = "a large" if value > LARGE_SHIFT else "a moderate"
            found.append(f"{name} has {how} shift: its PSI is {value:.2f} in {period}{more}.")
    return found
