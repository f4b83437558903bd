"""Merging ordered fine bins into a card's bins.

Each method takes `counts`, fine bins by (goods, bads), and the `Limits` on the bins. It
returns the position of the first fine bin of every bin but the first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

# The chi-square by which a cut must improve the fit. For one degree of freedom, 3.84 is p = 0.05.
SIGNIFICANT = 3.84
# The trend already restrains the bins, and cross-validation on credit tables favours a low cost.
COST_OF_A_BIN = 0.5
COST_OF_A_TURN = 16.0
# The best of many small bins fits noise easily, so each must earn this much more.
COST_OF_A_SMALL_BIN = 20.0
# Added to the goods and the bads of a bin that lacks either, and of no other.
SMOOTHING = 0.5
# The states of a trend: rising, falling, rising after a valley, and falling after a peak.
RISING, FALLING, AFTER_VALLEY, AFTER_PEAK = range(4)


@dataclass(frozen=True)
class Limits:
    """At most `bins` bins of `rows` rows each, or of `small_rows` where the evidence is strong."""

    bins: int
    rows: float
    small_rows: float = np.inf


Merger = Callable[[np.ndarray, Limits], list[int]]


def merge_by_size(counts: np.ndarray, limits: Limits) -> list[int]:
    """Merge the smallest bin with its smaller neighbour, until the limits hold."""
    sizes, starts = counts.sum(axis=1).tolist(), list(range(1, len(counts)))
    while starts and (len(sizes) > limits.bins or min(sizes) < limits.rows):
        small = int(np.argmin(sizes))
        beside = [i for i in (small - 1, small) if 0 <= i < len(starts)]
        pair = min(beside, key=lambda i: sizes[i] + sizes[i + 1])
        sizes[pair : pair + 2] = [sizes[pair] + sizes[pair + 1]]
        del starts[pair]
    return starts


def merge_by_chi_square(counts: np.ndarray, limits: Limits) -> list[int]:
    """Merge the two neighbours that differ least, until all differ and the limits hold."""
    bounds, running = np.arange(len(counts) + 1), _accumulate(counts)
    while len(bounds) > 2:
        merged = np.diff(running[bounds], axis=0)
        (a, b), (c, d), sizes = merged[:-1].T, merged[1:].T, merged.sum(axis=1)
        margins = (a + b) * (c + d) * (a + c) * (b + d)
        chi = (a + b + c + d) * (a * d - b * c) ** 2 / np.where(margins > 0, margins, np.inf)
        if len(sizes) <= limits.bins and chi.min() >= SIGNIFICANT:
            smaller = np.minimum(sizes[:-1], sizes[1:])
            is_earned = (smaller >= limits.small_rows) & (chi >= COST_OF_A_SMALL_BIN)
            chi[(smaller >= limits.rows) | is_earned] = np.inf
            if np.isinf(chi.min()):
                break
        bounds = np.delete(bounds, chi.argmin() + 1)
    return bounds[1:-1].tolist()


def split_by_entropy(counts: np.ndarray, limits: Limits) -> list[int]:
    """Make the cut that lowers the entropy most, while one lowers it significantly."""
    fit, _ = _score_spans(counts, limits)
    bounds, inner = np.array([0, len(counts)]), np.arange(len(counts))
    while len(bounds) <= limits.bins and np.isfinite(fit[0, -1]):
        after = np.searchsorted(bounds, inner, side="right")
        start, end = bounds[after - 1], bounds[after]
        gain = fit[start, inner] + fit[inner, end] - fit[start, end]
        if gain.max() < SIGNIFICANT:
            break
        bounds = np.sort(np.append(bounds, gain.argmax()))
    return bounds[1:-1].tolist()


def _accumulate(counts: np.ndarray) -> np.ndarray:
    return np.vstack([np.zeros(2), counts.cumsum(axis=0)])


def _score_spans(counts: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Return twice the log likelihood (-inf if too small) and bad rate of each [start, end)."""
    goods, bads = (np.maximum(sums - sums[:, None], 0) for sums in _accumulate(counts).T)
    rows, tiny = goods + bads, np.finfo(float).tiny
    rate = bads / np.maximum(rows, tiny)
    fit = 2 * (bads * np.log(rate + tiny) + goods * np.log(1 - rate + tiny))
    # Bins are ordered as their points will be, and so by the rate that their WOE is taken from.
    added = SMOOTHING * (np.minimum(goods, bads) < 1e-9)
    rate = (bads + added) / (rows + 2 * added)
    small = np.where(rows >= limits.small_rows, fit - COST_OF_A_SMALL_BIN, -np.inf)
    return np.where((rows >= limits.rows) & (rows > 0), fit, small), rate


def _fit_trend(counts: np.ndarray, limits: Limits, endings: tuple[int, ...]) -> list[int]:
    """Find the likeliest bins whose bad rate ends in one of the states in `endings`.

    A turn must be worth its cost, unless the user asked for one.

    In this dynamic programme a layer holds, for one number of bins, the best total that ends in
    each bin [start, end) in each state.
    """
    fit, rate = _score_spans(counts, limits)
    fit, size = fit - COST_OF_A_BIN, len(fit)
    signs = (1, -1, 1, -1) if max(endings) >= AFTER_VALLEY else (1, -1)
    turn_cost = COST_OF_A_TURN if {AFTER_VALLEY, AFTER_PEAK} <= {*endings} else 0.0
    rising, falling = _make_lookup(rate), _make_lookup(-rate)
    first = np.full((len(signs), size, size), -np.inf)
    first[:2, 0] = fit[0]
    layers = [first]

    def enter_state(layer: np.ndarray, state: int) -> np.ndarray:
        return layer[state] if state < 2 else np.maximum(layer[state], layer[3 - state] - turn_cost)

    while len(layers) < min(limits.bins, len(counts)):
        before = [
            (rising if sign == 1 else falling)(enter_state(layers[-1], state))
            for state, sign in enumerate(signs)
        ]
        layers.append(np.array(before) + fit)

    totals = np.array([layer[:, :, -1] for layer in layers])
    totals[:, [state for state in range(len(signs)) if state not in endings]] = -np.inf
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
    "up": partial(_fit_trend, endings=(RISING,)),
    "down": partial(_fit_trend, endings=(FALLING,)),
    "peak": partial(_fit_trend, endings=(RISING, FALLING, AFTER_PEAK)),
    "valley": partial(_fit_trend, endings=(RISING, FALLING, AFTER_VALLEY)),
    "monotone": partial(_fit_trend, endings=(RISING, FALLING)),
    "one_turn": partial(_fit_trend, endings=(RISING, FALLING, AFTER_VALLEY, AFTER_PEAK)),
    "tree": split_by_entropy,
    "chi_merge": merge_by_chi_square,
    "equal_frequency": merge_by_size,
    "equal_width": merge_by_size,
}
