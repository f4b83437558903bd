"""The logs as arrays and frames in order of time, with integers in place of ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np
import polars as pl

from foldstack.cache.store import Entry, Store
from foldstack.features.exclusion import hide_columns
from foldstack.ranking.log_options import LogOptions, Outcome

SECOND, DAY = 10**6, 86_400 * 10**6
NONE = -1
# A car that a renter passed over is a skip, which no file records.
ACTIONS = (*get_args(Outcome), "other", "skip")
CLICK, WISHLIST, CONTACT, BOOKING, REJECTION, OTHER, SKIP = range(len(ACTIONS))


@dataclass(frozen=True)
class Logs:
    """The assembled logs, in which a car's, renter's or search's number is its row in that table.

    `shown` has the cars of all the lists, those of search `s` from `bounds[s]` to `bounds[s + 1]`.
    An event's `row` is its index in `shown`, or NONE. `hidden` columns read as null.
    """

    entry: Entry
    options: LogOptions
    store: Store
    threads: int = 1
    hidden: Mapping[str, list[str]] = field(default_factory=dict)

    def _read(self, name: str) -> pl.DataFrame:
        return hide_columns(self.entry[name], self.hidden.get(name, ()))

    @cached_property
    def cars(self) -> pl.DataFrame:
        return self._read("cars")

    @cached_property
    def renters(self) -> pl.DataFrame:
        return self._read("renters")

    @cached_property
    def searches(self) -> pl.DataFrame:
        return self._read("searches")

    @cached_property
    def events(self) -> pl.DataFrame:
        """The events: renter, time, action, word (as in the file), car, row, dwell and private."""
        return self._read("events")

    @cached_property
    def shown(self) -> np.ndarray:
        return np.asarray(self.entry["shown"])

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.asarray(self.entry["bounds"])

    def search_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def car_codes(self, column: str, cars: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Number the distinct values that these cars have in a column. A null becomes NONE."""
        return (self.cars[column][cars].rank("dense").cast(pl.Int32).fill_null(0) - 1).to_numpy()

    def price(self, cars: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the prices shown in those rows, or else those in the table of cars."""
        usual = np.append(self.cars["price"].to_numpy(), np.nan).astype(np.float32)[cars]
        if "prices" not in self.entry or "price" in self.hidden.get("cars", ()):
            return usual
        shown = np.where(rows >= 0, self.entry["prices"][rows], np.nan)
        return np.where(np.isnan(shown), usual, shown)
