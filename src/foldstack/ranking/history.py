"""The feature block of the renter's recent actions. A touch is an event that names a car."""

import numpy as np
import polars as pl
from numba import njit

from foldstack.ranking.event_history import EventHistory, build_history, find_recent_rows
from foldstack.ranking.lists import Lists, ratio
from foldstack.ranking.logs import ACTIONS, CONTACT, NONE, SECOND, SKIP

# `by_row` has a count of each action for each car shown, followed by these statistics.
SECONDS_SINCE, EVENTS_SINCE, RECENCY, SPENT, DWELT, CONTACTS_SINCE, SAME_TYPE, LAST_WORD = range(
    len(ACTIONS), len(ACTIONS) + 8
)
# `by_list` has these statistics.
EVENTS, CARS, IDLE, LATEST_WORD, PRICE, LATEST_PRICE, CONTACTS, AGE = range(8)
MAX_STAY_SECONDS, MAX_SEARCHES = 600, 30


def features(lists: Lists) -> pl.DataFrame:
    logs, owner, position, price = lists.logs, lists.owner, lists.position, lists.price
    types = _make_read_only(logs.car_codes("type"))
    by_row, by_list = _summarise(build_history(lists), lists.time, lists.bounds, lists.car, types)
    words = logs.events["word"].dtype.categories  # type: ignore[attr-defined]

    def decode_words(codes: np.ndarray) -> pl.Series:
        return words.gather(pl.Series(codes).fill_nan(None).cast(pl.Int32))

    def pick(values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Return, for each list, the value of the row with the lowest `order`."""
        return lists.mean(values, order == lists.least(order))

    recency, touched = by_row[RECENCY], ~np.isnan(by_row[RECENCY])
    older = np.where(recency > lists.least(recency), recency, np.nan)
    last, before_last = pick(position, recency), pick(position, older)
    below_last = np.where(position >= last, price, np.nan)
    cheapest_since = lists.within(below_last, pl.element().cum_min().shift())
    idle = by_list[IDLE][owner]
    plurals = ("other_touches" if action == "other" else f"{action}s" for action in ACTIONS)
    columns = {f"history_{name}": by_row[code] for code, name in enumerate(plurals)}
    columns |= {
        "history_seconds_since_touch": by_row[SECONDS_SINCE],
        "history_events_since_touch": by_row[EVENTS_SINCE],
        "history_cars_since_touch": recency,
        "history_contacts_since_contact": by_row[CONTACTS_SINCE],
        "history_seconds_spent": by_row[SPENT],
        "history_share_of_time": ratio(by_row[SPENT], lists.total(by_row[SPENT])),
        "history_dwell": by_row[DWELT],
        "history_share_of_type": by_row[SAME_TYPE],
        "history_events": by_list[EVENTS][owner],
        "history_cars": by_list[CARS][owner],
        "history_all_contacts": by_list[CONTACTS][owner],
        "history_seconds_idle": idle,
        "history_seconds_since_first": by_list[AGE][owner],
        "history_touched_in_list": lists.total(touched),
        "history_events_since_list_touched": lists.least(by_row[EVENTS_SINCE]),
        "history_places_from_last": position - last,
        "history_places_from_second_last": position - before_last,
        "history_places_from_last_contact": position - pick(position, by_row[CONTACTS_SINCE]),
        "history_places_from_lowest": position + lists.least(np.where(touched, -position, np.nan)),
        "history_last_position": last,
        "history_last_seconds_spent": pick(by_row[SPENT], recency),
        "history_last_contacts": pick(by_row[CONTACT], recency),
        "history_price_over_cheapest_since": ratio(price, cheapest_since),
        "history_last_stride": last - before_last,
        # A renter who has been scrolling for longer has got further.
        "history_seconds_per_place": ratio(idle, position - np.nan_to_num(last)),
        "history_price_over_mean": ratio(price, by_list[PRICE][owner]),
        "history_price_over_latest": ratio(price, by_list[LATEST_PRICE][owner]),
        "history_price_over_last": ratio(price, pick(price, recency)),
        "history_price_over_touched": ratio(price, lists.mean(price, touched)),
    }
    return pl.DataFrame(columns | _compare_earlier_lists(lists)).with_columns(
        history_last_action=decode_words(by_list[LATEST_WORD]).gather(owner),
        history_last_touch=decode_words(by_row[LAST_WORD]),
    )


def _compare_earlier_lists(lists: Lists) -> dict[str, np.ndarray]:
    """Return the features of what the renter's earlier searches showed."""
    logs = lists.logs
    renter, time = (logs.searches[name].to_numpy() for name in ("_renter", "time"))
    order = np.argsort(renter, kind="stable")
    first, stop = find_recent_rows(renter[order], time[order], lists, MAX_SEARCHES)
    earlier = order, first, stop, _make_read_only(logs.bounds), _make_read_only(logs.shown)
    times_shown, place = _count_showings(earlier, lists.bounds, lists.car, len(logs.cars))
    since = np.where(stop > first, (lists.time - time[order[stop - 1]]) / SECOND, np.nan)
    return {
        "history_times_shown": times_shown,
        "history_places_moved": lists.position - place,
        "history_list_overlap": lists.total(place > 0) / lists.lengths[lists.owner],
        "history_searches": (stop - first).astype(np.float32)[lists.owner],
        "history_seconds_since_search": since.astype(np.float32)[lists.owner],
    }


def _make_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, as numba compiles anew for each mix of writable arguments."""
    view = array.view()
    view.flags.writeable = False
    return view


@njit(cache=True)
def _count_showings(
    earlier: tuple[np.ndarray, ...], bounds: np.ndarray, car: np.ndarray, cars: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return how often each row's car was shown before, and its position in the latest list."""
    order, first, stop, all_bounds, shown = earlier
    count, place = np.zeros(len(car), np.float32), np.full(len(car), np.nan, np.float32)
    row_of = np.full(cars, NONE)
    for search in range(len(first)):
        for row in range(bounds[search], bounds[search + 1]):
            row_of[car[row]] = row
        for past in range(first[search], stop[search]):
            top = all_bounds[order[past]]
            for at in range(top, all_bounds[order[past] + 1]):
                row = row_of[shown[at]]
                if row >= bounds[search]:
                    count[row] += 1
                    if past == stop[search] - 1:
                        place[row] = at - top + 1
    return count, place


@njit(cache=True)
def _summarise(
    history: EventHistory, now: np.ndarray, bounds: np.ndarray, cars: np.ndarray, types: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `by_row` and `by_list`, by walking back through each list's event history."""
    by_row = np.full((LAST_WORD + 1, len(cars)), np.nan, np.float32)
    by_list = np.full((AGE + 1, len(now)), np.nan, np.float32)
    by_row[: SKIP + 1] = 0
    by_row[SPENT : DWELT + 1] = 0
    # These are never reset, since a value left by an earlier list is recognisably lower.
    row_of, seen_in = np.full(len(types), NONE), np.full(len(types), NONE)
    of_type = np.zeros(len(types) + 1)
    for search in range(len(now)):
        for row in range(bounds[search], bounds[search + 1]):
            row_of[cars[row]] = row
            of_type[types[cars[row]]] = 0
        events = cars_seen = contacts = priced = 0
        paid, until = 0.0, now[search]
        for at in range(history.stop[search] - 1, history.first[search] - 1, -1):
            car, action = history.car[at], history.action[at]
            row = row_of[car] if car != NONE and row_of[car] >= bounds[search] else NONE
            if row != NONE:
                by_row[action, row] += 1
            if action == SKIP:
                continue
            age = (now[search] - history.time[at]) / SECOND
            if events == 0:
                by_list[IDLE, search], by_list[LATEST_WORD, search] = age, history.word[at]
            by_list[AGE, search] = age
            if row != NONE:
                if seen_in[car] != search:
                    by_row[SECONDS_SINCE, row], by_row[EVENTS_SINCE, row] = age, events
                    by_row[RECENCY, row], by_row[LAST_WORD, row] = cars_seen, history.word[at]
                if action == CONTACT and np.isnan(by_row[CONTACTS_SINCE, row]):
                    by_row[CONTACTS_SINCE, row] = contacts
                by_row[SPENT, row] += min((until - history.time[at]) / SECOND, MAX_STAY_SECONDS)
                if history.left[at] <= now[search]:
                    by_row[DWELT, row] += history.dwell[at]
            if not np.isnan(history.price[at]):
                if priced == 0:
                    by_list[LATEST_PRICE, search] = history.price[at]
                paid, priced = paid + history.price[at], priced + 1
            if car != NONE and seen_in[car] != search:
                seen_in[car], cars_seen = search, cars_seen + 1
                of_type[types[car]] += 1
            events, contacts, until = events + 1, contacts + (action == CONTACT), history.time[at]
        by_list[EVENTS, search], by_list[CARS, search] = events, cars_seen
        by_list[CONTACTS, search] = contacts
        if priced:
            by_list[PRICE, search] = paid / priced
        for row in range(bounds[search], bounds[search + 1]):
            if cars_seen and types[cars[row]] != NONE:
                by_row[SAME_TYPE, row] = of_type[types[cars[row]]] / cars_seen
    return by_row, by_list
