"""Merging ordered fine bins into a card's bins.

Each method takes `counts`, fine bins by (goods, bads), the maximum number of bins and the minimum
rows in one. It returns the position of the first fine bin of every bin but the first.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

# The chi-square by which a cut must improve the fit. For one degree of freedom, 3.84 is p = 0.05.
SIGNIFICANT = 3.84
COST_OF_A_BIN = 2.0
COST_OF_A_TURN = 16.0
Merger = Callable[[np.ndarray, int, float], list[int]]


def merge_by_size(counts: np.ndarray, max_bins: int, min_rows: float) -> list[int]:
    """Merge the smallest bin with its smaller neighbour, until the limits hold."""
    sizes, starts = counts.sum(axis=1).tolist(), list(range(1, len(counts)))
    while starts and (len(sizes) > max_bins or min(sizes) < min_rows):
        small = int(np.argmin(sizes))
        beside = [i for i in (small - 1, small) if 0 <= i < len(starts)]
        pair = min(beside, key=lambda i: sizes[i] + sizes[i + 1])
        sizes[pair : pair + 2] = [sizes[pair] + sizes[pair + 1]]
        del starts[pair]
    return starts


def merge_by_chi_square(counts: np.ndarray, max_bins: int, min_rows: float) -> list[int]:
    """Merge the two neighbours that differ least, until all differ and the limits hold."""
    bounds, running = np.arange(len(counts) + 1), _accumulate(counts)
    while len(bounds) > 2:
        merged = np.diff(running[bounds], axis=0)
        (a, b), (c, d), sizes = merged[:-1].T, merged[1:].T, merged.sum(axis=1)
        margins = (a + b) * (c + d) * (a + c) * (b + d)
        chi = (a + b + c + d) * (a * d - b * c) ** 2 / np.where(margins > 0, margins, np.inf)
        if len(sizes) <= max_bins and chi.min() >= SIGNIFICANT:
            if sizes.min() >= min_rows:
                break
            chi[np.minimum(sizes[:-1], sizes[1:]) >= min_rows] = np.inf
        bounds = np.delete(bounds, chi.argmin() + 1)
    return bounds[1:-1].tolist()


def split_by_entropy(counts: np.ndarray, max_bins: int, min_rows: float) -> list[int]:
    """Make the cut that lowers the entropy most, while one lowers it significantly."""
    fit, _ = _score_spans(counts, min_rows)
    bounds, inner = np.array([0, len(counts)]), np.arange(len(counts))
    while len(bounds) <= max_bins and np.isfinite(fit[0, -1]):
        after = np.searchsorted(bounds, inner, side="right")
        start, end = bounds[after - 1], bounds[after]
        gain = fit[start, inner] + fit[inner, end] - fit[start, end]
        if gain.max() < SIGNIFICANT:
            break
        bounds = np.sort(np.append(bounds, gain.argmax()))
    return bounds[1:-1].tolist()


def _accumulate(counts: np.ndarray) -> np.ndarray:
    return np.vstack([np.zeros(2), counts.cumsum(axis=0)])


def _score_spans(counts: np.ndarray, min_rows: float) -> tuple[np.ndarray, np.ndarray]:
    """Return twice the log likelihood (-inf if too small) and bad rate of each [start, end)."""
    goods, bads = (np.maximum(sums - sums[:, None], 0) for sums in _accumulate(counts).T)
    rows, tiny = goods + bads, np.finfo(float).tiny
    rate = bads / np.maximum(rows, tiny)
    fit = 2 * (bads * np.log(rate + tiny) + goods * np.log(1 - rate + tiny))
    return np.where((rows >= min_rows) & (rows > 0), fit, -np.inf), rate


def _fit_trend(counts: np.ndarray, max_bins: int, min_rows: float, turn_cost: float) -> list[int]:
    """Find the likeliest bins whose bad rate is monotone, or turns once if worth `turn_cost`.

    In this dynamic programme a layer holds, for one number of bins, the best total that ends in
    each bin [start, end) in each state: rising, falling, after a valley, and after a peak.
    """
    fit, rate = _score_spans(counts, min_rows)
    fit, size = fit - COST_OF_A_BIN, len(fit)
    signs = (1, -1, 1, -1) if np.isfinite(turn_cost) else (1, -1)
    rising, falling = _make_lookup(rate), _make_lookup(-rate)
    first = np.full((len(signs), size, size), -np.inf)
    first[:2, 0] = fit[0]
    layers = [first]

    def enter_state(layer: np.ndarray, state: int) -> np.ndarray:
        return layer[state] if state < 2 else np.maximum(layer[state], layer[3 - state] - turn_cost)

    while len(layers) < min(max_bins, len(counts)):
        before = [
            (rising if sign == 1 else falling)(enter_state(layers[-1], state))
            for state, sign in enumerate(signs)
        ]
        layers.append(np.array(before) + fit)

    totals = np.array([layer[:, :, -1] for layer in layers])
    depth, state, start = map(int, np.unravel_index(totals.argmax(), totals.shape))
    starts, end = [], size - 1
    for layer in reversed(layers[:depth]):
        starts.append(start)
        allowed = signs[state] * rate[:, start] < signs[state] * rate[start, end]
        reached = np.where(allowed, enter_state(layer, state)[:, start], -np.inf)
        start, end = int(reached.argmax()), start
        state = state if layer[state, start, end] == reached[start] else 3 - state
    return starts[::-1]


def _make_lookup(rate: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives each bin the best total that it can follow while rising."""
    size = len(rate)
    index = np.arange(size)[:, None]
    by_rate = rate.T.argsort(axis=1) * size + index
    lower = (rate[:, :, None] < rate[None]).sum(axis=0, dtype=np.int16) + index * (size + 1)

    def find_best(totals: np.ndarray) -> np.ndarray:
        running = np.full((size, size + 1), -np.inf)
        np.maximum.accumulate(totals.take(by_rate), axis=1, out=running[:, 1:])
        return np.asarray(running.take(lower))

    return find_best


MERGERS: dict[str, Merger] = {
    "monotone": partial(_fit_trend, turn_cost=np.inf),
    "one_turn": partial(_fit_trend, turn_cost=COST_OF_A_TURN),
    "tree": split_by_entropy,
    "chi_merge": merge_by_chi_square,
    "equal_frequency": merge_by_size,
    "equal_width": merge_by_size,
}
