"""Multiplying an ensemble's values by a shared matrix, one row at a time.

In single precision, BLAS rounds a row's sums differently in each place of a batch, and in double
precision it is slower than this.
"""

import numpy as np

from foldstack.learners.elementary import F
from foldstack.system.compiling import compile_kernel

# The sums of this many members and units fit in the processor's registers together.
MEMBERS, UNITS, INPUTS_PER_VECTOR = 4, 3, 16
OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
Sums = tuple[np.float32, ...]


@compile_kernel(inline="always", **OPTIONS)
def _add(sums: Sums, value: np.float32, weights: Sums) -> Sums:
    return sums[0] + value * weights[0], sums[1] + value * weights[1], sums[2] + value * weights[2]


@compile_kernel(**OPTIONS)
def multiply_members(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return rows by members by units, from rows by members by inputs and units by inputs."""
    (rows, members, inputs), units = values.shape, len(matrix)
    # Zeros fill the last block and the last vector, which costs less than a remainder would.
    width = inputs + -inputs % INPUTS_PER_VECTOR
    padded = np.zeros((units + -units % UNITS, width), F)
    own = np.zeros((members + -members % MEMBERS, width), F)
    sums, products = np.empty((len(own), len(padded)), F), np.empty((rows, members, units), F)
    _copy(matrix, padded, units, inputs)
    for row in range(rows):
        _copy(values[row], own, members, inputs)
        for u in range(0, len(padded), UNITS):
            for m in range(0, len(own), MEMBERS):
                s0 = s1 = s2 = s3 = F(0), F(0), F(0)
                for at in range(width):
                    weights = padded[u, at], padded[u + 1, at], padded[u + 2, at]
                    s0, s1 = _add(s0, own[m, at], weights), _add(s1, own[m + 1, at], weights)
                    s2, s3 = _add(s2, own[m + 2, at], weights), _add(s3, own[m + 3, at], weights)
                sums[m, u], sums[m, u + 1], sums[m, u + 2] = s0
                sums[m + 1, u], sums[m + 1, u + 1], sums[m + 1, u + 2] = s1
                sums[m + 2, u], sums[m + 2, u + 1], sums[m + 2, u + 2] = s2
                sums[m + 3, u], sums[m + 3, u + 1], sums[m + 3, u + 2] = s3
        _copy(sums, products[row], members, units)
    return products


@compile_kernel(inline="always", **OPTIONS)
def _copy(source: np.ndarray, target: np.ndarray, height: int, width: int) -> None:
    """Copy a corner. numba's own assignment to a slice is not vectorised."""
    for down in range(height):
        for across in range(width):
            target[down, across] = source[down, across]
