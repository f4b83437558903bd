"""Each column's association with the target, and the correlations between columns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.core.column_statistics import correlate, rank_values
from foldstack.core.labels import Labels
from foldstack.core.sampling import sample_rows
from foldstack.eda.frames import Frames
from foldstack.reports.bins import Bins, bin_column

BINS, MAX_LEVELS, ROWS_PER_LEVEL = 10, 1_000, 10
# Among a hundred columns of noise, one often reaches a z-score of three.
MIN_Z_SCORE = 4.0
MIN_PAIRS, PAIR_ROWS = 20, 20_000


class Association(NamedTuple):
    """A column's link with the target. Of many classes, it is correlated with `class_name`."""

    name: str
    strength: float
    is_significant: bool
    pearson: float | None = None
    spearman: float | None = None
    class_name: str | None = None


def measure_strength(bins: Bins, labels: Labels, y_ranks: np.ndarray) -> tuple[float, bool]:
    """Return the correlation ratio (eta), corrected for chance, and whether it is significant.

    Eta is the root of the share of variance that the bins' means explain, so it also detects
    categories, missing values and curves. A numeric target is replaced by its ranks.
    """
    rows, dof = len(labels), len(bins.names) - 1
    if labels.task.kind == "multiclass":
        sizes = np.bincount(labels.y)
        cells = np.bincount(bins.codes * len(sizes) + labels.y, minlength=(dof + 1) * len(sizes))
        sums = cells.reshape(dof + 1, -1) - np.outer(bins.sizes, sizes / rows)
        total, outputs = float(np.sum(sizes * (1 - sizes / rows))), int((sizes > 0).sum()) - 1
    else:
        centred = y_ranks - y_ranks.mean()
        sums, total, outputs = np.bincount(bins.codes, centred)[:, None], centred @ centred, 1
    if not total or not 0 < dof < rows - 1:
        return 0.0, False
    share = float((sums**2 / bins.sizes[:, None]).sum() / total)
    # Wilson and Hilferty's cube root makes a chi-squared nearly normal.
    variance = 2 / (9 * dof * outputs)
    z_score = ((share * rows / dof) ** (1 / 3) - 1 + variance) / math.sqrt(variance)
    return math.sqrt(max(1 - (1 - share) * (rows - 1) / (rows - 1 - dof), 0)), z_score > MIN_Z_SCORE


def measure_associations(frames: Frames) -> list[Association]:
    """Return each column's association with the target, strongest first."""
    labels, result = frames.labels, []
    y_ranks, min_rows = rank_values(labels.y), min(ROWS_PER_LEVEL, len(labels) // (2 * BINS))
    for column in frames.sample:
        is_text = column.dtype == pl.String
        bins = bin_column(column, MAX_LEVELS if is_text else BINS, min_rows)
        # A bin of a few rows would add only noise, so its rows join the largest bin.
        kept = np.where(bins.sizes >= min_rows, np.arange(len(bins.names)), bins.sizes.argmax())
        used, codes_by_bin = np.unique(kept, return_inverse=True)
        bins = Bins([bins.names[at] for at in used], codes_by_bin[bins.codes])
        linear = () if is_text else _correlate(frames.mask_sentinels(column), labels, y_ranks)
        result.append(Association(column.name, *measure_strength(bins, labels, y_ranks), *linear))
    return sorted(result, key=lambda association: -association.strength)


def _correlate(
    values: np.ndarray, labels: Labels, y_ranks: np.ndarray
) -> tuple[float | None, float | None, str | None]:
    known = ~np.isnan(values)
    x, y = values[known], labels.y[known]
    if len(x) < MIN_PAIRS or not np.ptp(x) or not np.ptp(y):
        return None, None, None
    x_ranks, class_name = rank_values(x), None
    if labels.task.kind == "multiclass":
        sizes, sums = np.bincount(y), np.bincount(y, x_ranks - x_ranks.mean())
        code = int(np.argmax(sums**2 / np.maximum(sizes * (len(y) - sizes), 1)))
        y, class_name = y == code, labels.task.classes[code]
    if labels.task.kind != "regression":
        y_ranks = y  # Ranking two distinct values changes no correlation.
    elif not known.all():
        y_ranks = rank_values(y)
    return float(np.corrcoef(x, y)[0, 1]), float(np.corrcoef(x_ranks, y_ranks)[0, 1]), class_name


def correlate_columns(frames: Frames, names: Sequence[str]) -> np.ndarray:
    """Correlate the columns' ranks, each pair on the rows that have both."""
    if not names:
        return np.empty((0, 0))
    rows = sample_rows(len(frames.rows), PAIR_ROWS)
    values = np.array([rank_values(frames.mask_sentinels(frames.sample[n][rows])) for n in names])
    matrix, shared = correlate(values, values)
    return np.where(shared >= MIN_PAIRS, matrix, np.nan)
