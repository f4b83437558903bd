"""Car embeddings beside gensim on generated clicks, and every similar list of one market.

    python -m benchmarks.embeddings

Both train plain skip-gram with the same settings and negatives, a full window, no down-sampling
and one thread. Ours is timed from the shuffled log, gensim from sessions already cut and in memory.
Recall is the share of each car's ten planted neighbours among the ten that its vector gives.
"""

import argparse
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from gensim.models import Word2Vec
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from benchmarks.measuring import print_table
from foldstack.ranking.car_vectors import train
from foldstack.ranking.options import Embedding
from foldstack.ranking.sessions import build_click_sequences
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.skipgram import normalise_rows

MARKET_CARS, NEIGHBOURS, REACH = 1000, 10, 200
CLICKS_A_CAR, STRAY_SHARE = 100, 0.3


def generate_clicks(clicks: int, seed: int) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """Return events, markets and true neighbours. A session stays near one hidden point."""
    random = np.random.default_rng(seed)
    cars = MARKET_CARS * max(1, clicks // CLICKS_A_CAR // MARKET_CARS)
    markets = np.arange(cars) // MARKET_CARS
    hidden = np.c_[random.random((cars, 4)), 10 * markets]
    nearest = KDTree(hidden).query(hidden, REACH)[1]
    appeal = random.lognormal(size=cars)
    lengths = 1 + random.geometric(1 / 6, clicks)
    session = np.repeat(np.arange(clicks), lengths)[:clicks]
    wanted = random.choice(cars, session[-1] + 1, p=appeal / appeal.sum())[session]
    near = nearest[wanted, random.geometric(1 / 30, clicks) % REACH]
    stray = markets[wanted] * MARKET_CARS + random.integers(MARKET_CARS, size=clicks)
    events = pl.DataFrame(
        {
            "renter": session.astype(np.int32),
            "car": np.where(random.random(clicks) < STRAY_SHARE, stray, near).astype(np.int32),
            "time": np.arange(clicks),
        }
    ).with_columns(action=pl.lit("click"), dwell=pl.lit(None, pl.Float32))
    shuffled = events.sample(fraction=1, shuffle=True, seed=seed)
    return shuffled, markets, nearest[:, 1:][:, :NEIGHBOURS]


def time_call(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result and its CPU seconds, which count any threads that polars starts."""
    start = time.process_time()
    return work(), time.process_time() - start


def train_gensim(events: pl.DataFrame, cars: int, options: Embedding) -> tuple[np.ndarray, float]:
    sequences = build_click_sequences(events, options)
    tokens = sequences.tokens.tolist()
    sessions = [tokens[start:end] for start, end in pairwise(sequences.bounds)]
    model, seconds = time_call(
        lambda: Word2Vec(
            sessions,
            sg=1,
            vector_size=options.dimensions,
            window=options.window,
            negative=options.negatives,
            epochs=options.passes,
            alpha=options.rate,
            seed=options.seed,
            shrink_windows=False,
            sample=0,
            min_count=1,
            workers=1,
        )
    )
    vectors = np.zeros((cars, options.dimensions), np.float32)
    vectors[model.wv.index_to_key] = model.wv.vectors
    return normalise_rows(vectors), seconds


def recall(vectors: np.ndarray, markets: np.ndarray, truth: np.ndarray) -> float:
    lists = similar_cars(vectors, markets, NEIGHBOURS)
    hits = truth[lists["car"].to_numpy()] == lists["similar"].to_numpy()[:, None]
    return hits.sum() / truth.size


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clicks", type=int, default=2_100_000)
    parser.add_argument("--passes", type=int, default=Embedding().passes)
    parser.add_argument("--cars", type=int, default=100_000, help="for the similar lists")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    options = Embedding(
        passes=args.passes, seed=args.seed, market_negatives=0, booking_context=False
    )
    events, markets, truth = generate_clicks(args.clicks, args.seed)
    similar_cars(train(events.head(10_000), markets, options), markets)  # compile
    trained = {
        "foldstack": time_call(lambda: train(events, markets, options)),
        "gensim": train_gensim(events, len(markets), options),
    }
    theirs = trained["gensim"][1]
    print_table(
        [f"{args.clicks:,} generated clicks", "recall at 10", "CPU s", "times as fast"],
        (
            [name, f"{recall(vectors, markets, truth):.4f}", f"{took:.1f}", f"{theirs / took:.1f}"]
            for name, (vectors, took) in trained.items()
        ),
    )

    random = np.random.default_rng(args.seed)
    vectors = normalise_rows(random.normal(size=(args.cars, options.dimensions)))

    def time_all(count: int) -> list[object]:
        _, seconds = time_call(lambda: similar_cars(vectors, np.arange(args.cars) % count))
        return [count, f"{seconds:.1f}"]

    print()
    print_table(
        [f"markets among {args.cars:,} cars", "CPU s for all lists"], map(time_all, (1, 50))
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
