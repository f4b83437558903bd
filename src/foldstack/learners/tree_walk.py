"""Predicting with trees that are kept as arrays."""

import numpy as np

from foldstack.system.compiling import compile_kernel


@compile_kernel()
def sum_leaves(
    inputs: np.ndarray, roots: np.ndarray, feature: np.ndarray, threshold: np.ndarray,
    right: np.ndarray, leaves: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return the sum of each row's leaves.

    A node's left child is the next node. A leaf has no feature, and `right` is its row of `leaves`.
    """
    total = np.zeros((len(inputs), leaves.shape[1]))
    for root in roots:
        for row in range(len(inputs)):
            node = root
            while feature[node] >= 0:
                node = node + 1 if inputs[row, feature[node]] <= threshold[node] else right[node]
            for output in range(leaves.shape[1]):
                total[row, output] += leaves[right[node], output]
    return total
