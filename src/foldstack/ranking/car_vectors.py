"""Car embeddings, learned from clicks or, for a new car, averaged from similar cars."""

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from foldstack.ranking.options import Embedding
from foldstack.ranking.sessions import build_click_sequences
from foldstack.ranking.skipgram import fit, normalise_rows

NEIGHBOURS = 3
MAX_MILES = 10
EARTH_RADIUS_MILES = 3958.8


def train(events: pl.DataFrame, markets: np.ndarray, options: Embedding) -> np.ndarray:
    """Return a unit float32 row for each car, or zeros for a car in no sequence of clicks.

    `markets` has each car's market as an integer, negative if unknown.
    """
    sequences = build_click_sequences(events, options)
    return normalise_rows(fit(sequences, np.asarray(markets), options).centres)


def with_cold_start(vectors: np.ndarray, cars: pl.DataFrame) -> np.ndarray:
    """Copy the vectors, filling rows of zeros with the mean for that `type` and `price_band`.

    Those are the three nearest learned cars within ten miles or, without `latitude` and
    `longitude`, all the learned cars in its `market`. If there are none, the zeros stay.
    """
    filled, points = vectors.copy(), _locate(cars)
    learned = np.count_nonzero(vectors, axis=1) > 0
    located = np.isfinite(points).all(axis=1)
    by_market = ~learned
    for rows in _group_rows(cars, ["type", "price_band"], located):
        known, new = rows[learned[rows]], rows[~learned[rows]]
        if len(known) and len(new):
            tree = KDTree(points[known])
            _, nearest = tree.query(points[new], NEIGHBOURS, distance_upper_bound=MAX_MILES)
            # KDTree marks a missing neighbour with the index after the last, hence the padding.
            padded = np.pad(vectors[known], ((0, 1), (0, 0)))
            filled[new] = normalise_rows(padded[nearest].sum(axis=1))
            by_market[new] = False
    in_market = cars["market"].is_not_null().to_numpy()
    for rows in _group_rows(cars, ["market", "type", "price_band"], in_market):
        if len(new := rows[by_market[rows]]):
            filled[new] = normalise_rows(vectors[rows].sum(axis=0, keepdims=True))
    return filled


def _group_rows(cars: pl.DataFrame, keys: list[str], among: np.ndarray) -> list[np.ndarray]:
    groups = cars.select(keys).with_row_index().filter(among).group_by(keys).agg("index")
    return [rows.to_numpy() for rows in groups["index"]]


def _locate(cars: pl.DataFrame) -> np.ndarray:
    """Return 3D points in miles. Over ten miles, a chord is within an inch of its arc."""
    if not {"latitude", "longitude"} <= set(cars.columns):
        return np.full((cars.height, 3), np.nan)
    north, east = np.radians(cars.select("latitude", "longitude").cast(pl.Float64).to_numpy().T)
    across = np.cos(north)
    return EARTH_RADIUS_MILES * np.c_[across * np.cos(east), across * np.sin(east), np.sin(north)]
