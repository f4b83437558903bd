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

if TYPE_CHECKING:
    import lightgbm

RESERVED = ("num_threads", "num_class", "categorical_feature", "device_type")
MOST_IDLE_DRAWS = 50
PLACES_WATCHED = 100
MOST_CELLS_SAMPLED = 20_000_000


class LightGBM(boosting.Booster):
    @property
    def drag(self) -> float:
        """Random splits and Huber's clipped gradients each make a round achieve less."""
        is_huber = self.params.get("objective") == "huber"
        return (1.6 if self.params.get("extra_trees") else 1) * (3 if is_huber else 1)

    def main_names(self) -> dict[str, str]:
        from lightgbm.basic import _ConfigAliases

        # The library ignores a misspelt name silently, and has no public list of the right ones.
        aliases = _ConfigAliases._get_all_param_aliases()
        return {alias: name for name, spellings in aliases.items() for alias in spellings}

    def finds_gpu(self) -> bool:
        """The usual wheel is built without CUDA, and stays on the CPU."""
        import lightgbm

        params = {"device_type": "cuda", "verbosity": -1, "num_threads": 1, "min_data_in_leaf": 1}
        values = np.arange(50.0)
        try:
            with without_native_messages():
                lightgbm.train(params, lightgbm.Dataset(values[:, None], values, params=params), 1)
        except lightgbm.basic.LightGBMError as error:
            if "not enabled in this build" in str(error):
                return False
            raise gpu.unusable(f"LightGBM cannot use a GPU: {error}") from None
        return True

    def settings(self, job: Job) -> dict[str, Any]:
        given = checked_params("LightGBM", self.params, self.main_names(), RESERVED)
        rate = {"learning_rate": self.rate(job.shape)} if job.shape.hurry > 1 else {}
        ranking = _ranking(job.labels) if job.labels.task.ranks else {}
        return self._defaults(job.shape, job.context) | ranking | given | rate

    def _defaults(self, shape: Shape, context: Context) -> dict[str, Any]:
        task, rows, rate = shape.task, shape.rows, self.rate(shape)
        return {
            "objective": task.loss if task.kind == "regression" else task.kind,
            "num_class": task.outputs,
            "learning_rate": rate,
            "num_iterations": boosting.MOST_ROUNDS,
            "early_stopping_round": boosting.patience(rate),
            "num_leaves": 16 if boosting.is_shallow(shape) else 48 if rows < 25_000 else 80,
            "min_data_in_leaf": max(2, min(40 if task.kind == "binary" else 20, rows // 100)),
            "feature_fraction": boosting.column_share(shape.width),
            # A few large steps cannot average out the noise of sampling rows.
            "bagging_fraction": 0.8 if rate < 0.25 else 1.0,
            "bagging_freq": 0 if "goss" in self.params.values() else 1,
            # Large steps overshoot in leaves that are nearly pure.
            "lambda_l2": round(max(5.0, 40 * rate), 1),
            "max_bin": 63 if shape.width > 200 else 127 if boosting.is_shallow(shape) else 255,
            "bin_construct_sample_cnt": _rows_sampled(shape),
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

    def fit(self, job: Job) -> tuple["lightgbm.Booster", list[float]]:
        import lightgbm

        params, job = self.settings(job), lists.in_lists(job)
        most_rounds = params.pop("num_iterations")
        curve = Curve(params.pop("early_stopping_round") or most_rounds, job.context)
        binning = lightgbm.Dataset(None, params=params).get_params()
        # These two also shape the bins, although the library does not list them.
        binning |= {name: params[name] for name in ("seed", "device_type")}
        key = None if params["feature_pre_filter"] else job.rows_key
        with binned.borrowed(key, binning, lambda: [_training_set(job, params)]) as sets:
            model = lightgbm.Booster(params, sets[0])
            if job.watched:
                rows, labels = job.watched
                # Without the parameters, it resets the process-wide thread count to all cores.
                sets[1:] = sets[1:] or [
                    sets[0].create_valid(rows.dense(), **_answers(labels), params=params)
                ]
                model.add_valid(sets[1], "watched")
            for _ in range(job.rounds or most_rounds):
                job.context.check_clock()
                if not _grew(model):
                    break
                if job.watched:
                    _, _, score, higher_is_better = model.eval_valid()[0][:4]
                    if curve.is_done_after(-score if higher_is_better else score):
                        break
            return model.free_dataset(), curve.losses

    def trim(self, model: "lightgbm.Booster", rounds: int) -> "lightgbm.Booster":
        model.best_iteration = rounds
        return model

    def predict(
        self, model: "lightgbm.Booster", rows: View, task: Task, threads: int
    ) -> np.ndarray:
        predicted = model.predict(rows.dense(), num_threads=threads)
        return np.reshape(predicted, (len(rows), task.outputs))

    def importance(self, model: "lightgbm.Booster", width: int) -> np.ndarray:
        return model.feature_importance("gain")

    def save(self, model: "lightgbm.Booster") -> Artifacts:
        return {"model.txt": model.model_to_string().encode()}

    def load(self, parts: Artifacts) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=parts["model.txt"].decode())

    def memory(self, shape: Shape) -> int:
        by_row = 6 * shape.width + 40 * shape.task.outputs
        return shape.rows * by_row + shape.width * (8 * _rows_sampled(shape) + 50_000)

    def seconds(self, shape: Shape) -> float:
        params = self._defaults(shape, Context(shape.rows)) | dict(self.params)
        columns = shape.width * params["feature_fraction"]
        leaves = max(
            2, min(params["num_leaves"], shape.rows / (3 * params["min_data_in_leaf"] + 1))
        )
        histograms = shape.rows * (20e-9 + math.log2(leaves) * (8e-9 + columns * 0.35e-9))
        splits = leaves * columns * min(params["max_bin"], 40 + shape.rows / 100) * 7e-9
        rounds = self.expected_rounds(shape) * shape.task.outputs
        return float(shape.rows * shape.width * 40e-9 + rounds * (histograms + splits + 1e-4))


def _rows_sampled(shape: Shape) -> int:
    """For the bins. A rare value needs a few sampled rows to get a bin of its own."""
    return max(5_000, min(50_000, shape.rows // 5, MOST_CELLS_SAMPLED // max(shape.width, 1)))


def _ranking(labels: Labels) -> dict[str, Any]:
    return {
        "objective": "lambdarank",
        "label_gain": lists.gains(labels).tolist(),
        "metric": "ndcg",
        "eval_at": [PLACES_WATCHED],
        "min_sum_hessian_in_leaf": 1e-5,
    }


def _answers(labels: Labels) -> dict[str, Any]:
    if not labels.task.ranks:
        return {"label": labels.y, "weight": labels.weight}
    return {"label": lists.grades(labels), "weight": labels.weight, "group": lists.sizes(labels)}


def _training_set(job: Job, params: dict[str, Any]) -> "lightgbm.Dataset":
    import lightgbm

    return lightgbm.Dataset(
        job.rows.dense(),
        **_answers(job.labels),
        categorical_feature=boosting.native_categories(job.rows),
        params=params,
    )


def _grew(model: "lightgbm.Booster") -> bool:
    """A draw of rows and columns may offer no split, and add no tree, although the next would."""
    trees = model.current_iteration()
    for _ in range(MOST_IDLE_DRAWS):
        model.update()
        if model.current_iteration() > trees:
            return True
    return False
