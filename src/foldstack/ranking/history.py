"""A block about what the renter did in the days before the search, with this car and with others.

A touch is any event that names a car.
"""

import numpy as np
import polars as pl
from numba import njit

from foldstack.ranking.lists import Lists, ratio
from foldstack.ranking.logs import ACTIONS, CONTACT, NONE, SECOND, SKIP
from foldstack.ranking.trails import Trails, stretches, trails

# The walk's outputs for each row: a count of each action, and then these.
SECONDS_SINCE, EVENTS_SINCE, RECENCY, SPENT, DWELT, CONTACTS_SINCE, SAME_TYPE, LAST_WORD = range(
    len(ACTIONS), len(ACTIONS) + 8
)
# And for each list.
EVENTS, CARS, IDLE, LATEST_WORD, PRICE, LATEST_PRICE, CONTACTS, AGE = range(8)
LONGEST_STAY_SECONDS, SEARCHES_COMPARED = 600, 30


def features(lists: Lists) -> pl.DataFrame:
    logs, owner, position, price = lists.logs, lists.owner, lists.position, lists.price
    types = _fixed(logs.car_codes("type"))
    own, whole = _walk(trails(lists), lists.time, lists.bounds, lists.car, types)
    words = logs.events["word"].dtype.categories  # type: ignore[attr-defined]

    def word(codes: np.ndarray) -> pl.Series:
        return words.gather(pl.Series(codes).fill_nan(None).cast(pl.Int32))

    def of_row(values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The value of the row in each list that comes first in `order`."""
        return lists.mean(values, order == lists.least(order))

    recency, touched = own[RECENCY], ~np.isnan(own[RECENCY])
    older = np.where(recency > lists.least(recency), recency, np.nan)
    last, before_last = of_row(position, recency), of_row(position, older)
    below_last = np.where(position >= last, price, np.nan)
    cheapest_since = lists.within(below_last, pl.element().cum_min().shift())
    idle = whole[IDLE][owner]
    made = {f"history_{name}s": own[code] for code, name in enumerate(ACTIONS)}
    made = {name.replace("others", "other_touches"): values for name, values in made.items()}
    made |= {
        "history_seconds_since_touch": own[SECONDS_SINCE],
        "history_events_since_touch": own[EVENTS_SINCE],
        "history_cars_since_touch": recency,
        "history_contacts_since_contact": own[CONTACTS_SINCE],
        "history_seconds_spent": own[SPENT],
        "history_share_of_time": ratio(own[SPENT], lists.total(own[SPENT])),
        "history_dwell": own[DWELT],
        "history_share_of_type": own[SAME_TYPE],
        "history_events": whole[EVENTS][owner],
        "history_cars": whole[CARS][owner],
        "history_all_contacts": whole[CONTACTS][owner],
        "history_seconds_idle": idle,
        "history_seconds_since_first": whole[AGE][owner],
        "history_touched_in_list": lists.total(touched),
        "history_events_since_list_touched": lists.least(own[EVENTS_SINCE]),
        "history_places_from_last": position - last,
        "history_places_from_second_last": position - before_last,
        "history_places_from_last_contact": position - of_row(position, own[CONTACTS_SINCE]),
        "history_places_from_lowest": position + lists.least(np.where(touched, -position, np.nan)),
        "history_last_position": last,
        "history_last_seconds_spent": of_row(own[SPENT], recency),
        "history_last_contacts": of_row(own[CONTACT], recency),
        "history_price_over_cheapest_since": ratio(price, cheapest_since),
        "history_last_stride": last - before_last,
        # A renter who has been scrolling for longer has got further.
        "history_seconds_per_place": ratio(idle, position - np.nan_to_num(last)),
        "history_price_over_mean": ratio(price, whole[PRICE][owner]),
        "history_price_over_latest": ratio(price, whole[LATEST_PRICE][owner]),
        "history_price_over_last": ratio(price, of_row(price, recency)),
        "history_price_over_touched": ratio(price, lists.mean(price, touched)),
    }
    return pl.DataFrame(made | _seen_before(lists)).with_columns(
        history_last_action=word(whole[LATEST_WORD]).gather(owner),
        history_last_touch=word(own[LAST_WORD]),
    )


def _seen_before(lists: Lists) -> dict[str, np.ndarray]:
    """From the renter's earlier lists, touched or not."""
    logs = lists.logs
    renter, time = (logs.searches[name].to_numpy() for name in ("_renter", "time"))
    order = np.argsort(renter, kind="stable")
    first, stop = stretches(renter[order], time[order], lists, SEARCHES_COMPARED)
    earlier = order, first, stop, _fixed(logs.bounds), _fixed(logs.shown)
    times_shown, place = _showings(*earlier, lists.bounds, lists.car, len(logs.cars))
    since = np.where(stop > first, (lists.time - time[order[stop - 1]]) / SECOND, np.nan)
    return {
        "history_times_shown": times_shown,
        "history_places_moved": lists.position - place,
        "history_list_overlap": lists.total(place > 0) / lists.lengths[lists.owner],
        "history_searches": (stop - first).astype(np.float32)[lists.owner],
        "history_seconds_since_search": since.astype(np.float32)[lists.owner],
    }


def _fixed(array: np.ndarray) -> np.ndarray:
    """numba compiles again for each mix of writable and read-only arrays."""
    view = array.view()
    view.flags.writeable = False
    return view


@njit(cache=True)
def _showings(
    order: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    all_bounds: np.ndarray,
    shown: np.ndarray,
    bounds: np.ndarray,
    car: np.ndarray,
    cars: int,
) -> tuple[np.ndarray, np.ndarray]:
    """How often each row's car was shown before, and its place in the renter's latest list."""
    count, place = np.zeros(len(car), np.float32), np.full(len(car), np.nan, np.float32)
    row_of = np.full(cars, NONE)
    for one in range(len(first)):
        for row in range(bounds[one], bounds[one + 1]):
            row_of[car[row]] = row
        for earlier in range(first[one], stop[one]):
            top = all_bounds[order[earlier]]
            for at in range(top, all_bounds[order[earlier] + 1]):
                row = row_of[shown[at]]
                if row >= bounds[one]:
                    count[row] += 1
                    if earlier == stop[one] - 1:
                        place[row] = at - top + 1
    return count, place


@njit(cache=True)
def _walk(
    trail: Trails, now: np.ndarray, bounds: np.ndarray, cars: np.ndarray, types: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Back through each list's history, from the latest event."""
    own = np.full((LAST_WORD + 1, len(cars)), np.nan, np.float32)
    whole = np.full((AGE + 1, len(now)), np.nan, np.float32)
    own[: SKIP + 1] = 0
    own[SPENT : DWELT + 1] = 0
    # What an earlier list left in these is told by its lower number.
    row_of, met_in = np.full(len(types), NONE), np.full(len(types), NONE)
    of_type = np.zeros(len(types) + 1)
    for one in range(len(now)):
        for row in range(bounds[one], bounds[one + 1]):
            row_of[cars[row]] = row
            of_type[types[cars[row]]] = 0
        events = met = contacts = priced = 0
        paid, until = 0.0, now[one]
        for at in range(trail.stop[one] - 1, trail.first[one] - 1, -1):
            car, action = trail.car[at], trail.action[at]
            row = row_of[car] if car != NONE and row_of[car] >= bounds[one] else NONE
            if row != NONE:
                own[action, row] += 1
            if action == SKIP:
                continue
            age = (now[one] - trail.time[at]) / SECOND
            if events == 0:
                whole[IDLE, one], whole[LATEST_WORD, one] = age, trail.word[at]
            whole[AGE, one] = age
            if row != NONE:
                if met_in[car] != one:
                    own[SECONDS_SINCE, row], own[EVENTS_SINCE, row] = age, events
                    own[RECENCY, row], own[LAST_WORD, row] = met, trail.word[at]
                if action == CONTACT and np.isnan(own[CONTACTS_SINCE, row]):
                    own[CONTACTS_SINCE, row] = contacts
                own[SPENT, row] += min((until - trail.time[at]) / SECOND, LONGEST_STAY_SECONDS)
                if trail.left[at] <= now[one]:
                    own[DWELT, row] += trail.dwell[at]
            if not np.isnan(trail.price[at]):
                if priced == 0:
                    whole[LATEST_PRICE, one] = trail.price[at]
                paid, priced = paid + trail.price[at], priced + 1
            if car != NONE and met_in[car] != one:
                met_in[car], met = one, met + 1
                of_type[types[car]] += 1
            events, contacts, until = events + 1, contacts + (action == CONTACT), trail.time[at]
        whole[EVENTS, one], whole[CARS, one], whole[CONTACTS, one] = events, met, contacts
        if priced:
            whole[PRICE, one] = paid / priced
        for row in range(bounds[one], bounds[one + 1]):
            if met and types[cars[row]] != NONE:
                own[SAME_TYPE, row] = of_type[types[cars[row]]] / met
    return own, whole
