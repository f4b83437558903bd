"""Statistics of many overlapping spans of a column, compiled.

A node sums up 2, 4, 8 or more rows, counted from the start of their run. So a span's statistics
depend on no row outside it, not even in their rounding.
"""

import numpy as np

from foldstack.system.compiling import compile_kernel

# These are the count, the sum, the least, the greatest, and the squares around the mean.
Totals = tuple[float, float, float, float, float]
NOTHING = (0.0, 0.0, np.inf, -np.inf, 0.0)


@compile_kernel()
def _merge(first: Totals, second: Totals) -> Totals:
    count, total = first[0] + second[0], first[1] + second[1]
    squares = first[4] + second[4]
    if first[0] and second[0]:
        gap = first[1] / first[0] - second[1] / second[0]
        squares += gap * gap * first[0] * second[0] / count
    return count, total, min(first[2], second[2]), max(first[3], second[3]), squares


@compile_kernel(inline="always")
def _read(
    nodes: np.ndarray, values: np.ndarray, is_counted: np.ndarray, start: int, width: int
) -> Totals:
    """A node is kept at the last row of its first half, where no other node is."""
    if width == 1:
        value = values[start]
        return (1.0, value, value, value, 0.0) if is_counted[start] else NOTHING
    at = start + width // 2 - 1
    return nodes[at, 0], nodes[at, 1], nodes[at, 2], nodes[at, 3], nodes[at, 4]


@compile_kernel()
def tally(
    values: np.ndarray, is_counted: np.ndarray, edges: np.ndarray, run_starts: np.ndarray,
    starts: np.ndarray, ends: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Return the table that `tallies` has for groups, and the squares, for each row of spans.

    The runs lie between the `edges`, and each span lies in the run that begins at its `run_starts`.
    """
    nodes = np.empty((len(values), 5))
    for run in range(len(edges) - 1):
        half = 1
        while 2 * half <= edges[run + 1] - edges[run]:
            for start in range(edges[run], edges[run + 1] - 2 * half + 1, 2 * half):
                first = _read(nodes, values, is_counted, start, half)
                totals = _merge(first, _read(nodes, values, is_counted, start + half, half))
                for field in range(5):
                    nodes[start + half - 1, field] = totals[field]
            half *= 2
    table, squares = np.empty((len(starts), 4)), np.empty(len(starts))
    for row in range(len(starts)):
        totals = NOTHING
        for span in range(starts.shape[1]):
            start, end = starts[row, span], ends[row, span]
            while start < end:
                width = 1
                while not (start - run_starts[row, span]) & width and start + 2 * width <= end:
                    width *= 2
                totals = _merge(totals, _read(nodes, values, is_counted, start, width))
                start += width
        for field in range(4):
            table[row, field] = totals[field]
        # Rounded means would give equal values a tiny spread, which trees would split on.
        squares[row] = totals[4] if totals[2] != totals[3] else totals[2] - totals[3]
    return table, squares
