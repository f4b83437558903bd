"""A multilayer perceptron in NumPy, so that every install has one.

It trains with AdamW and dropout, and predicts with a running average of its weights, which does
the work of a decaying learning rate without having to know when training will stop.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from foldstack.labels import Task
from foldstack.learners import losses
from foldstack.learners.contract import Curve, Job, Shape, checked_params
from foldstack.learners.scaled_view import Scaling
from foldstack.matrix import ROWS_PER_COPY, View
from foldstack.store import Parts

Layers = list[tuple[np.ndarray, np.ndarray]]

PARAMS = (
    "hidden", "dropout", "input_dropout", "learning_rate", "weight_decay", "batch_size", "bins",
    "rounds", "patience",
)  # fmt: skip
# Each round is this much longer than the last, since noisy data is learned in a few dozen steps
# and clean data in thousands.
FIRST_ROUND_STEPS, GROWTH = 6, 1.14
MOST_STEPS = 8_000
WARM_UP_STEPS = 20
# The inputs' scales learn this many times as fast as the weights.
SCALE_PACE = 12
# The average forgets at a pace that keeps about the last sixth of the steps so far.
AVERAGE_SPAN = 6
MOST_BINNED_INPUTS = 400


class MLP:
    """`bins` gives each number that many ramps between its quantiles, beside its scaled value."""

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = checked_params("The MLP", params or {}, {name: name for name in PARAMS}, ())

    def settings(self, shape: Shape) -> dict[str, Any]:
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
        params["hidden"] = [
            max(8, round(size / min(shape.hurry, 3) ** 0.5)) for size in params["hidden"]
        ]
        params["bins"] = min(params["bins"], MOST_BINNED_INPUTS // shape.width)
        return params

    def fit(self, job: Job) -> tuple[Parts, list[float]]:
        params, task = self.settings(job.shape), job.labels.task
        scaling = Scaling.fit(job.rows, params["bins"])
        inputs = scaling.apply(job.rows)
        centre, spread = losses.target_scale(job.labels)
        targets = ((job.labels.columns() - centre) / spread).astype(np.float32)
        sizes = [inputs.shape[1], *params["hidden"], task.outputs]
        trainer = _Trainer(sizes, params, task, job.context.seed)
        trainer.start_from(losses.raw_scores(task, targets.mean(axis=0)))
        weight = np.ones(len(inputs)) if job.labels.weight is None else job.labels.weight
        weight = weight.astype(np.float32)[:, None]
        if job.watched:
            watched = scaling.apply(job.watched[0])
            answers = job.watched[1]
            if task.kind == "regression":
                answers = replace(answers, y=(answers.y - centre) / spread)

        batch, curve = params["batch_size"], Curve(params["patience"], job.context)
        history: list[np.ndarray] = []
        order = np.empty(0, dtype=np.int64)
        for number in range(job.rounds or params["rounds"]):
            job.context.check_clock()
            steps = round(FIRST_ROUND_STEPS * GROWTH**number)
            while len(order) < steps * batch:
                order = np.append(order, trainer.random.permutation(len(inputs)))
            for rows in order[: steps * batch].reshape(steps, batch):
                trainer.step(inputs[rows], targets[rows], weight[rows])
            order = order[steps * batch :]
            # Half precision costs no accuracy, and a scout keeps every round's weights.
            history = [*history[: len(curve.losses)], trainer.averaged().astype(np.float16)]
            if job.watched:
                raw = _forward(_layers(history[-1].astype(np.float32), sizes), watched)
                if curve.is_done_after(losses.mean_loss(answers, losses.activated(task, raw))):
                    break
        model = {"sizes": sizes, "history": np.array(history), "target": [centre, spread]}
        return {**scaling.parts(), **model}, curve.losses

    def trim(self, model: Parts, rounds: int) -> Parts:
        return {**model, "history": model["history"][rounds - 1 : rounds]}

    def stretched(self, rounds: int, factor: float) -> int:
        return rounds

    def predict(self, model: Parts, rows: View, task: Task, threads: int) -> np.ndarray:
        # In float64, so that a row's value does not depend on its batch.
        layers = _layers(model["history"][-1].astype(np.float64), model["sizes"])
        raw = _forward(layers, Scaling.from_parts(model).apply(rows))
        return losses.activated(task, raw * model["target"][1] + model["target"][0])

    def importance(self, model: Parts, width: int) -> np.ndarray:
        """The size of each input's path through the network, were every unit active."""
        layers = _layers(model["history"][-1].astype(np.float32), model["sizes"])
        through = np.linalg.multi_dot([np.eye(model["sizes"][-1]), *(w.T for w, _ in layers[::-1])])
        sizes = np.square(through).sum(axis=0)
        return np.bincount(Scaling.from_parts(model).source_columns, sizes, width)

    def save(self, model: Parts) -> Parts:
        return model

    def load(self, parts: Parts) -> Parts:
        return parts

    def memory(self, shape: Shape) -> int:
        inputs = shape.width * (1.3 + self.settings(shape)["bins"])
        return int(shape.rows * (4 * inputs + 40 * shape.task.outputs) + inputs * 200_000 + 3e7)

    def seconds(self, shape: Shape) -> float:
        params = self.settings(shape)
        sizes = [shape.width * (1.3 + params["bins"]), *params["hidden"], shape.task.outputs]
        weights = sum(a * b for a, b in pairwise(sizes))
        steps = min(150 + 11 * shape.path * (shape.rows / params["batch_size"]) ** 0.5, MOST_STEPS)
        per_step = 1.5e-4 + weights * (params["batch_size"] * 9e-11 + 2e-9)
        return float(steps * per_step + shape.rows * sizes[0] * 2e-8)


def _layers(flat: np.ndarray, sizes: list[int]) -> Layers:
    """Each layer's weights and biases, as views of one vector."""
    layers, start = [], 0
    for before, after in pairwise(sizes):
        block = flat[start : (start := start + (before + 1) * after)].reshape(before + 1, after)
        layers.append((block[:-1], block[-1]))
    return layers


def _forward(layers: Layers, inputs: np.ndarray) -> np.ndarray:
    chunks = []
    for values in np.array_split(inputs, len(inputs) // ROWS_PER_COPY + 1):
        for weights, bias in layers[:-1]:
            values = np.maximum(values @ weights + bias, 0)
        chunks.append(values @ layers[-1][0] + layers[-1][1])
    return np.concatenate(chunks).astype(np.float64)


class _Trainer:
    """All weights lie in one vector, so that an AdamW step is a handful of array operations."""

    def __init__(self, sizes: list[int], params: Mapping[str, Any], task: Task, seed: int) -> None:
        self.params, self.task, self.steps = params, task, 0
        self.random = np.random.default_rng(seed)
        count = sum((before + 1) * after for before, after in pairwise(sizes))
        vectors = np.zeros((5, count + sizes[0]), dtype=np.float32)
        self.weights, self.gradient, self.momentum, self.power, self.average = vectors
        self.layers, self.gradients = _layers(self.weights, sizes), _layers(self.gradient, sizes)
        # A learned scale for each input lets the network turn down a whole noisy column at once.
        self.scales = self.weights[count:]
        for weights, _ in self.layers[:-1]:
            weights[:] = self.random.normal(0, 1 / math.sqrt(max(len(weights), 1)), weights.shape)
        # Drawing a new mask for each step would take as long as the step; a random window of one
        # long mask does as well.
        length = 4 * params["batch_size"] * max(sizes)
        self.mask, self.input_mask = (
            ((self.random.random(length, np.float32) >= share) / np.float32(1 - share))
            for share in (params["dropout"], params["input_dropout"])
        )

    def _window(self, mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        start = self.random.integers(len(mask) - math.prod(shape))
        return mask[start : start + math.prod(shape)].reshape(shape)

    def averaged(self) -> np.ndarray:
        """The running average, with the inputs' scales folded into the first layer."""
        weights, scales = np.split(self.average, [-len(self.scales)])
        weights = weights.copy()
        weights[: self.layers[0][0].size] *= np.repeat(
            1 + SCALE_PACE * scales, self.layers[0][0].shape[1]
        )
        return weights

    def start_from(self, raw_scores: np.ndarray) -> None:
        self.layers[-1][1][:] = raw_scores

    def step(self, inputs: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        if self.params["input_dropout"]:
            inputs *= self._window(self.input_mask, inputs.shape)
        scales = (1 + SCALE_PACE * self.scales)[:, None]
        (first, first_bias), *later = self.layers
        seen, gates = [inputs], []
        for weights, bias in [(first * scales, first_bias), *later[:-1]]:
            values = seen[-1] @ weights
            values += bias
            gates.append(self._window(self.mask, values.shape) * (values > 0))
            values *= gates[-1]
            seen.append(values)
        predicted = losses.activated(self.task, seen[-1] @ self.layers[-1][0] + self.layers[-1][1])
        error = losses.row_gradients(self.task, targets, predicted) * weight
        for index in reversed(range(len(self.layers))):
            np.matmul(seen[index].T, error, out=self.gradients[index][0])
            error.sum(axis=0, out=self.gradients[index][1])
            if index:
                error = np.dot(error, self.layers[index][0].T)
                error *= gates[index - 1]
        by_first = self.gradients[0][0]
        self.gradient[-len(scales) :] = np.einsum("ij,ij->i", by_first, first)
        by_first *= scales
        self._update()

    def _update(self) -> None:
        self.steps += 1
        rate = self.params["learning_rate"] * min(1, self.steps / WARM_UP_STEPS)
        # The tiny term keeps the moments of dead units out of the denormal range, which is slow.
        self.gradient += 1e-12
        self.momentum += 0.1 * (self.gradient - self.momentum)
        self.power += max(0.02, 1 / self.steps) * (np.square(self.gradient) - self.power)
        self.weights *= 1 - rate * self.params["weight_decay"]
        self.weights -= rate * self.momentum / (np.sqrt(self.power) + 1e-5)
        self.average += min(1, AVERAGE_SPAN / self.steps) * (self.weights - self.average)
