"""Special values, such as 365243 days or an age of -1, found without the labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldstack.binning.cuts import take_finite
from foldstack.binning.options import Binning
from foldstack.binning.sample import Feature

MIN_REPEATS, MIN_REPEATED_SHARE = 10, 0.001
# Codes come in families, such as -1 to -9, which must not hide each other.
MAX_FAMILY, MAX_LONE_VALUES = 10, 2
# More negative values than this, with no gap before zero, are an ordinary range.
MAX_CODES_BESIDE_ZERO = 3
TAIL = 0.005
# These are gaps between a code and the other values, in multiples of those values' range.
MIN_GAP, MIN_GAP_OF_KNOWN_CODE = 3, 0.5
MANY_VALUES = 10


@dataclass(frozen=True)
class Ends:
    """A column's lowest and highest distinct values, which is where any code lies."""

    values: np.ndarray

    @classmethod
    def of(cls, ordered: np.ndarray) -> "Ends":
        low = [-value for value, _ in _list_highest(-ordered[::-1], MAX_FAMILY + 1)]
        return cls(np.unique([*low, *dict(_list_highest(ordered, MAX_FAMILY + 1))]))

    def find_codes(self, known: Sequence[float]) -> list[float]:
        """Return the known codes that lie clearly outside the column's other values."""
        is_code = np.isin(self.values, known)
        if is_code.all():
            return []
        codes, (low, high) = self.values[is_code], self.values[~is_code][[0, -1]]
        is_far = np.maximum(codes - high, low - codes) > MIN_GAP_OF_KNOWN_CODE * (high - low)
        return list(codes[is_far | ((codes < 0) & (low >= 0))].tolist())


def choose_special_values(
    features: Sequence[Feature], options: Binning
) -> dict[str, tuple[float, ...]]:
    """Return each number's special values: the user's, or those that it or its neighbours show."""
    found, ends = dict[str, list[float]](), dict[str, Ends]()
    numbers = [feature for feature in features if feature.kind == "number"]
    for feature in numbers if options.find_special else ():
        ordered = take_finite(feature.sort_values())
        found[feature.name], ends[feature.name] = find_special_values(ordered), Ends.of(ordered)
    columns = Counter(value for values in found.values() for value in values)
    shared = [value for value, count in columns.items() if count > 1]

    def choose(feature: Feature) -> tuple[float, ...]:
        if (given := options.special.get(name := feature.name)) is not None:
            return feature.round_as_stored(given)
        codes = feature.round_as_stored(options.special_codes)
        chosen = [code for code in codes if (feature.values() == code).any()]
        if name in found:
            chosen += [*found[name], *ends[name].find_codes([*shared, *found[name]])]
        return tuple(chosen)

    return {feature.name: tuple(sorted(set(choose(feature)))) for feature in numbers}


def find_special_values(ordered: np.ndarray, min_rows: float | None = None) -> list[float]:
    """Return the repeated values that lie far from the rest of these ascending, finite ones."""
    min_rows = min_rows or max(MIN_REPEATS, MIN_REPEATED_SHARE * len(ordered))
    special: list[float] = []
    # A far code at one end would widen the range against which the other end is judged.
    for sign in (1, -1):
        rest = ordered if sign == 1 else -ordered[::-1]
        family = _find_family(rest, min_rows, is_low_end=sign == -1)
        special += [sign * value + 0.0 for value, rows in family if rows >= min_rows]
        if sign == 1:
            ordered = ordered[: len(ordered) - sum(rows for _, rows in family)]
    return sorted(special)


def _find_family(ordered: np.ndarray, min_rows: float, is_low_end: bool) -> list[tuple[float, int]]:
    """Return the most of the highest values, with their rows, that stand apart from the others."""
    highest = _list_highest(ordered, MAX_FAMILY + 1)
    if all(rows < min_rows for _, rows in highest[: MAX_LONE_VALUES + 1]):
        return []
    for size in range(len(highest) - 1, 0, -1):
        values, rows = zip(*highest[:size], strict=True)
        # A sparse tail has lone values all along it, and a family of codes has few.
        if sum(count < min_rows for count in rows) > min(MAX_LONE_VALUES, size - 1):
            continue
        below = ordered[: len(ordered) - sum(rows)]
        is_negative = is_low_end and _are_negative_codes(values, below)
        if is_negative or _is_far(values[-1], sum(rows), below):
            return highest[:size]
    return []


def _list_highest(ordered: np.ndarray, count: int) -> list[tuple[float, int]]:
    highest, end = list[tuple[float, int]](), len(ordered)
    while end and len(highest) < count:
        start = int(ordered.searchsorted(ordered[end - 1]))
        highest.append((float(ordered[start]), end - start))
        end = start
    return highest


def _are_negative_codes(negated: Sequence[float], below: np.ndarray) -> bool:
    """Whether these few are the only negative ones of many values. All come with signs reversed."""
    if not negated[-1] > 0 >= below[-1] or any(value % 1 for value in negated):
        return False
    distinct = np.count_nonzero(np.diff(below)) + 1
    is_apart = len(negated) <= MAX_CODES_BESIDE_ZERO or negated[-1] > 1
    return bool(distinct > MANY_VALUES and (is_apart or distinct > MANY_VALUES * len(negated)))


def _is_far(value: float, repeats: int, below: np.ndarray) -> bool:
    tail = int(TAIL * len(below))
    low, high = below[tail], below[-1 - tail]
    # A round value in a long tail has others near it.
    nearby = len(below) - np.searchsorted(below, (high + value) / 2)
    return bool(high > low and value - high > MIN_GAP * (high - low) and nearby < repeats / 4)
