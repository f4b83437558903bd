"""LightGBM through its native API."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners import binned, boosting, gpu, lists
from foldstack.learners.booster_params import (
    NEEDS_EVERY_ROUND,
    READS_FILES,
    WRITES_FILES,
    ParamRules,
    merge_defaults,
    split_metrics,
)
from foldstack.learners.contract import Context, Job, Shape
from foldstack.learners.lightgbm_trees import Trees
from foldstack.learners.loaded_state import FEW_ROWS
from foldstack.learners.native_messages import without_native_messages
from foldstack.learners.search_space import linear_range, log_range
from foldstack.learners.thread_gate import ThreadGate

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset

AMOUNT_OBJECTIVES = (
    "regression", "regression_l1", "huber", "fair", "poisson", "quantile", "mape", "gamma",
    "tweedie", "cross_entropy", "xentropy", "regression_l2", "l2", "mean_squared_error", "mse",
    "l2_root", "root_mean_squared_error", "rmse", "l1", "mean_absolute_error", "mae",
    "mean_absolute_percentage_error",
)  # fmt: skip
ONE_VS_ALL = ("multiclassova", "multiclass_ova", "ova", "ovr")
RULES = ParamRules(
    "LightGBM",
    reserved=("num_threads", "num_class", "categorical_feature", "device_type"),
    refused={
        "only its command line and its reader of files use that": (
            "task=train", "config", "data", "valid", "header", "two_round", "label_column",
            "weight_column", "group_column", "ignore_column", "precise_float_parser",
            "parser_config_file", "is_provide_training_metric=false", "refit_decay_rate",
        ),
        "foldstack predicts with the whole model": (
            "start_iteration_predict", "num_iteration_predict", "predict_raw_score",
            "predict_leaf_index", "predict_contrib", "predict_disable_shape_check",
            "pred_early_stop", "pred_early_stop_freq", "pred_early_stop_margin",
        ),
        "a fit runs on one machine": (
            "tree_learner=serial", "num_machines=1", "machines", "machine_list_filename",
            "local_listen_port", "time_out", "pre_partition", "top_k",
        ),
        "only OpenCL uses that, and device=cuda is CUDA": ("gpu_platform_id",),
        "a run must repeat exactly": ("deterministic=true",),
        NEEDS_EVERY_ROUND: ("metric_freq=1", "first_metric_only=true"),
        READS_FILES: ("input_model", "forcedsplits_filename", "forcedbins_filename"),
        WRITES_FILES: (
            "output_model", "output_result", "snapshot_freq", "save_binary=false", "convert_model",
            "convert_model_language", "saved_feature_importance_type",
        ),
    },
    objective_name="objective",
    objectives={
        "binary": ("binary", "cross_entropy", "xentropy"),
        "multiclass": ("multiclass", "softmax", *ONE_VS_ALL),
        "regression": AMOUNT_OBJECTIVES,
        "ranking": (
            "lambdarank", "rank_xendcg", "binary", *AMOUNT_OBJECTIVES, "xendcg", "xe_ndcg",
            "xe_ndcg_mart", "xendcg_mart",
        ),
    },
    metric_name="metric",
    per_column={
        "monotone_constraints": 0, "feature_contri": 1, "max_bin_by_feature": 255,
        "cegb_penalty_feature_lazy": 0, "cegb_penalty_feature_coupled": 0,
    },
    column_lists=("interaction_constraints",),
)  # fmt: skip
NO_METRIC = {"", "none", "na", "null", "custom"}
MAX_LIST_ROWS = 10_000
MAX_IDLE_DRAWS = 50
MIN_COMPILED_ROWS = 5_000
NDCG_PLACES = 100
MAX_SAMPLED_CELLS = 20_000_000
STEADY_ROUNDS, GROWTH_INTERVAL = 100, 25
MAX_GROWN_RATE, MAX_GROWN_LEAVES = 0.2, 128
# A user who sets any of these gets the same steps in every round.
FIXING_THE_STEPS = {"learning_rate", "num_iterations", "early_stopping_round", "metric", "boosting"}

_gate = ThreadGate()


class LightGBM(boosting.Booster):
    libraries = ("lightgbm",)
    search_space = {
        "num_leaves": log_range(4, 255, "depth and leaves"),
        "max_depth": linear_range(3, 12, "depth and leaves"),
        "min_data_in_leaf": log_range(5, 300, "leaf size and weight"),
        "min_sum_hessian_in_leaf": log_range(1e-3, 20.0, "leaf size and weight"),
        "bagging_fraction": linear_range(0.5, 1.0, "row and column fractions"),
        "feature_fraction": linear_range(0.15, 1.0, "row and column fractions"),
        "lambda_l1": log_range(1e-3, 10.0, "L1 and L2"),
        "lambda_l2": log_range(1e-2, 100.0, "L1 and L2"),
        "min_gain_to_split": log_range(1e-4, 1.0, "split gain"),
    }

    @property
    def contribution_budget(self) -> float:  # type: ignore[override]
        """LightGBM has no contributions for linear leaves."""
        return 0 if self.params.get("linear_tree") or self.params.get("linear_trees") else 1.8e8

    @property
    def round_factor(self) -> float:
        """Random splits and Huber's clipped gradients each make a round achieve less."""
        is_huber = self.params.get("objective") == "huber"
        return (1.6 if self.params.get("extra_trees") else 1) * (3 if is_huber else 1)

    def main_names(self) -> dict[str, str]:
        from lightgbm.basic import _ConfigAliases

        # The library ignores a misspelt name silently, and has no public list of the right ones.
        aliases = _ConfigAliases._get_all_param_aliases()
        return {alias: name for name, spellings in aliases.items() for alias in spellings}

    def finds_gpu(self) -> bool:
        """Return False for the usual wheel, which is built without CUDA."""
        import lightgbm

        params = {"device_type": "cuda", "verbosity": -1, "num_threads": 1, "min_data_in_leaf": 1}
        values = np.arange(50.0)
        try:
            with without_native_messages():
                lightgbm.train(params, lightgbm.Dataset(values[:, None], values, params=params), 1)
        except lightgbm.basic.LightGBMError as error:
            if "not enabled in this build" in str(error):
                return False
            raise gpu.explain_unusable(f"LightGBM cannot use a GPU: {error}") from None
        return True

    def constrain(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        """A linear leaf has slopes of its own, which no constraint binds."""
        is_unable = self.params.get("linear_tree")
        return None if is_unable else self.add_constraints(signs, task)

    def resolve_params(self, job: Job) -> dict[str, Any]:
        given = RULES.check(self.params, self.main_names(), job)
        if NO_METRIC.issuperset(map(str.lower, split_metrics(given.get("metric")))):
            given.pop("metric", None)  # Early stopping then follows the loss.
        if given.get("force_col_wise") is False:
            given["force_row_wise"] = True  # It would otherwise choose by timing both.
        ranking = _build_ranking_params(job.labels) if job.labels.task.is_ranking else {}
        defaults = self._build_defaults(job.shape, job.context) | ranking
        if _is_goss(given) or given.get("linear_tree") or given.get("use_quantized_grad"):
            defaults["num_threads"] = 1  # These give another model for each thread count.
        return merge_defaults(defaults, given, _accepts)

    def _build_defaults(self, shape: Shape, context: Context) -> dict[str, Any]:
        task, rows, rate = shape.task, shape.rows, self.choose_rate(shape)
        return {
            **_choose_objective(task),
            "num_class": task.outputs,
            "learning_rate": rate,
            "num_iterations": boosting.MAX_ROUNDS,
            "early_stopping_round": boosting.choose_patience(rate),
            "num_leaves": 16 if boosting.is_shallow(shape) else 48 if rows < 25_000 else 80,
            "min_data_in_leaf": max(2, min(40 if task.kind == "binary" else 20, rows // 100)),
            "feature_fraction": boosting.choose_column_share(shape.width),
            # A few large steps cannot average out the noise of sampling rows.
            "bagging_fraction": 0.8 if rate < 0.25 else 1.0,
            "bagging_freq": 1,
            # Large steps overshoot in leaves that are nearly pure.
            "lambda_l2": round(max(5.0, 40 * rate), 1),
            "max_bin": 63 if shape.width > 200 else 127 if boosting.is_shallow(shape) else 255,
            "bin_construct_sample_cnt": _count_bin_sample(shape),
            "feature_pre_filter": False,
            # Dense columns are three times as fast on counts that are mostly zero.
            "is_enable_sparse": False,
            "enable_bundle": False,
            "seed": context.seed,
            "num_threads": context.threads,
            # Together these make the model independent of the thread count.
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            "device_type": context.device,
        }

    def fit(self, job: Job) -> tuple["Booster", list[float]]:
        import lightgbm

        params, job = self.resolve_params(job), lists.sort_by_list(job, MAX_LIST_ROWS)
        max_rounds = params.pop("num_iterations")
        min_delta = params.pop("early_stopping_min_delta", 0)
        curve = boosting.start_curve(job, params.pop("early_stopping_round"), min_delta)
        class_weights = _find_class_weights(params, job.labels)
        binning = lightgbm.Dataset(None, params=params).get_params()
        # These two also shape the bins, although the library does not list them.
        binning |= {name: params[name] for name in ("seed", "device_type")}
        key = None if params["feature_pre_filter"] else job.rows_key
        with (
            _gate.hold(params["num_threads"]),
            binned.borrow(key, (binning, class_weights), lambda: [_bin_rows(job, params)]) as sets,
        ):
            model = lightgbm.Booster(params, sets[0])
            # The library passes over a metric that it does not know.
            if "metric" in params and not model.eval_train():
                raise UserError(f"LightGBM has no metric {params['metric']}. Change it in params.")
            if job.watched:
                if len(sets) == 1:
                    truth = boosting.weigh_classes(job.watched[1], class_weights)
                    eval_set = _describe_rows(job.watched[0], truth)
                    # Without the parameters, it resets the process-wide thread count to all cores.
                    sets.append(sets[0].create_valid(**eval_set, params=params))
                model.add_valid(sets[1], "eval")
            growth = self._plan_growth(params, job)
            for number in range(job.rounds or max_rounds):
                job.context.check_clock()
                if growth and number % GROWTH_INTERVAL == 1:
                    curve.patience = growth.apply(model, number) or curve.patience
                if not _add_tree(model):
                    break
                if job.watched:
                    _, metric, score, higher_is_better = model.eval_valid()[0][:4]
                    # The library takes R2 for a loss.
                    if curve.is_done_after(-score if higher_is_better or metric == "r2" else score):
                        break
            model.params["normalise"] = params["objective"] in ONE_VS_ALL
            return model.free_dataset(), curve.losses

    def _plan_growth(self, params: dict[str, Any], job: Job) -> "_Growth | None":
        given = {self.main_names()[name] for name in self.params}
        if given & FIXING_THE_STEPS or job.labels.task.is_ranking:
            return None
        return _Growth(params["learning_rate"], params["num_leaves"], "num_leaves" not in given)

    def can_trim(self) -> bool:
        return str(self._find_param(("boosting", "boosting_type", "boost"))).lower() != "dart"

    def trim(self, model: "Booster", rounds: int) -> "Booster":
        model.best_iteration = rounds
        return model

    def predict(
        self, model: "Booster | _Saved", rows: View, task: Task, threads: int
    ) -> np.ndarray:
        if isinstance(model, _Saved):
            # Both give the same values, so a short run need not wait for a second library.
            is_at_hand = "lightgbm" in sys.modules and FEW_ROWS < len(rows) < MIN_COMPILED_ROWS
            if not is_at_hand and model.trees:
                return model.trees.predict(rows.dense(), task.outputs)
            model = model.booster
        with _gate.hold(threads):
            predicted = model.predict(rows.dense(), num_threads=threads)
        if model.params.get("normalise"):
            predicted = predicted / np.sum(predicted, axis=1, keepdims=True)
        return np.reshape(predicted, (len(rows), task.outputs))

    def importance(self, model: "Booster", width: int) -> np.ndarray:
        return model.feature_importance("gain")

    def contributions(self, model: "Booster", rows: View, threads: int) -> np.ndarray:
        with _gate.hold(threads):
            return np.asarray(model.predict(rows.dense(), pred_contrib=True, num_threads=threads))

    def save(self, model: "Booster") -> Artifacts:
        text = {"model.txt": model.model_to_string().encode()}
        return {**text, "normalise": True} if model.params.get("normalise") else text

    def load(self, artifacts: Artifacts) -> "Booster":
        import lightgbm

        model = lightgbm.Booster(model_str=artifacts["model.txt"].decode())
        model.params["normalise"] = artifacts.get("normalise", False)
        return model

    def load_to_predict(self, artifacts: Artifacts) -> "Booster | _Saved":
        """Give a subclass the library's own model, which its methods may expect."""
        return _Saved(artifacts) if type(self) is LightGBM else self.load(artifacts)

    def memory(self, shape: Shape) -> int:
        by_row = 6 * shape.width + 40 * shape.task.outputs
        return shape.rows * by_row + shape.width * (8 * _count_bin_sample(shape) + 50_000)

    def seconds(self, shape: Shape) -> float:
        params = self._build_defaults(shape, Context(shape.rows)) | self.params
        columns = shape.width * params["feature_fraction"]
        possible_leaves = shape.rows / (3 * params["min_data_in_leaf"] + 1)
        leaves = max(2, min(params["num_leaves"], possible_leaves))
        histograms = shape.rows * (20e-9 + math.log2(leaves) * (8e-9 + columns * 0.35e-9))
        splits = leaves * columns * min(params["max_bin"], 40 + shape.rows / 100) * 7e-9
        rounds = self.estimate_rounds(shape) * shape.task.outputs
        binning = shape.width * (shape.rows * 40e-9 + 2e-4)
        return float(binning + rounds * (histograms + splits + 1e-4))


@dataclass
class _Saved:
    """A saved model, which is read in whichever form its rows call for."""

    artifacts: Artifacts

    @cached_property
    def trees(self) -> Trees | None:
        return Trees.parse(self.artifacts["model.txt"].decode())

    @cached_property
    def booster(self) -> "Booster":
        return LightGBM().load(self.artifacts)


@dataclass
class _Growth:
    """Longer steps and larger trees for a long learning curve.

    They grow with the rounds, but no faster than the training loss falls: where most of the loss
    is noise, small steps and small trees stay the best.
    """

    rate: float
    leaves: int
    grows_trees: bool
    first_loss: float = 0

    def apply(self, model: "Booster", number: int) -> int | None:
        """Set the next rounds' parameters, and return their patience if it changes."""
        loss = model.eval_train()[0][2]
        self.first_loss = self.first_loss or loss
        if number <= STEADY_ROUNDS:
            return None
        pace = max(1, min(number / STEADY_ROUNDS, self.first_loss / max(loss, 1e-12)))
        rate = max(self.rate, min(self.rate * pace**0.5, MAX_GROWN_RATE))
        leaves = min(round(self.leaves * pace**2), MAX_GROWN_LEAVES) if self.grows_trees else 0
        model.reset_parameter({"learning_rate": rate, "num_leaves": max(leaves, self.leaves)})
        return boosting.choose_patience(rate)


def _choose_objective(task: Task) -> dict[str, Any]:
    if task.is_pinball:
        return {"objective": "quantile", "alpha": task.quantile}
    return {"objective": task.loss if task.kind == "regression" else task.kind}


def _is_goss(params: dict[str, Any]) -> bool:
    return "goss" in (params.get("boosting"), params.get("data_sample_strategy"))


def _accepts(params: dict[str, Any]) -> bool:
    """Apply the library's two rules here, since it prints each error that it raises."""
    is_bagged = params.get("bagging_freq") and params.get("bagging_fraction", 1) != 1
    has_two_layouts = params.get("force_col_wise") and params.get("force_row_wise")
    return not (_is_goss(params) and is_bagged) and not has_two_layouts


def _find_class_weights(params: dict[str, Any], labels: Labels) -> tuple[float, ...]:
    """Return how much the parameters make each of two classes count in training."""
    if labels.task.kind != "binary" or params["objective"] != "binary":
        return ()
    weights = np.array([1, params.get("scale_pos_weight", 1)], dtype=np.float64)
    if params.get("is_unbalance") and (counts := np.bincount(labels.y, minlength=2)).all():
        weights *= counts.max() / counts
    if params.get("bagging_freq"):
        weights *= [params.get(f"{side}_bagging_fraction", 1) for side in ("neg", "pos")]
    return tuple(weights)


def _count_bin_sample(shape: Shape) -> int:
    """Count the rows that bins are made from; a rare value needs a few to get its own bin."""
    return max(5_000, min(50_000, shape.rows // 5, MAX_SAMPLED_CELLS // max(shape.width, 1)))


def _build_ranking_params(labels: Labels) -> dict[str, Any]:
    return {
        "objective": "lambdarank",
        "label_gain": lists.scale_gains(labels).tolist(),
        "metric": "ndcg",
        "eval_at": [NDCG_PLACES],
        "min_sum_hessian_in_leaf": 1e-5,
    }


def _describe_rows(rows: View, labels: Labels) -> dict[str, Any]:
    arguments: dict[str, Any] = {"data": rows.dense(), "label": labels.y, "weight": labels.weight}
    if labels.task.is_ranking:
        arguments |= {"label": lists.find_grades(labels), "group": lists.count_rows(labels)}
    return arguments


def _bin_rows(job: Job, params: dict[str, Any]) -> "Dataset":
    import lightgbm

    rows, native = _describe_rows(job.rows, job.labels), boosting.find_native_categories(job.rows)
    names = boosting.name_features(job.rows)
    return lightgbm.Dataset(**rows, feature_name=names, categorical_feature=native, params=params)


def _add_tree(model: "Booster") -> bool:
    """Try to add a tree. One draw of rows and columns may offer no split where the next does."""
    trees = model.current_iteration()
    for _ in range(MAX_IDLE_DRAWS):
        model.update()
        if model.current_iteration() > trees:
            return True
    return False
