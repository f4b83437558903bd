"""Making scikit-learn's estimators from YAML, and fitting them to arrays."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from foldstack.cache import objects
from foldstack.cache.source_code import load
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, format_names
from foldstack.learners import losses
from foldstack.learners.contract import Context, Job
from foldstack.learners.lineage import ResampledView

TREE_MODULES = ("sklearn.tree", "sklearn.ensemble", "lightgbm", "xgboost", "catboost")
KEEPING_ROWS = re.compile(
    r"Neighbors|KNN|Kernel(Ridge|PCA)|GaussianProcess|Nystroem|\b(Nu|OneClass)?SV[CRM]\b"
    r"|LocalOutlier|Label(Propagation|Spreading)"
)
FORESTS = ("RandomForest", "ExtraTrees")
# liblinear draws from one random generator for the whole process.
_LIBLINEAR = Lock()


def build(spec: Any) -> Any:
    """Return the value with an estimator in place of each mapping that has a `_target_`."""
    from sklearn.base import BaseEstimator

    if isinstance(spec, list):
        return [build(item) for item in spec]
    if not isinstance(spec, Mapping) or "_target_" not in spec:
        return spec
    kind = spec["_target_"]
    arguments = {name: build(value) for name, value in spec.items() if name != "_target_"}
    if objects.is_object(kind):
        kind = objects.get_object(kind)
    if objects.is_instance(kind):
        return clone_with(kind, arguments)
    if isinstance(kind, str):
        # The cache watches the code behind a model's _target_, but not a name among its arguments.
        if not kind.startswith("sklearn."):
            raise UserError(
                f"{kind} is not in scikit-learn. Write its name in full, as sklearn.svm.SVC, or "
                "set the model's _target_ to a function of yours that returns Estimator(YourClass)."
            )
        kind = load(kind)
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
        raise UserError(f"{spec['_target_']} is not an estimator's class. Name one.")
    return kind(**arguments)


def clone_with(estimator: Any, params: Mapping[str, Any]) -> Any:
    from sklearn.base import clone

    copy = clone(estimator).set_params(**{name: build(value) for name, value in params.items()})
    for each in list_nested(copy):
        # Where its default penalty is l2, a logistic regression ignores its l1_ratio.
        is_l2 = type(each).__name__ == "LogisticRegression" and getattr(each, "penalty", "") == "l2"
        if is_l2 and each.l1_ratio == 1:
            each.set_params(penalty="l1", l1_ratio=None)
        elif is_l2 and each.l1_ratio:
            each.set_params(penalty="elasticnet")
    return copy


def choose_for_task(candidates: Sequence[Any], task: Task) -> Any:
    from sklearn.base import is_classifier, is_regressor

    is_amount = task.kind == "regression"
    estimator = next(filter(is_regressor if is_amount else is_classifier, candidates), None)
    if estimator is None:
        raise UserError(
            f"{format_names(type(each).__name__ for each in candidates)} cannot predict "
            + ("an amount. Try model=ridge." if is_amount else "classes. Name a classifier.")
        )
    return estimator


def fill_seeds(estimator: Any, context: Context) -> dict[str, int]:
    """Return the fit's seed for each `random_state` that is not set."""
    given = estimator.get_params()
    return {n: context.seed for n in given if n.endswith("random_state") and given[n] is None}


def list_nested(estimator: Any) -> list[Any]:
    return [estimator, *(item for item in estimator.get_params().values() if hasattr(item, "fit"))]


def keeps_rows(described: object) -> bool:
    """Tell from its description whether an estimator, or one inside it, stores training rows."""
    return bool(KEEPING_ROWS.search(repr(described)))


def is_tree_based(estimator: Any) -> bool:
    modules = (type(item).__module__ for item in list_nested(estimator))
    return all(module.startswith(TREE_MODULES) for module in modules)


def _has_liblinear(estimator: Any) -> bool:
    return any(
        type(item).__name__.startswith("LinearSV") or getattr(item, "solver", "") == "liblinear"
        for item in list_nested(estimator)
    )


def limit_to_one_thread() -> AbstractContextManager[Any]:
    """Limit OpenMP in the calling thread, since more may break neighbours' ties differently."""
    return _find_thread_pools().limit(limits=1)


@cache
def _find_thread_pools() -> Any:
    import sklearn.utils  # noqa: F401  (its OpenMP must be loaded before it can be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def resample_by_weight(estimator: Any, job: Job) -> tuple[View, Labels]:
    """Repeat each row in proportion to its weight, if the estimator takes no weights."""
    from sklearn.utils.validation import has_fit_parameter

    weight = job.labels.weight
    if weight is None or has_fit_parameter(estimator, "sample_weight"):
        return job.rows, job.labels
    size = len(weight)
    order = np.random.default_rng(job.context.seed).permutation(size)
    cumulative = np.cumsum(weight[order])
    drawn = order[np.searchsorted(cumulative, (np.arange(size) + 0.5) * cumulative[-1] / size)]
    return ResampledView.trace(job.rows).take(drawn), replace(job.labels.take(drawn), weight=None)


def has_one_class(labels: Labels) -> bool:
    return labels.task.kind != "regression" and not np.ptp(labels.y)


def fit(estimator: Any, inputs: np.ndarray, labels: Labels, context: Context) -> Any:
    """Fit the estimator, or a constant if the rows have one class, which most would refuse."""
    from sklearn.dummy import DummyClassifier

    if has_one_class(labels):
        return DummyClassifier().fit(inputs, labels.y)
    params, y = estimator.get_params(), labels.y
    weights = {} if labels.weight is None else {"sample_weight": labels.weight}
    if params.get("n_neighbors", 0) > len(y):
        estimator.set_params(n_neighbors=len(y))
    is_parallel = type(estimator).__name__.startswith(FORESTS)
    if is_parallel:
        estimator.set_params(n_jobs=context.threads)
    with _LIBLINEAR if _has_liblinear(estimator) else nullcontext():
        estimator.fit(inputs, y, **weights)
    # On several threads a forest sums its trees in any order.
    return estimator.set_params(n_jobs=1) if is_parallel else estimator


def predict(estimator: Any, inputs: np.ndarray, task: Task) -> np.ndarray:
    if task.kind == "regression":
        return np.reshape(estimator.predict(inputs), (-1, 1))
    if hasattr(estimator, "predict_proba"):
        probabilities = estimator.predict_proba(inputs)
    else:
        margins = estimator.decision_function(inputs)
        margins = np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins
        probabilities = losses.activate(Task("multiclass"), margins)
    by_class = np.zeros((len(inputs), len(task.classes)))
    by_class[:, estimator.classes_] = probabilities
    return by_class[:, -task.outputs :]


def score_by_default(estimator: Any, inputs: np.ndarray, labels: Labels) -> float:
    """Negate the task's error, or the Brier score, since a tree's log loss can be infinite."""
    errors = predict(estimator, inputs, labels.task) - labels.columns()
    sizes = losses.measure_errors(labels.task, errors)
    return -float(np.average(sizes.sum(axis=1), weights=labels.weight))
