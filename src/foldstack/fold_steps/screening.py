"""Quick looks at a fold's training rows, to tell which columns and combinations matter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldstack.core.column_statistics import quantile_bins
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.contract import Features, as_matrix
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners import losses
from foldstack.learners.contract import Context

FITTED_ROWS = 15_000
FITTED_CELLS = 2_000_000
JUDGED_ROWS = 60_000
TREES = 60
# A level's mean is trusted as if the level had this many more rows at zero.
PRIOR_ROWS = 5


@dataclass(frozen=True)
class Screen:
    """A small booster on a sample, and what it leaves unexplained."""

    rows: View
    labels: Labels
    context: Context

    @cached_property
    def fitted(self) -> np.ndarray:
        size = min(FITTED_ROWS, FITTED_CELLS // len(self.rows.columns))
        return self.labels.sample(max(size, 2_000), self.context.seed)

    @cached_property
    def sample(self) -> View:
        return self.rows.take(self.fitted)

    @cached_property
    def _target(self) -> Labels:
        """Squared error on ranks: what matters under any loss shows, and no outlier rules."""
        if self.labels.task.kind != "regression":
            return self.labels
        ordered = np.sort(self.labels.y)
        ranks = np.searchsorted(ordered, self.labels.y) / len(ordered)
        return replace(self.labels, task=replace(self.labels.task, loss="l2"), y=ranks)

    def _fit_booster(self, rows: View) -> SmallBooster:
        rounds = max(4, round(TREES / self.labels.task.outputs**0.7))
        return SmallBooster.fit(
            rows,
            self._target.take(self.fitted),
            self.context,
            rounds,
            learning_rate=min(0.4, 9 / rounds),
            num_leaves=16,
            max_bin=63,
            feature_fraction=min(0.7, 4 / len(rows.columns) ** 0.5),
            bin_construct_sample_cnt=3_000,
        )

    @cached_property
    def _booster(self) -> SmallBooster:
        return self._fit_booster(self.sample)

    @cached_property
    def gains(self) -> dict[Column, float]:
        """Each column's share of the gain, strongest first."""
        gains = self._booster.gains
        shares = gains / (gains.sum() or 1)
        return {self.rows.columns[i]: float(shares[i]) for i in np.argsort(-gains, kind="stable")}

    def strongest(self, candidates: Features, beside: Sequence[Column], count: int) -> list[str]:
        """The candidates that a booster uses most when it has the columns `beside` them too."""
        names = list(candidates)
        features = {**candidates, **{f"={c.name}": self.sample[c.name] for c in beside}}
        values = as_matrix(features, list(features), len(self.fitted))
        columns = (*(Column(name, "") for name in names), *beside)
        gains = self._fit_booster(View.of(Matrix(values, columns))).gains[: len(names)]
        return [names[i] for i in np.argsort(-gains, kind="stable")[:count] if gains[i] > 0]

    @cached_property
    def judged(self) -> View:
        return self.rows.take(self._judged_rows)

    @cached_property
    def _judged_rows(self) -> np.ndarray:
        return self.labels.sample(JUDGED_ROWS, self.context.seed)

    @cached_property
    def _residuals(self) -> np.ndarray:
        target = self._target.take(self._judged_rows)
        predicted = self._booster.predict(self.judged, self.context.threads)
        if target.task.kind != "regression":
            # The two samples hold the classes in other proportions.
            fitted, judged = (
                np.bincount(y, minlength=len(target.task.classes)) + 0.5
                for y in (self.labels.y[self.fitted], target.y)
            )
            shift = np.log(judged / fitted)
            shift = shift[1] - shift[0] if target.task.kind == "binary" else shift
            predicted = losses.activated(
                target.task, losses.raw_scores(target.task, predicted) + shift
            )
        residuals = target.columns() - predicted
        busiest = np.argsort(-residuals.var(axis=0))[:4]
        return np.ascontiguousarray((residuals - residuals.mean(axis=0))[:, busiest].T)

    def bands(self, name: str, count: int) -> np.ndarray:
        """Each judged row's band of a column's values, the bands holding about equal numbers."""
        codes = np.unique(self.judged[name], return_inverse=True)[1]
        return quantile_bins(np.bincount(codes), count)[codes]

    def surprise(self, codes: np.ndarray, beyond: np.ndarray | None = None) -> float:
        """How alike the residuals of `judged` rows with one code are, as a z-score.

        What the coarser codes `beyond` explain does not count, since trees will find that alone.
        """
        trust = 1 / (np.bincount(codes) + PRIOR_ROWS)
        alike = variance = 0.0
        for residuals in self._residuals:
            if beyond is not None:
                means = np.bincount(beyond, residuals) / np.maximum(np.bincount(beyond), 1)
                residuals = residuals - means[beyond]
            squares = np.bincount(codes, residuals**2)
            alike += float((np.bincount(codes, residuals) ** 2 - squares) @ trust)
            pairs = squares**2 - np.bincount(codes, np.square(residuals**2))
            variance += 2 * float(pairs @ trust**2)
        return float(alike / np.sqrt(variance)) if variance > 1e-18 else 0.0
