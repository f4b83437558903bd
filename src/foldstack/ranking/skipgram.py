"""Skip-gram with negative sampling and the further terms of Grbovic and Cheng (KDD 2018).

Each position of a sequence takes one step down the gradient of

    - sum over positives p of log sigmoid(v . u[p]) - sum over negatives n of log sigmoid(-v . u[n])

where v is its token's centre vector and u holds the context vectors. Training runs on the calling
thread and releases the GIL, so it is repeatable, and several can run side by side.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from foldstack.cache.source_code import code_key
from foldstack.errors import UserError
from foldstack.ranking import simd
from foldstack.ranking.options import Embedding
from foldstack.ranking.sessions import NO_BOOKING, Sequences

FREQUENCY_POWER = 0.75
NO_MARKET = -1
BATCH, AHEAD = 64, 2
# A planned step is a row of its centre, its numbers of targets and of positives, and the targets.
CENTRE, COUNT, POSITIVES, TARGETS = range(4)
# numba's cache watches this file alone, but a default argument's value is part of its key.
SIMD_CODE = code_key(simd.__name__)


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
    weights = Weights(simd.pad_rows(start), simd.pad_rows(np.zeros(shape)))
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
    return Weights(*(table[:, : options.dimensions] for table in weights))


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
    """Update the padded `weights` in one pass over `visits`, as the rate falls between `rates`."""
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
def _request_token(pool: np.ndarray, place: np.uint64) -> np.int32:
    """Prefetch a token of the pool, and return its index's complement as a placeholder."""
    simd.prefetch(pool.ctypes.data + place * np.uint64(pool.itemsize))
    return ~np.int32(place)


@njit(inline="always")
def _prefetch_row(table: np.ndarray, row: int) -> None:
    for offset in range(0, table.strides[0], simd.CACHE_LINE):
        simd.prefetch(table.ctypes.data + np.uint64(row * table.strides[0] + offset))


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
    simd_code: str = SIMD_CODE,
) -> None:
    tokens, bounds, booked, rejected, _repeats = sequences
    pool, pool_first, pool_last = negative_pool
    max_targets = (2 * window + 1) * (1 + negatives) + market_negatives + simd.LANES
    # Steps are planned a batch ahead, so that their rows can be fetched before they are needed.
    plans, rates = np.empty((BATCH, TARGETS + max_targets), np.int32), np.empty(BATCH, np.float32)
    planned = 0
    for done, sequence in enumerate(visits):
        rate = np.float32(first_rate + (last_rate - first_rate) * done / len(visits))
        start, end = bounds[sequence], bounds[sequence + 1]
        for position in range(start, end):
            centre, at, positives = tokens[position], TARGETS, 0
            for other in range(max(start, position - window), min(end, position + window + 1)):
                if other != position:
                    plans[planned, at] = tokens[other]
                    at += 1
            if not rejected[sequence]:
                if booked[sequence] != NO_BOOKING:
                    plans[planned, at] = booked[sequence]
                    at += 1
                positives = at - TARGETS
                for _ in range(positives * negatives):
                    state, drawn = _draw(state, len(pool))
                    plans[planned, at] = _request_token(pool, drawn)
                    at += 1
                in_market = pool_last[centre] - pool_first[centre]
                for _ in range(market_negatives if in_market else 0):
                    state, drawn = _draw(state, in_market)
                    plans[planned, at] = _request_token(pool, np.uint64(pool_first[centre]) + drawn)
                    at += 1
            plans[planned, CENTRE], plans[planned, COUNT] = centre, at - TARGETS
            plans[planned, POSITIVES], rates[planned] = positives, rate
            planned += 1
            if planned == BATCH:
                _take_steps(weights, pool, plans, rates)
                planned = 0
    _take_steps(weights, pool, plans[:planned], rates)


@njit(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _take_steps(weights: Weights, pool: np.ndarray, plans: np.ndarray, rates: np.ndarray) -> None:
    centres, contexts = weights
    width = centres.shape[1]
    scores, steps = np.zeros(plans.shape[1], np.float32), np.empty(plans.shape[1], np.float32)
    for step in range(len(plans)):
        # Each step prefetches for the one AHEAD of it, and the first also for those in between.
        for later in range(step + AHEAD if step else 0, min(step + AHEAD + 1, len(plans))):
            _prefetch_row(centres, plans[later, CENTRE])
            for at in range(TARGETS, TARGETS + plans[later, COUNT]):
                if plans[later, at] < 0:
                    plans[later, at] = pool[~plans[later, at]]
                _prefetch_row(contexts, plans[later, at])
        centre, count, positives = plans[step, CENTRE], plans[step, COUNT], plans[step, POSITIVES]
        targets, rate = plans[step, TARGETS:], rates[step]
        scores[:count] = 0
        for column in range(0, width, simd.LANES):
            vector = simd.load(centres, centre, column)
            for i in range(count):
                scores[i] += simd.dot(vector, simd.load(contexts, targets[i], column))
        # Whole vectors of steps cost less than a remainder taken one at a time.
        for i in range(-(-count // simd.LANES) * simd.LANES):
            steps[i] = rate * (np.float32(i < positives) - _sigmoid(scores[i]))
        for column in range(0, width, simd.LANES):
            vector, change = simd.load(centres, centre, column), simd.zeros()
            for i in range(count):
                change = simd.add_scaled(change, steps[i], simd.load(contexts, targets[i], column))
            for i in range(count):
                moved = simd.add_scaled(simd.load(contexts, targets[i], column), steps[i], vector)
                simd.store(contexts, targets[i], column, moved)
            simd.store(centres, centre, column, simd.add_scaled(vector, 1, change))
