"""Numbers put on another scale, into bins, or onto their principal components."""

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.column_statistics import known, mean_and_deviation, quantiles, standardised
from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, Column, View
from foldstack.fold_steps.choosing import (
    Names,
    by_column,
    chosen,
    count_or_share,
    names_of,
    one_of,
    whole,
)
from foldstack.fold_steps.columnwise import Columnwise
from foldstack.fold_steps.contract import Features
from foldstack.learners.contract import Context

MOST_QUANTILES = 1000
SMALLEST_TAIL = 1e-7
# Up to this many edges, comparing with each is faster than a binary search.
MOST_EDGES_COMPARED = 100


class Scale(Columnwise):
    """`quantile` spreads the values evenly from 0 to 1, and `normal` into a bell."""

    def __init__(self, columns: Names = None, method: str = "standard") -> None:
        self.columns = columns
        self.method = one_of(self, "method", method, ["standard", "min_max", "quantile", "normal"])

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        if self.method == "standard":
            return np.array(mean_and_deviation(values))
        if self.method == "min_max":
            least, most = (float(end.reduce(values)) for end in (np.fmin, np.fmax))
            return np.nan_to_num([least, most - least])
        return quantiles(values, np.linspace(0, 1, max(2, min(MOST_QUANTILES, len(values)))))

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        if self.method in ("standard", "min_max"):
            return {column.name: standardised(values, *learned)}
        # Interpolating in order is several times as fast.
        order = np.argsort(np.nan_to_num(values, nan=np.inf))
        ordered, levels = values[order].astype(float), np.linspace(0, 1, len(learned))
        # From both sides, so that a repeated value gets the middle of its range.
        above = np.interp(ordered, learned, levels)
        shares = (above - np.interp(-ordered, -learned[::-1], -levels[::-1])) / 2
        shares[ordered >= learned[-1]], shares[ordered <= learned[0]] = 1, 0
        if self.method == "normal":
            from scipy.special import ndtri

            shares = ndtri(np.clip(shares, SMALLEST_TAIL, 1 - SMALLEST_TAIL))
        values[order] = shares
        return {column.name: values}


class Bins(Columnwise):
    """Bins of equal `width` or `frequency`, numbered from 0. Edges that coincide are merged."""

    def __init__(
        self,
        columns: Names = None,
        method: str = "frequency",
        count: int = 10,
        replace: bool = False,
    ) -> None:
        self.columns, self.count, self.replaces = columns, whole(self, "count", count, 2), replace
        self.method = one_of(self, "method", method, ["frequency", "width"])

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        shares, there = np.linspace(0, 1, self.count + 1), known(values)
        if self.method == "width" and len(there):
            there = np.array([there.min(), there.max()])
        edges = quantiles(there, shares)
        # Where the least value fills several bins, it gets one, and the next begins just above it.
        above_least = np.nextafter(np.float32(edges[0]), np.float32(np.inf))
        return np.unique(np.maximum(edges[1:-1].astype(np.float32), above_least))

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        edges = learned.astype(np.float32)
        if len(edges) > MOST_EDGES_COMPARED:
            reached = np.searchsorted(edges, values, side="right")
        else:
            reached = (values >= edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        name = column.name if self.replaces else f"{column.name}_{self.method}_bin"
        return {name: np.where(np.isnan(values), values, reached)}


class PCA:
    """Of the standardised columns, with missing values at the mean.

    `components` is their number, or the share of the variance that they must explain.
    """

    takes_patterns = True
    reshapes = True

    def __init__(
        self,
        columns: Names = None,
        components: float = 0.95,
        replace: bool = True,
        prefix: str = "component",
    ) -> None:
        self.columns, self.replace, self.prefix = columns, replace, prefix
        self.components = count_or_share(self, "components", components)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        from sklearn import decomposition

        names = names_of(chosen(rows, self.columns, "numbers"))
        values = by_column(rows, names)
        moments = np.array([mean_and_deviation(column) for column in values]).reshape(-1, 2)
        if not moments[:, 1].any():
            return {}, {}
        _standardise(values, moments)
        count = min(self.components, *values.shape)
        fitted = decomposition.PCA(count, svd_solver="covariance_eigh").fit(values.T)
        explained = np.cumsum(fitted.explained_variance_ratio_, dtype=float).round(4).tolist()
        state = {
            "names": names,
            "moments": moments,
            "axes": fitted.components_.astype(np.float64),
            "dropped": names if self.replace else [],
            "shown": {"components": list(range(1, len(explained) + 1)), "explained": explained},
        }
        return state, self._projected(values, state)

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        values = by_column(rows, state["names"])
        _standardise(values, state["moments"])
        return self._projected(values, state)

    def _projected(self, values: np.ndarray, state: Artifacts) -> Features:
        """Summed in float64, so that a row's value does not depend on its batch."""
        axes = state["axes"]
        projected = np.empty((len(axes), values.shape[1]), dtype=np.float32)
        for start in range(0, values.shape[1], ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            with np.errstate(over="ignore", invalid="ignore"):
                projected[:, chunk] = axes @ values[:, chunk].astype(np.float64)
        return {f"{self.prefix}_{index + 1}": one for index, one in enumerate(projected)}


def _standardise(values: np.ndarray, moments: np.ndarray) -> None:
    for column, (mean, deviation) in zip(values, moments, strict=True):
        column[:] = standardised(column, mean, deviation)
        column[np.isnan(column)] = 0
