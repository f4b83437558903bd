"""The segments of the training rows where the stack scores worst."""

import math
from typing import TypedDict

import numpy as np
import polars as pl

from foldstack.core.labels import Labels
from foldstack.core.sampling import sample_rows
from foldstack.reports.bins import bin_column
from foldstack.validation.intervals import make_row_scorer
from foldstack.validation.metrics import Metric

MIN_ROWS, MIN_ROWS_OF_A_CLASS, MIN_SHARE = 50, 15, 0.02
MAX_ROWS, SEGMENTS_SHOWN = 100_000, 8


class Segment(TypedDict):
    """One bin of a column, with its score, and its mean target and prediction as `means`."""

    name: str
    rows: int
    score: float
    means: list[float]


class WeakestSegments(TypedDict):
    weakest: list[Segment]
    rows: int
    columns: int


def sample_for_segments(labels: Labels) -> np.ndarray:
    """Return up to about MAX_ROWS row numbers. The lists of a ranking stay whole."""
    if not labels.task.is_ranking or len(labels) <= MAX_ROWS:
        return sample_rows(len(labels), MAX_ROWS)
    return np.flatnonzero(labels.partition(math.ceil(len(labels) / MAX_ROWS), seed=0) == 0)


def find_weakest(
    metric: Metric, labels: Labels, scored: np.ndarray, predicted: np.ndarray, table: pl.DataFrame
) -> WeakestSegments:
    """Find each column's worst bin, among those that score worse than the whole table.

    A shortfall is weighted by the root of the bin's size, or small bins would lead by chance.
    """
    score, worst = make_row_scorer(metric, labels), []
    overall = score(scored, np.arange(len(labels)))
    min_rows = max(MIN_ROWS, MIN_SHARE * len(labels))
    for column in table:
        if labels.task.is_ranking and _varies_within_lists(column, labels):
            continue
        bins, worse = bin_column(column, 12 if column.dtype == pl.String else 5), []
        for code in np.flatnonzero((bins.sizes >= min_rows) & (bins.sizes < len(labels))):
            rows = np.flatnonzero(bins.codes == code)
            size, name = len(rows), f"{column.name} is {bins.names[code]}"
            if labels.task.kind == "binary":
                size = np.bincount(labels.y[rows], minlength=2).min()
            value = score(scored, rows) if size >= MIN_ROWS_OF_A_CLASS else math.nan
            if (shortfall := metric.sign * (overall - value)) > 0:
                worse.append((shortfall * math.sqrt(size), name, value, rows))
        worst += [max(worse, key=lambda segment: segment[0])] if worse else []
    weakest = []
    for _, name, value, rows in sorted(worst, key=lambda segment: -segment[0])[:SEGMENTS_SHOWN]:
        weight = None if labels.weight is None else labels.weight[rows]
        means = [float(np.average(v[rows], weights=weight)) for v in (labels.y, predicted[:, 0])]
        weakest.append(Segment(name=name, rows=len(rows), score=value, means=means))
    return WeakestSegments(weakest=weakest, rows=len(labels), columns=table.width)


def _varies_within_lists(column: pl.Series, labels: Labels) -> bool:
    pairs = pl.DataFrame({"list": labels.group, "value": column})
    return pairs.n_unique() > pairs["list"].n_unique()
