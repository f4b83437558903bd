"""Generated logs of a car rental market. Scale 1 is about a million events."""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.car_rental.world import DAY, DAYS, World, as_times, make_world, named

TRIPS, TRIPS_AT_ONCE = 67_000, 20_000
RETRIEVED, SHOWN = 32, 12
TEST_DAYS = 9
BOOKS, REFUSES, REFUSES_ANYWAY = 0.3, 0.85, 0.02
# The chance that a renter looks at each place in a list.
LOOKS = (np.arange(1, SHOWN + 1) ** -0.4).astype(np.float32)
ACTIONS = pl.Series(["click", "wishlist", "contact", "booking", "rejection"])
CLICK, WISHLIST, CONTACT, BOOKING, REJECTION = range(5)


def write(folder: Path, scale: float, seed: int = 0) -> None:
    for name, table in tables(make_world(scale, seed), scale, seed).items():
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")


def tables(world: World, scale: float, seed: int = 0) -> dict[str, pl.DataFrame]:
    rng, trips = np.random.default_rng([seed, 1]), max(round(TRIPS * scale), 100)
    found, done = list[pl.DataFrame](), list[pl.DataFrame]()
    for first in range(0, trips, TRIPS_AT_ONCE):
        own = _searches(world, min(TRIPS_AT_ONCE, trips - first), rng)
        before = sum(map(len, found))
        done.append(_events(world, own, rng).with_columns(pl.col("search") + before))
        found.append(own.drop("liking", "decides"))
    searches = pl.concat(found)
    events = _one_renter_at_a_time(pl.concat(done), searches).sort("time", maintain_order=True)

    def times(frame: pl.DataFrame, name: str) -> pl.Series:
        return as_times(frame[name].to_numpy())

    car_ids, renter_ids = world.cars["car_id"], world.renters["renter_id"]
    search_ids = named("s", np.arange(searches.height))
    places = pl.DataFrame([car_ids.gather(c).alias(str(i)) for i, c in _by_place(searches)])
    listed = pl.DataFrame(
        {
            "search_id": search_ids,
            "renter_id": renter_ids.gather(searches["renter"]),
            "time": times(searches, "time"),
            "market": named("market ", searches["market"].to_numpy()),
            "start": times(searches, "start").dt.date(),
            "end": times(searches, "end").dt.date(),
            "shown": places.select(pl.concat_str(pl.all(), separator="|")).to_series(),
        }
    )
    is_test = searches["time"] >= (DAYS - TEST_DAYS) * DAY
    away = rng.integers(len(car_ids), size=len(car_ids))
    from_day = rng.integers(DAYS + 60, size=len(away))
    return {
        "cars": world.cars,
        "renters": world.renters,
        "searches": listed.filter(~is_test).sort("time", maintain_order=True),
        "test_searches": listed.filter(is_test).sort("time", maintain_order=True),
        "events": pl.DataFrame(
            {
                "renter_id": renter_ids.gather(searches["renter"].gather(events["search"])),
                "time": times(events, "time"),
                "action": ACTIONS.gather(events["action"]),
                "car_id": car_ids.gather(events["car"]),
                "search_id": search_ids.gather(events["search"]),
                "dwell": events["dwell"],
            }
        ),
        "availability": pl.DataFrame(
            {
                "car_id": car_ids.gather(away),
                "start": as_times(from_day * DAY).dt.date(),
                "end": as_times((from_day + rng.integers(2, 15, len(away))) * DAY).dt.date(),
            }
        ),
    }


def _by_place(searches: pl.DataFrame) -> list[tuple[int, np.ndarray]]:
    return list(enumerate(searches["cars"].to_numpy().T))


def _searches(world: World, trips: int, rng: np.random.Generator) -> pl.DataFrame:
    """A trip is a few searches for one market and dates. Only the last may end in a booking."""
    renter, markets = rng.integers(len(world.home), size=trips), world.market[-1] + 1
    market = np.where(
        rng.random(trips) < 0.7, world.home[renter], rng.integers(markets, size=trips)
    )
    wish = world.taste[renter] + rng.normal(0, 0.25, (trips, world.taste.shape[1]))
    counts = 1 + rng.poisson(2.2, trips)
    trip, ends = np.repeat(np.arange(trips), counts), np.cumsum(counts)
    gaps = rng.uniform(600, np.where(rng.random(len(trip)) < 0.25, 2 * DAY, 1_200)).cumsum()
    time = (rng.uniform(0, DAYS * DAY, trips)[trip] + gaps - gaps[ends - counts][trip]).astype(int)
    start = (time[ends - 1] // DAY + rng.integers(2, 30, trips)) * DAY
    end = start + rng.integers(1, 5, trips) * DAY

    # One key orders the cars by market and then by the time of their listing.
    span = 4 * 365 * DAY
    keys, own = world.market * span + world.listed, market[trip] * span
    first, stop = np.searchsorted(keys, own - span // 2), np.searchsorted(keys, own + time)
    cars = np.sort(rng.integers(first[:, None], stop[:, None], (len(trip), RETRIEVED)), axis=1)
    liking = np.einsum("scd,sd->sc", world.style[cars], wish[trip].astype(np.float32))
    # The site's own order knows a little of quality, and through filters a little of the wish.
    order = 0.3 * world.quality[cars] + 0.6 * liking + rng.normal(size=cars.shape)
    order[:, 1:][cars[:, 1:] == cars[:, :-1]] = -np.inf
    best = np.argsort(-order, axis=1)[:, :SHOWN]
    cars, liking = (np.take_along_axis(values, best, axis=1) for values in (cars, liking))
    decides = np.zeros(len(trip), dtype=bool)
    decides[ends - 1] = rng.random(trips) < BOOKS
    return pl.DataFrame(
        {
            "renter": renter[trip],
            "time": time,
            "market": market[trip],
            "start": start[trip],
            "end": end[trip],
            "cars": cars.astype(np.int32),
            "liking": 3.5 * liking + 0.4 * world.quality[cars],
            "decides": decides,
        }
    )


def _events(world: World, searches: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    cars, liking = searches["cars"].to_numpy(), searches["liking"].to_numpy()
    time, renter = (searches[name].to_numpy()[:, None] for name in ("time", "renter"))
    keen = 1 / (1 + np.exp(-liking))

    def happens(chance: np.ndarray | float) -> np.ndarray:
        return np.asarray(rng.random(cars.shape) < chance)

    clicked = happens(LOOKS * keen) | happens(0.05)
    dwell = np.exp(3.2 + 0.3 * liking + rng.normal(0, 0.6, cars.shape)).clip(2, 150).round()
    left = time + np.cumsum((dwell + 3) * clicked, axis=1)
    # A renter who is refused asks for the next best car.
    merit = np.where(clicked, 1.5 * liking + rng.gumbel(size=cars.shape), -np.inf)
    choice = np.argsort(np.argsort(-merit, axis=1), axis=1)
    refused = happens(np.where(world.would_refuse(renter, cars), REFUSES, REFUSES_ANYWAY))
    accepted_at = np.where(refused, SHOWN, choice).min(axis=1, keepdims=True)
    asked = searches["decides"].to_numpy()[:, None] & clicked & (choice <= accepted_at)
    answered = left[:, -1:] + 120 * (1 + choice)

    def rows(action: int, where: np.ndarray, when: np.ndarray) -> pl.DataFrame:
        stayed = pl.Series(dwell[where]).cast(pl.Int32)
        return pl.DataFrame(
            {
                "search": np.nonzero(where)[0],
                "car": cars[where],
                "time": when[where].astype(np.int64),
                "dwell": stayed if action == CLICK else stayed.clear(len(stayed)),
            }
        ).with_columns(action=pl.lit(action, pl.UInt8))

    return pl.concat(
        [
            rows(CLICK, clicked, left - dwell),
            rows(WISHLIST, clicked & happens(0.12 * keen**4), left),
            rows(CONTACT, clicked & happens(0.1 * keen**8), left + 1),
            rows(REJECTION, asked & refused, answered),
            rows(BOOKING, asked & ~refused, answered),
        ]
    )


def _one_renter_at_a_time(events: pl.DataFrame, searches: pl.DataFrame) -> pl.DataFrame:
    """A booking for days that another has taken becomes a contact that led nowhere."""
    bookings = events.with_row_index().filter(pl.col("action") == BOOKING)
    clashes = (
        bookings.hstack(searches.select("start", "end")[bookings["search"]])
        .sort("car", "start", "index")
        .filter(pl.col("start") < pl.col("end").cum_max().shift().over("car"))
    )
    return events.with_columns(events["action"].scatter(clashes["index"], CONTACT))
