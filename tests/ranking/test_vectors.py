"""Sessions, car vectors, cold starts, type vectors and similar cars."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from foldstack import UserError
from foldstack.ranking import car_vectors, type_vectors
from foldstack.ranking.options import Buckets, Embedding
from foldstack.ranking.sessions import build_click_sequences
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.skipgram import normalise_rows

MINUTE = 60_000_000
MILE = 1 / 69.09  # in degrees of latitude
EVENTS = {
    "renter": pl.Int32,
    "time": pl.Int64,
    "action": pl.String,
    "car": pl.Int32,
    "dwell": pl.Float32,
}


def events_of(rows):
    return pl.DataFrame(rows, EVENTS, orient="row").with_columns(pl.col("time") * MINUTE)


@pytest.mark.parametrize("seed", range(3))
def test_sessions_match_a_worked_case_in_any_order(seed):
    events = events_of(
        [
            (0, 0, "click", 1, 30),
            (0, 20, "click", 2, 29),  # too short, but the renter is still there
            (0, 50, "click", 3, None),  # exactly the gap
            (0, 51, "click", 3, 99),  # a reload
            (0, 52, "wishlist", 9, None),
            (0, 53, "click", None, 99),
            (0, 70, "rejection", 9, None),  # the owner's action holds nothing open
            (0, 84, "click", 4, 99),
            (0, 85, "click", 5, 99),
            (0, 85, "booking", 4, None),
            (0, 86, "click", 5, 99),
            (0, 87, "click", 6, float("nan")),
            (1, 87, "click", 7, 99),  # alone
            (1, 88, "booking", 7, None),
            (None, 1, "click", 1, 99),
            (None, 2, "click", 2, 99),
        ]
    )
    sequences = build_click_sequences(
        events.sample(fraction=1, shuffle=True, seed=seed), Embedding()
    )
    assert sequences.tokens.tolist() == [1, 3, 4, 5, 5, 6]
    assert sequences.bounds.tolist() == [0, 2, 4, 6]
    assert sequences.booked.tolist() == [-1, 4, -1]
    assert sequences.repeats.tolist() == [1, 5, 1]


def test_cars_clicked_together_are_neighbours_and_an_unclicked_car_has_zeros():
    random = np.random.default_rng(0)
    rows = [(i // 5, i, "click", i // 5 % 8 * 5 + random.integers(5), None) for i in range(3000)]
    markets = np.arange(41) // 20
    vectors = car_vectors.train(events_of(rows), markets, Embedding())
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1] * 40 + [0], atol=1e-6)
    lists = similar_cars(vectors, markets, 4)
    assert lists.height == 160
    assert (lists["car"] // 5 == lists["similar"] // 5).all()


def test_an_empty_log_gives_no_vectors_and_no_lists():
    vectors = car_vectors.train(events_of([]), np.zeros(3, int), Embedding())
    assert np.array_equal(vectors, np.zeros((3, 32)))
    assert similar_cars(vectors, np.zeros(3, int)).is_empty()
    events = events_of([]).with_columns(renter_type=pl.lit("a"), car_type=pl.lit("b"))
    learned = type_vectors.train(events, Embedding())
    assert np.isnan(learned.similarity(pl.Series(["a"]), pl.Series(["b"]))).all()


def test_a_new_car_borrows_from_the_nearest_three_of_its_kind_within_ten_miles():
    learned = [("van", 1, miles) for miles in (1, -2, 3, 4)] + [("suv", 1, 0), ("van", 2, 0)]
    new = [("van", 1, 0), ("van", 1, 13.9), ("van", 1, 14.1), ("van", 1, None), ("bus", 1, 0)]
    cars = pl.DataFrame(
        learned + new, {"type": str, "price_band": int, "miles": float}, orient="row"
    ).with_columns(latitude=50 + pl.col("miles") * MILE, longitude=8.0)
    cars = cars.with_columns(market=pl.Series([0, 0, 1] + [0] * 8))
    vectors = np.eye(11, 6, dtype=np.float32)

    def assert_neighbours(cars, neighbours):
        expected = [normalise_rows(vectors[rows].sum(axis=0, keepdims=True)) for rows in neighbours]
        filled = car_vectors.with_cold_start(vectors, cars)
        np.testing.assert_allclose(filled, np.vstack([np.eye(6), *expected]), atol=1e-6)

    assert_neighbours(cars, [[0, 1, 2], [3], [], [0, 1, 3], []])
    assert_neighbours(cars.drop("latitude", "longitude"), [[0, 1, 3]] * 4 + [[]])


def test_types_are_named_by_their_buckets_however_the_column_was_read():
    rules = Buckets(columns={"price": [0.7, 70], "seats": "categorical"})
    rows = pl.DataFrame({"price": [0.5, 0.7, 70, None, np.nan], "seats": [2, 2, 5, 5, None]})
    for table in (rows, rows.cast(pl.Float32)):
        assert type_vectors.types_of(table, rules).to_list() == [
            "price<0.7|seats=2",
            "0.7<=price<70|seats=2",
            "price>=70|seats=5",
            "price=?|seats=5",
            "price=?|seats=?",
        ]


def test_bad_bucket_rules_are_explained():
    rows = pl.DataFrame({"fuel": ["petrol"]})
    with pytest.raises(ValidationError, match="rising edges for price"):
        Buckets(columns={"price": [70, 40]})
    with pytest.raises(UserError, match="Did you mean fuel"):
        type_vectors.types_of(rows, Buckets(columns={"fule": "categorical"}))
    with pytest.raises(UserError, match="Make it categorical"):
        type_vectors.types_of(rows, Buckets(columns={"fuel": [1]}))


def test_renter_types_lie_near_what_they_book_and_rejections_push_them_away():
    random, size = np.random.default_rng(0), 3000
    renters, second = random.integers(1000, size=size), random.integers(2, size=size)
    events = pl.DataFrame(
        {
            "renter": renters,
            "time": np.arange(size),
            "renter_type": renters % 6,
            "car_type": (renters + second) % 6,
            "action": np.where(
                second & (renters % 6 == 0) & (random.random(size) < 0.5), "rejection", "booking"
            ),
        }
    )

    def cosines(events, **keys):
        learned = type_vectors.train(events, Embedding(**keys))
        return learned.similarity(pl.Series([0] * 4), pl.Series([0, 1, 3, 99]))

    accepted, refused, unwanted, unknown = cosines(events, rejection_negatives=0)
    assert min(accepted, refused) > unwanted + 0.2
    assert np.isnan(unknown)
    pushed, harder = cosines(events), cosines(events, rejection_negatives=50)
    assert harder[1] < pushed[1] < refused
    assert harder[0] - harder[1] > pushed[0] - pushed[1] > accepted - refused
    np.testing.assert_array_equal(pushed, cosines(events.reverse()))


@pytest.mark.parametrize("count", [1, 12, 40])
def test_similar_cars_agree_with_brute_force_twins_included(count):
    random, size = np.random.default_rng(count), 1800
    vectors = normalise_rows(random.normal(size=(600, 32)))[random.integers(600, size=size)]
    vectors[::50] = 0
    markets = random.choice([7, 2, -1], size, p=[0.97, 0.02, 0.01])
    free = random.random(size) < 0.8
    lists = similar_cars(vectors, markets, count, free)

    usable, exact, expected = vectors.any(axis=1) & (markets >= 0), vectors.astype(float), []
    for car in np.flatnonzero(usable):
        others = np.flatnonzero(
            usable & free & (markets == markets[car]) & (np.arange(size) != car)
        )
        cosines = np.einsum("ij,j->i", exact[others], exact[car])
        best = np.argsort(-cosines, kind="stable")[:count]
        expected += [(car, rank, others[i], cosines[i]) for rank, i in enumerate(best, 1)]
    np.testing.assert_allclose(lists.to_numpy(), expected, rtol=0, atol=1e-6)
    last = lists["car"][-1]
    assert similar_cars(vectors, markets, count, free, [last]).equals(lists.filter(car=last))


def test_a_car_with_no_other_free_car_in_its_market_has_no_list():
    vectors, markets = normalise_rows(np.ones((4, 2))), np.array([0, 1, 1, 2])
    lists = similar_cars(vectors, markets, free=np.array([True, True, False, False]))
    assert lists.select("car", "similar").rows() == [(2, 1)]
