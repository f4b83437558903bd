"""Competition metrics, and what each asks of training and of the submission.

scikit-learn has most of them, but a run scores every model on every fold and searches hundreds of
thresholds, and its versions check their inputs at each call, which makes them slower. They are also
not NaN where undefined, and some differ in the last bit. The tests hold ours to scikit-learn's.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import code_key
from foldstack.cache.store import digest
from foldstack.config.competition import Reads
from foldstack.core.labels import Kind, Labels, Loss, Scale, Task
from foldstack.errors import UserError
from foldstack.system.installation import DOCS
from foldstack.validation.metric_names import find_mistyped, parse_metric_name

CLASSES: tuple[Kind, ...] = ("binary", "multiclass")
AMOUNTS: tuple[Kind, ...] = ("regression",)
LIST_METRICS = ("ndcg", "ndcu", "mrr")
# An empty bin counts as this share, which keeps the PSI finite.
MIN_SHARE = 1e-4

Weights = np.ndarray | None
Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Metric:
    """A metric, with the loss and the scale that suit it.

    `function` takes (y_true, y_pred, sample_weight=...), as scikit-learn's metrics do. One that
    reads `lists` takes each row's group as well, after y_pred. `quantile` is the one that an
    absolute loss aims at. With `top`, the submission lists that many classes for each row.
    `is_relative` says that errors count as shares of the target, and `takes_shares` that the labels
    may lie between 0 and 1.
    """

    name: str
    function: Recipe
    higher_is_better: bool
    reads: Reads
    kinds: tuple[Kind, ...] = CLASSES
    loss: Loss = "logloss"
    scale: Scale = "plain"
    quantile: float = 0.5
    top: int = 0
    is_relative: bool = False
    takes_shares: bool = False

    @property
    def key(self) -> str:
        return digest(self.function.key, self.higher_is_better, self.reads, code_key(__name__))

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    @property
    def submits_labels(self) -> bool:
        return self.reads == "labels" or self.top > 0

    def can_score(self, task: Task) -> bool:
        if task.is_ranking or self.reads == "lists":
            return task.is_ranking and self.reads == "lists"
        if self.takes_shares and task.loss == "cross_entropy":
            return True
        return task.kind in self.kinds and (self.reads != "labels" or bool(task.classes))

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
        losses = y * _negate_log(predicted) + (1 - y) * _negate_log(1 - predicted)
    else:
        losses = _negate_log(predicted[np.arange(len(y)), y])
    return float(np.average(losses, weights=sample_weight))


def _negate_log(probability: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probability, 1e-15))


def brier(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the squared error of the probability, summed over the classes if there are many."""
    truth = y if predicted.ndim == 1 else y[:, None] == np.arange(predicted.shape[1])
    errors = (predicted.astype(np.float64) - truth).reshape(len(y), -1)
    return float(np.average(np.square(errors).sum(axis=1), weights=sample_weight))


def mean_average_precision(
    y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None, *, top: int
) -> float:
    """Return the mean of one over the true class's place, or 0 if that is below the `top`.

    Tied classes come in the order of their codes, as they do in the submission.
    """
    true = predicted[np.arange(len(y)), y][:, None]
    is_earlier = np.arange(predicted.shape[1]) < y[:, None]
    place = 1 + np.sum((predicted > true) | ((predicted == true) & is_earlier), axis=1)
    return float(np.average((place <= top) / place, weights=sample_weight))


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


def balanced_accuracy(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the mean recall of the classes that occur."""
    counts = confusion(y, predicted, sample_weight)
    sizes = counts.sum(1)
    return float(np.mean(counts.diagonal()[sizes > 0] / sizes[sizes > 0]))


def f1(
    y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None, *, average: str
) -> float:
    """Return the positive class's F1, or a mean over the classes that occur, as in scikit-learn."""
    counts = confusion(y, predicted, sample_weight)
    seen = counts.sum(0) + counts.sum(1)
    by_class = 2 * counts.diagonal() / np.where(seen > 0, seen, 1)
    if average == "weighted":
        return float(np.average(by_class, weights=counts.sum(1)))
    return float(by_class[seen > 0].mean() if average == "macro" else by_class[1])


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


def _locate(function: str, **arguments: object) -> Recipe:
    """Return the recipe for a function of this module."""
    return Recipe(f"{__name__}.{function}", arguments)


def _define_error(name: str, target: str, loss: Loss, scale: Scale = "plain") -> Metric:
    return Metric(name, Recipe(target), False, "values", AMOUNTS, loss, scale)


def _define_correlation(name: str, scale: Scale = "plain") -> Metric:
    return Metric(name, Recipe(f"{REGRESSION}.{name}"), True, "values", AMOUNTS, "l2", scale)


def _define_ranking(function: str, top: int = 0) -> Metric:
    arguments = {"top": top} if top else {}
    recipe = Recipe(f"foldstack.validation.ranking_metrics.{function}", arguments)
    return Metric(f"{function}@{top}" if top else function, recipe, True, "lists", AMOUNTS, "l2")


def _define_map(top: int) -> Metric:
    recipe = _locate("mean_average_precision", top=top)
    return Metric(f"map@{top}", recipe, True, "probabilities", ("multiclass",), top=top)


def _define_pinball(quantile: float) -> Metric:
    recipe = Recipe("sklearn.metrics.mean_pinball_loss", {"alpha": quantile})
    return Metric(f"pinball@{quantile}", recipe, False, "values", AMOUNTS, "l1", quantile=quantile)


REGRESSION = "foldstack.validation.regression_metrics"
METRICS = {
    metric.name: metric
    for metric in [
        Metric("auc", _locate("auc"), True, "probabilities"),
        Metric("gini", _locate("gini"), True, "probabilities"),
        Metric("ks", _locate("ks"), True, "probabilities", ("binary",)),
        Metric(
            "average_precision", _locate("average_precision"), True, "probabilities", ("binary",)
        ),
        Metric("logloss", _locate("logloss"), False, "probabilities", takes_shares=True),
        Metric("brier", _locate("brier"), False, "probabilities", takes_shares=True),
        Metric("accuracy", _locate("accuracy"), True, "labels"),
        Metric("error_rate", _locate("error_rate"), False, "labels"),
        Metric("balanced_accuracy", _locate("balanced_accuracy"), True, "labels"),
        Metric("f1", _locate("f1", average="binary"), True, "labels", ("binary",)),
        Metric("macro_f1", _locate("f1", average="macro"), True, "labels"),
        Metric("weighted_f1", _locate("f1", average="weighted"), True, "labels"),
        # With one label for each row, this is the share of rows that are right.
        Metric("micro_f1", _locate("accuracy"), True, "labels"),
        Metric("mcc", _locate("mcc"), True, "labels"),
        Metric("quadratic_kappa", _locate("quadratic_kappa"), True, "labels", AMOUNTS, "l2"),
        _define_correlation("r2"),
        _define_correlation("pearson"),
        _define_correlation("spearman", "rank"),
        _define_error("rmse", f"{REGRESSION}.rmse", "l2"),
        # Any metric of several targets is the mean of theirs.
        _define_error("mcrmse", f"{REGRESSION}.rmse", "l2"),
        _define_error("mse", f"{REGRESSION}.mse", "l2"),
        _define_error("rmsle", f"{REGRESSION}.rmsle", "l2", "log"),
        _define_error("msle", f"{REGRESSION}.msle", "l2", "log"),
        _define_error("mae", f"{REGRESSION}.mae", "l1"),
        _define_error("wmae", f"{REGRESSION}.mae", "l1"),
        _define_error("medae", "sklearn.metrics.median_absolute_error", "l1"),
        replace(
            _define_error("mape", "sklearn.metrics.mean_absolute_percentage_error", "mape", "log"),
            is_relative=True,
        ),
        replace(_define_error("smape", f"{REGRESSION}.smape", "l1", "log"), is_relative=True),
        replace(_define_error("rmspe", f"{REGRESSION}.rmspe", "mspe", "log"), is_relative=True),
        *map(_define_ranking, LIST_METRICS),
    ]
}


def get_metric(text: str) -> Metric:
    """Return the metric that a text names, in any of its usual spellings."""
    name, number = parse_metric_name(text, [*METRICS, "map", "pinball"])
    top = int(number) if number.isdigit() else 0
    if name == "map":
        if not top:
            raise UserError(f"{text} needs the number of labels for each row, as in map@3.")
        return _define_map(top)
    if name == "pinball":
        if not re.fullmatch(r"0?\.\d*[1-9]\d*", number):
            raise UserError(f"{text} needs a quantile between 0 and 1, as in pinball@0.9.")
        return _define_pinball(float(number))
    if name in LIST_METRICS and top:
        return _define_ranking(name, top)
    if name is None and (meant := find_mistyped(text, METRICS)):
        raise UserError(f"There is no metric {text}. Did you mean {meant}?")
    if name is None or number:
        raise UserError(
            f"There is no metric {text}. Choose from: {', '.join(METRICS)}, map@K, pinball@Q. "
            f"For any other, write a function and set metric._target_ ({DOCS / 'metrics.md'})."
        )
    return METRICS[name]
