"""Turn the tables as read into `Logs`: number the ids, and link each event to its list."""

import numpy as np
import polars as pl

from foldstack.cache.store import Artifacts
from foldstack.errors import UserError, format_names, suggest
from foldstack.ranking.log_options import LogOptions
from foldstack.ranking.log_tables import COLUMNS
from foldstack.ranking.logs import ACTIONS, BOOKING, DAY, NONE, OTHER, REJECTION, SKIP


def assemble(tables: dict[str, pl.DataFrame], options: LogOptions) -> Artifacts:
    """Return the artifacts that `Logs` reads. The searches must have a `_test` column.

    Ids are numbered in sorted order, so the order of a file's rows changes nothing.
    """
    cars, renters, searches, events = (
        _add_absent_columns(name, tables.pop(name, pl.DataFrame()))
        for name in ("cars", "renters", "searches", "events")
    )
    if events.is_empty() or searches.is_empty():
        raise UserError("The events or the searches have no rows. Check their files.")
    searches = searches.sort("time", "search_id")
    lengths, shown_ids, prices = _parse_lists(searches, options.separator)
    cars = _add_unknown(cars, "car_id", {"searches": shown_ids, "events": events["car_id"]})
    mentioned = {"searches": searches["renter_id"], "events": events["renter_id"]}
    _check_overlap(mentioned["events"], "events", mentioned["searches"], "searches")
    renters = _add_unknown(renters, "renter_id", mentioned)
    searches = searches.drop("shown", "prices").with_columns(
        _renter=_encode(searches["renter_id"], renters["renter_id"])
    )

    # A car that a list holds twice keeps its first position.
    shown = _encode(shown_ids, cars["car_id"]).to_numpy()
    del shown_ids
    search = np.repeat(np.arange(len(searches), dtype=np.int32), lengths)
    kept = _is_first_showing(search, shown)
    rows = pl.DataFrame({"search": search[kept], "car": shown[kept]})
    bounds = np.searchsorted(rows["search"].to_numpy(), np.arange(len(searches) + 1, dtype="i4"))

    _check_overlap(events["search_id"], "events", searches["search_id"], "searches")
    events = events.select(
        "time",
        renter=_encode(events["renter_id"], renters["renter_id"]),
        action=_encode_actions(events["action"], options),
        word=pl.col("action").cast(pl.Enum(events["action"].unique().sort())),
        car=_encode(events["car_id"], cars["car_id"]),
        search=_encode(events["search_id"], searches["search_id"]),
        dwell=pl.when(pl.col("dwell") >= 0).then("dwell").cast(pl.Float32),
        private=pl.col("private").fill_null(0) != 0,
        unlinked=pl.col("search_id").is_null(),
    )
    # Bookings often come from a system without search ids. Other events may have had no search.
    is_answer, unlinked = pl.col("action").is_in([BOOKING, REJECTION]), pl.col("unlinked")
    events = events.with_columns(unlinked & (is_answer | unlinked.all()))
    if without_car := events.filter(pl.col("action") != OTHER, pl.col("car") == NONE).height:
        raise UserError(
            f"{without_car:,} events have no car_id. Fill it, or list their action under "
            "competition.logs.actions.other."
        )
    events = _link_events(events, searches, rows, options.label_days)
    return {
        "cars": cars,
        "renters": renters,
        "searches": searches,
        "events": events,
        "shown": rows["car"].to_numpy(),
        "bounds": bounds,
        **({} if prices is None else {"prices": prices[kept]}),
    }


def _add_absent_columns(name: str, table: pl.DataFrame) -> pl.DataFrame:
    dtypes = {"id": pl.String, "number": pl.Float64, "time": pl.Int64}
    absent = {column: dtypes[kind] for column, kind in COLUMNS[name].items() if column not in table}
    return table.hstack(pl.DataFrame(schema=absent).clear(table.height).get_columns())


def _parse_lists(
    searches: pl.DataFrame, separator: str
) -> tuple[np.ndarray, pl.Series, np.ndarray | None]:
    """Return each list's length, and the car id and price at each position."""
    shown = searches["shown"].str.strip_chars(f"{separator} ")
    shown = shown.replace("", None).str.split(separator)
    lengths = shown.list.len().fill_null(0).to_numpy()
    ids = shown.drop_nulls().explode().str.strip_chars().alias("car_id")
    if (ids == "").any():
        search = searches["search_id"][int(np.sum(lengths.cumsum() <= (ids == "").arg_max()))]
        raise UserError(f"The list of the search {search} has a place with no car. Remove it.")
    if searches["prices"].null_count() == searches.height:
        return lengths, ids, None
    texts = searches["prices"].str.split(separator)
    # A separator at the end closes the list, unless it stands before a price that is missing.
    is_closed = (texts.list.len() > pl.Series(lengths)) & (texts.list.last() == "")
    counts = pl.lit(texts.list.len() - is_closed).fill_null(0)
    texts = pl.select(pl.lit(texts).list.head(counts)).to_series()
    if len(uneven := searches.filter(texts.list.len() != pl.Series(lengths))):
        raise UserError(
            f"The search {uneven['search_id'][0]} has not one price for each car shown. Mend it."
        )
    words = texts.drop_nulls().explode().str.strip_chars().replace("", None)
    numbers = words.cast(pl.Float32, strict=False)
    if len(invalid := words.filter(numbers.is_null()).drop_nulls()):
        raise UserError(f"The searches' prices hold {invalid[0]}. Write numbers, such as 49.5.")
    prices = np.full(len(ids), np.nan, dtype=np.float32)
    prices[np.repeat(texts.is_not_null().to_numpy(), lengths)] = numbers.to_numpy()
    return lengths, ids, prices


def _add_unknown(table: pl.DataFrame, key: str, mentioned: dict[str, pl.Series]) -> pl.DataFrame:
    """Append an empty row for each id that only other tables mention."""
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


def _encode(ids: pl.Series, names: pl.Series) -> pl.Series:
    return ids.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32).fill_null(NONE)


def _encode_actions(words: pl.Series, options: LogOptions) -> pl.Series:
    meanings = {action: ACTIONS.index(action) for action in ACTIONS[:SKIP]}
    for action, aliases in options.actions.items():
        meanings |= {alias.casefold(): ACTIONS.index(action) for alias in aliases}
    distinct = words.unique().sort()
    if unknown := [word for word in distinct if word.casefold() not in meanings]:
        raise UserError(
            f"The events have the action {format_names(unknown)}. List each under "
            f"competition.logs.actions. {suggest(unknown[0], ACTIONS[:SKIP])}"
        )
    codes = pl.Series([meanings[word.casefold()] for word in distinct], dtype=pl.Int8)
    return codes.gather(_encode(words, distinct))


def _pair_up(search: np.ndarray, car: np.ndarray) -> np.ndarray:
    """Return one integer for each pair, which sorts in linear time as searches are in order."""
    return np.asarray(search.astype(np.int64) * 2**32 + car)


def _is_first_showing(search: np.ndarray, car: np.ndarray) -> np.ndarray:
    is_first = np.zeros(len(car), dtype=bool)
    is_first[np.unique(_pair_up(search, car), return_index=True)[1]] = True
    return is_first


def _find_rows(events: pl.DataFrame, rows: pl.DataFrame) -> np.ndarray:
    """Return the row with each event's search and car, or NONE."""
    wanted, shown = (_pair_up(t["search"].to_numpy(), t["car"].to_numpy()) for t in (events, rows))
    if not len(shown) or not len(wanted):
        return np.full(len(wanted), NONE, dtype=np.int32)
    # A hash join would miss the processor's cache on every row of a long log.
    order = np.argsort(shown, kind="stable").astype(np.int32)
    nearest = order.take(np.searchsorted(shown[order], wanted), mode="clip")
    return np.where(shown[nearest] == wanted, nearest, np.int32(NONE))


def _link_events(
    events: pl.DataFrame, searches: pl.DataFrame, rows: pl.DataFrame, days: float
) -> pl.DataFrame:
    """Add each event's `row`, found by its search id or else by its renter and car."""
    named, unlinked = events.filter(~pl.col("unlinked")), events.filter("unlinked")
    # A clock that runs behind must not put a search's outcome into the history before it.
    named = named.with_columns(
        search_time=searches["time"].gather(named["search"].replace(NONE, None)),
        row=_find_rows(named, rows),
    ).with_columns(time=pl.max_horizontal("time", "search_time"))
    events = named.vstack(_link_by_renter(unlinked, searches, rows)) if unlinked.height else named
    in_time = pl.col("time") - pl.col("search_time") <= days * DAY
    events = events.with_columns(pl.when(in_time).then("row").fill_null(NONE))
    order = ["time", "renter", "action", "car", "word", "row", "dwell"]
    return events.select(*order, "private").sort(order)


def _link_by_renter(
    events: pl.DataFrame, searches: pl.DataFrame, rows: pl.DataFrame
) -> pl.DataFrame:
    """Add the `row` and `search_time` of the renter's latest list that showed the car."""
    shown = rows.select(
        "car",
        renter=searches["_renter"].gather(rows["search"]),
        search_time=searches["time"].gather(rows["search"]),
        row=pl.int_range(pl.len(), dtype=pl.Int32),
    )
    return events.sort("time").join_asof(
        shown, left_on="time", right_on="search_time", by=["renter", "car"], check_sortedness=False
    )
