from datetime import datetime, timedelta

import polars as pl

from foldstack.ranking.options import Similar
from foldstack.ranking.similar_lists import list_similar_cars

PRICES = {"a": 500, "b": 20, "c": 100, "d": 300, "e": 24, "f": 110}


def test_borrowed_vectors_are_marked_and_their_ties_ordered_by_the_prices_shown(open_logs):
    start, cars = datetime(2025, 1, 1), list(PRICES)
    # Each car stands once in each position, so only the prices tell them apart.
    orders = [cars[n:] + cars[:n] for n in range(len(cars))]
    searches = pl.DataFrame(
        {
            "search_id": [f"s{n}" for n in range(len(orders))],
            "renter_id": "r",
            "time": [start + timedelta(days=n) for n in range(len(orders))],
            "shown": ["|".join(order) for order in orders],
            "prices": ["|".join(str(PRICES[car]) for car in order) for order in orders],
        }
    )
    clicks = [("r", start + timedelta(minutes=n), "click", car) for n, car in enumerate("az", 1)]
    frames = {
        "train": searches,
        "events": pl.DataFrame(clicks, ["renter_id", "time", "action", "car_id"], orient="row"),
        "cars": pl.DataFrame({"car_id": [*cars, "z"], "market": ["Lyon"] * 6 + ["Graz"]}),
    }
    folder = open_logs(frames, {"car_types": None, "renter_types": None, "cars": {}})
    lists = list_similar_cars(folder, Similar())

    assert set(lists["cosine"]) == {1}
    by_car = dict(lists.group_by("car_id").agg(pl.col("similar_car_id").str.join()).rows())
    assert by_car == {
        "a": "dfceb",
        "b": "ecfda",
        "c": "fdeba",
        "d": "afceb",
        "e": "bcfda",
        "f": "cdeab",
    }
    assert set(lists.filter("car_has_own_vector")["car_id"]) == {"a"}
    assert set(lists.filter("similar_has_own_vector")["similar_car_id"]) == {"a"}
