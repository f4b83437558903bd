"""Feature blocks that describe the car, the renter and the query at the time of the search."""

import numpy as np
import polars as pl

from foldstack.data.patterns import matches_column
from foldstack.ranking.lists import Lists, ratio
from foldstack.ranking.log_tables import COLUMNS
from foldstack.ranking.logs import BOOKING, CLICK, CONTACT, DAY, NONE, REJECTION, Logs

# Each table's columns become features of this block, with its name as their prefix.
PREFIXES = {"cars": "car", "renters": "renter", "searches": "query"}
NOT_FEATURES = ("id", "car_id", "renter_id", "search_id", "time", "_renter", "_test")
PAST_BOOKINGS = ("bookings", "rejections", "booked_price")
# These counts are added to the denominators of a car's rates, to shrink them towards zero.
PRIOR_SHOWINGS, PRIOR_REQUESTS = 20, 2


def car(lists: Lists) -> pl.DataFrame:
    """Return the car's columns, except its market, which the query block has."""
    columns = _copy_columns(lists, "cars", lists.car) | {"car_price": lists.price}
    return pl.DataFrame(columns).drop("car_market")


def renter(lists: Lists) -> pl.DataFrame:
    columns = _copy_columns(lists, "renters", lists.renter[lists.owner])
    past = count_past_bookings(lists.logs, lists.renter, lists.time)
    return pl.DataFrame(columns | {f"renter_{c.name}": c.gather(lists.owner) for c in past})


def query(lists: Lists) -> pl.DataFrame:
    searches, time = lists.logs.searches[lists.searches], pl.col("time")
    moment = time.cast(pl.Datetime("us"))
    derived = searches.select(
        query_start=(pl.col("start") - time) / DAY,
        query_end=(pl.col("end") - time) / DAY,
        query_days=(pl.col("end") - pl.col("start")) / DAY,
        query_hour=moment.dt.hour(),
        query_weekday=moment.dt.weekday(),
        query_cars=lists.lengths,
    )
    columns = _copy_columns(lists, "searches", lists.searches[lists.owner])
    # A column of the searches, such as `days`, wins over a derived one of the same name.
    derived = derived.drop(columns.keys() - {"query_start", "query_end"}, strict=False)
    return pl.DataFrame(columns | derived.cast(pl.Float32)[lists.owner].to_dict())


def position(lists: Lists) -> pl.DataFrame:
    """Return the position, since renters look at the top of a list whatever is there."""
    length = lists.lengths[lists.owner]
    return pl.DataFrame({"position": lists.position, "position_share": lists.position / length})


def crosses(lists: Lists) -> pl.DataFrame:
    """Compare the car with the rest of its list, the query and the renter's bookings."""
    logs, price, owner = lists.logs, lists.price, lists.owner
    searches = logs.searches.select("market", days=(pl.col("end") - pl.col("start")) / DAY)
    searches = searches[lists.searches[owner]]
    booked = count_past_bookings(logs, lists.renter, lists.time)["booked_price"].to_numpy()
    degrees = logs.cars["latitude", "longitude"]
    north, east = (column.to_numpy().astype(np.float32)[lists.car] for column in degrees)
    across = (east - lists.mean(east)) * np.cos(np.radians(north))
    is_first = np.diff(owner, prepend=NONE) != 0
    is_last = np.roll(is_first, -1)
    # Comparisons with neighbours reveal the order shown, so excluding the position blanks them.
    ordered = np.where(np.isnan(lists.position), np.nan, price)
    rank, value = lists.rank(price), pl.element()
    cheapest_above = lists.within(ordered, value.cum_min().shift())
    mean_above = lists.within(ordered, (value.cum_sum() / value.cum_count()).shift())
    return pl.DataFrame(
        {
            "price_over_list_mean": ratio(price, lists.mean(price)),
            "price_over_cheapest": ratio(price, lists.least(price)),
            "price_rank": rank,
            "price_rank_share": rank / lists.lengths[owner],
            "price_over_above": ratio(price, np.where(is_first, np.nan, np.roll(ordered, 1))),
            "price_over_cheapest_above": ratio(price, cheapest_above),
            "price_over_mean_above": ratio(price, mean_above),
            "price_over_below": ratio(price, np.where(is_last, np.nan, np.roll(ordered, -1))),
            "price_over_top": ratio(price, ordered[lists.bounds[owner]]),
            "price_over_booked": ratio(price, booked[owner]),
            "price_of_trip": price * searches["days"].to_numpy(),
            "degrees_from_list_centre": np.hypot(north - lists.mean(north), across),
            "in_query_market": logs.cars["market"].gather(lists.car) == searches["market"],
        }
    )


def demand(lists: Lists) -> pl.DataFrame:
    """Summarise what all renters did with the car before the search."""
    logs = lists.logs
    events = logs.events.filter(~pl.col("private"), pl.col("car") != NONE)
    # A test search's outcomes may be withheld, so rates count only the training searches.
    is_training = np.repeat(~logs.searches["_test"].to_numpy(), np.diff(logs.bounds))
    events = events.with_columns(labelled=np.append(is_training, False)[events["row"].to_numpy()])
    by_car = np.argsort(lists.car, kind="stable")
    cars, owner = lists.car[by_car].astype(np.int64), lists.owner[by_car]

    def count_earlier(car: np.ndarray, time: np.ndarray, days: float | None = None) -> np.ndarray:
        """Count the earlier occurrences of each row's car. `time` must be sorted."""
        keys = np.sort(car.astype(np.int64) * len(car) + np.arange(len(car)))
        first = cars * len(car)
        until = np.searchsorted(time, lists.time)[owner]
        since = np.searchsorted(time, lists.time - round(days * DAY))[owner] if days else 0
        counts = np.empty(len(cars), dtype=np.float32)
        counts[by_car] = np.searchsorted(keys, first + until) - np.searchsorted(keys, first + since)
        return counts

    def count_action(action: int, *only: str, days: float | None = None) -> np.ndarray:
        chosen = events.select("car", "time", "action", *only).filter(*only, action=action)
        return count_earlier(chosen["car"].to_numpy(), chosen["time"].to_numpy(), days)

    times = np.repeat(logs.searches["time"].to_numpy(), np.diff(logs.bounds))
    shown = count_earlier(logs.shown[is_training], times[is_training]) + PRIOR_SHOWINGS
    rejections, days = count_action(REJECTION), logs.options.history_days
    requests = rejections + count_action(BOOKING) + PRIOR_REQUESTS
    clicks = count_action(CLICK, days=days)
    return pl.DataFrame(
        {
            "demand_click_rate": count_action(CLICK, "labelled") / shown,
            "demand_contact_rate": count_action(CONTACT, "labelled") / shown,
            "demand_booking_rate": count_action(BOOKING, "labelled") / shown,
            "demand_refusal_rate": rejections / requests,
            "demand_clicks_over_list_mean": ratio(clicks, lists.mean(clicks)),
            "demand_showings_over_list_mean": shown / lists.mean(shown),
        }
    )


def count_past_bookings(logs: Logs, renters: np.ndarray, times: np.ndarray) -> pl.DataFrame:
    """Return each renter's bookings, rejections and mean price booked before the sorted times."""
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
    totals = pl.DataFrame({"renter": renters, "time": times}).join_asof(
        running, on="time", by="renter", allow_exact_matches=False, check_sortedness=False
    )
    counts = pl.col("bookings", "rejections").fill_null(0)
    return totals.select(counts, pl.col("booked_price").fill_nan(None)).cast(pl.Float32)


def find_unnamed_columns(logs: Logs, table: str) -> list[str]:
    """Return the further columns of the cars or renters that no key names.

    These tables have no times, so such a column may hold what was counted after the searches.
    """
    options = logs.options
    sides = {
        "cars": (options.cars, options.car_types),
        "renters": (options.renters, options.renter_types),
    }
    if table not in sides:
        return []
    keys, types = sides[table]
    known = {
        *COLUMNS[table],
        *NOT_FEATURES,
        *logs.hidden.get(table, ()),
        *(types.columns if types else ()),
    }
    columns = logs.entry.scan(table).collect_schema()
    return [c for c in columns if c not in known and not matches_column(keys.features, c)]


def _copy_columns(lists: Lists, table: str, rows: np.ndarray) -> dict[str, pl.Series]:
    """Return a table's columns as features, with each date as the days since it."""
    frame: pl.DataFrame = getattr(lists.logs, table)
    features = {}
    for column in frame.drop(*NOT_FEATURES, *find_unnamed_columns(lists.logs, table), strict=False):
        if column.dtype.is_temporal():
            days = (pl.Series(lists.time[lists.owner]) - column.cast(pl.Int64).gather(rows)) / DAY
            # A car's or renter's date that lay in the future was unknown at the search.
            values = days if table == "searches" else days.set(days < 0, None)
        else:
            values = (column if column.dtype == pl.String else column.cast(pl.Float32)).gather(rows)
        features[f"{PREFIXES[table]}_{column.name}"] = values
    return features
