"""AdamW for the networks, on weights that lie in one vector so that a step is quick.

A network predicts with a running average of its weights, which does the work of a decaying learning
rate without having to know when training will stop.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from foldstack.learners.contract import Device

WARM_UP_STEPS = 20
# The average forgets at a pace that keeps about the last sixth of the steps so far.
AVERAGE_SPAN = 6
# A longer side of a matrix costs more to rotate than the rotation saves.
MAX_ROTATED_SIDE = 400
SETTLING_STEPS, STEPS_PER_EARLY_BASIS, STEPS_PER_BASIS = 100, 12, 60


def import_array_library(device: Device) -> Any:
    return import_module("cupy") if device == "cuda" else np


class Eigenbasis:
    """The principal axes of one weight matrix's gradients, along its rows and its columns.

    Adam learns faster along them than along the weights' own axes (SOAP; Vyas et al., 2024).
    """

    def __init__(self, place: slice, shape: tuple[int, ...]) -> None:
        self.place, self.shape = place, shape
        sides = [side for side in (0, 1) if shape[side] <= MAX_ROTATED_SIDE]
        self.moments = {side: np.zeros((shape[side],) * 2, np.float32) for side in sides}
        self.axes: dict[int, np.ndarray] = {}

    def observe(self, gradient: np.ndarray, step: int) -> None:
        matrix = gradient[self.place].reshape(self.shape)
        interval = STEPS_PER_EARLY_BASIS if step < SETTLING_STEPS else STEPS_PER_BASIS
        for side, moment in self.moments.items() if step % 3 == 1 else ():
            moment *= 0.93
            moment += matrix.T @ matrix if side else matrix @ matrix.T
            # The first step's gradient reaches only the last layer.
            if step == 4 or step % interval == 1:
                self.axes[side] = np.linalg.eigh(moment)[1]

    def rotate(self, vector: np.ndarray, back: bool = False) -> None:
        matrix = vector[self.place].reshape(self.shape)
        for side, axes in self.axes.items():
            turn = axes.T if back else axes
            matrix[:] = matrix @ turn if side else turn.T @ matrix


class Optimiser:
    """The state of a network in training. A subclass fills `gradient` and calls `_update`.

    `paces` and `decays` multiply the learning rate and the weight decay, of all weights or of each.
    NumPy's functions hand CuPy's arrays over to CuPy, so on a GPU the same step runs on what was
    `put` there.
    """

    paces: Any = 1
    decays: Any = 1

    def __init__(self, count: int, params: Mapping[str, Any], seed: int, device: Device) -> None:
        self.device, self.put = device, import_array_library(device).asarray
        self.params, self.steps, self.random = params, 0, np.random.default_rng(seed)
        vectors = self.put(np.zeros((5, count), dtype=np.float32))
        self.weights, self.gradient, self.momentum, self.power, self.average = vectors
        self.bases: list[Eigenbasis] = []

    def step(self, inputs: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> None:
        raise NotImplementedError

    def average_weights(self) -> np.ndarray:
        return np.array(self.average.get() if self.device == "cuda" else self.average)

    def _make_mask(self, share: float, size: int) -> np.ndarray:
        """Make a long dropout mask. Drawing one for each step would take as long as the step."""
        is_kept = self.random.random(4 * size, np.float32) >= share
        return self.put(is_kept / np.float32(1 - share))

    def _draw_window(self, mask: np.ndarray, like: np.ndarray) -> np.ndarray:
        start = self.random.integers(len(mask) - like.size)
        return mask[start : start + like.size].reshape(like.shape)

    def _update(self) -> None:
        self.steps += 1
        rate = self.params["learning_rate"] * min(1, self.steps / WARM_UP_STEPS)
        # The tiny term keeps the moments of dead units out of the denormal range, which is slow.
        self.gradient += 1e-12
        self.momentum += 0.1 * (self.gradient - self.momentum)
        change = self.momentum.copy()
        for basis in self.bases:
            basis.observe(self.gradient, self.steps)
            basis.rotate(self.gradient)
            basis.rotate(change)
        self.power += max(0.02, 1 / self.steps) * (np.square(self.gradient) - self.power)
        change /= np.sqrt(self.power) + 1e-5
        for basis in self.bases:
            basis.rotate(change, back=True)
        self.weights *= 1 - rate * self.params["weight_decay"] * self.decays
        self.weights -= rate * self.paces * change
        self.average += min(1, AVERAGE_SPAN / self.steps) * (self.weights - self.average)
