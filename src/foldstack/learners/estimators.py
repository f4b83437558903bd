"""Making scikit-learn's estimators from YAML, and fitting them to arrays."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from foldstack.cache.source_code import load
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners import losses
from foldstack.learners.contract import Context, Job
from foldstack.learners.lineage import Descended

FORESTS = ("RandomForest", "ExtraTrees")
# liblinear draws from one random generator for the whole process.
_LIBLINEAR = Lock()


def built(spec: Any) -> Any:
    """A value, in which each mapping with a `_target_` stands for an estimator."""
    from sklearn.base import BaseEstimator

    if isinstance(spec, list):
        return [built(part) for part in spec]
    if not isinstance(spec, Mapping) or "_target_" not in spec:
        return spec
    kind = spec["_target_"]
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
    return kind(**{name: built(value) for name, value in spec.items() if name != "_target_"})


def at(estimator: Any, params: Mapping[str, Any]) -> Any:
    """An unfitted copy with these parameters."""
    from sklearn.base import clone

    return clone(estimator).set_params(**{name: built(value) for name, value in params.items()})


def _with_parts(estimator: Any) -> list[Any]:
    return [estimator, *(part for part in estimator.get_params().values() if hasattr(part, "fit"))]


def is_of_trees(estimator: Any) -> bool:
    modules = (type(part).__module__ for part in _with_parts(estimator))
    return all(module.startswith(("sklearn.tree", "sklearn.ensemble")) for module in modules)


def _uses_liblinear(estimator: Any) -> bool:
    return any(
        type(part).__name__.startswith("LinearSV") or getattr(part, "solver", "") == "liblinear"
        for part in _with_parts(estimator)
    )


def one_thread() -> AbstractContextManager[Any]:
    """For OpenMP in the calling thread: with more, a tie between neighbours may fall otherwise."""
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> Any:
    import sklearn.utils  # noqa: F401  (its OpenMP must be loaded before it can be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def weighable(estimator: Any, job: Job) -> tuple[View, Labels]:
    """For an estimator that takes no weights, each row is repeated in proportion to its own."""
    from sklearn.utils.validation import has_fit_parameter

    weight = job.labels.weight
    if weight is None or has_fit_parameter(estimator, "sample_weight"):
        return job.rows, job.labels
    size = len(weight)
    order = np.random.default_rng(job.context.seed).permutation(size)
    reach = np.cumsum(weight[order])
    drawn = order[np.searchsorted(reach, (np.arange(size) + 0.5) * reach[-1] / size)]
    return Descended.tracing(job.rows).take(drawn), replace(job.labels.take(drawn), weight=None)


def fitted(estimator: Any, inputs: np.ndarray, labels: Labels, context: Context) -> Any:
    params, y = estimator.get_params(), labels.y
    weights = {} if labels.weight is None else {"sample_weight": labels.weight}
    if params.get("n_neighbors", 0) > len(y):
        estimator.set_params(n_neighbors=len(y))
    is_parallel = type(estimator).__name__.startswith(FORESTS)
    estimator.set_params(**{"n_jobs": context.threads} if is_parallel else {})
    with _LIBLINEAR if _uses_liblinear(estimator) else nullcontext():
        estimator.fit(inputs, y, **weights)
    # On several threads a forest sums its trees in any order.
    return estimator.set_params(**{"n_jobs": 1} if is_parallel else {})


def predicted(estimator: Any, inputs: np.ndarray, task: Task) -> np.ndarray:
    if task.kind == "regression":
        return np.reshape(estimator.predict(inputs), (-1, 1))
    if hasattr(estimator, "predict_proba"):
        chances = estimator.predict_proba(inputs)
    else:
        margins = estimator.decision_function(inputs)
        margins = np.column_stack([0 * margins, margins]) if margins.ndim == 1 else margins
        chances = losses.activated(Task("multiclass"), margins)
    by_class = np.zeros((len(inputs), len(task.classes)))
    by_class[:, estimator.classes_] = chances
    return by_class[:, -task.outputs :]


def usual_score(estimator: Any, inputs: np.ndarray, labels: Labels) -> float:
    """The task's error, or the Brier score: a tree's certainties would make log loss infinite."""
    errors = predicted(estimator, inputs, labels.task) - labels.columns()
    sizes = np.abs(errors) if labels.task.loss == "l1" else errors**2
    return -float(np.average(sizes.sum(axis=1), weights=labels.weight))
