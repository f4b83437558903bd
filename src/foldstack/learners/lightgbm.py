"""LightGBM through its native API."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.learners import binned, boosting, gpu, lists
from foldstack.learners.contract import Context, Curve, Job, Shape, checked_params
from foldstack.learners.native_messages import without_native_messages
from foldstack.learners.search_space import linear_range, log_range

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset

RESERVED = ("num_threads", "num_class", "categorical_feature", "device_type")
MAX_IDLE_DRAWS = 50
NDCG_PLACES = 100
MAX_SAMPLED_CELLS = 20_000_000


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

    def resolve_params(self, job: Job) -> dict[str, Any]:
        given = checked_params("LightGBM", self.params, self.main_names(), RESERVED)
        rate = {"learning_rate": self.choose_rate(job.shape)} if job.shape.hurry > 1 else {}
        ranking = _build_ranking_params(job.labels) if job.labels.task.is_ranking else {}
        return self._build_defaults(job.shape, job.context) | ranking | given | rate

    def _build_defaults(self, shape: Shape, context: Context) -> dict[str, Any]:
        task, rows, rate = shape.task, shape.rows, self.choose_rate(shape)
        return {
            "objective": task.loss if task.kind == "regression" else task.kind,
            "num_class": task.outputs,
            "learning_rate": rate,
            "num_iterations": boosting.MAX_ROUNDS,
            "early_stopping_round": boosting.choose_patience(rate),
            "num_leaves": 16 if boosting.is_shallow(shape) else 48 if rows < 25_000 else 80,
            "min_data_in_leaf": max(2, min(40 if task.kind == "binary" else 20, rows // 100)),
            "feature_fraction": boosting.choose_column_share(shape.width),
            # A few large steps cannot average out the noise of sampling rows.
            "bagging_fraction": 0.8 if rate < 0.25 else 1.0,
            "bagging_freq": 0 if "goss" in self.params.values() else 1,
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

        params, job = self.resolve_params(job), lists.sort_by_list(job)
        max_rounds = params.pop("num_iterations")
        curve = Curve(params.pop("early_stopping_round") or max_rounds, job.context)
        binning = lightgbm.Dataset(None, params=params).get_params()
        # These two also shape the bins, although the library does not list them.
        binning |= {name: params[name] for name in ("seed", "device_type")}
        key = None if params["feature_pre_filter"] else job.rows_key
        with binned.borrow(key, binning, lambda: [_bin_rows(job, params)]) as sets:
            model = lightgbm.Booster(params, sets[0])
            if job.watched:
                if len(sets) == 1:
                    # Without the parameters, it resets the process-wide thread count to all cores.
                    sets.append(sets[0].create_valid(**_describe_rows(*job.watched), params=params))
                model.add_valid(sets[1], "eval")
            for _ in range(job.rounds or max_rounds):
                job.context.check_clock()
                if not _add_tree(model):
                    break
                if job.watched:
                    _, _, score, higher_is_better = model.eval_valid()[0][:4]
                    if curve.is_done_after(-score if higher_is_better else score):
                        break
            return model.free_dataset(), curve.losses

    def trim(self, model: "Booster", rounds: int) -> "Booster":
        model.best_iteration = rounds
        return model

    def predict(self, model: "Booster", rows: View, task: Task, threads: int) -> np.ndarray:
        predicted = model.predict(rows.dense(), num_threads=threads)
        return np.reshape(predicted, (len(rows), task.outputs))

    def importance(self, model: "Booster", width: int) -> np.ndarray:
        return model.feature_importance("gain")

    def contributions(self, model: "Booster", rows: View, threads: int) -> np.ndarray:
        return np.asarray(model.predict(rows.dense(), pred_contrib=True, num_threads=threads))

    def save(self, model: "Booster") -> Artifacts:
        return {"model.txt": model.model_to_string().encode()}

    def load(self, artifacts: Artifacts) -> "Booster":
        import lightgbm

        return lightgbm.Booster(model_str=artifacts["model.txt"].decode())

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
        return float(shape.rows * shape.width * 40e-9 + rounds * (histograms + splits + 1e-4))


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
    return lightgbm.Dataset(**rows, categorical_feature=native, params=params)


def _add_tree(model: "Booster") -> bool:
    """Try to add a tree. One draw of rows and columns may offer no split where the next does."""
    trees = model.current_iteration()
    for _ in range(MAX_IDLE_DRAWS):
        model.update()
        if model.current_iteration() > trees:
            return True
    return False
