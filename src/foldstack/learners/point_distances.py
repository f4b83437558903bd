"""The distances from a few points to some rows of a large array, with no copy of those rows."""

import numpy as np

from foldstack.system.compiling import compile_kernel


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
