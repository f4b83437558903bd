"""Generated logs of a car rental market. Scale 1 is about a million events."""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.car_rental.world import DAY, DAYS, World, as_times, make_ids, make_world
from foldstack.competitions.stand_in_draws import logistic, make_table

TRIPS, CHUNK_TRIPS = 67_000, 20_000
RETRIEVED, SHOWN = 32, 12
TEST_DAYS = 9
BOOKING_RATE, WARY_REFUSAL_RATE, REFUSAL_RATE = 0.3, 0.85, 0.02
# A renter looks at each position in a list with this probability.
VIEW_RATES = (np.arange(1, SHOWN + 1) ** -0.4).astype(np.float32)
ACTIONS = pl.Series(["click", "wishlist", "contact", "booking", "rejection"])
CLICK, WISHLIST, CONTACT, BOOKING, REJECTION = range(5)


def write(folder: Path, scale: float, seed: int = 0) -> None:
    for name, table in draw_tables(make_world(scale, seed), scale, seed).items():
        table.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")


def draw_tables(world: World, scale: float, seed: int = 0) -> dict[str, pl.DataFrame]:
    rng, trips = np.random.default_rng([seed, 1]), max(round(TRIPS * scale), 100)
    search_chunks, event_chunks = list[pl.DataFrame](), list[pl.DataFrame]()
    for first in range(0, trips, CHUNK_TRIPS):
        chunk = _draw_searches(world, min(CHUNK_TRIPS, trips - first), rng)
        before = sum(map(len, search_chunks))
        event_chunks.append(_draw_events(world, chunk, rng).with_columns(pl.col("search") + before))
        search_chunks.append(chunk.drop("liking", "decides"))
    searches = pl.concat(search_chunks)
    events = _undo_overlaps(pl.concat(event_chunks), searches).sort("time", maintain_order=True)

    car_ids, renter_ids = world.cars["car_id"], world.renters["renter_id"]
    search_ids = make_ids("s", np.arange(searches.height))
    by_position = enumerate(searches["cars"].to_numpy().T)
    places = pl.DataFrame([car_ids.gather(cars).alias(str(i)) for i, cars in by_position])
    listed = make_table(
        search_id=search_ids,
        renter_id=renter_ids.gather(searches["renter"]),
        time=as_times(searches["time"]),
        market=make_ids("market ", searches["market"].to_numpy()),
        start=as_times(searches["start"]).dt.date(),
        end=as_times(searches["end"]).dt.date(),
        shown=places.select(pl.concat_str(pl.all(), separator="|")).to_series(),
    )
    is_test = searches["time"] >= (DAYS - TEST_DAYS) * DAY
    away = rng.integers(len(car_ids), size=len(car_ids))
    from_day = rng.integers(DAYS + 60, size=len(away))
    return {
        "cars": world.cars,
        "renters": world.renters,
        "searches": listed.filter(~is_test).sort("time", maintain_order=True),
        "test_searches": listed.filter(is_test).sort("time", maintain_order=True),
        "events": make_table(
            renter_id=renter_ids.gather(searches["renter"].gather(events["search"])),
            time=as_times(events["time"]),
            action=ACTIONS.gather(events["action"]),
            car_id=car_ids.gather(events["car"]),
            search_id=search_ids.gather(events["search"]),
            dwell=events["dwell"],
        ),
        "availability": make_table(
            car_id=car_ids.gather(away),
            start=as_times(from_day * DAY).dt.date(),
            end=as_times((from_day + rng.integers(2, 15, len(away))) * DAY).dt.date(),
        ),
    }


def _draw_searches(world: World, trips: int, rng: np.random.Generator) -> pl.DataFrame:
    """Draw trips: a few searches for one market and dates, of which the last may be booked."""
    renter, markets = rng.integers(len(world.home), size=trips), world.market[-1] + 1
    at_home = rng.random(trips) < 0.7
    market = np.where(at_home, world.home[renter], rng.integers(markets, size=trips))
    wish = world.taste[renter] + rng.normal(0, 0.25, (trips, world.taste.shape[1]))
    counts = 1 + rng.poisson(2.2, trips)
    trip, ends = np.repeat(np.arange(trips), counts), np.cumsum(counts)
    gaps = rng.uniform(600, np.where(rng.random(len(trip)) < 0.25, 2 * DAY, 1_200)).cumsum()
    time = (rng.uniform(0, DAYS * DAY, trips)[trip] + gaps - gaps[ends - counts][trip]).astype(int)
    start = (time[ends - 1] // DAY + rng.integers(2, 30, trips)) * DAY
    end = start + rng.integers(1, 5, trips) * DAY

    # One key orders the cars by market and then by the time of their listing.
    span = 4 * 365 * DAY
    keys, offset = world.market * span + world.listed, market[trip] * span
    first, stop = np.searchsorted(keys, offset - span // 2), np.searchsorted(keys, offset + time)
    cars = np.sort(rng.integers(first[:, None], stop[:, None], (len(trip), RETRIEVED)), axis=1)
    liking = np.einsum("scd,sd->sc", world.style[cars], wish[trip].astype(np.float32))
    # The site's order reflects a little of the quality, and through filters a little of the wish.
    order = 0.3 * world.quality[cars] + 0.6 * liking + rng.normal(size=cars.shape)
    order[:, 1:][cars[:, 1:] == cars[:, :-1]] = -np.inf
    best = np.argsort(-order, axis=1)[:, :SHOWN]
    cars, liking = (np.take_along_axis(values, best, axis=1) for values in (cars, liking))
    decides = np.zeros(len(trip), dtype=bool)
    decides[ends - 1] = rng.random(trips) < BOOKING_RATE
    return make_table(
        renter=renter[trip],
        time=time,
        market=market[trip],
        start=start[trip],
        end=end[trip],
        cars=cars.astype(np.int32),
        liking=3.5 * liking + 0.4 * world.quality[cars],
        decides=decides,
    )


def _draw_events(world: World, searches: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    cars, liking = searches["cars"].to_numpy(), searches["liking"].to_numpy()
    time, renter = (searches[name].to_numpy()[:, None] for name in ("time", "renter"))
    keen = logistic(liking)

    def occur(probability: np.ndarray | float) -> np.ndarray:
        return np.asarray(rng.random(cars.shape) < probability)

    clicked = occur(VIEW_RATES * keen) | occur(0.05)
    dwell = np.exp(3.2 + 0.3 * liking + rng.normal(0, 0.6, cars.shape)).clip(2, 150).round()
    left = time + np.cumsum((dwell + 3) * clicked, axis=1)
    # A renter who is refused asks for the next best car.
    merit = np.where(clicked, 1.5 * liking + rng.gumbel(size=cars.shape), -np.inf)
    choice = np.argsort(np.argsort(-merit, axis=1), axis=1)
    refused = occur(np.where(world.would_refuse(renter, cars), WARY_REFUSAL_RATE, REFUSAL_RATE))
    accepted_at = np.where(refused, SHOWN, choice).min(axis=1, keepdims=True)
    asked = searches["decides"].to_numpy()[:, None] & clicked & (choice <= accepted_at)
    answered = left[:, -1:] + 120 * (1 + choice)

    def make_rows(action: int, where: np.ndarray, when: np.ndarray) -> pl.DataFrame:
        stayed = pl.Series(dwell[where]).cast(pl.Int32)
        return make_table(
            search=np.nonzero(where)[0],
            car=cars[where],
            time=when[where].astype(np.int64),
            dwell=stayed if action == CLICK else stayed.clear(len(stayed)),
            action=pl.lit(action, pl.UInt8),
        )

    events = [
        make_rows(CLICK, clicked, left - dwell),
        make_rows(WISHLIST, clicked & occur(0.12 * keen**4), left),
        make_rows(CONTACT, clicked & occur(0.1 * keen**8), left + 1),
        make_rows(REJECTION, asked & refused, answered),
        make_rows(BOOKING, asked & ~refused, answered),
    ]
    return pl.concat(events)


def _undo_overlaps(events: pl.DataFrame, searches: pl.DataFrame) -> pl.DataFrame:
    """Turn a booking for days that are already taken into a contact that led nowhere."""
    bookings = events.with_row_index().filter(pl.col("action") == BOOKING)
    clashes = (
        bookings.hstack(searches.select("start", "end")[bookings["search"]])
        .sort("car", "start", "index")
        .filter(pl.col("start") < pl.col("end").cum_max().shift().over("car"))
    )
    return events.with_columns(events["action"].scatter(clashes["index"], CONTACT))
