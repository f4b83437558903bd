"""A multilayer perceptron in NumPy, so that every install has one."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.config.sweep import Dimension
from foldstack.core.labels import Task
from foldstack.learners import gpu, losses
from foldstack.learners.contract import Job, Shape, checked_params
from foldstack.learners.loaded_state import derive
from foldstack.learners.network import Layers, Trainer, forward, split_layers
from foldstack.learners.neural import NeuralLearner, Params
from foldstack.learners.optimiser import import_array_library
from foldstack.learners.scaled_view import Scaling, limit_bins
from foldstack.learners.search_space import linear_range, log_range

PARAMS = (
    "hidden", "dropout", "input_dropout", "learning_rate", "weight_decay", "batch_size", "bins",
    "rounds", "patience",
)  # fmt: skip
MAX_STEPS = 8_000


class MLP(NeuralLearner):
    """A network, whose `bins` adds to each number that many ramps between its quantiles."""

    first_round_steps, growth = 6, 1.14
    search_space = {
        "hidden": Dimension(choices=([64], [128, 64], [256, 128], [128, 128, 128]), group="size"),
        "bins": Dimension(choices=(0, 4, 8, 16), group="size"),
        "dropout": linear_range(0.0, 0.5, "dropout"),
        "input_dropout": linear_range(0.0, 0.2, "dropout"),
        "learning_rate": log_range(5e-4, 1e-2, "steps"),
        "weight_decay": log_range(1e-3, 0.5, "steps"),
    }

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = checked_params("The MLP", params or {}, {name: name for name in PARAMS}, ())

    def resolve_params(self, shape: Shape) -> dict[str, Any]:
        params: dict[str, Any] = {
            "hidden": [256, 128] if shape.task.kind == "multiclass" else [128, 64],
            # Dropout shrinks what a network predicts, which harms an amount more than a class.
            "dropout": 0.05 if shape.task.kind == "regression" else 0.25,
            "input_dropout": 0.0 if shape.task.kind == "regression" else 0.05,
            "learning_rate": 0.002 if shape.rows < 20_000 else 0.003,
            "weight_decay": 0.05,
            "batch_size": 64 if shape.rows < 3_000 else 256 if shape.rows < 100_000 else 512,
            "bins": 0,
            "rounds": 40,
            "patience": 4,
        } | self.params
        narrowing = min(shape.hurry, 3) ** 0.5
        params["hidden"] = [max(8, round(size / narrowing)) for size in params["hidden"]]
        params["bins"] = limit_bins(params["bins"], shape.width)
        return params

    def finds_gpu(self) -> bool:
        remedy = 'Run: pip install "cupy-cuda12x[ctk]"'
        try:
            cupy = import_array_library("cuda")
        except ImportError:
            raise gpu.explain_unusable("the MLP needs CuPy", remedy) from None
        if not cupy.is_available():
            raise gpu.explain_unusable("CuPy finds no GPU")
        try:  # CuPy loads its compiler and cuBLAS only when it first needs them.
            values = cupy.asarray(np.eye(2))
            np.tanh(values @ values).get()
        except (ImportError, OSError, RuntimeError) as error:
            raise gpu.explain_unusable(f"CuPy cannot compute: {error}", remedy) from None
        return True

    def start_training(
        self, scaling: Scaling, params: Params, job: Job, start: np.ndarray
    ) -> tuple[Trainer, Artifacts]:
        task = job.labels.task
        sizes = [len(scaling.source_columns), *params["hidden"], task.outputs]
        trainer = Trainer(sizes, params, task, job.context.seed, job.context.device)
        trainer.start_from(start)
        return trainer, {"sizes": sizes}

    def apply(self, model: Artifacts, inputs: np.ndarray, task: Task, is_exact: bool) -> np.ndarray:
        layers = derive(model, _load_layers) if is_exact else _load_layers(model, np.float32)
        return losses.activate(task, forward(layers, inputs))

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        """Return the size of each input's path through the network, were every unit active."""
        layers = split_layers(model["history"][-1].astype(np.float32), model["sizes"])
        through = np.linalg.multi_dot([np.eye(model["sizes"][-1]), *(w.T for w, _ in layers[::-1])])
        sizes = np.square(through).sum(axis=0)
        return np.bincount(Scaling.from_artifacts(model).source_columns, sizes, width)

    def memory(self, shape: Shape) -> int:
        inputs = shape.width * (1.3 + self.resolve_params(shape)["bins"])
        return int(shape.rows * (4 * inputs + 40 * shape.task.outputs) + inputs * 200_000 + 3e7)

    def seconds(self, shape: Shape) -> float:
        params = self.resolve_params(shape)
        sizes = [shape.width * (1.3 + params["bins"]), *params["hidden"], shape.task.outputs]
        weights = sum(a * b for a, b in pairwise(sizes))
        steps = min(150 + 11 * shape.path * (shape.rows / params["batch_size"]) ** 0.5, MAX_STEPS)
        per_step = 1.5e-4 + weights * (params["batch_size"] * 9e-11 + 2e-9)
        return float(steps * per_step + shape.rows * sizes[0] * 2e-8)


def _load_layers(model: Artifacts, dtype: type = np.float64) -> Layers:
    return split_layers(model["history"][-1].astype(dtype), model["sizes"])
