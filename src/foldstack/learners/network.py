"""A fully connected network with dropout, and its training step."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from foldstack.core.labels import Task
from foldstack.learners import losses
from foldstack.learners.contract import Device
from foldstack.learners.optimiser import Optimiser

Layers = list[tuple[np.ndarray, np.ndarray]]

# The inputs' scales learn this many times as fast as the weights.
SCALE_PACE = 12
# A layer's values for this many rows stay in the processor's cache.
ROWS_PER_PASS = 512


def split_layers(flat: np.ndarray, sizes: list[int]) -> Layers:
    """Return each layer's weights and biases, as views of one vector."""
    layers, start = [], 0
    for before, after in pairwise(sizes):
        block = flat[start : (start := start + (before + 1) * after)].reshape(before + 1, after)
        layers.append((block[:-1], block[-1]))
    return layers


def forward(layers: Layers, inputs: np.ndarray) -> np.ndarray:
    chunks = []
    count = len(inputs) // ROWS_PER_PASS + 1
    for values in np.array_split(inputs, count) if count > 1 else [inputs]:
        for weights, bias in layers[:-1]:
            values = values.astype(weights.dtype, copy=False) @ weights
            values += bias
            np.maximum(values, 0, out=values)
        chunks.append(values @ layers[-1][0] + layers[-1][1])
    return np.concatenate(chunks).astype(np.float64)


class Trainer(Optimiser):
    def __init__(
        self, sizes: list[int], params: Mapping[str, Any], task: Task, seed: int, device: Device
    ) -> None:
        count = sum((before + 1) * after for before, after in pairwise(sizes))
        super().__init__(count + sizes[0], params, seed, device)
        self.task = task
        self.layers = split_layers(self.weights, sizes)
        self.gradients = split_layers(self.gradient, sizes)
        # A learned scale for each input lets the network turn down a whole noisy column at once.
        self.scales = self.weights[count:]
        for weights, _ in self.layers[:-1]:
            drawn = self.random.normal(0, 1 / math.sqrt(max(len(weights), 1)), weights.shape)
            weights[:] = self.put(drawn)
        self.mask, self.input_mask = (
            self._make_mask(params[name], params["batch_size"] * max(sizes))
            for name in ("dropout", "input_dropout")
        )

    def average_weights(self) -> np.ndarray:
        """Return the running average, with the inputs' scales folded into the first layer."""
        weights, scales = np.split(super().average_weights(), [-len(self.scales)])
        first = self.layers[0][0]
        weights[: first.size] *= np.repeat(1 + SCALE_PACE * scales, first.shape[1])
        return weights

    def start_from(self, raw_scores: np.ndarray) -> None:
        self.layers[-1][1][:] = self.put(raw_scores)

    def step(self, inputs: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        if self.params["input_dropout"]:
            inputs *= self._draw_window(self.input_mask, inputs)
        scales = (1 + SCALE_PACE * self.scales)[:, None]
        (first, first_bias), *later = self.layers
        activations, gates = [inputs], []
        for weights, bias in [(first * scales, first_bias), *later[:-1]]:
            values = activations[-1] @ weights
            values += bias
            gates.append(self._draw_window(self.mask, values) * (values > 0))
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
