"""The logs with numbers for ids, in order of time, and each event tied to the list it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np
import polars as pl

from foldstack.cache.store import Entry, Store
from foldstack.ranking.log_options import LogOptions, Outcome

SECOND, DAY = 10**6, 86_400 * 10**6
NONE = -1
# A car that a renter passed over is a skip, which no file records.
ACTIONS = (*get_args(Outcome), "other", "skip")
CLICK, WISHLIST, CONTACT, BOOKING, REJECTION, OTHER, SKIP = range(len(ACTIONS))


@dataclass(frozen=True)
class Logs:
    """A car's, renter's or search's number is its row in that table.

    `shown` has the cars of all the lists, those of search `s` from `bounds[s]` to `bounds[s + 1]`.
    An event's `row` is its place in `shown`, or NONE. `hidden` columns read as null.
    """

    entry: Entry
    options: LogOptions
    store: Store
    threads: int = 1
    hidden: Mapping[str, list[str]] = field(default_factory=dict)

    def _table(self, name: str) -> pl.DataFrame:
        frame: pl.DataFrame = self.entry[name]
        return frame.with_columns(frame[c].clear(frame.height) for c in self.hidden.get(name, ()))

    @cached_property
    def cars(self) -> pl.DataFrame:
        return self._table("cars")

    @cached_property
    def renters(self) -> pl.DataFrame:
        return self._table("renters")

    @cached_property
    def searches(self) -> pl.DataFrame:
        return self._table("searches")

    @cached_property
    def events(self) -> pl.DataFrame:
        """renter, time, action, word (the file's own for it), car, row, dwell and private."""
        return self._table("events")

    @cached_property
    def shown(self) -> np.ndarray:
        return np.asarray(self.entry["shown"])

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.asarray(self.entry["bounds"])

    def search_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def car_codes(self, column: str) -> np.ndarray:
        """For each car, a number for its value in that column, or NONE."""
        return (self.cars[column].rank("dense").cast(pl.Int32).fill_null(0) - 1).to_numpy()

    def price(self, cars: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """As shown in those rows, or else as the cars' table has it."""
        usual = np.append(self.cars["price"].to_numpy(), np.nan).astype(np.float32)[cars]
        if "prices" not in self.entry or "price" in self.hidden.get("cars", ()):
            return usual
        shown = np.where(rows >= 0, self.entry["prices"][rows], np.nan)
        return np.where(np.isnan(shown), usual, shown)
