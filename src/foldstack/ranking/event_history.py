"""Each renter's events in order of time, and the range of them that precedes each search."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.ranking.lists import Lists
from foldstack.ranking.logs import DAY, NONE, OTHER, SECOND, SKIP, Logs

# Without this limit, a crawler's history would take quadratic time.
MAX_EVENTS = 1_000


class EventHistory(NamedTuple):
    """Arrays of events, of which list `i` may see those from `first[i]` up to `stop[i]`.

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


def build_history(lists: Lists) -> EventHistory:
    logs = lists.logs
    wanted = np.zeros(len(logs.renters), dtype=bool)
    wanted[lists.renter] = True
    events = logs.events.filter(wanted[logs.events["renter"].to_numpy()])
    events = events.select(pl.exclude("word", "private"), word=pl.col("word").to_physical())
    # A skip goes just before the click that reveals it.
    events = pl.concat([_infer_skips(logs, events), events], how="diagonal")
    events = events.sort("renter", "time", maintain_order=True)
    renter, time, car, row = (events[c].to_numpy() for c in ("renter", "time", "car", "row"))
    first, stop = find_recent_rows(renter, time, lists, MAX_EVENTS)
    left = events.select(pl.col("time") + (pl.col("dwell").cast(pl.Float64) * SECOND)).to_series()
    return EventHistory(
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


def find_recent_rows(
    renter: np.ndarray, time: np.ndarray, lists: Lists, max_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of each list's history, among rows sorted by renter and time."""
    since = lists.time - round(lists.logs.options.history_days * DAY)
    # Replacing times by their ranks lets a renter and a time fit in one sortable integer.
    moments = np.unique([since, lists.time])
    width = len(moments) + 1
    keys = renter.astype(np.int64) * width + np.searchsorted(moments, time, side="right")
    offsets = lists.renter.astype(np.int64) * width
    first, stop = (
        np.searchsorted(keys, offsets + np.searchsorted(moments, moment, side="right"))
        for moment in (since, lists.time)
    )
    return np.maximum(first, stop - max_rows), stop


def _infer_skips(logs: Logs, events: pl.DataFrame) -> pl.DataFrame:
    """Return a skip for each car, at the time when the renter first chose one below it."""
    linked = events.filter(pl.col("row") != NONE, pl.col("action") < OTHER)
    row, never = linked["row"].to_numpy(), linked.height
    lists = Lists(logs, np.unique(logs.search_of(row)))
    first = np.full(len(lists.rows), never)
    np.minimum.at(first, np.searchsorted(lists.rows, row), np.arange(never))
    # The offsets start the running minimum afresh in each list.
    offsets = lists.owner.astype(np.int64) * (never + 1)
    from_here = np.minimum.accumulate((first + offsets)[::-1])[::-1] - offsets
    skipped = from_here < first
    return (
        linked.select("time", "renter")[from_here[skipped]]
        .with_columns(car=lists.car[skipped], row=lists.rows[skipped].astype(np.int32))
        .with_columns(action=pl.lit(SKIP, pl.Int8))
    )
