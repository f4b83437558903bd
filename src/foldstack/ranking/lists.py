"""The lists of cars that searches showed. Each car shown is a row of the main table."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from foldstack.errors import UserError
from foldstack.ranking.logs import ACTIONS, BOOKING, DAY, NONE, REJECTION, Logs


@dataclass(frozen=True)
class Lists:
    """The argument of a feature block: some searches of the logs, by number, in order of time.

    `renter`, `time` and `lengths` have a value for each list, and the other arrays for each row.
    List `i` has the rows from `bounds[i]` up to `bounds[i + 1]`.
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
        """Each row's index in `logs.shown`."""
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
        """Each row's position in its list, counted from 1, or NaN if `position` is excluded."""
        first = np.nan if "position" in self.logs.hidden else 1
        places = np.arange(self.bounds[-1]) - self.bounds[self.owner]
        return np.asarray(places + first, dtype=np.float32)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return for each row the sum of its list's values, ignoring NaN."""
        known = np.nan_to_num(values.astype(np.float32))
        return np.add.reduceat(known, self.bounds[:-1])[self.owner]

    def mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        counted = ~np.isnan(values) & among
        return ratio(self.total(np.where(counted, values, 0)), self.total(counted))

    def least(self, values: np.ndarray) -> np.ndarray:
        return np.fmin.reduceat(values, self.bounds[:-1])[self.owner]

    def rank(self, values: np.ndarray) -> np.ndarray:
        """Rank the values of each list from 1 for the lowest. Ties share their mean rank."""
        return self.within(values, pl.element().rank())

    def within(self, values: np.ndarray, expression: pl.Expr) -> np.ndarray:
        """Apply an expression of `pl.element()` to each list. It must keep the list's length."""
        flat = pl.Series(values, dtype=pl.Float32, nan_to_null=True).to_arrow()
        lists = pl.Series(pa.LargeListArray.from_arrays(self.bounds, flat))
        return lists.list.eval(expression).explode().cast(pl.Float32).to_numpy()

    def outcomes(self) -> np.ndarray:
        """The action that labels each row, or NONE."""
        return find_outcomes(self.logs, self.logs.options.utilities)[self.rows]

    def utilities(self) -> np.ndarray:
        utility = {str(action): value for action, value in self.logs.options.utilities.items()}
        # NONE is -1, so it selects the final zero.
        return np.array([*(utility.get(action, 0) for action in ACTIONS), 0.0])[self.outcomes()]


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.asarray(numerator / np.where(denominator != 0, denominator, np.nan), dtype=np.float32)


def find_outcomes(logs: Logs, actions: Iterable[str]) -> np.ndarray:
    """Label each car shown with its latest booking or rejection, or else its furthest action."""
    counted = [ACTIONS.index(action) for action in actions]
    events = logs.events.filter(pl.col("row") != NONE, pl.col("action").is_in(counted))
    outcomes = np.full(len(logs.shown), NONE, dtype=np.int8)
    np.maximum.at(outcomes, events["row"].to_numpy(), events["action"].to_numpy())
    answers = events.filter(pl.col("action").is_in([BOOKING, REJECTION])).unique("row", keep="last")
    outcomes[answers["row"].to_numpy()] = answers["action"].to_numpy()
    return outcomes


def select_training_lists(logs: Logs) -> Lists:
    """Select the lists with a booking or, failing that, those with any positive utility."""
    options, filled = logs.options, np.diff(logs.bounds) > 0
    lists = Lists(logs, np.flatnonzero(filled & ~logs.searches["_test"].to_numpy()))
    wanted = lists.outcomes() == BOOKING
    if not (options.booked_only and wanted.any()):
        wanted = lists.utilities() > 0
    if not wanted.any():
        raise UserError(
            "No event with a utility above 0 follows a search that showed its car. Check the "
            "events' ids and times, and competition.logs.actions and utilities."
        )
    chosen = np.unique(lists.owner[wanted])
    if options.train_days:
        chosen = chosen[lists.time[chosen] >= lists.time[-1] - options.train_days * DAY]
    return Lists(logs, lists.searches[chosen])


def select_test_lists(logs: Logs) -> Lists:
    filled = np.diff(logs.bounds) > 0
    return Lists(logs, np.flatnonzero(filled & logs.searches["_test"].to_numpy()))
