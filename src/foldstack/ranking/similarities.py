"""The block of embedding features, which compare a car with those in the renter's history."""

import numpy as np
import polars as pl
from numba import njit

from foldstack.ranking.event_history import EventHistory, build_history
from foldstack.ranking.lists import Lists
from foldstack.ranking.logs import BOOKING, CLICK, CONTACT, NONE, OTHER, SKIP, WISHLIST
from foldstack.ranking.snapshots import Snapshots

CAR_SIMILARITIES = (
    "EmbClickSim",
    "EmbSkipSim",
    "EmbLongClickSim",
    "EmbLastLongClickSim",
    "EmbWishlistSim",
    "EmbInqSim",
    "EmbBookSim",
)
CLICKED, SKIPPED, LONG, LAST_LONG, WISHED, CONTACTED, BOOKED = range(len(CAR_SIMILARITIES))
FEATURES = (*CAR_SIMILARITIES, "UserTypeListingTypeSim")


def features(lists: Lists) -> pl.DataFrame:
    logs, snapshots = lists.logs, Snapshots(lists.logs)
    cosines = np.full((len(CAR_SIMILARITIES), len(lists.car)), np.nan, dtype=np.float32)
    type_cosines = np.full(len(lists.car), np.nan, dtype=np.float32)
    used = snapshots.find_latest(lists.time)
    numbers = np.unique(used[used != NONE])
    snapshots.train_all(snapshots.ends[numbers].tolist())
    history, markets = build_history(lists), np.array(logs.car_codes("market"))
    renter_types = snapshots.classify_renters(lists.renter, lists.time)
    long_click = float(logs.options.long_click_seconds)
    for number in numbers:
        end, (first, stop) = snapshots.ends[number], np.searchsorted(used, [number, number + 1])
        vectors = snapshots.fit_car_vectors(snapshots.select_events(end))
        arrays = (lists.time, lists.bounds, lists.car, markets, vectors)
        _compare_with_history(history, *arrays, first, stop, long_click, cosines)
        if snapshots.answers.height:
            rows = slice(lists.bounds[first], lists.bounds[stop])
            type_cosines[rows] = snapshots.fit_type_vectors(end).similarity(
                renter_types.gather(lists.owner[rows]), snapshots.car_types.gather(lists.car[rows])
            )
    return pl.DataFrame(dict(zip(FEATURES, [*cosines, type_cosines], strict=True)))


@njit(cache=True)
def _compare_with_history(
    history: EventHistory,
    now: np.ndarray,
    bounds: np.ndarray,
    cars: np.ndarray,
    markets: np.ndarray,
    vectors: np.ndarray,
    first: int,
    stop: int,
    long_click: float,
    cosines: np.ndarray,
) -> None:
    """For each set of cars, store the highest cosine with its centre in any one market."""
    width = vectors.shape[1]
    has_vector = np.zeros(len(vectors), np.bool_)
    for car in range(len(vectors)):
        for d in range(width):
            has_vector[car] |= vectors[car, d] != 0
    # Each car has a bit for each set that it is in, and one more for any action but a skip.
    sets, touched = np.zeros(len(vectors), np.int64), 1 << len(cosines)
    longest = (history.stop - history.first).max()
    seen, centre_markets = np.empty(longest, np.int64), np.empty(longest, np.int64)
    centres = np.empty((longest, width), np.float32)
    for search in range(first, stop):
        count, has_long = 0, False
        for at in range(history.stop[search] - 1, history.first[search] - 1, -1):
            car, action = history.car[at], history.action[at]
            if action == OTHER:
                continue
            if sets[car] == 0:
                seen[count], count = car, count + 1
            bits = 1 << SKIPPED if action == SKIP else touched
            bits |= (action == CLICK) << CLICKED | (action == WISHLIST) << WISHED
            bits |= (action == CONTACT) << CONTACTED | (action == BOOKING) << BOOKED
            is_long = history.left[at] <= now[search] and history.dwell[at] > long_click
            if action == CLICK and is_long:
                bits |= 1 << LONG | (not has_long) << LAST_LONG
                has_long = True
            sets[car] |= bits
        for kind in range(len(cosines)):
            excluded = touched if kind == SKIPPED else 1 << BOOKED if kind == CONTACTED else 0
            used = 0
            for index in range(count):
                car = seen[index]
                if sets[car] >> kind & 1 and not sets[car] & excluded and has_vector[car]:
                    centre = 0
                    while centre < used and centre_markets[centre] != markets[car]:
                        centre += 1
                    for d in range(width):
                        so_far = centres[centre, d] if centre < used else 0
                        centres[centre, d] = so_far + vectors[car, d]
                    centre_markets[centre], used = markets[car], max(used, centre + 1)
            for centre in range(used):
                length = 0.0
                for d in range(width):
                    length += centres[centre, d] ** 2
                for row in range(bounds[search], bounds[search + 1]):
                    if length > 0 and has_vector[cars[row]]:
                        cosine = 0.0
                        for d in range(width):
                            cosine += centres[centre, d] * vectors[cars[row], d]
                        cosines[kind, row] = np.fmax(cosines[kind, row], cosine / np.sqrt(length))
        for index in range(count):
            sets[seen[index]] = 0
