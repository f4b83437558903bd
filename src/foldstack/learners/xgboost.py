"""XGBoost through its native API."""

import inspect
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError
from foldstack.learners import binned, boosting, gpu, lists
from foldstack.learners.booster_params import NEEDS_EVERY_ROUND, ParamRules, merge_defaults
from foldstack.learners.contract import Job, Shape
from foldstack.learners.loaded_state import FEW_ROWS
from foldstack.learners.search_space import linear_range, log_range

if TYPE_CHECKING:
    from xgboost import Booster, DMatrix

ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
    "num_boost_round": "n_estimators",
}
# The library has no list of its parameters. Its scikit-learn wrapper names all but these.
NATIVE_NAMES = (
    "huber_slope", "quantile_alpha", "tweedie_variance_power", "aft_loss_distribution",
    "aft_loss_distribution_scale", "lambdarank_pair_method", "lambdarank_num_pair_per_sample",
    "lambdarank_normalization", "lambdarank_score_normalization", "lambdarank_unbiased",
    "lambdarank_bias_norm", "ndcg_exp_gain", "rate_drop", "one_drop", "skip_drop", "sample_type",
    "normalize_type", "feature_selector", "top_k", "tolerance", "updater", "process_type",
    "refresh_leaf", "max_cached_hist_node", "sparse_threshold", "default_direction",
    "opt_dense_col", "boost_from_average", "disable_default_eval_metric", "seed_per_iteration",
    "fail_on_invalid_gpu_id", "num_class",
)  # fmt: skip
AMOUNT_OBJECTIVES = (
    "reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror",
    "reg:squaredlogerror", "reg:gamma", "reg:tweedie", "count:poisson", "reg:logistic",
    "reg:linear",
)  # fmt: skip
RULES = ParamRules(
    "XGBoost",
    reserved=(
        "n_jobs", "device", "num_class", "missing", "enable_categorical", "feature_types",
        "boost_from_average",
    ),
    refused={
        "only its scikit-learn wrapper uses that": ("callbacks", "importance_type", "kwargs"),
        "there is no earlier model to update": ("process_type=default", "refresh_leaf"),
        "survival objectives need a range for each label": (
            "aft_loss_distribution", "aft_loss_distribution_scale",
        ),
        "a run must repeat exactly": ("seed_per_iteration=true",),
        NEEDS_EVERY_ROUND: ("disable_default_eval_metric=false",),
    },
    objective_name="objective",
    objectives={
        "binary": ("binary:logistic", "reg:logistic"),
        "multiclass": ("multi:softprob",),
        "regression": AMOUNT_OBJECTIVES,
        "ranking": (
            "rank:ndcg", "rank:pairwise", "rank:map", "binary:logistic", *AMOUNT_OBJECTIVES,
        ),
    },
    metric_name="eval_metric",
    per_column={"monotone_constraints": 0, "feature_weights": 1},
    column_lists=("interaction_constraints",),
)  # fmt: skip
OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "l2": "reg:squarederror",
    "l1": "reg:absoluteerror",
    "cross_entropy": "binary:logistic",
}
RANKING = {"objective": "rank:ndcg", "ndcg_exp_gain": False, "eval_metric": "ndcg"}
LEAF_PENALTY = 10.0
HIGHER_IS_BETTER = r"-(auc|ndcg|map(?!e)|pre|ams)"


class XGBoost(boosting.Booster):
    libraries = ("xgboost",)
    search_space = {
        "max_depth": linear_range(2, 10, "depth and leaves"),
        "min_child_weight": log_range(0.1, 100.0, "leaf size and weight"),
        "subsample": linear_range(0.5, 1.0, "row and column fractions"),
        "colsample_bytree": linear_range(0.15, 1.0, "row and column fractions"),
        "reg_alpha": log_range(1e-3, 10.0, "L1 and L2"),
        "reg_lambda": log_range(1e-2, 100.0, "L1 and L2"),
        "gamma": log_range(1e-4, 5.0, "split gain"),
    }

    @property
    def _is_linear(self) -> bool:
        return self.params.get("booster") == "gblinear"

    @property
    def _splits_categories(self) -> bool:
        is_exact = self.params.get("tree_method") == "exact"
        is_exact = is_exact or "colmaker" in self.params.get("updater", "")
        return not (is_exact or self._is_linear or self._has_vector_leaves)

    @property
    def _takes_binned_rows(self) -> bool:
        is_hist = self.params.get("tree_method", "auto") in ("auto", "hist")
        is_tuned = "updater" in self.params or "sparse_threshold" in self.params
        return is_hist and not (self._is_linear or is_tuned)

    @property
    def _has_vector_leaves(self) -> bool:
        return self.params.get("multi_strategy") == "multi_output_tree"

    @property
    def contribution_budget(self) -> float:  # type: ignore[override]
        """XGBoost has no contributions for leaves that hold all the classes."""
        return 0 if self._has_vector_leaves else 2e8

    def main_names(self) -> dict[str, str]:
        import xgboost

        names = (*inspect.signature(xgboost.XGBModel).parameters, *NATIVE_NAMES)
        return {name: name for name in names} | ALIASES

    def finds_gpu(self) -> bool:
        import xgboost

        if not xgboost.build_info()["USE_CUDA"]:
            # Both packages own the same files, so pip would keep a half-removed one.
            remedy = "Run: pip uninstall -y xgboost-cpu xgboost; pip install xgboost"
            raise gpu.explain_unusable("this XGBoost was built without CUDA", remedy)
        remedy = "Check the driver with nvidia-smi. If it shows CUDA 12, install xgboost-cu12"
        rows = xgboost.DMatrix(np.eye(2), [0, 1])
        try:
            model = xgboost.train({"device": "cuda", "verbosity": 0}, rows, 1)
        except xgboost.core.XGBoostError as error:
            reason = str(error).strip().partition("\n")[0]
            raise gpu.explain_unusable(f"XGBoost cannot use the GPU: {reason}", remedy) from None
        # With no GPU it only warns, and trains on the CPU.
        if json.loads(model.save_config())["learner"]["generic_param"]["device"] == "cpu":
            raise gpu.explain_unusable("XGBoost finds no GPU", remedy)
        return True

    def constrain(self, signs: Mapping[str, int], task: Task) -> dict[str, Any] | None:
        """The linear booster ignores constraints."""
        is_unable = self.params.get("booster") == "gblinear"
        return None if is_unable else self.add_constraints(signs, task)

    def resolve_params(self, job: Job) -> dict[str, Any]:
        given = RULES.check(self.params, self.main_names(), job)
        if np.size(given.get("quantile_alpha", 0)) > 1:
            raise UserError("XGBoost's quantile_alpha must be one number, as a row has one value.")
        # The library reads these two as text, and takes any other list for several settings.
        if isinstance(signs := given.get("monotone_constraints"), list | tuple):
            given["monotone_constraints"] = f"({','.join(map(str, signs))})"
        if isinstance(groups := given.get("interaction_constraints"), list):
            given["interaction_constraints"] = json.dumps(groups)
        if given.get("objective") == "reg:pseudohubererror" and not job.labels.task.is_ranking:
            # Its own start is one Newton step from 0, which overshoots beyond recovery.
            given.setdefault("base_score", float(np.median(job.labels.y)))
        return merge_defaults(self._build_defaults(job), given, _accepts)

    def _build_defaults(self, job: Job) -> dict[str, Any]:
        task, rows, rate = job.labels.task, job.context.rows, self.choose_rate(job.shape)
        return {
            "learning_rate": rate,
            **_choose_objective(task),
            **({"num_class": task.outputs} if task.kind == "multiclass" else {}),
            **(RANKING if task.is_ranking else {}),
            "n_estimators": boosting.MAX_ROUNDS,
            "early_stopping_rounds": boosting.choose_patience(rate),
            "max_depth": 4 if boosting.is_shallow(job.shape) else 6,
            "min_child_weight": 0.5 if task.is_ranking else min(5, rows / 1000),
            "colsample_bytree": boosting.choose_column_share(len(job.rows.columns)),
            "subsample": 0.8,
            "reg_lambda": LEAF_PENALTY,
            "max_bin": 64 if len(job.rows.columns) > 200 else 256,
            "random_state": job.context.seed,
            "verbosity": 0,
            "device": job.context.device,
            # Its quantile sketch, and so the model, changes with the thread count.
            "n_jobs": 1,
            # Seeding each round by its number makes a fit independent of those running beside it.
            "seed_per_iteration": True,
        }

    def fit(self, job: Job) -> tuple["Booster", list[float]]:
        import xgboost

        params, job = self.resolve_params(job), lists.sort_by_list(job)
        max_rounds = params.pop("n_estimators")
        curve = boosting.start_curve(job, params.pop("early_stopping_rounds"))
        is_binary = job.labels.task.kind == "binary"
        class_weights = (1, params.get("scale_pos_weight", 1)) if is_binary else ()
        layout = _Layout(
            params["max_bin"] if self._takes_binned_rows else None,
            self._splits_categories,
            params.pop("feature_weights", None),
            has_raw_gains=bool(params.get("ndcg_exp_gain")),
        )
        key, binning = job.rows_key and f"xgboost {job.rows_key}", (layout, class_weights)
        with binned.borrow(key, binning, lambda: [layout.build(job.rows, job.labels)]) as sets:
            if job.watched and len(sets) == 1:
                truth = boosting.weigh_classes(job.watched[1], class_weights)
                # Predicting binned rows takes the library longer than growing the tree did.
                sets.append(replace(layout, bins=None).build(job.watched[0], truth))
            model = xgboost.Booster(params, sets)
            for index in range(job.rounds or max_rounds):
                job.context.check_clock()
                model.update(sets[0], index)
                if job.watched:
                    name, _, score = model.eval(sets[1]).split()[-1].rpartition(":")
                    sign = -1 if re.search(HIGHER_IS_BETTER, name) else 1
                    if curve.is_done_after(sign * float(score)):
                        break
        # A saved run predicts on the CPU, so its OOF values come from there too.
        model.set_param({"device": "cpu"})
        model.feature_names = boosting.name_features(job.rows)
        return model, curve.losses

    def can_trim(self) -> bool:
        return self.params.get("booster", "gbtree") == "gbtree" and not any(
            self.params.get(name) for name in ("rate_drop", "one_drop")
        )

    def trim(self, model: "Booster", rounds: int) -> "Booster":
        return model[:rounds]

    def predict(self, model: "Booster", rows: View, task: Task, threads: int) -> np.ndarray:
        if len(rows) > FEW_ROWS:  # Any change makes it check all its parameters again.
            model.set_param({"n_jobs": threads})
        if self._is_linear:
            predicted = model.predict(
                _Layout(has_categories=False).build(rows), validate_features=False
            )
        else:
            predicted = model.inplace_predict(rows.dense(), validate_features=False)
        return np.reshape(predicted, (len(rows), task.outputs))

    def importance(self, model: "Booster", width: int) -> np.ndarray:
        gains = model.get_score(importance_type="weight" if self._is_linear else "total_gain")
        names = model.feature_names or [f"f{index}" for index in range(width)]
        return np.array([np.abs(gains.get(name, 0.0)).sum() for name in names])

    def contributions(self, model: "Booster", rows: View, threads: int) -> np.ndarray:
        model.set_param({"n_jobs": threads})
        layout = _Layout(has_categories=self._splits_categories)
        return model.predict(layout.build(rows), pred_contribs=True, validate_features=False)

    def save(self, model: "Booster") -> Artifacts:
        return {"model.ubj": bytes(model.save_raw("ubj"))}

    def load(self, artifacts: Artifacts) -> "Booster":
        import xgboost

        return xgboost.Booster({"n_jobs": 1}, model_file=bytearray(artifacts["model.ubj"]))

    def memory(self, shape: Shape) -> int:
        return shape.rows * (9 * shape.width + 40 * shape.task.outputs) + shape.width * 300_000

    def seconds(self, shape: Shape) -> float:
        depth = self.params.get("max_depth", 4 if boosting.is_shallow(shape) else 6)
        histograms = shape.rows * (25e-9 + shape.width * depth * 0.35e-9)
        splits = 2**depth * shape.width * 100 * 8e-9
        rounds = self.estimate_rounds(shape) * shape.task.outputs
        return float(shape.rows * shape.width * 60e-9 + rounds * (histograms + splits + 3e-4))


def _choose_objective(task: Task) -> dict[str, Any]:
    if task.is_pinball:
        return {"objective": "reg:quantileerror", "quantile_alpha": task.quantile}
    return {"objective": OBJECTIVES.get(task.loss) or OBJECTIVES[task.kind]}


def _accepts(params: dict[str, Any]) -> bool:
    """Return whether each parameter keeps its effect, since the library objects to none."""
    if params.get("booster") == "gblinear":
        # Its penalty is for each row, so one that suits a leaf would flatten every slope.
        return params.get("reg_lambda", 0) < LEAF_PENALTY
    return not 0 < params.get("max_depth", 0) < math.log2(params.get("max_leaves") or 1)


@dataclass(frozen=True)
class _Layout:
    """How the library gets its rows: in `bins`, which saves memory, or else as they are.

    Exponential gains need the utilities themselves, in place of scaled ones.
    """

    bins: int | None = None
    has_categories: bool = True
    feature_weights: list[float] | None = None
    has_raw_gains: bool = False

    def build(self, rows: View, labels: Labels | None = None) -> "DMatrix":
        import xgboost

        native = set(boosting.find_native_categories(rows)) if self.has_categories else set()
        arguments: dict[str, Any] = {
            "feature_types": ["c" if i in native else "q" for i in range(len(rows.columns))],
            "feature_weights": self.feature_weights,
            "enable_categorical": True,
            "nthread": 1,
        }
        if labels is not None:
            arguments |= {"label": labels.y, "weight": labels.weight}
        if labels is not None and labels.task.is_ranking:
            arguments |= {
                "weight": lists.average_weights(labels),
                "group": lists.count_rows(labels),
            }
            if not self.has_raw_gains:
                arguments["label"] = lists.scale_gains(labels)[lists.find_grades(labels)]
        if self.bins is None:
            return xgboost.DMatrix(rows.dense(), **arguments)
        return xgboost.QuantileDMatrix(rows.dense(), **arguments, max_bin=self.bins)
