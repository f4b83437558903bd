"""XGBoost through its native API."""

import inspect
import json
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.learners import binned, boosting, gpu, lists
from foldstack.learners.contract import Curve, Job, Shape, checked_params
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
    "huber_slope": "huber_slope",
    "lambdarank_pair_method": "lambdarank_pair_method",
    "lambdarank_num_pair_per_sample": "lambdarank_num_pair_per_sample",
    "tweedie_variance_power": "tweedie_variance_power",
}
# These belong to the scikit-learn wrapper, so the native API would ignore them.
RESERVED = (
    "n_jobs", "missing", "callbacks", "enable_categorical", "feature_types", "feature_weights",
    "importance_type", "kwargs", "device",
)  # fmt: skip
OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "l2": "reg:squarederror",
    "l1": "reg:absoluteerror",
}
RANKING = {"objective": "rank:ndcg", "ndcg_exp_gain": False, "eval_metric": "ndcg"}
HIGHER_IS_BETTER = r"-(auc|ndcg|map(?!e)|pre)"


class XGBoost(boosting.Booster):
    libraries = ("xgboost",)
    contribution_budget = 2e8
    search_space = {
        "max_depth": linear_range(2, 10, "depth and leaves"),
        "min_child_weight": log_range(0.1, 100.0, "leaf size and weight"),
        "subsample": linear_range(0.5, 1.0, "row and column fractions"),
        "colsample_bytree": linear_range(0.15, 1.0, "row and column fractions"),
        "reg_alpha": log_range(1e-3, 10.0, "L1 and L2"),
        "reg_lambda": log_range(1e-2, 100.0, "L1 and L2"),
        "gamma": log_range(1e-4, 5.0, "split gain"),
    }

    def main_names(self) -> dict[str, str]:
        import xgboost

        return {name: name for name in inspect.signature(xgboost.XGBModel).parameters} | ALIASES

    def finds_gpu(self) -> bool:
        import xgboost

        if not xgboost.build_info()["USE_CUDA"]:
            remedy = "Run: pip uninstall -y xgboost-cpu; pip install xgboost"
            raise gpu.explain_unusable("this XGBoost was built without CUDA", remedy)
        # With no GPU it only warns, and trains on the CPU.
        rows = xgboost.DMatrix(np.eye(2), [0, 1])
        model = xgboost.train({"device": "cuda", "verbosity": 0}, rows, 1)
        if json.loads(model.save_config())["learner"]["generic_param"]["device"] == "cpu":
            raise gpu.explain_unusable("XGBoost finds no GPU")
        return True

    def resolve_params(self, job: Job) -> dict[str, Any]:
        given = checked_params("XGBoost", self.params, self.main_names(), RESERVED)
        task, rows = job.labels.task, job.context.rows
        rate = given["learning_rate"] = self.choose_rate(job.shape)
        return {
            "objective": OBJECTIVES.get(task.loss) or OBJECTIVES[task.kind],
            **({"num_class": task.outputs} if task.kind == "multiclass" else {}),
            **(RANKING if task.is_ranking else {}),
            "n_estimators": boosting.MAX_ROUNDS,
            "early_stopping_rounds": boosting.choose_patience(rate),
            "max_depth": 4 if boosting.is_shallow(job.shape) else 6,
            "min_child_weight": 0.5 if task.is_ranking else min(5, rows / 1000),
            "colsample_bytree": boosting.choose_column_share(len(job.rows.columns)),
            "subsample": 0.8,
            "reg_lambda": 10.0,
            "max_bin": 64 if len(job.rows.columns) > 200 else 256,
            "random_state": job.context.seed,
            "verbosity": 0,
            "device": job.context.device,
            # Its quantile sketch, and so the model, changes with the thread count.
            "n_jobs": 1,
        } | given

    def fit(self, job: Job) -> tuple["Booster", list[float]]:
        import xgboost

        params, job = self.resolve_params(job), lists.sort_by_list(job)
        max_rounds = params.pop("n_estimators")
        curve = Curve(params.pop("early_stopping_rounds") or max_rounds, job.context)
        # Seeding each round by its number makes a fit independent of those running beside it.
        params["seed_per_iteration"] = True
        bins, key = params["max_bin"], job.rows_key and f"xgboost {job.rows_key}"
        with binned.borrow(key, bins, lambda: [_bin_rows(job.rows, job.labels, bins)]) as sets:
            if job.watched:
                sets[1:] = sets[1:] or [_bin_rows(*job.watched, bins, sets[0])]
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
        return model, curve.losses

    def trim(self, model: "Booster", rounds: int) -> "Booster":
        return model[:rounds]

    def predict(self, model: "Booster", rows: View, task: Task, threads: int) -> np.ndarray:
        model.set_param({"n_jobs": threads})
        return np.reshape(model.inplace_predict(rows.dense()), (len(rows), task.outputs))

    def importance(self, model: "Booster", width: int) -> np.ndarray:
        gains = model.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{index}", 0.0) for index in range(width)])

    def contributions(self, model: "Booster", rows: View, threads: int) -> np.ndarray:
        import xgboost

        model.set_param({"n_jobs": threads})
        return model.predict(xgboost.DMatrix(**_describe_rows(rows)), pred_contribs=True)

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


def _describe_rows(rows: View) -> dict[str, Any]:
    native = set(boosting.find_native_categories(rows))
    types = ["c" if index in native else "q" for index in range(len(rows.columns))]
    return {"data": rows.dense(), "feature_types": types, "enable_categorical": True, "nthread": 1}


def _bin_rows(rows: View, labels: Labels, bins: int, ref: "DMatrix | None" = None) -> "DMatrix":
    import xgboost

    arguments: dict[str, Any] = {"label": labels.y, "weight": labels.weight}
    if labels.task.is_ranking:
        arguments["label"] = lists.scale_gains(labels)[lists.find_grades(labels)]
        arguments |= {"weight": lists.average_weights(labels), "group": lists.count_rows(labels)}
    return xgboost.QuantileDMatrix(**_describe_rows(rows), **arguments, max_bin=bins, ref=ref)
