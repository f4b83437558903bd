"""The lists of similar cars that step=similar writes, among those that are free on given days."""

from datetime import date

import numpy as np
import polars as pl

from foldstack.errors import UserError
from foldstack.features.numbers import as_number
from foldstack.ranking.attributes import NOT_FEATURES, find_unnamed_columns
from foldstack.ranking.lists import find_outcomes
from foldstack.ranking.log_folder import LogFolder
from foldstack.ranking.logs import BOOKING, DAY, NONE, Logs
from foldstack.ranking.options import Similar
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.snapshots import Snapshots

EPOCH = date(1970, 1, 1)
# Two levels of a category are as far apart as two numbers can be.
LEVEL_GAP = 1e9


def list_similar_cars(folder: LogFolder, options: Similar) -> pl.DataFrame:
    """Return the lists of one car or of all, from vectors trained on the latest events."""
    logs = folder.all_logs
    ids, markets = logs.cars["car_id"], logs.car_codes("market")
    if (markets == NONE).all():
        raise UserError("No car has a market. Add that column, or set logs.cars.columns.market.")
    if options.car is not None and ids.index_of(options.car) is None:
        raise UserError(f"similar.car={options.car} is in no table. Give an id such as {ids[0]}.")
    free = _find_free_cars(folder, options)
    snapshots = Snapshots(logs)
    events = snapshots.select_events(logs.events["time"][-1])
    vectors = snapshots.fit_car_vectors(events)
    has_own = pl.Series(np.count_nonzero(snapshots.learn_car_vectors(events), axis=1) > 0)
    cars = None if options.car is None else (ids == options.car).arg_true().to_numpy()
    lists = similar_cars(vectors, markets, options.count, free, cars, scale_attributes(logs))
    return lists.select(
        car_id=ids.gather(lists["car"]),
        rank="rank",
        similar_car_id=ids.gather(lists["similar"]),
        cosine="cosine",
        attribute_distance="distance",
        car_has_own_vector=has_own.gather(lists["car"]),
        similar_has_own_vector=has_own.gather(lists["similar"]),
    )


def scale_attributes(logs: Logs) -> np.ndarray:
    """Return what is known of each car, with numbers in standard deviations within its market."""
    cars = logs.cars.drop(*NOT_FEATURES, *find_unnamed_columns(logs, "cars"), strict=False)
    price, *others = _summarise_showings(logs)
    amounts = [amount.log1p() for amount in (cars["price"].fill_null(price), *others)]

    def scale(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:
            return column.rank("dense").cast(pl.Float64) * LEVEL_GAP
        numbers = pl.DataFrame({"market": cars["market"], "value": as_number(column)})
        spread = pl.col("value").std().over("market").fill_null(0).replace(0, 1)
        return numbers.select(pl.col("value") / spread).to_series()

    columns = [
        column for column in (*cars.drop("market", "price"), *amounts) if column.n_unique() > 1
    ]
    return np.reshape([scale(c).to_numpy() for c in columns], (len(columns), len(cars))).T


def _summarise_showings(logs: Logs) -> pl.DataFrame:
    """Return each car's mean price, showings and mean position, which need no table of cars."""
    rows, count = np.arange(len(logs.shown)), len(logs.cars)

    def average(values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        sizes = np.bincount(logs.shown[known], minlength=count)
        return np.bincount(logs.shown[known], values[known], count) / np.where(sizes, sizes, np.nan)

    summary = {
        "price": average(logs.price(logs.shown, rows)),
        "showings": np.bincount(logs.shown, minlength=count),
        "position": average(rows - logs.bounds[logs.search_of(rows)]),
    }
    return pl.DataFrame(summary, nan_to_null=True)


def _find_free_cars(folder: LogFolder, options: Similar) -> np.ndarray | None:
    """Return a mask of the cars neither booked nor blocked on the days, or None without days."""
    if options.start is None:
        return None
    logs = folder.all_logs
    first, last = ((day - EPOCH).days for day in (options.start, options.end or options.start))
    periods = _list_booked_periods(logs)
    if undated := periods["start"].null_count():
        if not folder.files.get("availability"):
            raise UserError(
                f"{undated:,} bookings have no dates, so it is unknown which cars are free. Add "
                "start and end to the searches, or give an availability table."
            )
        if folder.terminal:
            folder.terminal.note(f"{undated:,} bookings have no dates. Using the availability.")
    if files := folder.files.get("availability"):
        blocked = folder.read("availability", files)
        if len(invalid := blocked.filter(pl.col("end") < pl.col("start"))["car_id"]):
            raise UserError(f"{files[0].name}: {invalid[0]} ends before it starts. Mend it.")
        periods = pl.concat([periods, blocked])
    start, end = pl.col("start") // DAY, pl.col("end").fill_null(pl.col("start")) // DAY
    taken = periods.filter(start <= last, end >= first)["car_id"]
    return ~logs.cars["car_id"].is_in(taken.implode()).to_numpy()


def _list_booked_periods(logs: Logs) -> pl.DataFrame:
    """Return each booking with its search's dates, or with none if it came from no list."""
    outcomes = find_outcomes(logs, ["booking", "rejection"])
    rows, ids = np.flatnonzero(outcomes == BOOKING), logs.cars["car_id"]
    dated = logs.searches[logs.search_of(rows)].select(ids.gather(logs.shown[rows]), "start", "end")
    unlinked = logs.events.filter(action=BOOKING, row=NONE)["car"]
    return pl.concat([dated, ids.gather(unlinked).to_frame()], how="diagonal")
