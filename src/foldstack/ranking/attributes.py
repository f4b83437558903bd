"""Blocks about the car, the renter, the query and their crosses, as they stood at the search."""

import numpy as np
import polars as pl

from foldstack.ranking.lists import Lists, ratio
from foldstack.ranking.logs import BOOKING, CLICK, CONTACT, DAY, NONE, REJECTION, Logs

# The block that passes on each table's own columns, under its name.
PREFIXES = {"cars": "car", "renters": "renter", "searches": "query"}
NOT_PASSED_ON = ("id", "car_id", "renter_id", "search_id", "time", "_renter", "_test")
PAST_BOOKINGS = ("bookings", "rejections", "booked_price")
# A car's rates start from zero as if it had been shown, or asked for, this often.
UNSEEN_SHOWINGS, UNSEEN_REQUESTS = 20, 2


def car(lists: Lists) -> pl.DataFrame:
    """Without its market, which all the cars of a list share, and which the query has."""
    own = _passed_on(lists, "cars", lists.car) | {"car_price": lists.price}
    return pl.DataFrame(own).drop("car_market")


def renter(lists: Lists) -> pl.DataFrame:
    own = _passed_on(lists, "renters", lists.renter[lists.owner])
    record = past_bookings(lists.logs, lists.renter, lists.time)
    return pl.DataFrame(own | {f"renter_{c.name}": c.gather(lists.owner) for c in record})


def query(lists: Lists) -> pl.DataFrame:
    searches, time = lists.logs.searches[lists.searches], pl.col("time")
    moment = time.cast(pl.Datetime("us"))
    made = searches.select(
        query_start=(pl.col("start") - time) / DAY,
        query_end=(pl.col("end") - time) / DAY,
        query_days=(pl.col("end") - pl.col("start")) / DAY,
        query_hour=moment.dt.hour(),
        query_weekday=moment.dt.weekday(),
        query_cars=lists.lengths,
    )
    own = _passed_on(lists, "searches", lists.searches[lists.owner])
    # The searches' own column of such a name, as `days` may be, is the better informed.
    made = made.drop(own.keys() - {"query_start", "query_end"}, strict=False)
    return pl.DataFrame(own | made.cast(pl.Float32)[lists.owner].to_dict())


def position(lists: Lists) -> pl.DataFrame:
    """Renters look at the top of a list, whatever is there."""
    length = lists.lengths[lists.owner]
    return pl.DataFrame({"position": lists.position, "position_share": lists.position / length})


def crosses(lists: Lists) -> pl.DataFrame:
    """The car against the rest of its list, the query and the renter's bookings."""
    logs, price, owner = lists.logs, lists.price, lists.owner
    searches = logs.searches.select("market", days=(pl.col("end") - pl.col("start")) / DAY)
    searches = searches[lists.searches[owner]]
    booked = past_bookings(logs, lists.renter, lists.time)["booked_price"].to_numpy()
    north, east = (
        logs.cars[name].to_numpy().astype(np.float32)[lists.car]
        for name in ("latitude", "longitude")
    )
    across = (east - lists.mean(east)) * np.cos(np.radians(north))
    is_first = np.diff(owner, prepend=NONE) != 0
    is_last = np.roll(is_first, -1)
    # Neighbours are known by the order shown, so they go when the position is excluded.
    placed = np.where(np.isnan(lists.position), np.nan, price)
    rank, value = lists.rank(price), pl.element()
    cheapest_above = lists.within(placed, value.cum_min().shift())
    mean_above = lists.within(placed, (value.cum_sum() / value.cum_count()).shift())
    return pl.DataFrame(
        {
            "price_over_list_mean": ratio(price, lists.mean(price)),
            "price_over_cheapest": ratio(price, lists.least(price)),
            "price_rank": rank,
            "price_rank_share": rank / lists.lengths[owner],
            "price_over_above": ratio(price, np.where(is_first, np.nan, np.roll(placed, 1))),
            "price_over_cheapest_above": ratio(price, cheapest_above),
            "price_over_mean_above": ratio(price, mean_above),
            "price_over_below": ratio(price, np.where(is_last, np.nan, np.roll(placed, -1))),
            "price_over_top": ratio(price, placed[lists.bounds[owner]]),
            "price_over_booked": ratio(price, booked[owner]),
            "price_of_trip": price * searches["days"].to_numpy(),
            "degrees_from_list_centre": np.hypot(north - lists.mean(north), across),
            "in_query_market": logs.cars["market"].gather(lists.car) == searches["market"],
        }
    )


def demand(lists: Lists) -> pl.DataFrame:
    """What all renters did with the car before the search."""
    logs = lists.logs
    events = logs.events.filter(~pl.col("private"), pl.col("car") != NONE)
    # A test search's outcomes may be withheld, so rates count only the training searches.
    is_training = np.repeat(~logs.searches["_test"].to_numpy(), np.diff(logs.bounds))
    events = events.with_columns(labelled=np.append(is_training, False)[events["row"].to_numpy()])
    by_car = np.argsort(lists.car, kind="stable")
    cars, owner = lists.car[by_car].astype(np.int64), lists.owner[by_car]

    def earlier(car: np.ndarray, time: np.ndarray, days: float | None = None) -> np.ndarray:
        """How many of these, which are in order of time, concern each row's car."""
        keys, first = (
            np.sort(car.astype(np.int64) * len(car) + np.arange(len(car))),
            cars * len(car),
        )
        until = np.searchsorted(time, lists.time)[owner]
        since = np.searchsorted(time, lists.time - round(days * DAY))[owner] if days else 0
        counts = np.empty(len(cars), dtype=np.float32)
        counts[by_car] = np.searchsorted(keys, first + until) - np.searchsorted(keys, first + since)
        return counts

    def done(action: int, *only: str, days: float | None = None) -> np.ndarray:
        own = events.select("car", "time", "action", *only).filter(*only, action=action)
        return earlier(own["car"].to_numpy(), own["time"].to_numpy(), days)

    times = np.repeat(logs.searches["time"].to_numpy(), np.diff(logs.bounds))
    shown = earlier(logs.shown[is_training], times[is_training]) + UNSEEN_SHOWINGS
    rejections, days = done(REJECTION), logs.options.history_days
    clicks = done(CLICK, days=days)
    return pl.DataFrame(
        {
            "demand_click_rate": done(CLICK, "labelled") / shown,
            "demand_contact_rate": done(CONTACT, "labelled") / shown,
            "demand_booking_rate": done(BOOKING, "labelled") / shown,
            "demand_refusal_rate": rejections / (rejections + done(BOOKING) + UNSEEN_REQUESTS),
            "demand_clicks_over_list_mean": ratio(clicks, lists.mean(clicks)),
            "demand_showings_over_list_mean": shown / lists.mean(shown),
        }
    )


def past_bookings(logs: Logs, renters: np.ndarray, times: np.ndarray) -> pl.DataFrame:
    """Each renter's bookings, rejections and mean price booked before each of the rising times."""
    answers = logs.events.filter(pl.col("action").is_in([BOOKING, REJECTION]))
    price = pl.Series(logs.price(answers["car"].to_numpy(), answers["row"].to_numpy()))
    booked, paid = pl.col("action") == BOOKING, pl.col("paid")
    running = answers.with_columns(paid=pl.when(booked).then(price.fill_nan(None))).select(
        "renter",
        "time",
        bookings=booked.cum_sum().over("renter"),
        rejections=(~booked).cum_sum().over("renter"),
        booked_price=(paid.fill_null(0).cum_sum() / paid.cum_count()).over("renter"),
    )
    found = pl.DataFrame({"renter": renters, "time": times}).join_asof(
        running, on="time", by="renter", allow_exact_matches=False, check_sortedness=False
    )
    counts = pl.col("bookings", "rejections").fill_null(0)
    return found.select(counts, pl.col("booked_price").fill_nan(None)).cast(pl.Float32)


def _passed_on(lists: Lists, table: str, rows: np.ndarray) -> dict[str, pl.Series]:
    """A date becomes the days since it. A car's or renter's that was still to come is unknown."""
    frame: pl.DataFrame = getattr(lists.logs, table)
    features = {}
    for column in frame.drop(NOT_PASSED_ON, strict=False):
        if column.dtype.is_temporal():
            days = (pl.Series(lists.time[lists.owner]) - column.cast(pl.Int64).gather(rows)) / DAY
            values = days if table == "searches" else days.set(days < 0, None)
        else:
            values = (column if column.dtype == pl.String else column.cast(pl.Float32)).gather(rows)
        features[f"{PREFIXES[table]}_{column.name}"] = values
    return features
