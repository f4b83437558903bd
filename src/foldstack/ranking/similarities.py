"""The block of embedding features: how like a car is to those in the renter's recent history."""

import numpy as np
import polars as pl
from numba import njit

from foldstack.ranking.lists import Lists
from foldstack.ranking.logs import BOOKING, CLICK, CONTACT, NONE, OTHER, SKIP, WISHLIST
from foldstack.ranking.snapshots import Snapshots
from foldstack.ranking.trails import Trails, trails

NAMES = (
    "EmbClickSim",
    "EmbSkipSim",
    "EmbLongClickSim",
    "EmbLastLongClickSim",
    "EmbWishlistSim",
    "EmbInqSim",
    "EmbBookSim",
)
CLICKED, SKIPPED, LONG, LAST_LONG, WISHED, CONTACTED, BOOKED = range(len(NAMES))
OF_TYPES = "UserTypeListingTypeSim"


def features(lists: Lists) -> pl.DataFrame:
    logs, snapshots = lists.logs, Snapshots(lists.logs)
    found = np.full((len(NAMES), len(lists.car)), np.nan, dtype=np.float32)
    of_types = np.full(len(lists.car), np.nan, dtype=np.float32)
    used = snapshots.latest_before(lists.time)
    numbers = np.unique(used[used != NONE])
    snapshots.prepare(snapshots.ends[numbers].tolist())
    trail, markets = trails(lists), np.array(logs.car_codes("market"))
    renter_types = snapshots.renter_types(lists.renter, lists.time)
    for number in numbers:
        end, (first, stop) = snapshots.ends[number], np.searchsorted(used, [number, number + 1])
        vectors = snapshots.car_vectors(snapshots.known_at(end))
        arrays = (lists.time, lists.bounds, lists.car, markets, vectors)
        _compare(trail, *arrays, first, stop, float(logs.options.long_click_seconds), found)
        if snapshots.answers.height:
            rows = slice(lists.bounds[first], lists.bounds[stop])
            of_types[rows] = snapshots.type_vectors(end).similarity(
                renter_types.gather(lists.owner[rows]), snapshots.car_types.gather(lists.car[rows])
            )
    return pl.DataFrame({**dict(zip(NAMES, found, strict=True)), OF_TYPES: of_types})


@njit(cache=True)
def _compare(
    trail: Trails,
    now: np.ndarray,
    bounds: np.ndarray,
    cars: np.ndarray,
    markets: np.ndarray,
    vectors: np.ndarray,
    first: int,
    stop: int,
    long_click: float,
    found: np.ndarray,
) -> None:
    """For each set of cars, the highest cosine with the centre of its cars in one market."""
    width = vectors.shape[1]
    has_vector = np.zeros(len(vectors), np.bool_)
    for car in range(len(vectors)):
        for d in range(width):
            has_vector[car] |= vectors[car, d] != 0
    # A bit for each set that a car is in, and one more for having been touched at all.
    sets, touched = np.zeros(len(vectors), np.int64), 1 << len(found)
    longest = (trail.stop - trail.first).max()
    met, places = np.empty(longest, np.int64), np.empty(longest, np.int64)
    centres = np.empty((longest, width), np.float32)
    for one in range(first, stop):
        count, has_long = 0, False
        for at in range(trail.stop[one] - 1, trail.first[one] - 1, -1):
            car, action = trail.car[at], trail.action[at]
            if action == OTHER:
                continue
            if sets[car] == 0:
                met[count], count = car, count + 1
            bits = 1 << SKIPPED if action == SKIP else touched
            bits |= (action == CLICK) << CLICKED | (action == WISHLIST) << WISHED
            bits |= (action == CONTACT) << CONTACTED | (action == BOOKING) << BOOKED
            if action == CLICK and trail.left[at] <= now[one] and trail.dwell[at] > long_click:
                bits |= 1 << LONG | (not has_long) << LAST_LONG
                has_long = True
            sets[car] |= bits
        for kind in range(len(found)):
            barred = touched if kind == SKIPPED else 1 << BOOKED if kind == CONTACTED else 0
            used = 0
            for index in range(count):
                car = met[index]
                if sets[car] >> kind & 1 and not sets[car] & barred and has_vector[car]:
                    place = 0
                    while place < used and places[place] != markets[car]:
                        place += 1
                    for d in range(width):
                        so_far = centres[place, d] if place < used else 0
                        centres[place, d] = so_far + vectors[car, d]
                    places[place], used = markets[car], max(used, place + 1)
            for place in range(used):
                length = 0.0
                for d in range(width):
                    length += centres[place, d] ** 2
                for row in range(bounds[one], bounds[one + 1]):
                    if length > 0 and has_vector[cars[row]]:
                        cosine = 0.0
                        for d in range(width):
                            cosine += centres[place, d] * vectors[cars[row], d]
                        found[kind, row] = np.fmax(found[kind, row], cosine / np.sqrt(length))
        for index in range(count):
            sets[met[index]] = 0
