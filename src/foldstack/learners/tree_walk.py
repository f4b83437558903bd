"""Predicting with trees that are kept as arrays."""

import numpy as np

from foldstack.system.compiling import compile_kernel

ROWS_PER_BLOCK, ROWS_PER_WALK = 512, 64


@compile_kernel()
def sum_leaves(
    inputs: np.ndarray, roots: np.ndarray, feature: np.ndarray, threshold: np.ndarray,
    right: np.ndarray, leaves: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return the sum of each row's leaves.

    A node's left child is the next node. A leaf has no feature, and `right` is its row of `leaves`.
    Some rows step down together with no branches, so that the processor overlaps their reads.
    """
    total = np.zeros((len(inputs), leaves.shape[1]))
    rows, nodes = np.empty(ROWS_PER_WALK, np.uint32), np.empty(ROWS_PER_WALK, np.uint32)
    reached = np.empty(ROWS_PER_WALK, np.uint32)
    for root in roots:
        for start in range(0, len(inputs), ROWS_PER_WALK):
            block = inputs[start : start + ROWS_PER_WALK]
            for place in range(len(block)):
                rows[place], nodes[place], reached[place] = place, root, root
            walking = len(block) if feature[root] >= 0 else 0
            while walking:
                kept = 0
                for place in range(walking):
                    row, node = rows[place], nodes[place]
                    goes_left = block[row, np.uint32(feature[node])] <= threshold[node]
                    child = np.uint32(right[node] + (node + 1 - right[node]) * goes_left)
                    rows[np.uint32(kept)], nodes[np.uint32(kept)], reached[row] = row, child, child
                    kept += feature[child] >= 0
                walking = kept
            for place in range(len(block)):
                for output in range(leaves.shape[1]):
                    total[start + place, output] += leaves[right[reached[place]], output]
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
