"""Skip-gram with negative sampling and the further terms of Grbovic and Cheng (KDD 2018).

Each position of a sequence takes one step down the gradient of

    - sum over positives p of log sigmoid(v . u[p]) - sum over negatives n of log sigmoid(-v . u[n])

where v is its token's centre vector and u holds the context vectors. Training runs on the calling
thread and releases the GIL, so it is repeatable, and several can run side by side.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from foldstack.errors import UserError
from foldstack.ranking.options import Embedding
from foldstack.ranking.sessions import NO_BOOKING, Sequences

FREQUENCY_POWER = 0.75
NO_MARKET = -1
# Steps are computed in whole vectors, which costs less than a remainder taken one at a time.
STEPS_PER_VECTOR = 32


class Weights(NamedTuple):
    centres: np.ndarray
    contexts: np.ndarray


class NegativePool(NamedTuple):
    """The tokens to draw negatives from. Token t's market is `tokens[first[t]:last[t]]`."""

    tokens: np.ndarray
    first: np.ndarray
    last: np.ndarray


def fit(sequences: Sequences, markets: np.ndarray, options: Embedding) -> Weights:
    """Fit the vectors. A token in no sequence, or only in rejections, gets rows of zeros.

    `markets` has a code for each token, negative for none.
    """
    random = np.random.default_rng(options.seed)
    uses = np.repeat(sequences.repeats * ~sequences.rejected, np.diff(sequences.bounds))
    if max(sequences.tokens.max(initial=-1), sequences.booked.max(initial=-1)) >= len(markets):
        raise ValueError(f"The sequences have a token beyond the {len(markets)} with a market.")
    counts = np.bincount(sequences.tokens, uses, len(markets))
    shape = len(markets), options.dimensions
    start = random.uniform(-1, 1, shape) / options.dimensions
    weights = Weights(start.astype(np.float32), np.zeros(shape, np.float32))
    if counts.any():
        pool = build_negative_pool(counts, markets)
        visits = np.repeat(np.arange(len(sequences.repeats)), sequences.repeats)
        rates = np.linspace(options.rate, 0, options.passes + 1)
        for done in range(options.passes):
            random.shuffle(visits)
            seed = int(random.integers(2**63))
            descend(weights, sequences, visits, pool, options, (rates[done], rates[done + 1]), seed)
    for table in weights:
        table[counts == 0] = 0
        if not np.isfinite(table).all():
            raise UserError(f"The embeddings diverged at a rate of {options.rate}. Lower the rate.")
    return weights


def build_negative_pool(counts: np.ndarray, markets: np.ndarray) -> NegativePool:
    """List the tokens in order of market, each repeated by a power of its count."""
    order = np.argsort(markets, kind="stable")
    copies = np.rint(counts[order] ** FREQUENCY_POWER).astype(np.int64)
    ends = np.concatenate([[0], copies.cumsum()])
    first = ends[np.searchsorted(markets[order], markets, "left")]
    last = ends[np.searchsorted(markets[order], markets, "right")]
    tokens = np.repeat(order.astype(np.int32), copies)
    return NegativePool(tokens, first, np.where(markets >= 0, last, first))


def normalise_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to unit length, as float32. Rows of zeros stay zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def descend(
    weights: Weights,
    sequences: Sequences,
    visits: np.ndarray,
    pool: NegativePool,
    options: Embedding,
    rates: tuple[float, float],
    seed: int,
) -> None:
    """Update the `weights` in one pass over `visits`, as the rate falls between `rates`."""
    if not options.booking_context:
        sequences = sequences._replace(booked=np.full_like(sequences.booked, NO_BOOKING))
    sizes = options.window, options.negatives, options.market_negatives
    _descend(weights, sequences, visits, pool, *sizes, *rates, np.uint64(seed))


@njit(inline="always")
def _draw(state: np.uint64, size: int) -> tuple[np.uint64, np.uint64]:
    """Return the next state of Knuth's 64-bit congruential generator, and a draw below `size`."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, ((state >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)


@njit(inline="always")
def _sigmoid(score: np.float32) -> np.float32:
    """Approximate the sigmoid within 1e-5 by a power series, which unlike exp is vectorised."""
    one, limit = np.float32(1), np.float32(16)
    x = min(max(score, -limit), limit) * np.float32(-1 / 32)
    power = one + x * (
        one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
    )
    for _ in range(5):
        power *= power
    return one / (one + power)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _descend(
    weights: Weights,
    sequences: Sequences,
    visits: np.ndarray,
    negative_pool: NegativePool,
    window: int,
    negatives: int,
    market_negatives: int,
    first_rate: float,
    last_rate: float,
    state: np.uint64,
) -> None:
    tokens, bounds, booked, rejected, _repeats = sequences
    pool, pool_first, pool_last = negative_pool
    max_targets = (2 * window + 1) * (1 + negatives) + market_negatives + STEPS_PER_VECTOR
    targets, steps = np.empty(max_targets, np.uint32), np.zeros(max_targets, np.float32)
    vectors = np.empty((2, weights.centres.shape[1]), np.float32)
    for done, sequence in enumerate(visits):
        rate = np.float32(first_rate + (last_rate - first_rate) * done / len(visits))
        start, end = bounds[sequence], bounds[sequence + 1]
        for position in range(start, end):
            centre, count, positives = tokens[position], 0, 0
            for other in range(max(start, position - window), min(end, position + window + 1)):
                if other != position:
                    targets[count] = tokens[other]
                    count += 1
            if not rejected[sequence]:
                if booked[sequence] != NO_BOOKING:
                    targets[count] = booked[sequence]
                    count += 1
                positives = count
                for _ in range(positives * negatives):
                    state, drawn = _draw(state, len(pool))
                    targets[count] = pool[drawn]
                    count += 1
                in_market = pool_last[centre] - pool_first[centre]
                for _ in range(market_negatives if in_market else 0):
                    state, drawn = _draw(state, in_market)
                    targets[count] = pool[np.uint64(pool_first[centre]) + drawn]
                    count += 1
            _take_step(weights, centre, targets, count, positives, rate, steps, vectors)


@njit(inline="always")
def _take_step(
    weights: Weights, centre: int, targets: np.ndarray, count: int, positives: int,
    rate: np.float32, steps: np.ndarray, vectors: np.ndarray,
) -> None:  # fmt: skip
    """Step for `count` targets, the `positives` first. The last two arrays are scratch."""
    centres, contexts = weights
    width = centres.shape[1]
    for column in range(width):
        vectors[0, column], vectors[1, column] = centres[centre, column], 0
    for i in range(count):
        score, target = np.float32(0), targets[i]
        for column in range(width):
            score += vectors[0, column] * contexts[target, column]
        steps[i] = score
    for i in range(-(-count // STEPS_PER_VECTOR) * STEPS_PER_VECTOR):
        steps[i] = rate * (np.float32(i < positives) - _sigmoid(steps[i]))
    for i in range(count):
        step, target = steps[i], targets[i]
        for column in range(width):
            vectors[1, column] += step * contexts[target, column]
    for i in range(count):
        step, target = steps[i], targets[i]
        for column in range(width):
            contexts[target, column] += step * vectors[0, column]
    for column in range(width):
        centres[centre, column] += vectors[1, column]
