"""The kernel's values and their weighted sums, compiled.

The logarithm and the exponential are written out, since calls to the system's take one value at a
time. They are as exact as single precision allows.
"""

import math

import numpy as np

from foldstack.system.compiling import compile_kernel

F = np.float32
LN2, LOG2_E = F(math.log(2)), F(1 / math.log(2))
SQRT_HALF_BITS, MANTISSA_BITS, EXPONENT_BIAS = 0x3F3504F3, 23, 127
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}


@compile_kernel(inline="always", **OPTIONS)
def _log2(value: np.float32) -> np.float32:
    """Split off the exponent, and sum the series of artanh for what is left."""
    bits = F(value).view(np.int32)
    exponent = np.int32(np.int32(bits - SQRT_HALF_BITS) >> MANTISSA_BITS)
    rest = np.int32(bits - (exponent << MANTISSA_BITS)).view(F)
    ratio = (rest - F(1)) / (rest + F(1))
    square = ratio * ratio
    # The last coefficient is raised a little, to stand for the terms after it.
    series = F(1) + square * (F(1 / 3) + square * (F(1 / 5) + square * F(1 / 7 + 0.004)))
    return F(F(exponent) + F(2) * LOG2_E * ratio * series)


@compile_kernel(inline="always", **OPTIONS)
def _exp2(value: np.float32) -> np.float32:
    """Put the nearest integer into the exponent, and sum Taylor's series for what is left."""
    whole = np.floor(value + F(0.5))
    x = (value - whole) * LN2
    tail = F(1 / 24) + x * (F(1 / 120) + x * (F(1 / 720) + x * F(1 / 5040)))
    series = F(1) + x * (F(1) + x * (F(1 / 2) + x * (F(1 / 6) + x * tail)))
    return F(series * np.int32((np.int32(whole) + EXPONENT_BIAS) << MANTISSA_BITS).view(F))


@compile_kernel(**OPTIONS)
def to_kernel(squares: np.ndarray, power: float, max_exponent: float, level: float) -> None:
    """Turn positive squared distances into exp(-distance ** power) + level, in place."""
    half, limit, constant = F(power / 2), F(max_exponent), F(level)
    for place in range(len(squares)):
        squares[place] = _log2(squares[place])
    for place in range(len(squares)):
        exponent = _exp2(half * squares[place])
        squares[place] = exponent if exponent < limit else limit
    for place in range(len(squares)):
        squares[place] = _exp2(-LOG2_E * squares[place]) + constant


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
