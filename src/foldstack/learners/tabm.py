"""An ensemble of networks that share most of their weights, in NumPy."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.config.sweep import Dimension
from foldstack.core.labels import Task
from foldstack.learners import batch_ensemble
from foldstack.learners.batch_ensemble import Arrays, EnsembleTrainer, Layout
from foldstack.learners.contract import Job, Shape, checked_params
from foldstack.learners.loaded_state import derive
from foldstack.learners.neural import NeuralLearner, Params
from foldstack.learners.optimiser import MAX_ROTATED_SIDE
from foldstack.learners.scaled_view import Scaling, limit_bins
from foldstack.learners.search_space import linear_range, log_range

DEFAULTS = {
    "members": 8, "hidden": [128, 128], "dropout": 0.0, "learning_rate": 0.005,
    "weight_decay": 0.05, "batch_size": 256, "bins": 0, "frequencies": 12, "frequency_scale": 0.5,
    "max_steps": 1_500, "patience": 3,
}  # fmt: skip
MAX_EMBEDDING_SIZE, MAX_EMBEDDINGS = 4, 130


class TabM(NeuralLearner):
    first_round_steps, growth, max_eval_rows = 10, 1.2, 3_000
    search_space = {
        "hidden": Dimension(choices=([128, 128], [128, 128, 128], [256, 256]), group="size"),
        "members": Dimension(choices=(4, 8, 16), group="size"),
        "bins": Dimension(choices=(0, 8), group="embeddings"),
        "frequency_scale": log_range(0.1, 3.0, "embeddings"),
        "dropout": linear_range(0.0, 0.2, "steps"),
        "learning_rate": log_range(2e-3, 8e-3, "steps"),
        "weight_decay": log_range(0.01, 0.3, "steps"),
    }

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = checked_params("TabM", params or {}, {name: name for name in DEFAULTS}, ())

    def resolve_params(self, shape: Shape) -> dict[str, Any]:
        batch = 128 if shape.rows < 3_000 else 256 if shape.rows < 25_000 else 512
        params: dict[str, Any] = DEFAULTS | {"batch_size": batch} | self.params
        params["batch_size"] += -params["batch_size"] % params["members"]
        params["bins"] = limit_bins(params["bins"], shape.width)
        params["max_steps"] /= shape.hurry
        total = 1 + params["max_steps"] * (self.growth - 1) / self.first_round_steps
        params["rounds"] = max(1, round(math.log(total, self.growth)))
        return params

    def start_training(
        self, scaling: Scaling, params: Params, job: Job, start: np.ndarray
    ) -> tuple[EnsembleTrainer, Artifacts]:
        task = job.labels.task
        layout = _lay_out(params, len(scaling.source_columns), len(scaling.numbers), task)
        trainer = EnsembleTrainer(layout, params, task, job.context.seed, start)
        return trainer, {"layout": asdict(layout)}

    def apply(self, model: Artifacts, inputs: np.ndarray, task: Task, is_exact: bool) -> np.ndarray:
        return batch_ensemble.predict(*derive(model, _load_weights), inputs, task)

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        """Return the squared size of the weights that leave each input."""
        layout, sources = Layout(**model["layout"]), Scaling.from_artifacts(model).source_columns
        weights = layout.split(model["history"][-1].astype(np.float32))
        factors = np.square(weights["relevance"] * weights["signs"]).mean(axis=(1, 2))
        sizes = factors * np.square(weights["matrix 0"]).sum(axis=0)
        sources = np.append(sources, np.repeat(sources[: layout.embedded], layout.embedding_size))
        return np.bincount(sources, sizes, width)

    def memory(self, shape: Shape) -> int:
        layout = self._guess_layout(shape)
        return int(
            shape.rows * (4 * layout.inputs + 40 * layout.outputs) + 150 * layout.count + 3e7
        )

    def seconds(self, shape: Shape) -> float:
        params, layout = self.resolve_params(shape), self._guess_layout(shape)
        batch, layers = params["batch_size"], list(pairwise([layout.width, *layout.hidden]))
        sides = sum(a * b * n for a, b in layers for n in (a, b) if n <= MAX_ROTATED_SIDE)
        units = sum(layout.hidden) + layout.embedded * layout.frequencies / 2
        by_row = layout.count * 5e-11 + units * 4e-9
        steps = min(200 + 14 * shape.path * (shape.rows / batch) ** 0.5, params["max_steps"])
        per_step = 2e-4 + batch * by_row + sides * 7e-11 + layout.count * 2e-9
        return float(steps * per_step + (shape.rows + 30_000) * by_row * layout.members / 6)

    def _guess_layout(self, shape: Shape) -> Layout:
        params = self.resolve_params(shape)
        inputs = round(shape.width * (1.3 + params["bins"]))
        return _lay_out(params, inputs, shape.width, shape.task)


def _load_weights(model: Artifacts) -> tuple[Layout, Arrays]:
    layout = Layout(**model["layout"])
    return layout, batch_ensemble.load_weights(layout, model["history"][-1].astype(np.float32))


def _lay_out(params: Params, inputs: int, numbers: int, task: Task) -> Layout:
    """Give each number of a wide table a smaller embedding, or none."""
    size = min(MAX_EMBEDDING_SIZE, MAX_EMBEDDINGS // max(numbers, 1)) * bool(params["frequencies"])
    sizes = params["frequencies"], size, list(params["hidden"]), params["members"]
    return Layout(inputs, numbers * bool(size), *sizes, task.outputs)
