"""A vector for each car: learned from clicks, or borrowed from cars like it."""

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from foldstack.ranking.options import Embedding
from foldstack.ranking.sessions import click_sequences
from foldstack.ranking.skipgram import fit, unit

LENDERS = 3
REACH_MILES = 10
EARTH_RADIUS_MILES = 3958.8


def train(events: pl.DataFrame, markets: np.ndarray, options: Embedding) -> np.ndarray:
    """A unit float32 row for each car, or zeros for a car in no sequence of clicks.

    `markets` has each car's market as an integer, negative if unknown.
    """
    return unit(fit(click_sequences(events, options), np.asarray(markets), options).centres)


def with_cold_start(vectors: np.ndarray, cars: pl.DataFrame) -> np.ndarray:
    """A copy in which a row of zeros is the mean of cars of the same `type` and `price_band`.

    Those are the three nearest learned cars within ten miles. Where distance cannot be told, for
    want of `latitude` and `longitude`, they are all the learned cars in the `market`. A car with
    none keeps its zeros.
    """
    filled, places = vectors.copy(), _places(cars)
    learned = np.count_nonzero(vectors, axis=1) > 0
    placed = np.isfinite(places).all(axis=1)
    by_market = ~learned
    for rows in _groups(cars, ["type", "price_band"], placed):
        lenders, new = rows[learned[rows]], rows[~learned[rows]]
        if len(lenders) and len(new):
            _, nearest = KDTree(places[lenders]).query(
                places[new], LENDERS, distance_upper_bound=REACH_MILES
            )
            # The tree answers with one past its last row where it finds too few.
            filled[new] = unit(np.pad(vectors[lenders], ((0, 1), (0, 0)))[nearest].sum(axis=1))
            by_market[new] = False
    in_market = cars["market"].is_not_null().to_numpy()
    for rows in _groups(cars, ["market", "type", "price_band"], in_market):
        if len(new := rows[by_market[rows]]):
            filled[new] = unit(vectors[rows].sum(axis=0, keepdims=True))
    return filled


def _groups(cars: pl.DataFrame, keys: list[str], among: np.ndarray) -> list[np.ndarray]:
    groups = cars.select(keys).with_row_index().filter(among).group_by(keys).agg("index")
    return [rows.to_numpy() for rows in groups["index"]]


def _places(cars: pl.DataFrame) -> np.ndarray:
    """Points in space, in miles. Over ten miles a chord is within an inch of its arc."""
    if not {"latitude", "longitude"} <= set(cars.columns):
        return np.full((cars.height, 3), np.nan)
    north, east = np.radians(cars.select("latitude", "longitude").cast(pl.Float64).to_numpy().T)
    across = np.cos(north)
    return EARTH_RADIUS_MILES * np.c_[across * np.cos(east), across * np.sin(east), np.sin(north)]
