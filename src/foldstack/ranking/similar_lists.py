"""The lists of similar cars that step=similar writes."""

import polars as pl

from foldstack.errors import UserError
from foldstack.ranking.availability import find_free_cars
from foldstack.ranking.log_folder import LogFolder
from foldstack.ranking.logs import NONE
from foldstack.ranking.options import Similar
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.snapshots import Snapshots


def list_similar_cars(folder: LogFolder, options: Similar) -> pl.DataFrame:
    """Return the lists of one car or of all, from vectors trained on the latest events."""
    logs = folder.all_logs
    ids, markets = logs.cars["car_id"], logs.car_codes("market")
    if (markets == NONE).all():
        raise UserError("No car has a market. Add that column, or set logs.cars.columns.market.")
    if options.car is not None and ids.index_of(options.car) is None:
        raise UserError(f"similar.car={options.car} is in no table. Give an id such as {ids[0]}.")
    free = find_free_cars(folder, options)
    snapshots = Snapshots(logs)
    vectors = snapshots.fit_car_vectors(snapshots.select_events(logs.events["time"][-1]))
    cars = None if options.car is None else (ids == options.car).arg_true().to_numpy()
    lists = similar_cars(vectors, markets, options.count, free, cars)
    car, similar = ids.gather(lists["car"]), ids.gather(lists["similar"])
    return lists.select(car_id=car, rank="rank", similar_car_id=similar, cosine="cosine")
