"""The run's own metric on parts of the rows: how sure a gain is, and where the stack is weakest."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from foldstack.labels import Labels
from foldstack.metrics import Metric
from foldstack.reports.bands import bands

JACKKNIFE_PARTS, MOST_VALUES = 20, 200_000
FEWEST_ROWS, FEWEST_OF_A_CLASS, SMALLEST_SHARE = 50, 15, 0.02
SEGMENTS_SHOWN = 8


def _scorer(metric: Metric, labels: Labels) -> Callable[[np.ndarray, np.ndarray], float]:
    scorer = metric.scorer()

    def score(scored: np.ndarray, rows: np.ndarray) -> float:
        try:
            return scorer(labels.take(rows), scored[rows])
        except (ValueError, ZeroDivisionError):  # A user's function may refuse some rows.
            return math.nan

    return score


def gain_margin(metric: Metric, labels: Labels, one: np.ndarray, other: np.ndarray) -> float | None:
    """Half the 95% interval of the difference between two scores on the same rows.

    A jackknife that leaves out a twentieth of the rows at a time, with groups kept whole, needs a
    twentieth of a bootstrap's work. A large table is sampled, and the margin scaled to its size.
    """
    from scipy.special import stdtrit

    part = labels.partition(JACKKNIFE_PARTS * math.ceil(one.size / MOST_VALUES), seed=0)
    used, score = part < JACKKNIFE_PARTS, _scorer(metric, labels)
    rests = (np.flatnonzero(used & (part != number)) for number in np.unique(part[used]))
    gaps = np.array([score(one, rows) - score(other, rows) for rows in rests if len(rows)])
    if len(gaps) < 3 or not np.isfinite(gaps).all():
        return None
    error = math.sqrt((len(gaps) - 1) * gaps.var() * used.mean())
    return float(stdtrit(len(gaps) - 1, 0.975) * error)


def whole_lists(labels: Labels, most: int) -> np.ndarray:
    """About that many rows, at most."""
    parts = math.ceil(len(labels) / most)
    return (
        np.flatnonzero(labels.partition(parts, seed=0) == 0)
        if parts > 1
        else np.arange(len(labels))
    )


def weakest_segments(
    metric: Metric, labels: Labels, scored: np.ndarray, predicted: np.ndarray, table: pl.DataFrame
) -> list[dict[str, Any]]:
    """Each column's worst band, of those that score worse than all the rows do.

    A shortfall counts by the root of the band's size, or small bands would lead by luck alone.
    """
    score, found = _scorer(metric, labels), []
    overall = score(scored, np.arange(len(labels)))
    fewest = max(FEWEST_ROWS, SMALLEST_SHARE * len(labels))
    for column in table:
        if labels.task.ranks and _cuts_lists(column, labels):
            continue
        cut, own = bands(column, 12 if column.dtype == pl.String else 5), []
        for code in np.flatnonzero((cut.sizes >= fewest) & (cut.sizes < len(labels))):
            rows = np.flatnonzero(cut.codes == code)
            size = len(rows)
            if labels.task.kind == "binary":
                size = np.bincount(labels.y[rows], minlength=2).min()
            value = score(scored, rows) if size >= FEWEST_OF_A_CLASS else math.nan
            if (shortfall := metric.sign * (overall - value)) > 0:
                own.append((shortfall * math.sqrt(size), column.name, cut.names[code], value, rows))
        found += [max(own, key=lambda segment: segment[0])] if own else []
    found.sort(key=lambda segment: -segment[0])

    def mean(values: np.ndarray, rows: np.ndarray) -> float:
        weight = None if labels.weight is None else labels.weight[rows]
        return float(np.average(values[rows], weights=weight))

    return [
        {"column": name, "band": band, "rows": len(rows), "score": value}
        | {"observed": mean(labels.y, rows), "predicted": mean(predicted[:, 0], rows)}
        for _, name, band, value, rows in found[:SEGMENTS_SHOWN]
    ]


def _cuts_lists(column: pl.Series, labels: Labels) -> bool:
    pairs = pl.DataFrame({"list": labels.group, "value": column})
    return pairs.n_unique() > pairs["list"].n_unique()
