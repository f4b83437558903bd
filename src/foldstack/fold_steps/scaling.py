"""Numbers put on another scale, into bins, or onto their principal components."""

import numpy as np

from foldstack.core.column_statistics import (
    compute_moments,
    compute_quantiles,
    drop_missing,
    standardise,
)
from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, Column, View
from foldstack.fold_steps.checks import check_choice, check_integer, check_size
from foldstack.fold_steps.columns import Columnwise, Names, ReshapingStep, match_columns
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context

MAX_QUANTILES = 1000
SMALLEST_TAIL = 1e-7
# Up to this many edges, comparing with each is faster than a binary search.
MAX_EDGES_COMPARED = 100


class Scale(Columnwise):
    """Scaled numbers, which `quantile` makes uniform from 0 to 1, and `normal` Gaussian."""

    def __init__(self, columns: Names = None, method: str = "standard") -> None:
        methods = ["standard", "min_max", "quantile", "normal"]
        self.columns, self.method = columns, check_choice(self, "method", method, methods)

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        if self.method == "standard":
            return np.array(compute_moments(values))
        if self.method == "min_max":
            low, high = (float(end.reduce(values)) for end in (np.fmin, np.fmax))
            return np.nan_to_num([low, high - low])
        return compute_quantiles(values, np.linspace(0, 1, max(2, min(MAX_QUANTILES, len(values)))))

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        if self.method in ("standard", "min_max"):
            return {column.name: standardise(values, *learned)}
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
    """Bins of equal `width` or `frequency`, numbered from 0, with coinciding edges merged."""

    def __init__(
        self,
        columns: Names = None,
        method: str = "frequency",
        count: int = 10,
        replace: bool = False,
    ) -> None:
        self.columns, self.replaces = columns, replace
        self.count = check_integer(self, "count", count, 2)
        self.method = check_choice(self, "method", method, ["frequency", "width"])

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        shares, valid = np.linspace(0, 1, self.count + 1), drop_missing(values)
        if self.method == "width" and len(valid):
            valid = np.array([valid.min(), valid.max()])
        edges = compute_quantiles(valid, shares)
        # Where the minimum fills several bins, it gets one, and the next begins just above it.
        above_min = np.nextafter(np.float32(edges[0]), np.float32(np.inf))
        return np.unique(np.maximum(edges[1:-1].astype(np.float32), above_min))

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        edges = learned.astype(np.float32)
        if len(edges) > MAX_EDGES_COMPARED:
            reached = np.searchsorted(edges, values, side="right")
        else:
            reached = (values >= edges[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        name = column.name if self.replaces else f"{column.name}_{self.method}_bin"
        return {name: np.where(np.isnan(values), values, reached)}


class PCA(ReshapingStep):
    """The principal components of the standardised columns, with missing values at the mean.

    `components` is their number, or the share of the variance that they must explain.
    """

    def __init__(
        self,
        columns: Names = None,
        components: float = 0.95,
        replace: bool = True,
        prefix: str = "component",
    ) -> None:
        self.columns, self.replace, self.prefix = columns, replace, prefix
        self.components = check_size(self, "components", components)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        from sklearn import decomposition

        names = match_columns(rows, self.columns, self.kind)
        values = rows.read_columns(names)
        moments = np.array([compute_moments(column) for column in values]).reshape(-1, 2)
        if not moments[:, 1].any():
            return {}, {}
        values, count = _standardise(values, moments), min(self.components, *values.shape)
        fitted = decomposition.PCA(count, svd_solver="covariance_eigh").fit(values.T)
        explained = np.cumsum(fitted.explained_variance_ratio_, dtype=float).round(4).tolist()
        state = {
            "names": names,
            "moments": moments,
            "axes": fitted.components_.astype(np.float64),
            "dropped": names if self.replace else [],
            "shown": {"components": list(range(1, len(explained) + 1)), "explained": explained},
        }
        return state, self._project(values, state)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        values = _standardise(rows.read_columns(state["names"]), state["moments"])
        return self._project(values, state)

    def _project(self, values: np.ndarray, state: State) -> Features:
        """Project in float64, so that a row's value does not depend on its batch."""
        axes = state["axes"]
        projected = np.empty((len(axes), values.shape[1]), dtype=np.float32)
        for start in range(0, values.shape[1], ROWS_PER_COPY):
            chunk = slice(start, start + ROWS_PER_COPY)
            with np.errstate(over="ignore", invalid="ignore"):
                projected[:, chunk] = axes @ values[:, chunk].astype(np.float64)
        return {f"{self.prefix}_{index + 1}": row for index, row in enumerate(projected)}


def _standardise(values: np.ndarray, moments: np.ndarray) -> np.ndarray:
    for column, (mean, deviation) in zip(values, moments, strict=True):
        column[:] = standardise(column, mean, deviation)
        column[np.isnan(column)] = 0
    return values
