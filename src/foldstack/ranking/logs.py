"""The logs with numbers for ids, in order of time, and each event tied to the list it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np
import polars as pl

from foldstack.errors import UserError, listed, suggestion
from foldstack.ranking.log_options import LogOptions, Outcome
from foldstack.ranking.log_tables import COLUMNS
from foldstack.store import Entry, Parts, Store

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


def assemble(tables: dict[str, pl.DataFrame], options: LogOptions) -> Parts:
    """`searches` has `_test`. Numbers follow the ids' order, so a file's order changes nothing."""
    has_search = "search_id" in tables["events"]
    cars, renters, searches, events = (
        _complete(name, tables.pop(name, pl.DataFrame()))
        for name in ("cars", "renters", "searches", "events")
    )
    if events.is_empty() or searches.is_empty():
        raise UserError("The events or the searches have no rows. Check their files.")
    searches = searches.sort("time", "search_id")
    lengths, shown_ids, prices = _lists(searches, options.separator)
    cars = _with_unknown(cars, "car_id", {"searches": shown_ids, "events": events["car_id"]})
    mentioned = {"searches": searches["renter_id"], "events": events["renter_id"]}
    _check_overlap(mentioned["events"], "events", mentioned["searches"], "searches")
    renters = _with_unknown(renters, "renter_id", mentioned)
    searches = searches.drop("shown", "prices").with_columns(
        _renter=_codes(searches["renter_id"], renters["renter_id"])
    )

    # A car that a list holds twice keeps its first place.
    shown = _codes(shown_ids, cars["car_id"]).to_numpy()
    del shown_ids
    search = np.repeat(np.arange(len(searches), dtype=np.int32), lengths)
    kept = pl.Series(search.astype(np.int64) * len(cars) + shown).is_first_distinct().to_numpy()
    rows = pl.DataFrame({"search": search[kept], "car": shown[kept]})
    bounds = np.searchsorted(rows["search"].to_numpy(), np.arange(len(searches) + 1, dtype="i4"))

    if has_search:
        _check_overlap(events["search_id"], "events", searches["search_id"], "searches")
    events = events.select(
        "time",
        renter=_codes(events["renter_id"], renters["renter_id"]),
        action=_actions(events["action"], options),
        word=pl.col("action").cast(pl.Enum(events["action"].unique().sort())),
        car=_codes(events["car_id"], cars["car_id"]),
        search=_codes(events["search_id"], searches["search_id"]),
        dwell=pl.when(pl.col("dwell") >= 0).then("dwell").cast(pl.Float32),
        private=pl.col("private").fill_null(0) != 0,
    )
    if carless := events.filter(pl.col("action") != OTHER, pl.col("car") == NONE).height:
        raise UserError(
            f"{carless:,} events have no car_id. Fill it, or list their action under "
            "competition.logs.actions.other."
        )
    events = _tied(events, searches, rows, has_search, options.label_days)
    return {
        "cars": cars,
        "renters": renters,
        "searches": searches,
        "events": events,
        "shown": rows["car"].to_numpy(),
        "bounds": bounds,
        **({} if prices is None else {"prices": prices[kept]}),
    }


def _complete(name: str, table: pl.DataFrame) -> pl.DataFrame:
    dtypes = {"id": pl.String, "number": pl.Float64, "time": pl.Int64}
    return table.hstack(
        [
            pl.Series(column, dtype=dtypes[kind]).clear(table.height)
            for column, kind in COLUMNS[name].items()
            if column not in table
        ]
    )


def _lists(
    searches: pl.DataFrame, separator: str
) -> tuple[np.ndarray, pl.Series, np.ndarray | None]:
    """Each list's length, and the id and the price in each of its places."""

    def split(name: str) -> pl.Series:
        return (
            searches[name].str.strip_chars(f"{separator} ").replace("", None).str.split(separator)
        )

    shown = split("shown")
    lengths = shown.list.len().fill_null(0).to_numpy()
    ids = shown.drop_nulls().explode().str.strip_chars().alias("car_id")
    if (ids == "").any():
        search = searches["search_id"][int(np.sum(lengths.cumsum() <= (ids == "").arg_max()))]
        raise UserError(f"The list of the search {search} has a place with no car. Remove it.")
    if searches["prices"].null_count() == searches.height:
        return lengths, ids, None
    texts = searches["prices"].str.split(separator)
    if len(uneven := searches.filter(texts.list.len() != pl.Series(lengths))):
        raise UserError(
            f"The search {uneven['search_id'][0]} has not one price for each car shown. Mend it."
        )
    words = texts.drop_nulls().explode().str.strip_chars().replace("", None)
    numbers = words.cast(pl.Float32, strict=False)
    if len(odd := words.filter(numbers.is_null()).drop_nulls()):
        raise UserError(f"The searches' prices hold {odd[0]}. Write plain numbers, such as 49.5.")
    prices = np.full(len(ids), np.nan, dtype=np.float32)
    prices[np.repeat(texts.is_not_null().to_numpy(), lengths)] = numbers.to_numpy()
    return lengths, ids, prices


def _with_unknown(table: pl.DataFrame, key: str, mentioned: dict[str, pl.Series]) -> pl.DataFrame:
    """With an empty row, after the table's own, for each id that only other tables have."""
    distinct = {name: ids.unique().drop_nulls() for name, ids in mentioned.items()}
    for name, ids in distinct.items():
        _check_overlap(ids, name, table[key], key.replace("_id", "s"))
    unknown = pl.concat(distinct.values()).unique().to_frame(key).join(table, on=key, how="anti")
    return pl.concat([table.sort(key), unknown.sort(key)], how="diagonal")


def _check_overlap(ids: pl.Series, name: str, others: pl.Series, other_name: str) -> None:
    ids = ids.drop_nulls()
    if len(ids) and len(others) and not ids.unique().is_in(others.implode()).any():
        raise UserError(
            f"No {others.name} in the {name} (such as {ids.min()!s}) is among those of the "
            f"{other_name} (such as {others.min()!s}). Check that the files belong together, and "
            "competition.logs's columns and separator."
        )


def _codes(ids: pl.Series, names: pl.Series) -> pl.Series:
    return ids.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32).fill_null(NONE)


def _actions(words: pl.Series, options: LogOptions) -> pl.Series:
    meanings = {action: ACTIONS.index(action) for action in ACTIONS[:SKIP]}
    meanings |= {w.casefold(): ACTIONS.index(a) for a, own in options.actions.items() for w in own}
    found = words.unique().sort()
    if unknown := [word for word in found if word.casefold() not in meanings]:
        raise UserError(
            f"The events have the action {listed(unknown)}. List each under "
            f"competition.logs.actions. {suggestion(unknown[0], ACTIONS[:SKIP])}"
        )
    codes = pl.Series([meanings[word.casefold()] for word in found], dtype=pl.Int8)
    return codes.gather(_codes(words, found))


def _tied(
    events: pl.DataFrame, searches: pl.DataFrame, rows: pl.DataFrame, by_id: bool, days: float
) -> pl.DataFrame:
    """With each event's `row`: by its search's id, or in the renter's latest list with its car."""
    times = searches["time"].to_numpy()
    rows = rows.with_columns(row=pl.int_range(pl.len(), dtype=pl.Int32))
    if by_id:
        # A clock that runs behind must not put a search's own outcome into its history.
        asked = pl.Series(times).gather(events["search"].replace(NONE, None))
        events = events.with_columns(asked=asked).with_columns(
            time=pl.max_horizontal("time", "asked")
        )
        pair = (pl.col("search").cast(pl.Int64) * 2**32 + pl.col("car")).alias("pair")
        events = events.with_columns(pair).join(rows.select(pair, "row"), on="pair", how="left")
    else:
        search = rows["search"]
        rows = rows.with_columns(renter=searches["_renter"].gather(search), asked=times[search])
        events = events.sort("time").join_asof(
            rows.drop("search"),
            left_on="time",
            right_on="asked",
            by=["renter", "car"],
            check_sortedness=False,
        )
    in_time = pl.col("time") - pl.col("asked") <= days * DAY
    events = events.with_columns(pl.when(in_time).then("row").fill_null(NONE))
    order = ["time", "renter", "action", "car", "word", "row", "dwell"]
    return events.select(*order, "private").sort(order)
