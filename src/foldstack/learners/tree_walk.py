"""Predicting with trees that are kept as arrays."""

import numpy as np

from foldstack.system.compiling import compile_kernel

ROWS_PER_BLOCK, ROWS_PER_WALK = 512, 8192


@compile_kernel()
def sum_leaves(
    inputs: np.ndarray, roots: np.ndarray, feature: np.ndarray, threshold: np.ndarray,
    right: np.ndarray, leaves: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return the sum of each row's leaves.

    A node's left child is the next node. A leaf has no feature, and `right` is its row of `leaves`.
    Many rows go down a tree together, and each node parts its own without a branch to mispredict.
    """
    total, size = np.zeros((len(inputs), leaves.shape[1])), min(len(inputs), ROWS_PER_WALK)
    rows, spare = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for first in range(0, len(inputs), ROWS_PER_WALK):
        block = np.ascontiguousarray(inputs[first : first + ROWS_PER_WALK].T)
        for root in roots:
            for place in range(block.shape[1]):
                rows[place] = place
            waiting = [(np.int64(root), 0, block.shape[1])]
            while waiting:
                node, start, end = waiting.pop()
                while feature[node] >= 0:
                    column, left, others = np.uint32(feature[node]), start, 0
                    for place in range(start, end):
                        row = rows[np.uint32(place)]
                        goes_left = block[column, row] <= threshold[node]
                        rows[np.uint32(left)] = spare[np.uint32(others)] = row
                        left, others = left + goes_left, others + 1 - goes_left
                    for place in range(others):
                        rows[np.uint32(left + place)] = spare[place]
                    if start < left < end:
                        waiting.append((np.int64(right[node]), left, end))
                    node, end = (node + 1, left) if start < left else (np.int64(right[node]), end)
                for place in range(start, end):
                    for output in range(leaves.shape[1]):
                        total[first + rows[place], output] += leaves[right[node], output]
    return total


@compile_kernel()
def sweep_trees(
    inputs: np.ndarray, leaf_counts: np.ndarray, nodes: np.ndarray, thresholds: np.ndarray,
    bits: np.ndarray, values: np.ndarray, outputs: int,
) -> np.ndarray:  # fmt: skip
    """Return the sum of each row's leaves, in small trees whose nodes follow their parents.

    A block of rows passes every node in turn, and those that are at it move on. That has no
    branches, so the processor takes many rows at a step, and it beats a walk several times over.
    A node lists its feature, its children (leaf n as ~n), whether a missing value goes left, and
    the length and start of the bit set of levels that go left. The trees take turns at the outputs.
    """
    total = np.zeros((outputs, len(inputs)))
    block = np.empty((inputs.shape[1], min(ROWS_PER_BLOCK, len(inputs))), np.float32)
    at = np.empty(block.shape[1], np.int32)
    for start in range(0, len(inputs), ROWS_PER_BLOCK):
        size = min(ROWS_PER_BLOCK, len(inputs) - start)
        for row in range(size):
            for feature in range(inputs.shape[1]):
                block[feature, row] = inputs[start + row, feature]
        place = first_leaf = 0
        for tree, leaves in enumerate(leaf_counts):
            for row in range(size):
                at[row] = 0 if leaves > 1 else -1
            for number in range(leaves - 1):
                node, feature, threshold = np.int32(number), nodes[place, 0], thresholds[place]
                left, right = nodes[place, 1], nodes[place, 2]
                if nodes[place, 4]:
                    for word in range(nodes[place, 4]):
                        low, levels = np.float32(32 * word), bits[nodes[place, 5] + word]
                        for row in range(size):
                            code = block[feature, row] - low
                            is_inside = (code >= 0) & (code < 32)
                            bit = np.uint32(np.int32(code if is_inside else np.float32(0)))
                            goes_left = is_inside & (np.uint32(levels >> bit) & np.uint32(1) > 0)
                            at[row] ^= (node ^ left) * (goes_left & (at[row] == node))
                    for row in range(size):
                        at[row] ^= (node ^ right) * (at[row] == node)
                elif nodes[place, 3]:
                    for row in range(size):
                        child = right if block[feature, row] > threshold else left
                        at[row] ^= (node ^ child) * (at[row] == node)
                else:
                    for row in range(size):
                        child = left if block[feature, row] <= threshold else right
                        at[row] ^= (node ^ child) * (at[row] == node)
                place += 1
            sums, own = total[tree % outputs, start:], values[first_leaf:]
            for row in range(size):
                sums[row] += own[np.uint32(~at[row])]
            first_leaf += leaves
    return total.T
