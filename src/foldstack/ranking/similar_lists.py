"""The lists of similar cars that step=similar writes."""

import polars as pl

from foldstack.errors import UserError
from foldstack.ranking.availability import free_cars
from foldstack.ranking.log_files import LogFolder
from foldstack.ranking.logs import NONE
from foldstack.ranking.options import Similar
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.snapshots import Snapshots


def list_similar_cars(folder: LogFolder, asked: Similar) -> tuple[pl.DataFrame, int]:
    """Return the lists, and the number of cars that a list was wanted for."""
    logs = folder.all_logs
    ids, markets = logs.cars["car_id"], logs.car_codes("market")
    if (markets == NONE).all():
        raise UserError("No car has a market. Add that column, or set logs.cars.columns.market.")
    if asked.car is not None and ids.index_of(asked.car) is None:
        raise UserError(f"similar.car={asked.car} is in no table. Give an id such as {ids[0]}.")
    free = free_cars(folder, asked)
    snapshots = Snapshots(logs)
    vectors = snapshots.car_vectors(snapshots.known_at(logs.events["time"][-1]))
    cars = None if asked.car is None else (ids == asked.car).arg_true().to_numpy()
    found = similar_cars(vectors, markets, asked.count, free, cars)
    table = found.select(
        car_id=ids.gather(found["car"]),
        rank="rank",
        similar_car_id=ids.gather(found["similar"]),
        cosine="cosine",
    )
    return table, len(ids) if cars is None else 1
