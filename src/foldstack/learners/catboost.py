"""CatBoost through its native API."""

import inspect
import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.learners import boosting, gpu, lists
from foldstack.learners.contract import Context, Job, Shape, checked_params
from foldstack.learners.losses import activate
from foldstack.learners.native_messages import without_native_messages
from foldstack.learners.search_space import linear_range, log_range

if TYPE_CHECKING:
    from catboost import CatBoost as Model
    from catboost import Pool

ALIASES = {
    "eta": "learning_rate",
    "max_depth": "depth",
    "max_bin": "border_count",
    "reg_lambda": "l2_leaf_reg",
    "colsample_bylevel": "rsm",
    "random_state": "random_seed",
    "objective": "loss_function",
    "min_child_samples": "min_data_in_leaf",
    "num_leaves": "max_leaves",
    "od_wait": "early_stopping_rounds",
    **dict.fromkeys(["n_estimators", "num_boost_round", "num_trees"], "iterations"),
}
RESERVED = (
    "thread_count", "cat_features", "use_best_model", "classes_count", "eval_metric", "task_type",
)  # fmt: skip
RANKING = {"loss_function": "YetiRank:permutations=2", "eval_metric": "NDCG"}
OBJECTIVES = {"binary": "Logloss", "multiclass": "MultiClass", "l2": "RMSE", "l1": "MAE"}


class CatBoost(boosting.Booster):
    libraries = ("catboost",)
    cpu_only_params = ("rsm", "sampling_frequency")
    contribution_budget = 3.5e7
    round_factor = 2.2  # A symmetric tree achieves less than a free one.
    # Its symmetric trees ignore min_data_in_leaf.
    search_space = {
        "depth": linear_range(3, 8, "depth and leaves"),
        "subsample": linear_range(0.5, 1.0, "row and column fractions"),
        "rsm": linear_range(0.15, 1.0, "row and column fractions"),
        "l2_leaf_reg": log_range(0.3, 100.0, "L1 and L2"),
        "random_strength": log_range(0.01, 10.0, "split gain"),
    }

    def main_names(self) -> dict[str, str]:
        import catboost

        return {n: n for n in inspect.signature(catboost.CatBoostClassifier).parameters} | ALIASES

    def finds_gpu(self) -> bool:
        from catboost.utils import get_gpu_device_count

        with without_native_messages():
            if not get_gpu_device_count():
                raise gpu.explain_unusable("CatBoost finds no GPU")
        return True

    def resolve_params(self, job: Job) -> dict[str, Any]:
        given = checked_params("CatBoost", self.params, self.main_names(), RESERVED)
        defaults = self._build_defaults(job, given)
        if job.context.device == "cuda":
            defaults = {n: value for n, value in defaults.items() if n not in self.cpu_only_params}
            # It would otherwise skip rounds of the curve for some losses.
            defaults |= {"task_type": "GPU", "metric_period": 1}
        return defaults | given | {"learning_rate": self.choose_rate(job.shape)}

    def _build_defaults(self, job: Job, given: dict[str, Any]) -> dict[str, Any]:
        task, width = job.labels.task, len(job.rows.columns)
        rate = self.choose_rate(job.shape)
        sampled = {"bootstrap_type": "Bernoulli", "subsample": 0.8 if len(job.rows) > 50 else 1}
        # Sampling once a tree keeps every column's histograms, at twice the memory and no gain.
        sampled |= {} if "grow_policy" in given else {"sampling_frequency": "PerTreeLevel"}
        return {
            "loss_function": OBJECTIVES.get(task.loss) or OBJECTIVES[task.kind],
            **({"class_names": list(range(task.outputs))} if task.kind == "multiclass" else {}),
            **({} if "bootstrap_type" in given else sampled),
            "iterations": boosting.MAX_ROUNDS,
            "early_stopping_rounds": boosting.choose_patience(rate / 1.5),
            "depth": 5 if boosting.is_shallow(job.shape) else 6,
            "rsm": boosting.choose_column_share(width),
            "l2_leaf_reg": 10.0,
            "border_count": _count_borders(job.shape),
            # Left alone, CatBoost chooses these by the number of rounds, so that a short fit
            # would not be the start of a long one.
            "leaf_estimation_iterations": 1,
            "boosting_type": "Plain",
            **({"boost_from_average": True} if task.outputs == 1 and not task.is_ranking else {}),
            **(RANKING if task.is_ranking else {}),
            "random_seed": job.context.seed,
            "thread_count": job.context.threads,
            "use_best_model": False,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }

    def fit(self, job: Job) -> tuple["Model", list[float]]:
        import catboost

        params, job = self.resolve_params(job), lists.sort_by_list(job)
        params["iterations"] = job.rounds or params["iterations"]
        if not job.watched:
            del params["early_stopping_rounds"]
        model = catboost.CatBoost(params)
        is_timed = job.context.deadline or math.isfinite(job.context.time_limit.ends_at)
        is_timed = is_timed and job.context.device == "cpu"  # It takes no callbacks on a GPU.
        model.fit(
            _build_pool(job.rows, job.labels, job.context.threads),
            eval_set=_build_pool(*job.watched, job.context.threads) if job.watched else None,
            callbacks=[_TimeCallback(job.context)] if is_timed else None,
        )
        job.context.check_clock()
        curves = model.get_evals_result().get("validation", {})
        if ndcg := [curve for name, curve in curves.items() if name.startswith("NDCG")]:
            return model, [-score for score in ndcg[0]]
        return model, next(iter(curves.values()), [])

    def trim(self, model: "Model", rounds: int) -> "Model":
        model.shrink(rounds)
        return model

    def predict(self, model: "Model", rows: View, task: Task, threads: int) -> np.ndarray:
        raw = model.predict(_build_pool(rows, None, threads), "RawFormulaVal", thread_count=threads)
        return activate(task, np.reshape(raw, (len(rows), task.outputs)))

    def importance(self, model: "Model", width: int) -> np.ndarray:
        changes = model.get_feature_importance(type="PredictionValuesChange", thread_count=1)
        return np.nan_to_num(changes)

    def contributions(self, model: "Model", rows: View, threads: int) -> np.ndarray:
        pool = _build_pool(rows, None, threads)
        return np.asarray(model.get_feature_importance(pool, "ShapValues", thread_count=threads))

    def save(self, model: "Model") -> Artifacts:
        """Return the bytes directly, since `save_model` fails silently on a full disk."""
        return {"model.cbm": model.__getstate__()["__model"]}

    def load(self, artifacts: Artifacts) -> "Model":
        import catboost

        return catboost.CatBoost().load_model(blob=artifacts["model.cbm"])

    def memory(self, shape: Shape) -> int:
        outputs = shape.task.outputs
        return shape.rows * (10 * shape.width + 80 * outputs) + shape.width * outputs * 200_000

    def seconds(self, shape: Shape) -> float:
        depth = self.params.get("depth", 5 if boosting.is_shallow(shape) else 6)
        columns = shape.width * boosting.choose_column_share(shape.width) * shape.task.outputs
        histograms = shape.rows * (50e-9 * shape.task.outputs + columns * depth * 0.7e-9)
        splits = 2**depth * columns * _count_borders(shape) * 6e-9
        rounds = 1.3 * self.estimate_rounds(shape)
        return float(shape.rows * shape.width * 60e-9 + rounds * (histograms + splits + 3e-4))


def _count_borders(shape: Shape) -> int:
    """Use fewer borders on few rows, where trying each in every leaf takes most of the time."""
    return 63 if shape.width * shape.task.outputs > 150 or shape.rows < 5_000 else 127


def _build_pool(rows: View, labels: Labels | None, threads: int) -> "Pool":
    import catboost

    arguments: dict[str, Any] = {}
    if labels is not None and labels.task.is_ranking:
        gains = lists.scale_gains(labels)[lists.find_grades(labels)]
        arguments = {"label": gains, "group_id": labels.group}
        if (weights := lists.average_weights(labels)) is not None:
            arguments["group_weight"] = np.repeat(weights, lists.count_rows(labels))
    elif labels is not None:
        arguments = {"label": labels.y, "weight": labels.weight}
    return catboost.Pool(rows.dense(), **arguments, thread_count=threads)


@dataclass
class _TimeCallback:
    context: Context

    def after_iteration(self, info: object) -> bool:
        """Return whether to go on, since CatBoost would wrap an exception in one of its own."""
        is_late = time.time() > (self.context.deadline or math.inf)
        return not (is_late or self.context.time_limit.is_reached())
