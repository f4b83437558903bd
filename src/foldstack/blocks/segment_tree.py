"""Statistics at many cut-offs, of values that each count for a span of them, compiled.

A value is added to the few nodes of a tree that cover its span, and each node is then added to
those below it. So n values and n cut-offs cost n log n.
"""

import numpy as np

from foldstack.blocks.tallies import COUNT, MAX, MIN, SUM
from foldstack.system.compiling import compile_kernel

# A node also has the squares around its mean, and what rounding has taken from its sum.
SQUARES, LOST = 4, 5
Totals = tuple[float, float, float, float, float, float]


@compile_kernel(inline="always")
def _add(nodes: np.ndarray, node: int, totals: Totals) -> None:
    """Add by Knuth's two-sum, so that how the other cut-offs shape the tree changes no sum."""
    count, total, low, high, squares, lost = totals
    had, before = nodes[node, COUNT], nodes[node, SUM]
    if had:
        gap = before / had - total / count
        squares += gap * gap * had * count / (had + count)
    after = before + total
    taken = after - before
    nodes[node, COUNT], nodes[node, SUM] = had + count, after
    nodes[node, MIN], nodes[node, MAX] = min(nodes[node, MIN], low), max(nodes[node, MAX], high)
    nodes[node, SQUARES] += squares
    nodes[node, LOST] += lost + ((before - (after - taken)) + (total - taken))


@compile_kernel(error_model="numpy")
def tally(
    values: np.ndarray, is_counted: np.ndarray, starts: np.ndarray, ends: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the table that `tallies` has for groups, and the squares, for `size` cut-offs."""
    nodes = np.zeros((2 * size, 6))
    for node in range(2 * size):
        nodes[node, MIN], nodes[node, MAX] = np.inf, -np.inf
    for row, value in enumerate(values):
        start, end = size + starts[row], size + (ends[row] if is_counted[row] else 0)
        while start < end:
            if start & 1:
                _add(nodes, start, (1.0, value, value, value, 0.0, 0.0))
            if end & 1:
                _add(nodes, end - 1, (1.0, value, value, value, 0.0, 0.0))
            start, end = (start + 1) >> 1, end >> 1
    for node in range(2, 2 * size):
        count, total, low, high, squares, lost = nodes[node >> 1]
        if count:
            _add(nodes, node, (count, total, low, high, squares, lost))
    for node in range(size, 2 * size):
        if np.isfinite(nodes[node, LOST]):
            nodes[node, SUM] += nodes[node, LOST]
        # Rounded means would give equal values a tiny spread, which trees would split on.
        if nodes[node, MIN] == nodes[node, MAX]:
            nodes[node, SQUARES] = nodes[node, MIN] - nodes[node, MAX]
    return nodes[size:, :SQUARES], nodes[size:, SQUARES]
