"""The generated market's cars and renters, with what only benchmarks may know about them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

# These are the sizes at scale 1, which gives about a million events.
CARS, RENTERS, CARS_IN_A_MARKET = 6_000, 20_000, 300
MIN_MARKETS, MIN_CARS, MIN_RENTERS = 3, 120, 40
DAYS, DAY = 180, 86_400
FIRST_SECOND = 1_735_689_600
STYLES = 6
# Each type has a usual daily price, seats, and a share of owners who are wary of risky renters.
TYPES = {
    "city": (35, 4, 0.05),
    "saloon": (55, 5, 0.1),
    "suv": (75, 5, 0.2),
    "van": (70, 8, 0.1),
    "sports": (140, 2, 0.8),
    "luxury": (160, 5, 0.7),
}
AGES = ("18-24", "25-39", "40-59", "60+")
LISTED_LATE = 0.15


@dataclass(frozen=True)
class World:
    """The public tables `cars` and `renters`, and arrays of the hidden traits of their rows.

    A market's cars are adjacent in `cars`, in the order in which they were listed.
    """

    cars: pl.DataFrame
    renters: pl.DataFrame
    market: np.ndarray
    listed: np.ndarray
    style: np.ndarray
    quality: np.ndarray
    wary: np.ndarray
    home: np.ndarray
    taste: np.ndarray
    risky: np.ndarray

    def would_refuse(self, renter: np.ndarray, car: np.ndarray) -> np.ndarray:
        return np.asarray(self.risky[renter] & self.wary[car])


def make_world(scale: float, seed: int = 0) -> World:
    rng = np.random.default_rng(seed)
    cars, renters = max(round(CARS * scale), MIN_CARS), max(round(RENTERS * scale), MIN_RENTERS)
    markets = max(cars // CARS_IN_A_MARKET, MIN_MARKETS)
    market = np.arange(cars) * markets // cars
    listed = np.where(rng.random(cars) < LISTED_LATE, rng.integers(DAYS, size=cars), -365) * DAY
    listed = listed[np.lexsort((listed, market))]

    kind = rng.integers(len(TYPES), size=cars)
    usual_price, seats, wary_share = np.array(list(TYPES.values())).T[:, kind]
    markup, north, east, quality = rng.normal(size=(4, cars))
    of_type = rng.normal(size=(len(TYPES), STYLES))
    # Price and place say something of a car's style, and the rest shows only in who clicks it.
    explained = np.column_stack([markup, north, east]) @ rng.normal(0, 0.35, (3, STYLES))
    style = _normalise(of_type[kind] + explained + rng.normal(0, 0.6, (cars, STYLES)))
    centre = rng.uniform([30, -120], [48, -75], (markets, 2))[market]

    age, verified = rng.integers(len(AGES), size=renters), rng.random(renters) < 0.8
    of_age = rng.normal(0, 0.6, (len(AGES), STYLES))
    home = rng.integers(markets, size=renters)
    car_table = {
        "car_id": make_ids("c", np.arange(cars)),
        "market": make_ids("market ", market),
        "latitude": (centre[:, 0] + 0.04 * north).round(5),
        "longitude": (centre[:, 1] + 0.04 * east).round(5),
        "type": pl.Series(list(TYPES)).gather(kind),
        "price": (usual_price * np.exp(0.25 * markup)).round(),
        "seats": seats.astype(int),
        "photos": np.clip(8 + 2 * quality + rng.normal(0, 3, cars), 1, None).astype(int),
        "listed": as_times(listed).dt.date(),
    }
    renter_table = {
        "renter_id": make_ids("r", np.arange(renters)),
        "age": pl.Series(AGES).gather(age),
        "verified": verified.astype(int),
    }
    wary, risky = rng.random(cars) < wary_share, (age == 0) | ~verified
    taste = _normalise(of_age[age] + rng.normal(size=(renters, STYLES)))
    quality = quality.astype(np.float32)
    public = pl.DataFrame(car_table), pl.DataFrame(renter_table)
    return World(*public, market, listed, style, quality, wary, home, taste, risky)


def make_ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def as_times(seconds: np.ndarray | pl.Series) -> pl.Series:
    return ((FIRST_SECOND + pl.Series(seconds, dtype=pl.Int64)) * 10**6).cast(pl.Datetime("us"))


def _normalise(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)
