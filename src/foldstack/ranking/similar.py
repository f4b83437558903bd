"""Exact search for the most similar cars in a market, by the cosine of their vectors."""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import ArrayLike

from foldstack.errors import UserError

# A tile of cosines stays in the processor's cache, whatever the size of a market.
TILE_CARS, TILE_CANDIDATES = 256, 1024
SCAN_WIDTH = 128
NO_CAR = -1
# A vector that was copied and normalised again differs from the original in its last bits.
COPY_TOLERANCE = 4e-7


def similar_cars(
    vectors: np.ndarray,
    markets: np.ndarray,
    count: int = 12,
    free: np.ndarray | None = None,
    cars: ArrayLike | None = None,
    attributes: np.ndarray | None = None,
) -> pl.DataFrame:
    """Return car, rank (from 1), similar and cosine, for the rows in `cars` or for every car.

    `vectors` has unit rows, `markets` an integer for each car, and `free` is a mask of the cars
    that may be offered. A car with a row of zeros or a negative market has no list and is in none.
    A list is short if too few cars qualify.

    Of equal cosines, the car whose row of `attributes` is nearer comes first, and then the earlier
    row. With attributes the lists also have that `distance`, from 0 to 1.
    """
    if count < 1:
        raise UserError(f"Cannot list {count} similar cars. Ask for one or more.")
    vectors, markets = np.ascontiguousarray(vectors, np.float32), np.asarray(markets)
    scaled = np.empty((len(vectors), 0)) if attributes is None else attributes
    scaled = np.ascontiguousarray(scaled, np.float64)
    usable = vectors.any(axis=1) & (markets >= 0)
    offered = np.flatnonzero(usable if free is None else usable & np.asarray(free, bool))
    queries = np.arange(len(vectors)) if cars is None else np.unique(np.asarray(cars, np.int64))
    if len(queries) and not 0 <= queries[0] <= queries[-1] < len(vectors):
        raise ValueError(f"Cars must be rows from 0 to {len(vectors) - 1}.")
    candidates = _group_by_market(offered, markets)
    none = np.empty(0, np.int64)
    lists = [_to_frame(none, none.reshape(0, 1), *np.empty((2, 0, 1)))]
    for market, rows in _group_by_market(queries[usable[queries]], markets).items():
        if market in candidates:
            nearest = _find_nearest(vectors, scaled, rows, candidates[market], count)
            lists.append(_to_frame(rows, *nearest))
    table = pl.concat(lists).sort("car", "rank")
    return table.drop("distance") if attributes is None else table


def _group_by_market(rows: np.ndarray, markets: np.ndarray) -> dict[int, np.ndarray]:
    rows = rows[np.argsort(markets[rows], kind="stable")]
    codes, starts = np.unique(markets[rows], return_index=True)
    return dict(zip(codes.tolist(), np.split(rows, starts)[1:], strict=True))


def _to_frame(
    rows: np.ndarray, best: np.ndarray, cosines: np.ndarray, distances: np.ndarray
) -> pl.DataFrame:
    found = row, place = np.nonzero(best != NO_CAR)
    schema = dict.fromkeys(("car", "rank", "similar"), pl.Int32)
    return pl.DataFrame(
        [rows[row], place + 1, best[found], cosines[found].clip(-1, 1), distances[found]],
        {**schema, "cosine": pl.Float32, "distance": pl.Float32},
        orient="col",
    )


def _find_nearest(
    vectors: np.ndarray,
    attributes: np.ndarray,
    rows: np.ndarray,
    candidates: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = len(rows), min(count, len(candidates))
    best, cosines, distances = np.full(shape, NO_CAR), np.full(shape, -np.inf), np.zeros(shape)
    queries = vectors[rows]
    for start in range(0, len(candidates), TILE_CANDIDATES):
        ids = candidates[start : start + TILE_CANDIDATES]
        offered = np.ascontiguousarray(vectors[ids].T)
        for first in range(0, len(rows), TILE_CARS):
            tile = slice(first, first + TILE_CARS)
            lists = best[tile], cosines[tile], distances[tile]
            _keep_most_similar(
                queries[tile] @ offered, vectors, attributes, rows[tile], ids, *lists
            )
    return best, cosines, distances


@njit(cache=True, nogil=True)
def _keep_most_similar(
    approximate: np.ndarray,
    vectors: np.ndarray,
    attributes: np.ndarray,
    rows: np.ndarray,
    candidates: np.ndarray,
    best: np.ndarray,
    cosines: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Merge a tile of candidates into each car's sorted list.

    BLAS's rounding depends on the tile's shape, so its cosines only rule candidates out. The rest
    are recomputed, so that equal vectors tie and a list does not depend on the other queries.
    """
    rounding = vectors.shape[1] * np.finfo(np.float32).eps + COPY_TOLERANCE
    for i, car in enumerate(rows):
        for start in range(0, len(candidates), SCAN_WIDTH):
            chunk = approximate[i, start : start + SCAN_WIDTH]
            floor, has_candidate = np.float32(cosines[i, -1] - rounding), False
            for j in range(len(chunk)):  # no branch, so that it is vectorised
                has_candidate |= chunk[j] >= floor
            for j in range(len(chunk) if has_candidate else 0):
                other = candidates[start + j]
                if chunk[j] < floor or other == car:
                    continue
                cosine = 0.0
                for d in range(vectors.shape[1]):
                    cosine += np.float64(vectors[car, d]) * vectors[other, d]
                if cosine > 1 - COPY_TOLERANCE:
                    cosine = 1.0
                place = best.shape[1] - 1
                if cosine < cosines[i, place]:
                    continue
                key = -cosine, _measure_distance(attributes, car, other)
                if key < (-cosines[i, place], distances[i, place]):
                    while place and key < (-cosines[i, place - 1], distances[i, place - 1]):
                        best[i, place] = best[i, place - 1]
                        cosines[i, place] = cosines[i, place - 1]
                        distances[i, place] = distances[i, place - 1]
                        place -= 1
                    best[i, place], cosines[i, place], distances[i, place] = other, cosine, key[1]


@njit(cache=True, nogil=True)
def _measure_distance(attributes: np.ndarray, car: int, other: int) -> float:
    """Average the attributes' gaps, each squeezed below 1. An unknown value counts as 1."""
    total = 0.0
    for column in range(attributes.shape[1]):
        gap = abs(attributes[car, column] - attributes[other, column])
        total += gap / (1 + gap) if np.isfinite(gap) else 1.0
    return total / max(attributes.shape[1], 1)
