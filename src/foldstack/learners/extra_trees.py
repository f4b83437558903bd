"""scikit-learn's extremely randomised trees, kept as plain arrays so that they save quickly."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.config.sweep import Dimension
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.learners.contract import Job, Learner, Shape, checked_params
from foldstack.learners.loaded_state import derive
from foldstack.learners.scaled_view import Scaling
from foldstack.learners.search_space import linear_range

PARAMS = ("n_estimators", "max_features", "min_samples_leaf")
TREES_PER_BATCH = 20
# Leaves grow with the table, so that a tree has at most about this many.
MAX_LEAVES = 2_500
MAX_FEATURES = 40
# A leaf of one row predicts that row's label, whatever its weight.
MIN_WEIGHTED_LEAF = 8


class ExtraTrees(Learner):
    """A forest on scaled inputs, where a random threshold is not lost in a number's long tail."""

    search_space = {
        "max_features": linear_range(0.15, 1.0),
        "min_samples_leaf": Dimension(choices=(1, 2, 4, 8, 16)),
    }

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = checked_params("ExtraTrees", params or {}, {n: n for n in PARAMS}, ())

    def resolve_params(self, shape: Shape) -> dict[str, Any]:
        params: dict[str, Any] = {
            "n_estimators": 120 if shape.rows < 3_000 else 60,
            "max_features": min(0.5, MAX_FEATURES / shape.width),
            "min_samples_leaf": 1,
        } | self.params
        params["n_estimators"] = math.ceil(params["n_estimators"] / shape.hurry)
        params["min_samples_leaf"] = max(params["min_samples_leaf"], shape.rows // MAX_LEAVES // 2)
        return params

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        params, labels = self.resolve_params(job.shape), job.labels
        if labels.weight is not None and "min_samples_leaf" not in self.params:
            params["min_samples_leaf"] = max(params["min_samples_leaf"], MIN_WEIGHTED_LEAF)
        scaling, count = Scaling.fit(job.rows), params.pop("n_estimators")
        inputs = np.asfortranarray(_pad(scaling.apply(job.rows)))
        if "max_features" not in self.params:  # A category is several inputs.
            params["max_features"] = min(params["max_features"], MAX_FEATURES / inputs.shape[1])
        params |= {"warm_start": True, "random_state": job.context.seed}
        if labels.task.kind == "regression":
            forest = ExtraTreesRegressor(**params)
        else:
            forest = ExtraTreesClassifier(criterion="entropy", **params)
        for grown in range(0, count, TREES_PER_BATCH):
            job.context.check_clock()
            forest.n_estimators = min(grown + TREES_PER_BATCH, count)
            forest.fit(inputs, labels.y, labels.weight)
        importances = forest.feature_importances_[: len(scaling.source_columns)]
        # A class that no tree votes for gets the share that one more tree's prior would give it.
        prior = (labels.columns().sum(axis=0) + 0.5) / (len(labels) + labels.task.outputs / 2)
        state = {"importances": importances, "prior": prior, **_list_nodes(forest, labels.task)}
        return {**scaling.to_artifacts(), **state}, []

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        from foldstack.learners.tree_walk import sum_leaves  # Importing numba takes a while.

        trees, pieces = (
            derive(model, _load_nodes),
            Scaling.from_artifacts(model).apply_in_pieces(rows),
        )
        total = np.concatenate([sum_leaves(_pad(piece), *trees) for piece in pieces])
        if task.kind == "regression":
            return total / len(model["roots"])
        return np.asarray((total + model["prior"] / 4) / (len(model["roots"]) + 1 / 4))

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        sources = Scaling.from_artifacts(model).source_columns
        return np.bincount(sources, np.maximum(model["importances"], 0), width)

    def memory(self, shape: Shape) -> int:
        nodes = 2 * min(shape.rows, 2 * MAX_LEAVES) * self.resolve_params(shape)["n_estimators"]
        return int(12 * shape.rows * shape.width + nodes * (100 + 20 * shape.task.outputs))

    def seconds(self, shape: Shape) -> float:
        params = self.resolve_params(shape)
        tried = params["max_features"] * (shape.width * 1.3 if params["max_features"] <= 1 else 1)
        by_tree = 5e-4 + shape.rows * math.log2(shape.rows) * (10e-9 + tried * 6e-9)
        return float(params["n_estimators"] * by_tree + shape.rows * shape.width * 3e-8)


def _load_nodes(model: Artifacts) -> list[np.ndarray]:
    """Copy the arrays, since numba would compile again for those that are read-only."""
    return [np.array(model[name]) for name in ("roots", "feature", "threshold", "right", "leaves")]


def _pad(inputs: np.ndarray) -> np.ndarray:
    """Give a table whose columns are all constant one input, since the library needs one."""
    return inputs if inputs.shape[1] else np.zeros((len(inputs), 1), dtype=np.float32)


def _list_nodes(forest: Any, task: Task) -> Artifacts:
    """Lay the trees end to end, as `sum_leaves` reads them."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, right = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "children_right")
    )
    is_leaf = right < 0
    right = np.where(is_leaf, np.cumsum(is_leaf) - 1, right + np.repeat(roots, sizes))
    leaves = np.concatenate([tree.value[tree.children_right < 0, 0] for tree in trees])
    if task.kind != "regression":
        leaves = (leaves @ np.eye(len(task.classes))[forest.classes_])[:, -task.outputs :]
    return {
        "roots": roots.astype(np.int32),
        "feature": np.where(is_leaf, -1, feature).astype(np.int32),
        "threshold": threshold.astype(np.float32),
        "right": right.astype(np.int32),
        "leaves": leaves.astype(np.float32),
    }
