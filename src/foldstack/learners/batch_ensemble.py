"""Networks that share their weight matrices, and their training step.

Each member has its own signs and scales for the inputs, scales and biases for each layer, and last
layer (TabM; Gorishniy et al., 2025). Each number is also embedded by cosines of learned frequencies
(RealMLP; Holzmüller et al., 2024). Arrays are units by rows, and a batch's rows are dealt out to
the members in equal runs, so a step costs what it would for one network.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from foldstack.core.labels import Task
from foldstack.learners import losses
from foldstack.learners.optimiser import Eigenbasis, Optimiser

Arrays = dict[str, np.ndarray]
# These kinds of weight learn this many times as fast as the matrices.
PACES = {"relevance": 12, "signs": 6, "scale": 4, "frequencies": 3, "phases": 3}
DECAYING = ("matrix", "head", "embedding", "relevance")
# With this slope, x * sigmoid(slope * x) is very nearly GELU.
GELU_SLOPE = 1.7
COLUMNS_PER_PREDICTION = 256


@dataclass(frozen=True)
class Layout:
    """A network's sizes. The first `embedded` of its `inputs` each get `embedding_size` more."""

    inputs: int
    embedded: int
    frequencies: int
    embedding_size: int
    hidden: list[int]
    members: int
    outputs: int

    @property
    def width(self) -> int:
        return self.inputs + self.embedded * self.embedding_size

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {
            "frequencies": (self.embedded, self.frequencies, 1),
            "phases": (self.embedded, self.frequencies, 1),
            "embedding": (self.embedded, self.embedding_size, self.frequencies),
            "relevance": (self.width, 1, 1),
            "signs": (self.width, self.members, 1),
            "head": (self.members, self.outputs, self.hidden[-1]),
            "intercept": (self.members, self.outputs, 1),
        }
        for layer, (before, after) in enumerate(pairwise([self.width, *self.hidden])):
            shapes[f"matrix {layer}"] = after, before
            shapes[f"scale {layer}"] = shapes[f"bias {layer}"] = after, self.members, 1
        return shapes

    @cached_property
    def places(self) -> dict[str, slice]:
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        return {name: slice(*pair) for name, pair in zip(self.shapes, pairwise(ends), strict=True)}

    @property
    def count(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def split(self, flat: np.ndarray) -> Arrays:
        return {name: flat[self.places[name]].reshape(shape) for name, shape in self.shapes.items()}


@dataclass
class Pass:
    """What a forward pass leaves for the backward one. Each list has an entry for each layer."""

    angles: np.ndarray
    waves: np.ndarray
    embedded: np.ndarray
    activations: list[np.ndarray]
    products: list[np.ndarray] = field(default_factory=list)
    slopes: list[np.ndarray] = field(default_factory=list)


def _multiply(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(matrix @ values, dtype=values.dtype)


def _embed(layout: Layout, weights: Arrays, inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    angles = inputs[: layout.embedded, None] * weights["frequencies"] + weights["phases"]
    waves = np.cos(angles)
    embeddings = _multiply(weights["embedding"], waves).reshape(-1, inputs.shape[1])
    return angles, waves, np.concatenate([inputs, embeddings])


def _activate(weights: Arrays, layer: int, product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a layer's gate and its output, from its matrix product."""
    output = product * weights[f"scale {layer}"]
    output += weights[f"bias {layer}"]
    gate = np.tanh(output * (GELU_SLOPE / 2))
    gate += 1
    gate *= 0.5
    output *= gate
    return gate, output


def _apply_heads(weights: Arrays, values: np.ndarray, task: Task) -> np.ndarray:
    """Return the predictions, as each member's rows in turn by outputs."""
    raw = _multiply(weights["head"], values.transpose(1, 0, 2)) + weights["intercept"]
    return losses.activate(task, raw.transpose(0, 2, 1).reshape(-1, task.outputs))


def _flatten(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def load_weights(layout: Layout, flat: np.ndarray) -> Arrays:
    """Prepare for `predict`, in which each row's values lie together in memory.

    In single precision, BLAS would make a row's sums depend on its batch.
    """
    weights = layout.split(flat)
    weights["factors"] = weights["relevance"] * weights["signs"]
    by_member = [name for name in weights if name.startswith(("scale", "bias", "factors"))]
    weights |= {name: np.asfortranarray(weights[name]) for name in by_member}
    return weights | {name: weights[name].astype(np.float64) for name in ("embedding", "head")}


def predict(layout: Layout, weights: Arrays, inputs: np.ndarray, task: Task) -> np.ndarray:
    """Return the members' mean."""
    from foldstack.learners.member_products import multiply_members  # numba is slow to import.

    size, factors = max(32, COLUMNS_PER_PREDICTION // layout.members), weights["factors"]
    predicted = np.empty((len(inputs), task.outputs))
    for start in range(0, len(inputs), size):
        batch = np.ascontiguousarray(inputs[start : start + size].T)
        embedded = np.asfortranarray(_embed(layout, weights, batch)[-1])
        values = np.multiply(embedded[:, None], factors, order="F")
        for layer in range(len(layout.hidden)):
            product = multiply_members(np.ascontiguousarray(values.T), weights[f"matrix {layer}"])
            values = _activate(weights, layer, product.T)[1]
        by_member = _apply_heads(weights, values, task).reshape(layout.members, -1, task.outputs)
        predicted[start : start + size] = by_member.mean(axis=0, dtype=np.float64)
    return predicted / predicted.sum(axis=1, keepdims=True) if task.outputs > 1 else predicted


class EnsembleTrainer(Optimiser):
    def __init__(
        self, layout: Layout, params: Mapping[str, Any], task: Task, seed: int, start: np.ndarray
    ) -> None:
        super().__init__(layout.count, params, seed, "cpu")
        self.layout, self.task = layout, task
        self.arrays, self.gradients = layout.split(self.weights), layout.split(self.gradient)
        self.paces, self.decays = np.ones((2, layout.count), np.float32)
        for name, place in layout.places.items():
            kind = name.split()[0]
            self.arrays[name][:] = self._draw_start(kind, layout.shapes[name])
            self.paces[place], self.decays[place] = PACES.get(kind, 1), kind in DECAYING
            if kind == "matrix":
                self.bases.append(Eigenbasis(place, layout.shapes[name]))
        self.arrays["intercept"][:] = start[:, None]
        self.mask = self._make_mask(params["dropout"], params["batch_size"] * max(layout.hidden))

    def _draw_start(self, kind: str, shape: tuple[int, ...]) -> np.ndarray | float:
        if kind in ("matrix", "embedding"):
            return self.random.normal(0, 1 / math.sqrt(max(shape[-1], 1)), shape)
        if kind == "frequencies":
            return self.random.normal(0, 2 * np.pi * self.params["frequency_scale"], shape)
        if kind == "phases":
            return self.random.uniform(-np.pi, np.pi, shape)
        if kind == "signs":
            return self.random.choice([-1, 1], shape)
        return float(kind in ("relevance", "scale"))

    def step(self, inputs: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        inputs = np.ascontiguousarray(inputs.T)
        forward = self._pass_forward(inputs)
        predicted = _apply_heads(self.arrays, forward.activations[-1], self.task)
        error = losses.compute_gradients(self.task, targets, predicted) * weight
        error = error.reshape(self.layout.members, -1, self.task.outputs).transpose(0, 2, 1)
        self._pass_inputs_back(self._pass_layers_back(error, forward), forward, inputs)
        self._update()

    def _pass_forward(self, inputs: np.ndarray) -> Pass:
        layout, weights = self.layout, self.arrays
        angles, waves, embedded = _embed(layout, weights, inputs)
        embedded = embedded.reshape(layout.width, layout.members, inputs.shape[1] // layout.members)
        factors = weights["relevance"] * weights["signs"]
        forward = Pass(angles, waves, embedded, [embedded * factors])
        for layer in range(len(layout.hidden)):
            matrix, values = weights[f"matrix {layer}"], forward.activations[-1]
            product = (matrix @ _flatten(values)).reshape(len(matrix), *values.shape[1:])
            slope, output = _activate(weights, layer, product)
            slope += GELU_SLOPE * output * (1 - slope)
            if self.params["dropout"]:
                kept = self._draw_window(self.mask, output)
                output *= kept
                slope *= kept
            forward.activations.append(output)
            forward.products.append(product)
            forward.slopes.append(slope)
        return forward

    def _pass_layers_back(self, error: np.ndarray, forward: Pass) -> np.ndarray:
        weights, gradients = self.arrays, self.gradients
        gradients["intercept"][:] = error.sum(axis=2, keepdims=True)
        gradients["head"][:] = error @ forward.activations[-1].transpose(1, 2, 0)
        error = np.einsum("mou,mor->umr", weights["head"], error, order="C")
        for layer in reversed(range(len(self.layout.hidden))):
            error *= forward.slopes[layer]
            gradients[f"bias {layer}"][..., 0] = np.einsum("umr->um", error)
            gradients[f"scale {layer}"][:] = _sum_products(error, forward.products[layer])
            error *= weights[f"scale {layer}"]
            before = forward.activations[layer]
            np.matmul(_flatten(error), _flatten(before).T, out=gradients[f"matrix {layer}"])
            error = (weights[f"matrix {layer}"].T @ _flatten(error)).reshape(before.shape)
        return error

    def _pass_inputs_back(self, error: np.ndarray, forward: Pass, inputs: np.ndarray) -> None:
        layout, weights, gradients = self.layout, self.arrays, self.gradients
        by_factor = _sum_products(error, forward.embedded)
        gradients["signs"][:] = by_factor * weights["relevance"]
        gradients["relevance"][:] = (by_factor * weights["signs"]).sum(axis=1, keepdims=True)
        error = error[layout.inputs :] * (weights["relevance"] * weights["signs"])[layout.inputs :]
        error = error.reshape(layout.embedded, layout.embedding_size, inputs.shape[1])
        gradients["embedding"][:] = error @ forward.waves.transpose(0, 2, 1)
        error = -weights["embedding"].transpose(0, 2, 1) @ error
        error *= np.sin(forward.angles)
        gradients["phases"][..., 0] = np.einsum("nfr->nf", error)
        gradients["frequencies"][:] = error @ inputs[: layout.embedded, :, None]


def _sum_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("umr,umr->um", first, second)[..., None])
