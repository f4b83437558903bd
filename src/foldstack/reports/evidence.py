"""The run's own metric on parts of the rows, to find where the stack is weakest."""

import math
from typing import Any

import numpy as np
import polars as pl

from foldstack.core.labels import Labels
from foldstack.reports.bands import bands
from foldstack.validation.intervals import scorer_of_rows
from foldstack.validation.metrics import Metric

FEWEST_ROWS, FEWEST_OF_A_CLASS, SMALLEST_SHARE = 50, 15, 0.02
SEGMENTS_SHOWN = 8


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
    score, found = scorer_of_rows(metric, labels), []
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
