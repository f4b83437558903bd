"""The kernel's values and their weighted sums, compiled."""

import numpy as np

from foldstack.learners.elementary import LOG2_E, OPTIONS, F, exp2, log2
from foldstack.system.compiling import compile_kernel


@compile_kernel(**OPTIONS)
def to_kernel(squares: np.ndarray, power: float, max_exponent: float, level: float) -> None:
    """Turn positive squared distances into exp(-distance ** power) + level, in place."""
    half, limit, constant = F(power / 2), F(max_exponent), F(level)
    for place in range(len(squares)):
        squares[place] = log2(squares[place])
    for place in range(len(squares)):
        exponent = exp2(half * squares[place])
        squares[place] = exponent if exponent < limit else limit
    for place in range(len(squares)):
        squares[place] = exp2(-LOG2_E * squares[place]) + constant


@compile_kernel(fastmath={"reassoc", "contract"})
def _weigh(values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place] * weights[place]
    return total


@compile_kernel(**OPTIONS)
def sum_kernels(
    squares: np.ndarray, weights: np.ndarray, power: float, max_exponent: float, level: float
) -> np.ndarray:
    """Return points by outputs, from points by fitted points and outputs by fitted points."""
    totals = np.empty((len(squares), len(weights)))
    for row in range(len(squares)):
        to_kernel(squares[row], power, max_exponent, level)
        for output in range(len(weights)):
            totals[row, output] = _weigh(squares[row], weights[output])
    return totals


@compile_kernel(fastmath={"reassoc", "contract"})
def measure_to_members(points: np.ndarray, fitted: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return squared distances. Sums of half-precision values are exact here in any order."""
    squares = np.empty((len(points), len(members)), dtype=np.float32)
    for place, member in enumerate(members):
        for row in range(len(points)):
            total = 0.0
            for axis in range(points.shape[1]):
                total += (points[row, axis] - np.float64(fitted[member, axis])) ** 2
            squares[row, place] = max(total, 1e-24)
    return squares
