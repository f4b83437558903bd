"""Selection of columns by a model, on a fold's training rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import Matrix, View
from foldstack.fold_steps.checks import check_integer, check_positive, check_size
from foldstack.fold_steps.columns import Names
from foldstack.fold_steps.contract import make_targets, split_folds
from foldstack.fold_steps.filters import Selection, Selector, count_kept, keep_best
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners.contract import Context
from foldstack.learners.scaled_view import Scaling

MAX_ROWS = 50_000
FOLDS = 5
# Forward selection with no `keep` ends after this many steps that gain less than MIN_GAIN.
PATIENCE, MIN_GAIN = 3, 1e-4
RIDGE = 1e-6
ROUNDS = 40


class _ModelSelector(Selector):
    """A selector that considers categories too, and fits its model on a sample of a large table."""

    kind = "all"

    def __init__(self, columns: Names = None, keep: float | None = None) -> None:
        self.columns = columns
        self.keep = None if keep is None else check_size(self, "keep", keep)


def _sample(rows: View, names: list[str], labels: Labels, seed: int) -> tuple[View, Labels]:
    if len(rows) > MAX_ROWS:
        kept, labels = labels.subsample(len(rows) / MAX_ROWS, seed)
        rows = rows.take(kept)
    if labels.weight is not None:
        labels = replace(labels, weight=labels.weight / labels.weight.mean())
    values = rows.dense().take([rows.position[name] for name in names], axis=1)
    return View.of(Matrix(values, tuple(map(rows.get_column, names)))), labels


class Forward(_ModelSelector):
    """Forward selection by a linear model's cross-validated R2, of `keep` or the best number."""

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        rows, labels = _sample(rows, names, labels, context.seed)
        scaling = Scaling.fit(rows)
        regression = _Regression(scaling.apply(rows), labels, context.seed)
        sources = scaling.source_columns
        remaining = {name: np.flatnonzero(sources == i) + 1 for i, name in enumerate(names)}
        added: list[str] = []
        curve: list[float] = []
        peak = 0
        while remaining and len(added) < count_kept(self.keep, len(names)):
            context.check_clock()
            scores = regression.score(list(remaining.values()))
            added.append(list(remaining)[int(np.argmax(scores))])
            curve.append(float(scores.max()))
            regression.add(remaining.pop(added[-1]))
            if self.keep or len(added) == 1 or curve[-1] > curve[peak - 1] + MIN_GAIN:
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
    """Least squares on inner folds from their cross products, so that the rows are read once.

    Its columns are a constant, the inputs and the targets. Adding an input sweeps it out of the
    others, so that they stand for what the inputs so far leave unexplained.
    """

    def __init__(self, inputs: np.ndarray, labels: Labels, seed: int) -> None:
        targets = make_targets(labels)[1]
        targets = (targets - targets.mean(axis=0)) / (targets.std() or 1)
        self.targets = slice(1 + inputs.shape[1], None)
        products = []
        for _, held in split_folds(labels.partition(FOLDS, seed)):
            table = np.column_stack([np.ones(len(held)), inputs[held], targets[held]])
            table *= 1 if labels.weight is None else np.sqrt(labels.weight[held, None])
            products.append(table.T @ table)
        self.held = np.array(products)
        self.fitted = self.held.sum(axis=0) - self.held
        self.ridge = RIDGE * len(labels)
        self.total = self._sum_errors() or 1.0
        self.add(np.array([0]))

    def _sum_errors(self) -> float:
        return float(np.einsum("fii->", self.held[:, self.targets, self.targets]))

    def score(self, candidates: Sequence[np.ndarray]) -> np.ndarray:
        """Return the held-out R2 with each candidate's inputs added."""
        sizes, gains = np.array([len(inputs) for inputs in candidates]), np.zeros(len(candidates))
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            inputs = np.array([candidates[index] for index in alike.tolist()])
            square = (slice(None), inputs[:, :, None], inputs[:, None, :])
            penalised = self.fitted[square] + self.ridge * np.eye(size)
            slopes = np.linalg.solve(penalised, self.fitted[:, inputs, self.targets])
            gained = 2 * self.held[:, inputs, self.targets] - self.held[square] @ slopes
            gains[alike] = (slopes * gained).sum(axis=(0, 2, 3))
        return 1 - (self._sum_errors() - gains) / self.total

    def add(self, inputs: np.ndarray) -> None:
        fitted, held = self.fitted[:, inputs], self.held[:, inputs]
        slopes = np.linalg.solve(fitted[:, :, inputs] + self.ridge * np.eye(len(inputs)), fitted)
        self.fitted -= fitted.mT @ slopes
        self.held -= held.mT @ slopes + slopes.mT @ (held - held[:, :, inputs] @ slopes)


class Lasso(_ModelSelector):
    """Selection by a Lasso of the standardised label, whose `alpha` inner folds may choose."""

    def __init__(
        self, columns: Names = None, alpha: float | None = None, keep: float | None = None
    ) -> None:
        super().__init__(columns, keep)
        self.alpha = None if alpha is None else check_positive(self, "alpha", alpha)

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        from sklearn import linear_model
        from sklearn.model_selection import PredefinedSplit

        rows, labels = _sample(rows, names, labels, context.seed)
        scaling = Scaling.fit(rows)
        inputs, sizes = scaling.apply(rows), np.zeros(len(names))
        targets = [(t - t.mean()) / (t.std() or 1) for t in make_targets(labels)[1].T]
        table = np.column_stack([inputs, *targets])
        table, weight, fold = _condense(table, labels.weight, labels.partition(FOLDS, context.seed))
        inputs, scaled_targets = np.hsplit(table, [inputs.shape[1]])
        folds = PredefinedSplit(fold)
        for scaled in scaled_targets.T if inputs.size else ():
            context.check_clock()
            if self.alpha:
                lasso = linear_model.Lasso(self.alpha, precompute=len(inputs) > inputs.shape[1])
            else:
                # From this penalty upwards, every slope is zero.
                centred = weight * (scaled - np.average(scaled, weights=weight))
                largest = max(np.abs(centred @ inputs).max() / weight.sum(), 1e-12)
                alphas = largest * np.geomspace(1, 1e-3, 30)
                lasso = linear_model.LassoCV(alphas=alphas, cv=folds, tol=1e-3)
                # The library has checked the arrays, but would again for each fold and penalty.
                lasso.path = partial(linear_model.lasso_path, check_input=False)
            lasso.fit(inputs, scaled, weight)
            sizes += np.bincount(scaling.source_columns, lasso.coef_**2, len(names))
        return keep_best(names, sizes, sizes > 0, self.keep), {}


def _condense(
    table: np.ndarray, weight: np.ndarray | None, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return fewer rows, weights and folds, with each fold's total weight, means and covariances.

    Least squares sees no more of the rows than those. The new rows lie in pairs about the means.
    """
    weight, width = np.ones(len(table)) if weight is None else weight, table.shape[1]
    totals = np.bincount(fold, weight)
    if len(table) < 4 * FOLDS * width or not totals.all():
        return table.astype(np.float64), weight, fold
    pairs = []
    for number, total in enumerate(totals):
        rows, shares = table[fold == number].astype(np.float64), weight[fold == number] / total
        mean = shares @ rows
        rows -= mean
        rows *= np.sqrt(shares[:, None])
        variances, axes = np.linalg.eigh(rows.T @ rows)
        offsets = (axes * np.sqrt(width * variances.clip(0))).T
        pairs += [mean + offsets, mean - offsets]
    return np.vstack(pairs), totals.repeat(2 * width), np.arange(len(totals)).repeat(2 * width)


class TreeImportance(_ModelSelector):
    """Selection by gain in a small booster, of `keep` columns or those above the mean."""

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        gains = _compute_gains(*_sample(rows, names, labels, context.seed), context)
        return keep_best(names, gains, gains >= (0 if self.keep else gains.mean()), self.keep), {}


class NullImportance(_ModelSelector):
    """Selection of the columns whose gain beats this `quantile` of theirs on shuffled labels.

    That rejects columns which gain only because they have many values to split on.
    """

    def __init__(self, columns: Names = None, shuffles: int = 10, quantile: float = 0.9) -> None:
        self.columns, self.shuffles = columns, check_integer(self, "shuffles", shuffles)
        self.quantile = check_positive(self, "quantile", quantile, maximum=1)

    def select(self, rows: View, names: list[str], labels: Labels, context: Context) -> Selection:
        rows, labels = _sample(rows, names, labels, context.seed)
        random = np.random.default_rng(context.seed)
        orders = (random.permutation(len(labels)) for _ in range(self.shuffles))
        null_gains = [_compute_gains(rows, labels.take(order), context) for order in orders]
        threshold = np.quantile(null_gains, self.quantile, axis=0)
        excess = _compute_gains(rows, labels, context) - threshold
        return keep_best(names, excess, excess > 0), {}


def _compute_gains(rows: View, labels: Labels, context: Context) -> np.ndarray:
    params = {"learning_rate": 0.2, "num_leaves": 16, "max_bin": 63, "feature_fraction": 0.5}
    return SmallBooster.fit_rounds(rows, labels, context, ROUNDS, **params).gains
