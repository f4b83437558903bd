"""The rows of the main table: one for each car shown in the searches to train on, or to rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from foldstack.errors import UserError
from foldstack.ranking.logs import ACTIONS, BOOKING, DAY, NONE, OTHER, REJECTION, Logs


@dataclass(frozen=True)
class Lists:
    """What a block of the logs is given. `searches` are numbers, in order of time.

    `renter` and `time` have a value for each list, and the other arrays one for each row.
    """

    logs: Logs
    searches: np.ndarray

    @cached_property
    def renter(self) -> np.ndarray:
        return self.logs.searches["_renter"].to_numpy()[self.searches]

    @cached_property
    def time(self) -> np.ndarray:
        return self.logs.searches["time"].to_numpy()[self.searches]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.logs.bounds)[self.searches]

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def owner(self) -> np.ndarray:
        """Each row's list, counted from 0."""
        return np.repeat(np.arange(len(self.searches), dtype=np.int32), self.lengths)

    @cached_property
    def rows(self) -> np.ndarray:
        """Places in `logs.shown`."""
        shift = self.logs.bounds[self.searches] - self.bounds[:-1]
        return np.asarray(np.arange(self.bounds[-1]) + shift[self.owner])

    @cached_property
    def car(self) -> np.ndarray:
        return self.logs.shown[self.rows]

    @cached_property
    def price(self) -> np.ndarray:
        return self.logs.price(self.car, self.rows)

    @cached_property
    def position(self) -> np.ndarray:
        """From 1. NaN if it is excluded."""
        first = np.nan if "position" in self.logs.hidden else 1
        places = np.arange(self.bounds[-1]) - self.bounds[self.owner]
        return np.asarray(places + first, dtype=np.float32)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of its list's values that are not NaN."""
        known = np.nan_to_num(values.astype(np.float32))
        return np.add.reduceat(known, self.bounds[:-1])[self.owner]

    def mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        counted = ~np.isnan(values) & among
        return ratio(self.total(np.where(counted, values, 0)), self.total(counted))

    def least(self, values: np.ndarray) -> np.ndarray:
        return np.fmin.reduceat(values, self.bounds[:-1])[self.owner]

    def rank(self, values: np.ndarray) -> np.ndarray:
        """From 1 for the least in each list. Equal values share their mean rank."""
        return self.within(values, pl.element().rank())

    def within(self, values: np.ndarray, expression: pl.Expr) -> np.ndarray:
        """An expression of `pl.element()` that keeps the length, for each list. NaN is null."""
        flat = pl.Series(values, dtype=pl.Float32, nan_to_null=True).to_arrow()
        lists = pl.Series(pa.LargeListArray.from_arrays(self.bounds, flat))
        return lists.list.eval(expression).explode().cast(pl.Float32).to_numpy()

    def outcomes(self) -> np.ndarray:
        """The action that labels each row, or NONE."""
        return outcomes(self.logs)[self.rows]

    def utilities(self) -> np.ndarray:
        given = {str(action): value for action, value in self.logs.options.utilities.items()}
        # NONE reads the last place.
        return np.array([*(given.get(action, 0) for action in ACTIONS), 0.0])[self.outcomes()]


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(above / np.where(below != 0, below, np.nan), dtype=np.float32)


def outcomes(logs: Logs) -> np.ndarray:
    """For every car shown: the later of a booking and a rejection, or else the furthest step."""
    events = logs.events.filter(pl.col("row") != NONE, pl.col("action") < OTHER)
    counted = [ACTIONS.index(action) for action in logs.options.utilities]
    events = events.filter(pl.col("action").is_in(counted))
    found = np.full(len(logs.shown), NONE, dtype=np.int8)
    np.maximum.at(found, events["row"].to_numpy(), events["action"].to_numpy())
    answers = events.filter(pl.col("action").is_in([BOOKING, REJECTION])).unique("row", keep="last")
    found[answers["row"].to_numpy()] = answers["action"].to_numpy()
    return found


def training_lists(logs: Logs) -> Lists:
    """Whole lists, with a booking if there are any, and otherwise with something of use."""
    options, filled = logs.options, np.diff(logs.bounds) > 0
    every = Lists(logs, np.flatnonzero(filled & ~logs.searches["_test"].to_numpy()))
    wanted = every.outcomes() == BOOKING
    if not (options.booked_only and wanted.any()):
        wanted = every.utilities() > 0
    if not wanted.any():
        raise UserError(
            "No event with a utility above 0 follows a search that showed its car. Check the "
            "events' ids and times, and competition.logs.actions and utilities."
        )
    chosen = np.unique(every.owner[wanted])
    if options.train_days:
        chosen = chosen[every.time[chosen] >= every.time[-1] - options.train_days * DAY]
    return Lists(logs, every.searches[chosen])


def lists_to_rank(logs: Logs) -> Lists:
    filled = np.diff(logs.bounds) > 0
    return Lists(logs, np.flatnonzero(filled & logs.searches["_test"].to_numpy()))
