"""A ridge regression's estimate of the label, as a feature.

Trees follow a smooth, slanted surface only in many small steps. Given one, they learn the rest.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, View
from foldstack.errors import UserError
from foldstack.fold_steps.contract import INNER_PARTS, Features, as_list, label_columns
from foldstack.learners.contract import Context

# In standard deviations. Beyond it, the square of one wild value would decide the whole fit.
FARTHEST = 6
MOST_COLUMNS_MULTIPLIED = 40


class RidgeEstimate:
    """From the standardised `columns`, a missing value standing at the mean, and with `products`
    from every product of two. A training row's estimate comes from the other inner parts.

    With `log`, the fit is to log(1 + label). A row then counts in proportion to its label, since
    that is what the same error in the logarithm costs.
    """

    def __init__(
        self, columns: Sequence[str], products: bool = False, log: bool = False, penalty: float = 10
    ) -> None:
        self.columns = as_list(columns)
        self.products, self.log, self.penalty = products, log, penalty
        if not penalty > 0:
            raise UserError(f"RidgeEstimate's penalty must be above 0, not {penalty}.")
        if products and len(self.columns) > MOST_COLUMNS_MULTIPLIED:
            raise UserError(
                f"RidgeEstimate multiplies at most {MOST_COLUMNS_MULTIPLIED} columns, not "
                f"{len(self.columns)}. Name fewer, or set products to false."
            )

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        names = [name for name in self.columns if name in rows and _varies(rows[name])]
        if not names:
            return {}, {}
        outputs, targets = label_columns(labels)
        weight = np.ones(len(rows)) if labels.weight is None else labels.weight
        if self.log:
            if labels.task.kind != "regression" or targets.min() < 0:
                raise UserError("RidgeEstimate's log needs amounts of 0 or more. Set it to false.")
            weight = weight * (1 + labels.y) / (1 + labels.y.mean())
            targets = np.log1p(targets)
        state: dict[str, object] = {
            "names": names,
            "outputs": outputs,
            "centre": np.array([np.nanmean(rows[name], dtype=np.float64) for name in names]),
            "spread": np.array([np.nanstd(rows[name], dtype=np.float64) for name in names]),
            "range": np.array([targets.min(axis=0), targets.max(axis=0)]),
        }
        part = labels.partition(INNER_PARTS, context.seed)
        parts = [np.flatnonzero(part == number) for number in np.unique(part)]
        # Each part's normal equations are added up once, and serve every fit that has the part.
        equations = np.array([self._equations(rows, own, state, targets, weight) for own in parts])
        estimates = np.empty_like(targets)
        for number, own in enumerate(parts):
            solution = self._solved(np.delete(equations, number, axis=0).sum(axis=0))
            for chunk, terms in self._terms(rows, own, state):
                estimates[chunk] = terms @ solution
        state["solution"] = self._solved(equations.sum(axis=0))
        return state, self._features(estimates, state)

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        chunks = self._terms(rows, np.arange(len(rows)), state)
        return self._features(np.vstack([terms @ state["solution"] for _, terms in chunks]), state)

    def _terms(
        self, rows: View, positions: np.ndarray, state: Artifacts
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few of the positions at a time, with their rows' terms, the constant first."""
        first, second = np.triu_indices(len(state["names"]) if self.products else 0)
        for chunk in np.array_split(positions, len(positions) // ROWS_PER_COPY + 1):
            values = np.array([rows[name][chunk] for name in state["names"]]).T
            scores = np.nan_to_num((values - state["centre"]) / state["spread"])
            scores = scores.clip(-FARTHEST, FARTHEST)
            products = scores[:, first] * scores[:, second]
            yield chunk, np.column_stack([np.ones(len(chunk)), scores, products])

    def _equations(
        self, rows: View, own: np.ndarray, state: Artifacts, targets: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        return np.add.reduce(
            [
                (terms.T * weight[chunk]) @ np.hstack([terms, targets[chunk]])
                for chunk, terms in self._terms(rows, own, state)
            ]
        )

    def _solved(self, equations: np.ndarray) -> np.ndarray:
        size = len(equations)
        penalties = np.full(size, float(self.penalty))
        # The constant is free, unless there are no rows to settle it.
        penalties[0] = 0 if equations[0, 0] else 1
        return np.linalg.solve(equations[:, :size] + np.diag(penalties), equations[:, size:])

    def _features(self, estimates: np.ndarray, state: Artifacts) -> Features:
        features = {}
        for output, values in zip(state["outputs"], estimates.clip(*state["range"]).T, strict=True):
            features[f"ridge_{output}"] = np.expm1(values) if self.log else values
            features |= {f"ridge_log_{output}": values} if self.log else {}
        return features


def _varies(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
