"""A fully connected network and its training step.

It trains with AdamW and dropout, and predicts with a running average of its weights, which does
the work of a decaying learning rate without having to know when training will stop.
"""

import math
from collections.abc import Mapping
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from foldstack.core.labels import Task
from foldstack.core.matrix import ROWS_PER_COPY
from foldstack.learners import losses
from foldstack.learners.contract import Device

Layers = list[tuple[np.ndarray, np.ndarray]]

WARM_UP_STEPS = 20
# The inputs' scales learn this many times as fast as the weights.
SCALE_PACE = 12
# The average forgets at a pace that keeps about the last sixth of the steps so far.
AVERAGE_SPAN = 6


def import_array_library(device: Device) -> Any:
    return import_module("cupy") if device == "cuda" else np


def split_layers(flat: np.ndarray, sizes: list[int]) -> Layers:
    """Return each layer's weights and biases, as views of one vector."""
    layers, start = [], 0
    for before, after in pairwise(sizes):
        block = flat[start : (start := start + (before + 1) * after)].reshape(before + 1, after)
        layers.append((block[:-1], block[-1]))
    return layers


def forward(layers: Layers, inputs: np.ndarray) -> np.ndarray:
    chunks = []
    for values in np.array_split(inputs, len(inputs) // ROWS_PER_COPY + 1):
        for weights, bias in layers[:-1]:
            values = np.maximum(values @ weights + bias, 0)
        chunks.append(values @ layers[-1][0] + layers[-1][1])
    return np.concatenate(chunks).astype(np.float64)


class Trainer:
    """A network in training, whose weights lie in one vector so that an AdamW step is quick.

    NumPy's functions hand CuPy's arrays over to CuPy, so on a GPU the same step runs on what was
    `put` there.
    """

    def __init__(
        self, sizes: list[int], params: Mapping[str, Any], task: Task, seed: int, device: Device
    ) -> None:
        self.device, self.put = device, import_array_library(device).asarray
        self.params, self.task, self.steps = params, task, 0
        self.random = np.random.default_rng(seed)
        count = sum((before + 1) * after for before, after in pairwise(sizes))
        vectors = self.put(np.zeros((5, count + sizes[0]), dtype=np.float32))
        self.weights, self.gradient, self.momentum, self.power, self.average = vectors
        self.layers = split_layers(self.weights, sizes)
        self.gradients = split_layers(self.gradient, sizes)
        # A learned scale for each input lets the network turn down a whole noisy column at once.
        self.scales = self.weights[count:]
        for weights, _ in self.layers[:-1]:
            drawn = self.random.normal(0, 1 / math.sqrt(max(len(weights), 1)), weights.shape)
            weights[:] = self.put(drawn)
        # Drawing a new mask for each step would take as long as the step; a random window of one
        # long mask does as well.
        length = 4 * params["batch_size"] * max(sizes)
        self.mask, self.input_mask = (
            self.put((self.random.random(length, np.float32) >= share) / np.float32(1 - share))
            for share in (params["dropout"], params["input_dropout"])
        )

    def _draw_window(self, mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        start = self.random.integers(len(mask) - math.prod(shape))
        return mask[start : start + math.prod(shape)].reshape(shape)

    def average_weights(self) -> np.ndarray:
        """Return the running average, with the inputs' scales folded into the first layer."""
        average = self.average.get() if self.device == "cuda" else self.average
        weights, scales = np.split(average.copy(), [-len(self.scales)])
        first = self.layers[0][0]
        weights[: first.size] *= np.repeat(1 + SCALE_PACE * scales, first.shape[1])
        return weights

    def start_from(self, raw_scores: np.ndarray) -> None:
        self.layers[-1][1][:] = self.put(raw_scores)

    def step(self, inputs: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        if self.params["input_dropout"]:
            inputs *= self._draw_window(self.input_mask, inputs.shape)
        scales = (1 + SCALE_PACE * self.scales)[:, None]
        (first, first_bias), *later = self.layers
        activations, gates = [inputs], []
        for weights, bias in [(first * scales, first_bias), *later[:-1]]:
            values = activations[-1] @ weights
            values += bias
            gates.append(self._draw_window(self.mask, values.shape) * (values > 0))
            values *= gates[-1]
            activations.append(values)
        raw = activations[-1] @ self.layers[-1][0] + self.layers[-1][1]
        predicted = losses.activate(self.task, raw)
        error = losses.compute_gradients(self.task, targets, predicted) * weight
        for index in reversed(range(len(self.layers))):
            np.matmul(activations[index].T, error, out=self.gradients[index][0])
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
