"""Competition metrics, and what each asks of training and of the submission.

scikit-learn has most of them, but a run scores every model on every fold and searches hundreds of
thresholds, and its versions check their inputs at each call, which makes them slower. They are also
not NaN where undefined, and some differ in the last bit. The tests hold ours to scikit-learn's.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import code_key
from foldstack.cache.store import digest
from foldstack.config.competition import Reads
from foldstack.core.labels import Kind, Labels, Loss, Scale
from foldstack.errors import UserError, suggest

CLASSES: tuple[Kind, ...] = ("binary", "multiclass")
LIST_METRICS = ("ndcg", "ndcu", "mrr")
# An empty bin counts as this share, which keeps the PSI finite.
MIN_SHARE = 1e-4

Weights = np.ndarray | None
Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Metric:
    """A metric, with the loss and the scale that suit it.

    `function` takes (y_true, y_pred, sample_weight=...), as scikit-learn's metrics do. One that
    reads `lists` takes each row's group as well, after y_pred.
    """

    name: str
    function: Recipe
    higher_is_better: bool
    reads: Reads
    kinds: tuple[Kind, ...] = CLASSES
    loss: Loss = "logloss"
    scale: Scale = "plain"

    @property
    def key(self) -> str:
        return digest(self.function.key, self.higher_is_better, self.reads, code_key(__name__))

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def load_score_function(self) -> Callable[[Labels, np.ndarray], float]:
        """Return the metric as a function of labels and predictions; NaN means undefined."""
        function = self.function.bind()

        def score(labels: Labels, predicted: np.ndarray) -> float:
            if predicted.ndim == 2 and predicted.shape[1] == 1:
                predicted = predicted[:, 0]
            if labels.weight is not None and not labels.weight.any():
                return np.nan
            weight = {} if labels.weight is None else {"sample_weight": labels.weight}
            group = [labels.group] if self.reads == "lists" else []
            return float(function(labels.y, predicted, *group, **weight))

        return score

    def dry_run(self, labels: Labels) -> None:
        """Try a user's function on made-up predictions, so that it cannot fail after training."""
        predicted = labels.y[::-1].copy()
        if self.reads == "labels":
            predicted = predicted.astype(np.int64)
        elif self.reads == "probabilities":
            classes = len(labels.task.classes)
            predicted = (labels.columns()[::-1] + 1 / classes) / 2
        score = self.load_score_function()
        try:
            score(labels, predicted)
        except Exception as error:
            weight = "" if labels.weight is None else ", sample_weight=..."
            raise UserError(
                f"The metric {self.function.target} failed on trial {self.reads}: {error!r}. It "
                f"is called as {self.name}(y_true, y_pred{weight}) and must return a number. "
                "Correct it, or set metric.reads."
            ) from error


def _count_positives(y: np.ndarray, predicted: np.ndarray, weight: Weights) -> Curve:
    """Count true and false positives above each distinct threshold, from zero upwards."""
    order = np.argsort(predicted)[::-1]
    last_of_tie = np.append(np.flatnonzero(np.diff(predicted[order])), len(y) - 1)
    weights = np.ones(len(y)) if weight is None else weight[order]
    positives = np.cumsum(y[order] * weights)[last_of_tie]
    return np.append(0, positives), np.append(0, np.cumsum(weights)[last_of_tie] - positives)


def roc_curve(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> Curve:
    """Return the false and the true positive rates."""
    true, false = _count_positives(y, predicted, sample_weight)
    with np.errstate(invalid="ignore"):
        return false / false[-1], true / true[-1]


def auc(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the AUC, or for many classes its mean over each class present against the rest."""
    if predicted.ndim == 2:
        return float(np.mean([auc(y == k, predicted[:, k], sample_weight) for k in np.unique(y)]))
    false_rate, true_rate = roc_curve(y, predicted, sample_weight)
    return float(np.trapezoid(true_rate, false_rate))


def gini(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return 2 * auc(y, predicted, sample_weight) - 1


def ks(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    false_rate, true_rate = roc_curve(y, predicted, sample_weight)
    return float(np.max(np.abs(true_rate - false_rate)))


def average_precision(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    true, false = _count_positives(y, predicted, sample_weight)
    with np.errstate(invalid="ignore"):
        precision = np.nan_to_num(true / (true + false))[1:]
        return float(np.sum(np.diff(true) * precision) / true[-1])


def logloss(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    predicted = predicted.astype(np.float64)
    if predicted.ndim == 1:
        likelihood = np.where(y == 1, predicted, 1 - predicted)
    else:
        likelihood = predicted[np.arange(len(y)), y]
    return float(np.average(-np.log(np.maximum(likelihood, 1e-15)), weights=sample_weight))


def rmsle(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    errors = np.log1p(y) - np.log1p(np.maximum(predicted, 0))
    return float(np.sqrt(np.average(errors**2, weights=sample_weight)))


def smape(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the symmetric MAPE in percent, as Kaggle does; 0 for a true 0 is no error."""
    size = np.abs(y) + np.abs(predicted)
    errors = np.abs(y - predicted) / np.where(size > 0, size, 1)
    return float(200 * np.average(errors, weights=sample_weight))


def r2(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    spread = np.average((y - np.average(y, weights=sample_weight)) ** 2, weights=sample_weight)
    error = np.average((y - predicted) ** 2, weights=sample_weight)
    return float(1 - error / spread) if spread else np.nan


def confusion(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> np.ndarray:
    """Return the weighted counts of each true class by predicted class."""
    y = y.astype(np.int64)
    size = max(y.max(), predicted.max(), 1) + 1
    counts = np.bincount(y * size + predicted, sample_weight, size * size)
    return counts.reshape(size, size).astype(np.float64)


def accuracy(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return float(np.average(y == predicted, weights=sample_weight))


def error_rate(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return float(np.average(y != predicted, weights=sample_weight))


def f1(
    y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None, *, macro: bool
) -> float:
    """Return the positive class's F1, or the mean over the classes that occur."""
    counts = confusion(y, predicted, sample_weight)
    seen = counts.sum(0) + counts.sum(1)
    by_class = 2 * counts.diagonal() / np.where(seen > 0, seen, 1)
    return float(by_class[seen > 0].mean() if macro else by_class[1])


def mcc(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    counts = confusion(y, predicted, sample_weight)
    counts /= counts.sum()
    true, guess = counts.sum(1), counts.sum(0)
    spread = (1 - true @ true) * (1 - guess @ guess)
    return float((counts.trace() - true @ guess) / np.sqrt(spread)) if spread > 1e-15 else 0.0


def quadratic_kappa(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    counts = confusion(y, predicted, sample_weight)
    distance = np.subtract.outer(*[np.arange(len(counts))] * 2) ** 2
    by_chance = (distance * np.outer(counts.sum(1), counts.sum(0))).sum() / counts.sum()
    return float(1 - (distance * counts).sum() / by_chance) if by_chance else np.nan


def psi(expected: np.ndarray, actual: np.ndarray, min_share: float = MIN_SHARE) -> float:
    """Return the population stability index of two sets of counts over the same bins."""
    before, now = (np.maximum(counts / counts.sum(), min_share) for counts in (expected, actual))
    return float(np.sum((now - before) * np.log(now / before)))


def _define(
    name: str, reads: Reads, kinds: tuple[Kind, ...] = CLASSES, loss: Loss = "logloss"
) -> Metric:
    """Return the metric, to be maximised, that this module's function of that name computes."""
    return Metric(name, Recipe(f"{__name__}.{name}"), True, reads, kinds, loss)


def _define_error(name: str, target: str, loss: Loss, scale: Scale = "plain") -> Metric:
    return Metric(name, Recipe(target), False, "values", ("regression",), loss, scale)


def _define_ranking(name: str) -> Metric:
    """Return a ranking metric by its name, such as `ndcg@10` for the top ten places."""
    function, _, top = name.partition("@")
    arguments = {"top": int(top)} if top else {}
    recipe = Recipe(f"foldstack.validation.ranking_metrics.{function}", arguments)
    return Metric(name, recipe, True, "lists", ("regression",), "l2")


METRICS = {
    metric.name: metric
    for metric in [
        _define("auc", "probabilities"),
        _define("gini", "probabilities"),
        _define("ks", "probabilities", ("binary",)),
        _define("average_precision", "probabilities", ("binary",)),
        Metric("logloss", Recipe(f"{__name__}.logloss"), False, "probabilities"),
        _define("accuracy", "labels"),
        Metric("error_rate", Recipe(f"{__name__}.error_rate"), False, "labels"),
        Metric("f1", Recipe(f"{__name__}.f1", {"macro": False}), True, "labels", ("binary",)),
        Metric("macro_f1", Recipe(f"{__name__}.f1", {"macro": True}), True, "labels"),
        _define("mcc", "labels"),
        _define("quadratic_kappa", "labels", ("regression",), "l2"),
        _define("r2", "values", ("regression",), "l2"),
        _define_error("rmse", "sklearn.metrics.root_mean_squared_error", "l2"),
        _define_error("mae", "sklearn.metrics.mean_absolute_error", "l1"),
        _define_error("mape", "sklearn.metrics.mean_absolute_percentage_error", "mape"),
        _define_error("rmsle", f"{__name__}.rmsle", "l2", "log"),
        _define_error("smape", f"{__name__}.smape", "l1", "log"),
    ]
}
METRICS |= {name: _define_ranking(name) for name in LIST_METRICS}
SPELLINGS = {"roc_auc": "auc", "log_loss": "logloss", "qwk": "quadratic_kappa"}
SPELLINGS |= {"f1_macro": "macro_f1", "pr_auc": "average_precision", "normalized_gini": "gini"}


def get_metric(name: str) -> Metric:
    name = SPELLINGS.get(name.lower(), name.lower())
    if re.fullmatch(rf"({'|'.join(LIST_METRICS)})@[1-9][0-9]*", name):
        return _define_ranking(name)
    if name not in METRICS:
        raise UserError(f"There is no metric {name}. {suggest(name, METRICS)}")
    return METRICS[name]
