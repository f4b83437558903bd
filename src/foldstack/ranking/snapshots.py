"""Snapshots of the embeddings, each trained only on what was known at its time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, frame_digest
from foldstack.ranking import car_vectors, type_vectors
from foldstack.ranking.attributes import count_past_bookings
from foldstack.ranking.logs import ACTIONS, BOOKING, DAY, OTHER, REJECTION, SECOND, Logs
from foldstack.ranking.options import Buckets, Embedding
from foldstack.ranking.type_vectors import TypeVectors

PRICE_BANDS = 5


@dataclass(frozen=True)
class Snapshots:
    logs: Logs

    @cached_property
    def events(self) -> pl.DataFrame:
        shared = ~pl.col("private"), pl.col("action") < OTHER
        return self.logs.events.filter(*shared).select("renter", "car", "time", "action", "dwell")

    @cached_property
    def ends(self) -> np.ndarray:
        """The snapshots' times, each once new events reach a share of those in the last window.

        The total work is then a fixed multiple of the log, and later events move no snapshot.
        """
        rule, times = self.logs.options.snapshots, self.events["time"].to_numpy()
        ends, count = [], rule.first
        while count <= len(times):
            ends.append(end := times[count - 1])
            first, stop = self._find_window(end)
            count = stop + max(int(rule.growth * (stop - first)), rule.first // 2, 1)
        return np.array(ends, dtype=np.int64)

    def find_latest(self, times: np.ndarray) -> np.ndarray:
        """Return the index in `ends` of the latest snapshot before each time, or NONE."""
        return np.searchsorted(self.ends, times) - 1

    def _find_window(self, end: int) -> tuple[int, int]:
        since = end - round(self.logs.options.snapshots.window_days * DAY)
        first, stop = np.searchsorted(self.events["time"].to_numpy(), [since, end], side="right")
        return int(first), int(stop)

    def select_events(self, end: int) -> pl.DataFrame:
        """Return the events in the window up to `end`, without dwell times that were still open."""
        first, stop = self._find_window(end)
        has_left = pl.col("time") + pl.col("dwell").cast(pl.Float64) * SECOND <= end
        return self.events[first:stop].with_columns(
            action=pl.lit(pl.Series(ACTIONS, dtype=pl.Enum(ACTIONS))).gather(pl.col("action")),
            dwell=pl.when(has_left).then("dwell"),
        )

    def _open_entry(self, events: pl.DataFrame, options: Embedding) -> tuple[Entry, np.ndarray]:
        """Return the cache entry of the `vectors`, and the car that each row belongs to.

        Cars and renters are renumbered, so that later arrivals change no key or vector.
        """
        cars = np.flatnonzero(np.bincount(events["car"].to_numpy()))
        codes = self.logs.car_codes("market", cars)
        events = events.with_columns(pl.col("renter", "car").rank("dense").cast(pl.Int32) - 1)

        def build() -> Artifacts:
            return {"vectors": car_vectors.train(events, codes, options)}

        content = frame_digest(events.with_columns(pl.col("action").to_physical()))
        inputs = (content, codes, options.to_plain(), code_key(car_vectors.__name__))
        return self.logs.store.entry("car_embeddings", *inputs, build=build), cars

    def train_all(self, ends: Sequence[int]) -> None:
        """Train the snapshots' car vectors in parallel, the latest and largest first."""

        def learn(end: int) -> None:
            self._open_entry(self.select_events(end), self.logs.options.embedding)[0].ensure()

        with ThreadPoolExecutor(self.logs.threads) as pool:
            list(pool.map(learn, sorted(ends, reverse=True)))

    def learn_car_vectors(
        self, events: pl.DataFrame, options: Embedding | None = None
    ) -> np.ndarray:
        """Return a unit row for each car in a sequence of clicks, and zeros for the others."""
        options = options or self.logs.options.embedding
        vectors = np.zeros((len(self.logs.cars), options.dimensions), dtype=np.float32)
        if events.height:
            entry, cars = self._open_entry(events, options)
            vectors[cars] = entry["vectors"]
        return vectors

    def fit_car_vectors(self, events: pl.DataFrame, options: Embedding | None = None) -> np.ndarray:
        """Return a unit row for every car, or zeros if even a cold start gives it none."""
        vectors = self.learn_car_vectors(events, options)
        band = (pl.col("price").rank("min") - 1) * PRICE_BANDS // pl.col("price").count()
        return car_vectors.with_cold_start(vectors, self.logs.cars.with_columns(price_band=band))

    def fit_type_vectors(self, end: int) -> TypeVectors:
        since = end - self.logs.options.snapshots.window_days * DAY
        answers = self.answers.filter(pl.col("time") <= end, pl.col("time") > since)
        answers = answers.with_columns(pl.col("renter").rank("dense").cast(pl.Int32))
        options = self.logs.options.embedding

        def build() -> Artifacts:
            fields = vars(type_vectors.train(answers, options))
            return {n: v.to_frame() if isinstance(v, pl.Series) else v for n, v in fields.items()}

        inputs = (frame_digest(answers), options.to_plain(), code_key(type_vectors.__name__))
        entry = self.logs.store.entry("type_embeddings", *inputs, build=build)
        names = (entry[side].to_series() for side in ("renter_types", "car_types"))
        return TypeVectors(next(names), next(names), entry["renter_vectors"], entry["car_vectors"])

    @cached_property
    def answers(self) -> pl.DataFrame:
        """The bookings and rejections, with the types that the renter and the car had then."""
        events = self.events.filter(pl.col("action").is_in([BOOKING, REJECTION]))
        renters, times = events["renter"].to_numpy(), events["time"].to_numpy()
        return events.select(
            "renter",
            "time",
            action=pl.Series(ACTIONS).gather(events["action"]),
            renter_type=self.classify_renters(renters, times),
            car_type=self.car_types.gather(events["car"]),
        )

    @cached_property
    def car_types(self) -> pl.Series:
        return _assign_types(self.logs.cars, self.logs.options.car_types)

    def classify_renters(self, renters: np.ndarray, times: np.ndarray) -> pl.Series:
        past = count_past_bookings(self.logs, renters, times)
        rows = self.logs.renters[renters].with_columns(past)
        return _assign_types(rows, self.logs.options.renter_types)


def _assign_types(rows: pl.DataFrame, rules: Buckets | None) -> pl.Series:
    """Name each row's type, ignoring the rules whose columns are absent."""
    present = {name: rule for name, rule in rules.columns.items() if name in rows} if rules else {}
    if not present:
        return pl.Series(dtype=pl.String).clear(rows.height)
    return type_vectors.types_of(rows, Buckets(columns=present))
