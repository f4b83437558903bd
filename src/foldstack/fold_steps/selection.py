"""Selecting columns by what a model makes of them, on a fold's training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import Matrix, View
from foldstack.fold_steps.choosing import Kind, Names, count_or_share, positive, whole
from foldstack.fold_steps.contract import label_columns
from foldstack.fold_steps.filters import Selector, best, how_many
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners.contract import Context
from foldstack.learners.scaled_view import Scaling

MOST_ROWS = 50_000
FOLDS = 5
# Forward selection with no `keep` ends after this many steps that gain less than LEAST_GAIN.
PATIENCE, LEAST_GAIN = 3, 1e-4
RIDGE = 1e-6
TREES = 40


class _ByModel(Selector):
    """Categories are candidates too. A large table is judged on a sample."""

    kind: Kind = "all"

    def _sample(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[View, Labels]:
        if len(rows) > MOST_ROWS:
            kept, labels = labels.thinned(len(rows) / MOST_ROWS, context.seed)
            rows = rows.take(kept)
        positions = [rows.position[name] for name in names]
        columns = tuple(rows.columns[position] for position in positions)
        if labels.weight is not None:
            labels = replace(labels, weight=labels.weight / labels.weight.mean())
        return View.of(Matrix(rows.dense().take(positions, axis=1), columns)), labels


class Forward(_ByModel):
    """Adds, one at a time, the column that most raises a linear model's cross-validated R2.

    It keeps `keep` of them, or by default as many as give the best R2. The curve is shown.
    """

    def __init__(self, columns: Names = None, keep: float | None = None) -> None:
        self.columns = columns
        self.keep = None if keep is None else count_or_share(self, "keep", keep)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        rows, labels = self._sample(rows, names, labels, context)
        scaling = Scaling.fit(rows)
        regression = _Regression(scaling.apply(rows), labels, context.seed)
        sources = scaling.source_columns
        waiting = {name: np.flatnonzero(sources == i) + 1 for i, name in enumerate(names)}
        added: list[str] = []
        curve: list[float] = []
        peak = 0
        while waiting and len(added) < how_many(self.keep, len(names)):
            context.check_clock()
            scores = regression.scores(list(waiting.values()))
            added.append(list(waiting)[int(np.argmax(scores))])
            curve.append(float(scores.max()))
            regression.add(waiting.pop(added[-1]))
            if self.keep or len(added) == 1 or curve[-1] > curve[peak - 1] + LEAST_GAIN:
                peak = len(added)
            elif len(added) - peak >= PATIENCE:
                break
        shown = {
            "columns": list(range(1, len(added) + 1)),
            "added": added,
            "r2": [round(score, 5) for score in curve],
            "kept": [index < peak for index in range(len(added))],
        }
        return added[:peak], {"shown": shown}


class _Regression:
    """Least squares on inner folds, from each fold's cross products: the rows are read once.

    Its columns are a constant, the inputs and the targets. Adding an input sweeps it out of the
    others, so that they stand for what the inputs so far leave unexplained.
    """

    def __init__(self, inputs: np.ndarray, labels: Labels, seed: int) -> None:
        targets = label_columns(labels)[1]
        targets = (targets - targets.mean(axis=0)) / (targets.std() or 1)
        self.targets = slice(1 + inputs.shape[1], None)
        part, products = labels.partition(FOLDS, seed), []
        for number in np.unique(part):
            own = np.flatnonzero(part == number)
            table = np.column_stack([np.ones(len(own)), inputs[own], targets[own]])
            table *= 1 if labels.weight is None else np.sqrt(labels.weight[own, None])
            products.append(table.T @ table)
        self.held = np.array(products)
        self.fitted = self.held.sum(axis=0) - self.held
        self.ridge = RIDGE * len(labels)
        self.total = self._error() or 1.0
        self.add(np.array([0]))

    def _error(self) -> float:
        return float(np.einsum("fii->", self.held[:, self.targets, self.targets]))

    def scores(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """The held-out R2 with each candidate's inputs added."""
        sizes, gains = np.array([len(own) for own in candidates]), np.zeros(len(candidates))
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            inputs = np.array([candidates[index] for index in alike.tolist()])
            square = (slice(None), inputs[:, :, None], inputs[:, None, :])
            slopes = np.linalg.solve(
                self.fitted[square] + self.ridge * np.eye(size),
                self.fitted[:, inputs, self.targets],
            )
            gained = 2 * self.held[:, inputs, self.targets] - self.held[square] @ slopes
            gains[alike] = (slopes * gained).sum(axis=(0, 2, 3))
        return 1 - (self._error() - gains) / self.total

    def add(self, inputs: np.ndarray) -> None:
        fitted, held = self.fitted[:, inputs], self.held[:, inputs]
        slopes = np.linalg.solve(fitted[:, :, inputs] + self.ridge * np.eye(len(inputs)), fitted)
        self.fitted -= fitted.mT @ slopes
        self.held -= held.mT @ slopes + slopes.mT @ (held - held[:, :, inputs] @ slopes)


class Lasso(_ByModel):
    """Keeps the columns with a coefficient, in a Lasso of the standardised label or class flags.

    Inner folds choose `alpha` unless it is given.
    """

    def __init__(
        self, columns: Names = None, alpha: float | None = None, keep: float | None = None
    ) -> None:
        self.columns = columns
        self.alpha = None if alpha is None else positive(self, "alpha", alpha)
        self.keep = None if keep is None else count_or_share(self, "keep", keep)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        from sklearn import linear_model
        from sklearn.model_selection import PredefinedSplit

        rows, labels = self._sample(rows, names, labels, context)
        scaling = Scaling.fit(rows)
        inputs, sizes = scaling.apply(rows).astype(np.float64), np.zeros(len(names))
        folds = PredefinedSplit(labels.partition(FOLDS, context.seed))
        for target in label_columns(labels)[1].T if inputs.size else ():
            context.check_clock()
            lasso = (
                linear_model.Lasso(self.alpha, precompute=len(inputs) > inputs.shape[1])
                if self.alpha
                else linear_model.LassoCV(alphas=30, cv=folds, tol=1e-3)
            )
            lasso.fit(inputs, (target - target.mean()) / (target.std() or 1), labels.weight)
            sizes += np.bincount(scaling.source_columns, lasso.coef_**2, len(names))
        return best(names, sizes, sizes > 0, self.keep), {}


class TreeImportance(_ByModel):
    """Keeps the columns with the most gain in a small booster: `keep` of them, or by default those
    with more than the mean.
    """

    def __init__(self, columns: Names = None, keep: float | None = None) -> None:
        self.columns = columns
        self.keep = None if keep is None else count_or_share(self, "keep", keep)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        gains = _gains(*self._sample(rows, names, labels, context), context)
        return best(names, gains, gains >= (0 if self.keep else gains.mean()), self.keep), {}


class NullImportance(_ByModel):
    """Keeps the columns whose gain beats this `quantile` of their gains on shuffled labels.

    That finds out columns which gain only because they have many values to split on.
    """

    def __init__(self, columns: Names = None, shuffles: int = 10, quantile: float = 0.9) -> None:
        self.columns, self.shuffles = columns, whole(self, "shuffles", shuffles)
        self.quantile = positive(self, "quantile", quantile, most=1)

    def select(
        self, rows: View, names: list[str], labels: Labels, context: Context
    ) -> tuple[Sequence[str], Artifacts]:
        rows, labels = self._sample(rows, names, labels, context)
        random = np.random.default_rng(context.seed)
        orders = (random.permutation(len(labels)) for _ in range(self.shuffles))
        by_chance = [_gains(rows, labels.take(order), context) for order in orders]
        excess = _gains(rows, labels, context) - np.quantile(by_chance, self.quantile, axis=0)
        return best(names, excess, excess > 0), {}


def _gains(rows: View, labels: Labels, context: Context) -> np.ndarray:
    params = {"learning_rate": 0.2, "num_leaves": 16, "max_bin": 63, "feature_fraction": 0.5}
    return SmallBooster.fit(rows, labels, context, TREES, **params).gains
