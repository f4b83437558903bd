"""Each renter's events in order, and the stretch of them that lies before each search."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.ranking.lists import Lists
from foldstack.ranking.logs import DAY, NONE, OTHER, SECOND, SKIP, Logs

# A crawler's trail would otherwise cost the square of its length.
LONGEST = 1_000


class Trails(NamedTuple):
    """A list's history is the events from `first` up to `stop`.

    A click's dwell time is not known until the renter leaves, which is at `left`.
    """

    first: np.ndarray
    stop: np.ndarray
    time: np.ndarray
    action: np.ndarray
    word: np.ndarray
    car: np.ndarray
    price: np.ndarray
    dwell: np.ndarray
    left: np.ndarray


def trails(lists: Lists) -> Trails:
    logs = lists.logs
    wanted = np.zeros(len(logs.renters), dtype=bool)
    wanted[lists.renter] = True
    events = logs.events.filter(wanted[logs.events["renter"].to_numpy()])
    events = events.select(pl.exclude("word", "private"), word=pl.col("word").to_physical())
    # A skip comes just before the click that shows it.
    events = pl.concat([_skips(logs, events), events], how="diagonal")
    events = events.sort("renter", "time", maintain_order=True)
    renter, time, car, row = (events[c].to_numpy() for c in ("renter", "time", "car", "row"))
    first, stop = stretches(renter, time, lists, LONGEST)
    left = events.select(pl.col("time") + (pl.col("dwell").cast(pl.Float64) * SECOND)).to_series()
    return Trails(
        first,
        stop,
        np.array(time),
        np.array(events["action"]),
        np.array(events["word"].fill_null(0), dtype=np.int32),
        np.array(car),
        logs.price(car, row),
        np.array(events["dwell"]),
        np.array(left.fill_null(np.inf)),
    )


def stretches(
    renter: np.ndarray, time: np.ndarray, lists: Lists, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of rows sorted by renter and time: those of each list's renter in the days before it."""
    since = lists.time - round(lists.logs.options.history_days * DAY)
    # Ranks among the times asked about make renter and time one number.
    moments = np.unique([since, lists.time])
    width = len(moments) + 1
    keys = renter.astype(np.int64) * width + np.searchsorted(moments, time, side="right")
    own = lists.renter.astype(np.int64) * width
    first, stop = (
        np.searchsorted(keys, own + np.searchsorted(moments, moment, side="right"))
        for moment in (since, lists.time)
    )
    return np.maximum(first, stop - longest), stop


def _skips(logs: Logs, events: pl.DataFrame) -> pl.DataFrame:
    """A car is skipped at the moment when the renter first goes to one below it instead."""
    tied = events.filter(pl.col("row") != NONE, pl.col("action") < OTHER)
    row, never = tied["row"].to_numpy(), tied.height
    lists = Lists(logs, np.unique(logs.search_of(row)))
    first = np.full(len(lists.rows), never)
    np.minimum.at(first, np.searchsorted(lists.rows, row), np.arange(never))
    # The offsets start the running minimum afresh in each list.
    offsets = lists.owner.astype(np.int64) * (never + 1)
    from_here = np.minimum.accumulate((first + offsets)[::-1])[::-1] - offsets
    skipped = from_here < first
    return (
        tied.select("time", "renter")[from_here[skipped]]
        .with_columns(car=lists.car[skipped], row=lists.rows[skipped].astype(np.int32))
        .with_columns(action=pl.lit(SKIP, pl.Int8))
    )
