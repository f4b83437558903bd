"""Merging ordered fine bins into a card's bins.

Each method takes `counts`, fine bins by (goods, bads), the most bins to make and the fewest rows
for one. It returns the position of the first fine bin of every bin but the first.
"""

from collections.abc import Callable

import numpy as np

# The chi-square by which a cut must improve the fit. For one degree of freedom, 3.84 is p = 0.05.
SIGNIFICANT = 3.84
COST_OF_A_BIN = 2.0
COST_OF_A_TURN = 16.0
Merger = Callable[[np.ndarray, int, float], list[int]]


def by_size(counts: np.ndarray, most: int, fewest: float) -> list[int]:
    """The smallest bin joins its smaller neighbour, until the limits hold."""
    sizes, starts = counts.sum(axis=1).tolist(), list(range(1, len(counts)))
    while starts and (len(sizes) > most or min(sizes) < fewest):
        small = int(np.argmin(sizes))
        beside = [i for i in (small - 1, small) if 0 <= i < len(starts)]
        pair = min(beside, key=lambda i: sizes[i] + sizes[i + 1])
        sizes[pair : pair + 2] = [sizes[pair] + sizes[pair + 1]]
        del starts[pair]
    return starts


def chi_merge(counts: np.ndarray, most: int, fewest: float) -> list[int]:
    """The two neighbours that differ least are merged, until all differ and the limits hold."""
    bounds, running = np.arange(len(counts) + 1), _running(counts)
    while len(bounds) > 2:
        merged = np.diff(running[bounds], axis=0)
        (a, b), (c, d), sizes = merged[:-1].T, merged[1:].T, merged.sum(axis=1)
        margins = (a + b) * (c + d) * (a + c) * (b + d)
        chi = (a + b + c + d) * (a * d - b * c) ** 2 / np.where(margins > 0, margins, np.inf)
        if len(sizes) <= most and chi.min() >= SIGNIFICANT:
            if sizes.min() >= fewest:
                break
            chi[np.minimum(sizes[:-1], sizes[1:]) >= fewest] = np.inf
        bounds = np.delete(bounds, chi.argmin() + 1)
    return list(bounds[1:-1].tolist())


def tree(counts: np.ndarray, most: int, fewest: float) -> list[int]:
    """The cut that lowers the entropy most is made, while one lowers it significantly."""
    fit, _ = _spans(counts, fewest)
    bounds, inner = np.array([0, len(counts)]), np.arange(len(counts))
    while len(bounds) <= most and np.isfinite(fit[0, -1]):
        after = np.searchsorted(bounds, inner, side="right")
        start, end = bounds[after - 1], bounds[after]
        gain = fit[start, inner] + fit[inner, end] - fit[start, end]
        if gain.max() < SIGNIFICANT:
            break
        bounds = np.sort(np.append(bounds, gain.argmax()))
    return list(bounds[1:-1].tolist())


def monotone(counts: np.ndarray, most: int, fewest: float) -> list[int]:
    """The likeliest bins whose bad rate only rises or only falls, each at COST_OF_A_BIN."""
    return _best_shape(counts, most, fewest, np.inf)


def one_turn(counts: np.ndarray, most: int, fewest: float) -> list[int]:
    """The same, but the rate may have one peak or valley if that is worth COST_OF_A_TURN."""
    return _best_shape(counts, most, fewest, COST_OF_A_TURN)


def _running(counts: np.ndarray) -> np.ndarray:
    return np.vstack([np.zeros(2), counts.cumsum(axis=0)])


def _spans(counts: np.ndarray, fewest: float) -> tuple[np.ndarray, np.ndarray]:
    """Twice the log likelihood (-inf if too small) and the bad rate of each bin [start, end)."""
    goods, bads = (np.maximum(own - own[:, None], 0) for own in _running(counts).T)
    rows, tiny = goods + bads, np.finfo(float).tiny
    rate = bads / np.maximum(rows, tiny)
    fit = 2 * (bads * np.log(rate + tiny) + goods * np.log(1 - rate + tiny))
    return np.where((rows >= fewest) & (rows > 0), fit, -np.inf), rate


def _best_shape(counts: np.ndarray, most: int, fewest: float, turn_cost: float) -> list[int]:
    """Exact, by dynamic programming over the last bin and the way that the rate is going.

    A layer holds, for one number of bins, the best total that ends in each bin [start, end) in
    each state: rising, falling, rising after a valley, and falling after a peak.
    """
    fit, rate = _spans(counts, fewest)
    fit, size = fit - COST_OF_A_BIN, len(fit)
    signs = (1, -1, 1, -1) if np.isfinite(turn_cost) else (1, -1)
    rising, falling = _best_before(rate), _best_before(-rate)
    first = np.full((len(signs), size, size), -np.inf)
    first[:2, 0] = fit[0]
    layers = [first]

    def leading_to(layer: np.ndarray, state: int) -> np.ndarray:
        return layer[state] if state < 2 else np.maximum(layer[state], layer[3 - state] - turn_cost)

    while len(layers) < min(most, len(counts)):
        before = [
            (rising if sign == 1 else falling)(leading_to(layers[-1], state))
            for state, sign in enumerate(signs)
        ]
        layers.append(np.array(before) + fit)

    totals = np.array([layer[:, :, -1] for layer in layers])
    depth, state, start = map(int, np.unravel_index(totals.argmax(), totals.shape))
    starts, end = [], size - 1
    for layer in reversed(layers[:depth]):
        starts.append(start)
        allowed = signs[state] * rate[:, start] < signs[state] * rate[start, end]
        reached = np.where(allowed, leading_to(layer, state)[:, start], -np.inf)
        start, end = int(reached.argmax()), start
        state = state if layer[state, start, end] == reached[start] else 3 - state
    return starts[::-1]


def _best_before(rate: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From totals by last bin to, for each bin, the best total that it can follow while rising."""
    size = len(rate)
    own = np.arange(size)[:, None]
    by_rate = rate.T.argsort(axis=1) * size + own
    lower = (rate[:, :, None] < rate[None]).sum(axis=0, dtype=np.int16) + own * (size + 1)

    def best(totals: np.ndarray) -> np.ndarray:
        running = np.full((size, size + 1), -np.inf)
        np.maximum.accumulate(totals.take(by_rate), axis=1, out=running[:, 1:])
        return np.asarray(running.take(lower))

    return best


MERGERS: dict[str, Merger] = {
    "monotone": monotone,
    "one_turn": one_turn,
    "tree": tree,
    "chi_merge": chi_merge,
    "equal_frequency": by_size,
    "equal_width": by_size,
}
