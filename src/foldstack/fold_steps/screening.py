"""A small booster on a sample of a fold's rows, to tell which columns and combinations matter."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from foldstack.core.column_statistics import assign_quantile_bins
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.contract import Features, as_matrix
from foldstack.fold_steps.grouping import fit_groups
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners import losses
from foldstack.learners.contract import Context

MAX_FITTED_ROWS, MAX_FITTED_CELLS = 15_000, 2_000_000
MAX_RESIDUAL_ROWS = 60_000
TREES, PARAMS = 60, {"num_leaves": 16, "max_bin": 63, "bin_construct_sample_cnt": 3_000}
# A level's mean residual is shrunk as if the level had this many more rows at zero.
PRIOR_ROWS = 5


class Screen:
    """A small booster fitted on a `sample`, with each column's share of its gain, largest first."""

    def __init__(self, rows: View, labels: Labels, context: Context) -> None:
        if labels.task.kind == "regression":
            # Squared error on ranks shows what matters under any loss, and outliers cannot sway it.
            ranks = np.searchsorted(np.sort(labels.y), labels.y) / len(labels)
            labels = replace(labels, task=replace(labels.task, loss="l2"), y=ranks)
        size = max(min(MAX_FITTED_ROWS, MAX_FITTED_CELLS // len(rows.columns)), 2_000)
        sampled = labels.sample(size, context.seed)
        self.rows, self.labels, self.context = rows, labels, context
        self.sample, self.sample_labels = rows.take(sampled), labels.take(sampled)
        self.booster = self._fit_booster(self.sample)
        gains = self.booster.gains
        shares = gains / (gains.sum() or 1)
        self.gains = {rows.columns[i]: float(shares[i]) for i in np.argsort(-gains, kind="stable")}

    def _fit_booster(self, rows: View) -> SmallBooster:
        rounds = max(4, round(TREES / self.labels.task.outputs**0.7))
        share = min(0.7, 4 / len(rows.columns) ** 0.5)
        params = {"learning_rate": min(0.4, 9 / rounds), "feature_fraction": share, **PARAMS}
        return SmallBooster.fit_rounds(rows, self.sample_labels, self.context, rounds, **params)

    def find_best(self, candidates: Features, beside: Sequence[Column], count: int) -> list[str]:
        """Return the candidates with the most gain in a booster that also has `beside`."""
        names = list(candidates)
        features = {**candidates, **{f"={c.name}": self.sample[c.name] for c in beside}}
        values = as_matrix(features, list(features), len(self.sample))
        columns = (*(Column(name, "") for name in names), *beside)
        gains = self._fit_booster(View.of(Matrix(values, columns))).gains[: len(names)]
        return [names[i] for i in np.argsort(-gains, kind="stable")[:count] if gains[i] > 0]


class Residuals:
    """What a screen's booster leaves unexplained, on a larger sample of `rows`."""

    def __init__(self, screen: Screen) -> None:
        sampled = screen.labels.sample(MAX_RESIDUAL_ROWS, screen.context.seed)
        self.screen = screen
        self.rows, self.labels = screen.rows.take(sampled), screen.labels.take(sampled)

    @cached_property
    def values(self) -> np.ndarray:
        """The residuals, as outputs by rows, with the noisiest outputs first."""
        task, screen = self.labels.task, self.screen
        predicted = screen.booster.predict(self.rows, screen.context.threads)
        if task.kind != "regression":
            # The two samples hold the classes in different proportions.
            both = screen.sample_labels.y, self.labels.y
            fitted, scored = (np.bincount(y, minlength=len(task.classes)) + 0.5 for y in both)
            shift = np.log(scored / fitted)
            shift = shift[1] - shift[0] if task.kind == "binary" else shift
            predicted = losses.activate(task, losses.to_raw_scores(task, predicted) + shift)
        residuals = self.labels.columns() - predicted
        noisiest = np.argsort(-residuals.var(axis=0))[:4]
        return np.ascontiguousarray((residuals - residuals.mean(axis=0))[:, noisiest].T)

    def count_groups(self, names: Sequence[str]) -> int:
        return len(fit_groups(self.rows, names)[0])

    def bin_column(self, name: str, count: int) -> np.ndarray:
        codes = np.unique(self.rows[name], return_inverse=True)[1]
        return np.asarray(assign_quantile_bins(np.bincount(codes), count)[codes])

    def compute_z_score(self, codes: np.ndarray, beyond: np.ndarray | None = None) -> float:
        """Measure how alike the residuals of rows with the same code are.

        What the coarser codes `beyond` explain does not count, since trees will find that alone.
        """
        shrinkage = 1 / (np.bincount(codes) + PRIOR_ROWS)
        covariance = variance = 0.0
        for residuals in self.values:
            if beyond is not None:
                means = np.bincount(beyond, residuals) / np.maximum(np.bincount(beyond), 1)
                residuals = residuals - means[beyond]
            squares = np.bincount(codes, residuals**2)
            covariance += float((np.bincount(codes, residuals) ** 2 - squares) @ shrinkage)
            pairs = squares**2 - np.bincount(codes, np.square(residuals**2))
            variance += 2 * float(pairs @ shrinkage**2)
        return float(covariance / np.sqrt(variance)) if variance > 1e-18 else 0.0
