"""A ridge regression's estimate of the label, as a feature.

Trees need many splits to follow a smooth trend. Given the trend, they can learn the rest.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, View
from foldstack.errors import UserError
from foldstack.fold_steps.checks import check_positive
from foldstack.fold_steps.columns import as_list
from foldstack.fold_steps.contract import INNER_FOLDS, Features, State, make_targets, split_folds
from foldstack.learners.contract import Context

# Without this limit, the square of one extreme value would decide the whole fit.
MAX_Z_SCORE = 6
MAX_COLUMNS_MULTIPLIED = 40


class RidgeEstimate:
    """A cross-fitted ridge estimate from the standardised `columns`, and maybe their `products`.

    Missing values stand at the mean. With `log`, the fit is to log(1 + label), and a row counts in
    proportion to its label, since that is what the same error in the logarithm costs.
    """

    def __init__(
        self, columns: Sequence[str], products: bool = False, log: bool = False, penalty: float = 10
    ) -> None:
        self.columns, self.products, self.log = as_list(columns), products, log
        self.penalty = check_positive(self, "penalty", penalty)
        if products and len(self.columns) > MAX_COLUMNS_MULTIPLIED:
            raise UserError(
                f"RidgeEstimate multiplies at most {MAX_COLUMNS_MULTIPLIED} columns, not "
                f"{len(self.columns)}. Name fewer, or set products to false."
            )

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        names = [name for name in self.columns if name in rows and _is_varying(rows[name])]
        if not names:
            return {}, {}
        outputs, targets = make_targets(labels)
        weight = np.ones(len(rows)) if labels.weight is None else labels.weight
        size = np.ones(len(rows))
        if self.log:
            if labels.task.kind != "regression" or targets.min() < 0:
                raise UserError("RidgeEstimate's log needs amounts of 0 or more. Set it to false.")
            size = 1 + labels.y
            targets = np.log1p(targets)
        state: dict[str, object] = {
            "names": names,
            "outputs": outputs,
            "centre": np.array([np.nanmean(rows[name], dtype=np.float64) for name in names]),
            "spread": np.array([np.nanstd(rows[name], dtype=np.float64) for name in names]),
            "range": np.array([targets.min(axis=0), targets.max(axis=0)]),
        }
        folds, weight = [*split_folds(labels.partition(INNER_FOLDS, context.seed))], weight * size
        # Each fold's normal equations are summed once, and serve every fit that includes the fold.
        equations = np.array(
            [self._sum_equations(rows, f, state, targets, weight) for _, f in folds]
        )
        estimates = np.empty_like(targets)
        for number, (others, held) in enumerate(folds):
            # The weights' scale and the range come from labels too, so not from the held rows'.
            others = others if len(others) else held
            summed = np.delete(equations, number, axis=0).sum(axis=0)
            solution = self._solve(summed / size[others].mean())
            limits = targets[others].min(axis=0), targets[others].max(axis=0)
            for chunk, terms in self._make_terms(rows, held, state):
                estimates[chunk] = (terms @ solution).clip(*limits)
        state["solution"] = self._solve(equations.sum(axis=0) / size.mean())
        return state, self._make_features(estimates, state)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        chunks = self._make_terms(rows, np.arange(len(rows)), state)
        estimates = np.vstack([terms @ state["solution"] for _, terms in chunks])
        return self._make_features(estimates, state)

    def _make_terms(
        self, rows: View, positions: np.ndarray, state: State
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield chunks of the positions with their rows' terms, the constant first."""
        first, second = np.triu_indices(len(state["names"]) if self.products else 0)
        for chunk in np.array_split(positions, len(positions) // ROWS_PER_COPY + 1):
            values = np.array([rows[name][chunk] for name in state["names"]]).T
            scores = np.nan_to_num((values - state["centre"]) / state["spread"])
            scores = scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
            products = scores[:, first] * scores[:, second]
            yield chunk, np.column_stack([np.ones(len(chunk)), scores, products])

    def _sum_equations(
        self, rows: View, held: np.ndarray, state: State, targets: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        chunks = self._make_terms(rows, held, state)
        return np.add.reduce([(x.T * weight[at]) @ np.hstack([x, targets[at]]) for at, x in chunks])

    def _solve(self, equations: np.ndarray) -> np.ndarray:
        size = len(equations)
        penalties = np.full(size, float(self.penalty))
        # The constant is free, unless there are no rows to determine it.
        penalties[0] = 0 if equations[0, 0] else 1
        return np.linalg.solve(equations[:, :size] + np.diag(penalties), equations[:, size:])

    def _make_features(self, estimates: np.ndarray, state: State) -> Features:
        features = {}
        for output, values in zip(state["outputs"], estimates.clip(*state["range"]).T, strict=True):
            features[f"ridge_{output}"] = np.expm1(values) if self.log else values
            features |= {f"ridge_log_{output}": values} if self.log else {}
        return features


def _is_varying(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
