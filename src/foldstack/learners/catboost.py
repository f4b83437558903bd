"""CatBoost through its native API."""

import inspect
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.arrays import transpose
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, format_names
from foldstack.learners import boosting, gpu, lists
from foldstack.learners.booster_params import (
    NEEDS_EVERY_ROUND,
    READS_FILES,
    WRITES_FILES,
    ParamRules,
    merge_defaults,
)
from foldstack.learners.contract import Context, Job, Shape
from foldstack.learners.loaded_state import FEW_ROWS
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
    "custom_loss": "custom_metric",
    **dict.fromkeys(["n_estimators", "num_boost_round", "num_trees"], "iterations"),
}
LOG_OBJECTIVES = ("Poisson", "Tweedie")
AMOUNT_OBJECTIVES = (
    "RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "LogCosh", "Lq", *LOG_OBJECTIVES,
)  # fmt: skip
RULES = ParamRules(
    "CatBoost",
    reserved=(
        "thread_count", "task_type", "cat_features", "classes_count", "class_names",
        "target_border",
    ),
    refused={
        "it gets no text or embedding": (
            "text_features", "tokenizers", "dictionaries", "feature_calcers", "text_processing",
            "embedding_features",
        ),
        "of its options for categories, only the main ones are supported": (
            "per_feature_ctr", "ctr_description", "ctr_target_border_count", "ctr_history_unit",
            "ctr_leaf_count_limit", "store_all_simple_ctr", "counter_calc_method",
            "final_ctr_computation_mode", "gpu_cat_features_storage",
        ),
        "the other folds choose each fold's rounds": (
            "use_best_model=false", "best_model_min_trees", "eval_fraction", "callback",
        ),
        "parameters are tried on the CPU first, where it fails": ("data_partition",),
        NEEDS_EVERY_ROUND: ("metric_period=1",),
        READS_FILES: ("input_borders",),
        WRITES_FILES: (
            "allow_writing_files=false", "train_dir", "output_borders", "save_snapshot=false",
            "snapshot_file", "snapshot_interval",
        ),
    },
    objective_name="loss_function",
    objectives={
        "binary": ("Logloss", "CrossEntropy", "Focal"),
        "multiclass": ("MultiClass", "MultiClassOneVsAll"),
        "regression": AMOUNT_OBJECTIVES,
        "ranking": (
            "YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise", "LambdaMart",
            "QueryRMSE", "QuerySoftMax", "QueryCrossEntropy", "GroupQuantile", "StochasticRank",
            "StochasticFilter", "Logloss", "CrossEntropy", *AMOUNT_OBJECTIVES,
        ),
    },
    metric_name="eval_metric",
    per_column={
        "monotone_constraints": 0, "feature_weights": 1, "first_feature_use_penalties": 0,
        "per_object_feature_penalties": 0,
    },
    column_lists=("ignored_features", "fixed_binary_splits"),
)  # fmt: skip
# With any of these, each round shrinks the earlier trees.
SHRINKING = (
    "model_shrink_rate", "monotone_constraints", "langevin", "diffusion_temperature",
    "posterior_sampling",
)  # fmt: skip
# With any of these, it gets every category, and makes its own target statistics of the large ones.
TARGET_STATISTICS = ("max_ctr_complexity", "simple_ctr", "combinations_ctr", "model_size_reg")
MAX_GPU_LIST_ROWS = 1023
# By itself it reserves 95% of the free memory, and any other program on the GPU then fails.
GPU_MEMORY_SHARE = 0.4
# Below 1e-8, auto_class_weights takes a class for empty, and does not scale it up.
ABSENT_CLASS_WEIGHT = 1e-9
RANKING = {"loss_function": "YetiRank:permutations=2", "eval_metric": "NDCG"}
OBJECTIVES = {
    "binary": "Logloss",
    "multiclass": "MultiClass",
    "l2": "RMSE",
    "l1": "MAE",
    "cross_entropy": "CrossEntropy",
}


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

        for name, value in self.params.items():
            if ALIASES.get(name, name) == "rsm" and value != 1:
                reason = "CatBoost cannot sample columns on a GPU"
                raise gpu.explain_unusable(reason, f"Remove {name} from params")
        with without_native_messages():
            if not get_gpu_device_count():
                raise gpu.explain_unusable("CatBoost finds no GPU")
        return True

    def constrain(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        """It keeps constraints only in symmetric trees, and not in ranking."""
        is_unable = task.is_ranking or "grow_policy" in self.params
        return None if is_unable else self.add_constraints(signs, task)

    def resolve_params(self, job: Job) -> dict[str, Any]:
        given, task = RULES.check(self.params, self.main_names(), job), job.labels.task
        if "early_stopping_rounds" in given:
            given["od_wait"] = given.pop("early_stopping_rounds")
        if isinstance(given.get("class_weights"), Mapping):
            given["class_weights"] = _order_class_weights(given["class_weights"], task)
        defaults = self._build_defaults(job)
        # Sampling by level needs the default kind of tree, and the rate goes with its method.
        if "grow_policy" in given or "bootstrap_type" in given:
            del defaults["sampling_frequency"]
        if "bootstrap_type" in given:
            del defaults["subsample"]
        if on_gpu := job.context.device == "cuda":
            defaults = {n: value for n, value in defaults.items() if n not in self.cpu_only_params}
            defaults["gpu_ram_part"] = GPU_MEMORY_SHARE
        # These never give way, whatever they clash with.
        required: dict[str, Any] = {
            "loss_function": _choose_objective(task),
            **({"class_names": list(range(task.outputs))} if task.kind == "multiclass" else {}),
            **(RANKING if task.is_ranking else {}),
            # On a GPU it would otherwise skip rounds of the curve for some losses.
            **({"task_type": "GPU", "metric_period": 1} if on_gpu else {}),
            "iterations": boosting.MAX_ROUNDS,
            "learning_rate": self.choose_rate(job.shape),
            "random_seed": job.context.seed,
            "thread_count": job.context.threads,
            "use_best_model": False,
            "allow_writing_files": False,
        }
        params = required | given
        if params.get("od_wait", 1) <= 0:
            del params["od_wait"], defaults["od_wait"], defaults["od_type"]
        return merge_defaults(defaults, params, _accepts)

    def _build_defaults(self, job: Job) -> dict[str, Any]:
        task, width = job.labels.task, len(job.rows.columns)
        # The log-odds of a lone class are infinite.
        has_average = task.outputs == 1 and not task.is_ranking and np.ptp(job.labels.y) > 0
        return {
            **({"boost_from_average": True} if has_average else {}),
            "logging_level": "Silent",
            "od_type": "Iter",
            "od_wait": boosting.choose_patience(self.choose_rate(job.shape) / 1.5),
            # Sampling once a tree keeps every column's histograms, at twice the memory and no gain.
            "sampling_frequency": "PerTreeLevel",
            "bootstrap_type": "Bernoulli",
            "subsample": 0.8 if len(job.rows) > 50 else 1,
            "depth": 5 if boosting.is_shallow(job.shape) else 6,
            "rsm": boosting.choose_column_share(width),
            "l2_leaf_reg": 10.0,
            "border_count": _count_borders(job.shape),
            # Left alone, CatBoost chooses these by the number of rounds, so that a short fit
            # would not be the start of a long one.
            "leaf_estimation_iterations": 1,
            "boosting_type": "Plain",
        }

    def fit(self, job: Job) -> tuple["Model", list[float]]:
        import catboost

        params, threads = self.resolve_params(job), job.context.threads
        job = lists.sort_by_list(job, MAX_GPU_LIST_ROWS if job.context.device == "cuda" else None)
        job = _add_absent_classes(job)
        params["iterations"] = job.rounds or params["iterations"]
        if not job.watched:
            params = {name: value for name, value in params.items() if not name.startswith("od_")}
        objective, start = params["loss_function"].partition(":")[0], None
        task = job.labels.task
        if task.kind == "regression" and not task.is_ranking and objective != "CrossEntropy":
            start = _choose_start(params, job.labels, objective in LOG_OBJECTIVES)
        if start is not None and params.keys() & SHRINKING:
            params["model_shrink_rate"] = 0  # It cannot shrink from a start, and would say so.
        model = catboost.CatBoost(params)
        is_timed = job.context.deadline or math.isfinite(job.context.time_limit.ends_at)
        is_timed = is_timed and job.context.device == "cpu"  # It takes no callbacks on a GPU.
        names, categories = boosting.name_features(job.rows), _choose_categories(job.rows, params)
        build_pool = partial(_build_pool, names, categories, threads, start)
        model.fit(
            build_pool(job.rows, job.labels),
            eval_set=build_pool(*job.watched) if job.watched else None,
            callbacks=[_TimeCallback(job.context)] if is_timed else None,
        )
        job.context.check_clock()
        curve = _read_curve(model, params.get("eval_metric", params["loss_function"]))
        if start is not None:
            model.set_scale_and_bias(1, start)
        if objective in LOG_OBJECTIVES or objective == "MultiClassOneVsAll":
            model.get_metadata()["link"] = "log" if objective in LOG_OBJECTIVES else "logit"
        elif task.loss == "cross_entropy" and objective != "CrossEntropy":
            model.get_metadata()["link"] = "identity"
        return model, curve

    def can_trim(self) -> bool:
        is_symmetric = self.params.get("grow_policy", "SymmetricTree") == "SymmetricTree"
        return is_symmetric and not any(self.params.get(name) for name in SHRINKING)

    def trim(self, model: "Model", rounds: int) -> "Model":
        model.shrink(rounds)
        return model

    def predict(self, model: "Model", rows: View, task: Task, threads: int) -> np.ndarray:
        pool = _build_pool_for(model, rows, threads)
        raw = model.predict(pool, "RawFormulaVal", thread_count=threads)
        raw, link = np.reshape(raw, (len(rows), task.outputs)), model.get_metadata().get("link")
        if link == "logit":
            raw = -np.logaddexp(0, -raw)  # The softmax of these is each sigmoid over their sum.
        return np.exp(raw) if link == "log" else raw if link == "identity" else activate(task, raw)

    def importance(self, model: "Model", width: int) -> np.ndarray:
        changes = model.get_feature_importance(type="PredictionValuesChange", thread_count=1)
        return np.nan_to_num(changes)

    def contributions(self, model: "Model", rows: View, threads: int) -> np.ndarray:
        pool = _build_pool_for(model, rows, threads)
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


def _choose_objective(task: Task) -> str:
    if task.is_pinball:
        return f"Quantile:alpha={task.quantile}"
    return OBJECTIVES.get(task.loss) or OBJECTIVES[task.kind]


def _count_borders(shape: Shape) -> int:
    """Use fewer borders on few rows, where trying each in every leaf takes most of the time."""
    return 63 if shape.width * shape.task.outputs > 150 or shape.rows < 5_000 else 127


def _accepts(params: dict[str, Any]) -> bool:
    """Ask the library, which checks parameters with this function before it reads any rows."""
    from catboost import CatBoostError, core

    if "mvs_reg" in params and params.get("bootstrap_type") == "Bernoulli":
        return False  # It would pass, and have no effect.
    params = dict(params)
    try:
        core._process_synonyms(params)
        core._check_train_params(core._params_type_cast(params))
    except CatBoostError:
        return False
    return True


def _order_class_weights(weights: Mapping[Any, float], task: Task) -> list[float]:
    by_name = {str(name): weight for name, weight in weights.items()}
    if set(by_name) != set(task.classes):
        classes = format_names(task.classes)
        raise UserError(f"CatBoost's class_weights must have each of the classes: {classes}.")
    return [by_name[name] for name in task.classes]


def _choose_start(params: dict[str, Any], labels: Labels, is_log: bool) -> float | None:
    """Return a first prediction for a loss that the library would start from 0 with."""
    must_shrink = params.get("model_shrink_rate") or params.get("posterior_sampling")
    if "boost_from_average" in params or must_shrink:
        return None
    mean = float(np.average(labels.y, weights=labels.weight))
    return math.log(mean) if is_log and mean > 0 else mean


def _add_absent_classes(job: Job) -> Job:
    """Add a row of next to no weight for each class that has none, so that the model keeps it.

    Such a class leaves the eval set, where it would favour the rounds that have learned least.
    """
    labels, eval_set = job.labels, job.watched
    classes = 0 if labels.task.kind == "regression" else len(labels.task.classes)
    if not classes or not len(absent := np.setdiff1d(np.arange(classes), labels.y)):
        return job
    if eval_set and len(kept := np.flatnonzero(~np.isin(eval_set[1].y, absent))):
        eval_set = eval_set[0].take(kept), eval_set[1].take(kept)
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    weight = np.append(weight, np.full(len(absent), ABSENT_CLASS_WEIGHT))
    positions = np.append(np.arange(len(labels)), np.zeros_like(absent))
    labels = replace(labels.take(positions), y=np.append(labels.y, absent), weight=weight)
    return replace(job, rows=job.rows.take(positions), labels=labels, watched=eval_set)


def _read_curve(model: "Model", metric: str) -> list[float]:
    """Return the eval set's values of this metric, turned so that lower is better."""
    from catboost.core import is_maximizable_metric

    def split(text: str) -> tuple[str, set[str]]:
        name, _, options = text.partition(":")
        return name, set(options.split(";"))

    # The curves come in no set order, and their names spell out some default options.
    curves, (name, options) = model.get_evals_result().get("validation", {}), split(metric)
    if not (matches := [each for each in curves if split(each)[0] == name]):
        return []
    nearest = min(matches, key=lambda each: (len(options - split(each)[1]), len(each)))
    return [-value if is_maximizable_metric(metric) else value for value in curves[nearest]]


def _choose_categories(rows: View, params: Mapping[str, Any]) -> list[int]:
    """Name the columns that it treats as categories, which its parameters must ask for."""
    limit = math.inf if params.keys() & TARGET_STATISTICS else params.get("one_hot_max_size", 0)
    # The level beyond the last is that of missing values.
    return [index for index, column in enumerate(rows.columns) if 2 < column.levels < limit]


def _build_pool(
    names: list[str] | None, categories: list[int], threads: int, start: float | None, rows: View,
    labels: Labels | None = None,
) -> "Pool":  # fmt: skip
    import catboost

    arguments: dict[str, Any] = {}
    if labels is not None and labels.task.is_ranking:
        gains = lists.scale_gains(labels)[lists.find_grades(labels)]
        arguments = {"label": gains, "group_id": labels.group}
        if (weights := lists.average_weights(labels)) is not None:
            arguments["group_weight"] = np.repeat(weights, lists.count_rows(labels))
    elif labels is not None:
        arguments = {"label": labels.y, "weight": labels.weight}
    if start is not None:
        arguments["baseline"] = np.full(len(rows), start)
    values = rows.dense()
    if categories and len(rows) <= FEW_ROWS:  # A frame would take ten times as long.
        codes = np.nan_to_num(values[:, categories], nan=-1).astype(int)
        values = values.astype(object)
        values[:, categories], arguments["cat_features"] = codes, categories
    elif categories:
        import pandas as pd

        # The library takes categories only as text or whole numbers, and hashes each level once.
        columns = dict(enumerate(transpose(values)))
        for index in categories:
            columns[index] = pd.Categorical(np.nan_to_num(columns[index], nan=-1).astype(int))
        values = pd.DataFrame(columns)
        arguments["cat_features"] = categories
    elif labels is None:  # The library reads columns several times as fast as rows.
        values = transpose(values).T
    return catboost.Pool(values, **arguments, feature_names=names, thread_count=threads)


def _build_pool_for(model: "Model", rows: View, threads: int) -> "Pool":
    # Without names the columns go by their places, and a few rows take half as long.
    names = model.feature_names_ if len(rows) > FEW_ROWS else None
    return _build_pool(names, model.get_cat_feature_indices(), threads, None, rows)


@dataclass
class _TimeCallback:
    context: Context

    def after_iteration(self, info: object) -> bool:
        """Return whether to go on, since CatBoost would wrap an exception in one of its own."""
        is_late = time.time() > (self.context.deadline or math.inf)
        return not (is_late or self.context.time_limit.is_reached())
