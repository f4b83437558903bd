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

if TYPE_CHECKING:
    import xgboost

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
RISING = r"-(auc|ndcg|map(?!e)|pre)"


class XGBoost(boosting.Booster):
    def main_names(self) -> dict[str, str]:
        import xgboost

        return {name: name for name in inspect.signature(xgboost.XGBModel).parameters} | ALIASES

    def finds_gpu(self) -> bool:
        import xgboost

        if not xgboost.build_info()["USE_CUDA"]:
            remedy = "Run: pip uninstall -y xgboost-cpu; pip install xgboost"
            raise gpu.unusable("this XGBoost was built without CUDA", remedy)
        # With no GPU it only warns, and trains on the CPU.
        rows = xgboost.DMatrix(np.eye(2), [0, 1])
        model = xgboost.train({"device": "cuda", "verbosity": 0}, rows, 1)
        if json.loads(model.save_config())["learner"]["generic_param"]["device"] == "cpu":
            raise gpu.unusable("XGBoost finds no GPU")
        return True

    def settings(self, job: Job) -> dict[str, Any]:
        given = checked_params("XGBoost", self.params, self.main_names(), RESERVED)
        task, rows = job.labels.task, job.context.rows
        rate = given["learning_rate"] = self.rate(job.shape)
        return {
            "objective": OBJECTIVES.get(task.loss) or OBJECTIVES[task.kind],
            **({"num_class": task.outputs} if task.kind == "multiclass" else {}),
            **(RANKING if task.ranks else {}),
            "n_estimators": boosting.MOST_ROUNDS,
            "early_stopping_rounds": boosting.patience(rate),
            "max_depth": 4 if boosting.is_shallow(job.shape) else 6,
            "min_child_weight": 0.5 if task.ranks else min(5, rows / 1000),
            "colsample_bytree": boosting.column_share(len(job.rows.columns)),
            "subsample": 0.8,
            "reg_lambda": 10.0,
            "max_bin": 64 if len(job.rows.columns) > 200 else 256,
            "random_state": job.context.seed,
            "verbosity": 0,
            "device": job.context.device,
            # Its quantile sketch, and so the model, changes with the thread count.
            "n_jobs": 1,
        } | given

    def fit(self, job: Job) -> tuple["xgboost.Booster", list[float]]:
        import xgboost

        params, job = self.settings(job), lists.in_lists(job)
        most_rounds = params.pop("n_estimators")
        curve = Curve(params.pop("early_stopping_rounds") or most_rounds, job.context)
        # Drawing columns for each round from its number keeps a fit apart from any beside it.
        params["seed_per_iteration"] = True
        bins, key = params["max_bin"], job.rows_key and f"xgboost {job.rows_key}"
        with binned.borrowed(key, bins, lambda: [_binned(job.rows, job.labels, bins)]) as sets:
            if job.watched:
                sets[1:] = sets[1:] or [_binned(*job.watched, bins, sets[0])]
            model = xgboost.Booster(params, sets)
            for index in range(job.rounds or most_rounds):
                job.context.check_clock()
                model.update(sets[0], index)
                if job.watched:
                    name, _, score = model.eval(sets[1]).split()[-1].rpartition(":")
                    if curve.is_done_after(float(score) * (-1 if re.search(RISING, name) else 1)):
                        break
        # A saved run predicts on the CPU, so its OOF values come from there too.
        model.set_param({"device": "cpu"})
        return model, curve.losses

    def trim(self, model: "xgboost.Booster", rounds: int) -> "xgboost.Booster":
        return model[:rounds]

    def predict(self, model: "xgboost.Booster", rows: View, task: Task, threads: int) -> np.ndarray:
        model.set_param({"n_jobs": threads})
        return np.reshape(model.inplace_predict(rows.dense()), (len(rows), task.outputs))

    def importance(self, model: "xgboost.Booster", width: int) -> np.ndarray:
        gains = model.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{index}", 0.0) for index in range(width)])

    def save(self, model: "xgboost.Booster") -> Artifacts:
        return {"model.ubj": bytes(model.save_raw("ubj"))}

    def load(self, parts: Artifacts) -> "xgboost.Booster":
        import xgboost

        return xgboost.Booster({"n_jobs": 1}, model_file=bytearray(parts["model.ubj"]))

    def memory(self, shape: Shape) -> int:
        return shape.rows * (9 * shape.width + 40 * shape.task.outputs) + shape.width * 300_000

    def seconds(self, shape: Shape) -> float:
        depth = self.params.get("max_depth", 4 if boosting.is_shallow(shape) else 6)
        histograms = shape.rows * (25e-9 + shape.width * depth * 0.35e-9)
        splits = 2**depth * shape.width * 100 * 8e-9
        rounds = self.expected_rounds(shape) * shape.task.outputs
        return float(shape.rows * shape.width * 60e-9 + rounds * (histograms + splits + 3e-4))


def _binned(
    rows: View, labels: Labels, bins: int, like: "xgboost.DMatrix | None" = None
) -> "xgboost.DMatrix":
    import xgboost

    answers: dict[str, Any] = {"label": labels.y, "weight": labels.weight}
    if labels.task.ranks:
        gains = lists.gains(labels)[lists.grades(labels)]
        answers = {"label": gains, "weight": lists.weights(labels), "group": lists.sizes(labels)}
    native = set(boosting.native_categories(rows))
    return xgboost.QuantileDMatrix(
        rows.dense(),
        **answers,
        feature_types=["c" if index in native else "q" for index in range(len(rows.columns))],
        enable_categorical=True,
        max_bin=bins,
        ref=like,
        nthread=1,
    )
