"""Which cars are free on given days."""

from datetime import date

import numpy as np
import polars as pl

from foldstack.errors import UserError
from foldstack.ranking.lists import outcomes
from foldstack.ranking.log_files import LogFolder
from foldstack.ranking.logs import BOOKING, DAY, NONE, Logs
from foldstack.ranking.options import Similar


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
