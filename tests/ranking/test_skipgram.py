"""The kernel against the gradient of its stated loss."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from foldstack.ranking.options import Embedding
from foldstack.ranking.sessions import Sequences
from foldstack.ranking.skipgram import NegativePool, Weights, build_negative_pool, descend, fit

PLAIN = {"window": 2, "negatives": 0, "market_negatives": 0, "booking_context": False}
CLICKS, BOOKED, NEGATIVE, RATE = [0, 1, 2, 1, 3, 4], 5, 6, 0.1


def sequences(tokens, booked=None, rejected=False):
    rows = pl.DataFrame({"tokens": tokens})
    return Sequences.from_frame(
        rows.with_columns(booked=pl.lit(booked, pl.Int32), rejected=rejected, repeats=1)
    )


def step_by_numpy(centres, contexts, centre, positives, negatives):
    targets = np.array(positives + negatives)
    signs = np.repeat([1, -1], [len(positives), len(negatives)])
    slopes = -signs * expit(-signs * (contexts[targets] @ centres[centre]))
    by_centre = slopes @ contexts[targets]
    np.subtract.at(contexts, targets, RATE * np.outer(slopes, centres[centre]))
    centres[centre] -= RATE * by_centre


@pytest.mark.parametrize(("dimensions", "spread"), [(5, 0.5), (32, 0.3), (32, 2), (70, 0.3)])
@pytest.mark.parametrize(
    ("terms", "rejected"),
    [
        ({}, False),
        ({"negatives": 3}, False),
        ({"booking_context": True}, False),
        ({"market_negatives": 2}, False),
        ({"negatives": 8, "booking_context": True, "market_negatives": 2}, False),
        ({"negatives": 8, "booking_context": True, "market_negatives": 2}, True),
    ],
)
def test_each_position_steps_down_the_gradient(terms, rejected, dimensions, spread):
    options = Embedding(**PLAIN | terms)
    centres, contexts = np.random.default_rng(0).normal(0, spread, (2, 9, dimensions))
    weights = Weights(centres.astype(np.float32), contexts.astype(np.float32))
    # With one token in the pool, the draws are known.
    pool = NegativePool(np.int32([NEGATIVE]), np.zeros(9, int), np.ones(9, int))
    given = sequences([[8, 7], CLICKS, [7, 8]], BOOKED, rejected)
    descend(weights, given, np.array([1]), pool, options, (RATE, RATE), 0)

    for at, centre in enumerate(CLICKS):
        near = CLICKS[max(0, at - 2) : at] + CLICKS[at + 1 : at + 3]
        positives = near + [BOOKED] * options.booking_context
        negatives = [NEGATIVE] * (options.negatives * len(positives) + options.market_negatives)
        step_by_numpy(
            centres, contexts, centre, *(([], near) if rejected else (positives, negatives))
        )
    for table, expected in zip(weights, (centres, contexts), strict=True):
        np.testing.assert_allclose(table, expected, atol=2e-4 * spread)


@pytest.mark.parametrize(
    ("term", "market", "shares"),
    [
        ("negatives", 3, [1, 8, 27, 64, 0]),
        ("market_negatives", 3, [1, 0, 27, 0, 0]),
        ("market_negatives", -1, [0, 0, 0, 0, 0]),
    ],
)
def test_negatives_follow_a_power_of_the_counts_in_all_markets_or_one(term, market, shares):
    pool = build_negative_pool(np.array([1, 16, 81, 256, 0, 0]), np.array([3, 0, 3, -1, 3, market]))
    weights = Weights(np.ones((6, 1), np.float32), np.zeros((6, 1), np.float32))
    options, rate = Embedding(**PLAIN | {term: 10_000}), 1e-9
    descend(weights, sequences([[5, 5]]), np.array([0]), pool, options, (rate, rate), 0)
    draws = -2 * weights.contexts[:5, 0] / rate
    np.testing.assert_allclose(draws / 20_000, np.divide(shares, sum(shares) or 1), atol=0.01)


def test_the_seed_alone_decides_the_result_even_beside_other_threads():
    given = sequences(np.random.default_rng(0).integers(50, size=(300, 6)).tolist(), booked=3)

    def trained(seed):
        return fit(given, np.arange(50) % 3, Embedding(seed=seed)).centres

    alone = trained(0)
    with ThreadPoolExecutor(3) as pool:
        first, other, second = pool.map(trained, [0, 1, 0])
    assert np.array_equal(alone, first)
    assert np.array_equal(alone, second)
    assert not np.allclose(alone, other)


def test_a_token_without_a_row_is_refused():
    with pytest.raises(ValueError, match="beyond the 2"):
        fit(sequences([[0, 2]]), np.zeros(2, int), Embedding())
