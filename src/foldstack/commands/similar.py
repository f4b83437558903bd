"""step=similar: for one car or all, the most similar cars in its market that are free."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.commands.command import Command, Result
from foldstack.data import stand_in
from foldstack.errors import UserError
from foldstack.ranking.lists import outcomes
from foldstack.ranking.log_files import LogFolder
from foldstack.ranking.log_options import log_options
from foldstack.ranking.logs import BOOKING, DAY, NONE, Logs
from foldstack.ranking.options import Similar
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.snapshots import Snapshots
from foldstack.runs import folders

LISTS = "similar.csv"
ROWS_PRINTED = 12


def list_similar(given: Command) -> Result:
    log_options(given.competition)
    command = given.with_data()
    settings, folder, terminal = command.settings, command.files, command.terminal
    assert isinstance(folder, LogFolder)
    folders.check_name_is_free(command.folder("submissions"), settings.run)
    asked, logs = settings.similar, folder.all_logs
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
    listed, wanted = table["car_id"].n_unique(), len(ids) if cars is None else 1
    scores = command.scores(step="similar", cars=wanted, cars_with_a_list=listed)

    def fill(path: Path) -> None:
        table.write_csv(path / LISTS)
        folders.write_scores(path, scores)
        folders.write_config(path, command.recorded_settings(command.competition))

    path = folders.add_run(command.folder("submissions"), settings.run, fill)
    rows = [[car, str(n), other, f"{c:.3f}"] for car, n, other, c in table[:ROWS_PRINTED].rows()]
    terminal.table(table.columns, rows)
    if listed < wanted:
        terminal.note(
            f"{wanted - listed:,} of {wanted:,} cars have no list: they have no market, no clicks "
            "and no like car nearby, or nothing else in their market is free."
        )
    terminal.say("Wrote", str(path / LISTS))
    if command.demo:
        terminal.note(stand_in.LABEL)
    return Result(path, scores, table=table)


def free_cars(folder: LogFolder, asked: Similar) -> np.ndarray | None:
    """Neither booked in the logs nor blocked in the availability table on any of the days."""
    if asked.start is None:
        return None
    logs = folder.all_logs
    first, last = ((day - date(1970, 1, 1)).days for day in (asked.start, asked.end or asked.start))
    periods = _booked(logs)
    if undated := periods["start"].null_count():
        if not folder.files.get("availability"):
            raise UserError(
                f"{undated:,} bookings have no dates, so it is unknown which cars are free. Add "
                "start and end to the searches, or give an availability table."
            )
        if folder.terminal:
            folder.terminal.note(f"{undated:,} bookings have no dates. The availability stands in.")
    if files := folder.files.get("availability"):
        blocked = folder.read("availability", files)
        if len(odd := blocked.filter(pl.col("end") < pl.col("start"))):
            raise UserError(f"{files[0].name}: {odd['car_id'][0]} ends before it starts. Mend it.")
        periods = pl.concat([periods, blocked])
    start, end = pl.col("start") // DAY, pl.col("end").fill_null(pl.col("start")) // DAY
    taken = periods.filter(start <= last, end >= first)["car_id"]
    return ~logs.cars["car_id"].is_in(taken.implode()).to_numpy()


def _booked(logs: Logs) -> pl.DataFrame:
    """A booking has its search's dates, or none if it came from no list."""
    only_answers = {"utilities": {"booking": 1, "rejection": -1}}
    answered = Logs(logs.entry, logs.options.model_copy(update=only_answers), logs.store)
    rows, ids = np.flatnonzero(outcomes(answered) == BOOKING), logs.cars["car_id"]
    dated = logs.searches[logs.search_of(rows)].select(ids.gather(logs.shown[rows]), "start", "end")
    loose = logs.events.filter(action=BOOKING, row=NONE)["car"]
    return pl.concat([dated, ids.gather(loose).to_frame()], how="diagonal")
