"""Elementary functions for compiled loops, as exact as single precision allows.

The system's own take one value at a time. numba's cache does not see a change to this file, so
after one, delete the __pycache__ folder beside it.
"""

import math

import numpy as np

from foldstack.system.compiling import compile_kernel

F = np.float32
LN2, LOG2_E = F(math.log(2)), F(1 / math.log(2))
SQRT_HALF_BITS, MANTISSA_BITS, EXPONENT_BIAS = 0x3F3504F3, 23, 127
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}


@compile_kernel(inline="always", **OPTIONS)
def log2(value: np.float32) -> np.float32:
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
def exp2(value: np.float32) -> np.float32:
    """Put the nearest integer into the exponent, and sum Taylor's series for what is left."""
    whole = np.floor(value + F(0.5))
    x = (value - whole) * LN2
    tail = F(1 / 24) + x * (F(1 / 120) + x * (F(1 / 720) + x * F(1 / 5040)))
    series = F(1) + x * (F(1) + x * (F(1 / 2) + x * (F(1 / 6) + x * tail)))
    return F(series * np.int32((np.int32(whole) + EXPONENT_BIAS) << MANTISSA_BITS).view(F))


@compile_kernel(inline="always", **OPTIONS)
def arcsinh(value: np.float32) -> np.float32:
    square = value * value
    size = LN2 * log2(abs(value) + np.sqrt(square + F(1)))
    # Near zero the logarithm loses digits, and the series needs few terms.
    series = F(1) + square * (F(-1 / 6) + square * (F(3 / 40) - square * F(15 / 336)))
    return F(value * series if square < F(0.02) else size if value > 0 else -size)
