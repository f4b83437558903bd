"""How columns go with the target, and with each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.core.column_statistics import correlations, ranks
from foldstack.core.labels import Labels
from foldstack.eda.study import Study
from foldstack.reports.bands import Bands, bands
from foldstack.reports.diagnostics import sample_rows

BANDS, MOST_LEVELS, ROWS_PER_LEVEL = 10, 1_000, 10
# In standard errors. Among a hundred columns of noise, one often reaches three.
CLEAR = 4.0
FEWEST_PAIRS, PAIR_ROWS = 20, 20_000


@dataclass(frozen=True)
class Relation:
    """With many classes, correlations are with the class, `towards`, that is told best."""

    name: str
    strength: float
    is_clear: bool
    pearson: float | None = None
    spearman: float | None = None
    towards: str | None = None


def strength(cut: Bands, labels: Labels, y_ranks: np.ndarray) -> tuple[float, bool]:
    """The correlation ratio less its chance level, and whether it is clearly above that.

    It is the root of the share of variance that the bands' means explain, so it reads like a
    correlation, but serves for text, missing values and curves too. A number is taken by its rank.
    """
    rows, free = len(labels), len(cut.names) - 1
    if labels.task.kind == "multiclass":
        sizes = np.bincount(labels.y)
        cells = np.bincount(cut.codes * len(sizes) + labels.y, minlength=(free + 1) * len(sizes))
        sums = cells.reshape(free + 1, -1) - np.outer(cut.sizes, sizes / rows)
        total, outputs = float(np.sum(sizes * (1 - sizes / rows))), int((sizes > 0).sum()) - 1
    else:
        centred = y_ranks - y_ranks.mean()
        sums, total, outputs = np.bincount(cut.codes, centred)[:, None], centred @ centred, 1
    if not total or not 0 < free < rows - 1:
        return 0.0, False
    share = float((sums**2 / cut.sizes[:, None]).sum() / total)
    # Wilson and Hilferty's cube root makes a chi-squared nearly normal.
    spread = 2 / (9 * free * outputs)
    errors = ((share * rows / free) ** (1 / 3) - 1 + spread) / math.sqrt(spread)
    return math.sqrt(max(1 - (1 - share) * (rows - 1) / (rows - 1 - free), 0)), errors > CLEAR


def relations(study: Study) -> list[Relation]:
    """Strongest first."""
    labels, found = study.labels, []
    y_ranks, fewest = ranks(labels.y), min(ROWS_PER_LEVEL, len(labels) // (2 * BANDS))
    for column in study.sample:
        is_text = column.dtype == pl.String
        cut = bands(column, MOST_LEVELS if is_text else BANDS, fewest)
        # A few odd rows would sway a band of their own, so they join the largest.
        kept = np.where(cut.sizes >= fewest, np.arange(len(cut.names)), cut.sizes.argmax())
        used, places = np.unique(kept, return_inverse=True)
        cut = Bands([cut.names[at] for at in used], places[cut.codes])
        linear = () if is_text else _with_target(study.numbers(column), labels, y_ranks)
        found.append(Relation(column.name, *strength(cut, labels, y_ranks), *linear))
    return sorted(found, key=lambda one: -one.strength)


def _with_target(
    values: np.ndarray, labels: Labels, y_ranks: np.ndarray
) -> tuple[float | None, float | None, str | None]:
    known = ~np.isnan(values)
    x, y = values[known], labels.y[known]
    if len(x) < FEWEST_PAIRS or not np.ptp(x) or not np.ptp(y):
        return None, None, None
    x_ranks, towards = ranks(x), None
    if labels.task.kind == "multiclass":
        sizes, sums = np.bincount(y), np.bincount(y, x_ranks - x_ranks.mean())
        code = int(np.argmax(sums**2 / np.maximum(sizes * (len(y) - sizes), 1)))
        y, towards = y == code, labels.task.classes[code]
    if labels.task.kind != "regression":
        y_ranks = y  # The ranks of two values are a line through them.
    elif not known.all():
        y_ranks = ranks(y)
    return float(np.corrcoef(x, y)[0, 1]), float(np.corrcoef(x_ranks, y_ranks)[0, 1]), towards


def between(study: Study, names: Sequence[str]) -> np.ndarray:
    """Correlations of the columns' ranks, each pair on the rows that have both."""
    rows = sample_rows(len(study.rows), PAIR_ROWS)
    values = np.array([ranks(study.numbers(study.sample[n].gather(rows))) for n in names])
    found, shared = correlations(values, values)
    return np.where(shared >= FEWEST_PAIRS, found, np.nan)
