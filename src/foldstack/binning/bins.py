"""One feature's table of bins, from which the transform, the points and every export come."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from foldstack.binning.sample import Feature, Kind
from foldstack.errors import format_names


def format_number(value: float) -> str:
    """Return the shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")


@dataclass(frozen=True)
class Bin:
    """A range of numbers, a special value or a group of levels, with its counts and its WOE.

    A range holds `low` <= value < `high`, and None leaves that end open. `other` takes every level
    that no bin lists. `iv` is this bin's part of the information value.
    """

    kind: Literal["range", "special", "levels", "other", "missing"]
    low: float | None = None
    high: float | None = None
    value: float | None = None
    levels: tuple[str, ...] = ()
    goods: float = 0.0
    bads: float = 0.0
    woe: float = 0.0
    iv: float = 0.0
    points: float = 0.0

    @property
    def rows(self) -> float:
        return self.goods + self.bads

    @property
    def bad_rate(self) -> float | None:
        return self.bads / self.rows if self.rows else None

    @property
    def label(self) -> str:
        if self.kind == "levels":
            return format_names(self.levels)
        if self.value is not None:
            return f"special value {format_number(self.value)}"
        if self.kind != "range":
            return "(missing)" if self.kind == "missing" else "(other or unseen)"
        if self.low is None:
            return "any value" if self.high is None else f"under {format_number(self.high)}"
        end = "or more" if self.high is None else f"to under {format_number(self.high)}"
        return f"{format_number(self.low)} {end}"


@dataclass(frozen=True)
class Characteristic:
    """A feature's bins: ranges then special values, or groups then `other`, and last `missing`.

    `freedom` is the degrees of freedom that fitting them to the labels used.
    """

    name: str
    kind: Kind
    bins: tuple[Bin, ...]
    freedom: int = 1
    coefficient: float = 0.0

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Characteristic":
        bins = tuple(Bin(**bin_ | {"levels": tuple(bin_["levels"])}) for bin_ in plain["bins"])
        return replace(cls(**plain), bins=bins)

    @property
    def iv(self) -> float:
        return sum(bin_.iv for bin_ in self.bins)

    def column(self, name: str) -> np.ndarray:
        """Return one attribute of every bin, such as `woe` or `points`."""
        return np.array([getattr(bin_, name) for bin_ in self.bins], dtype=float)

    def locate(self, feature: Feature) -> np.ndarray:
        """Return the position of each row's bin."""
        values, missing = feature.values(), len(self.bins) - 1
        if self.kind != "number":
            bin_of = {level: index for index, bin_ in enumerate(self.bins) for level in bin_.levels}
            lookup = [*(bin_of.get(level, missing - 1) for level in feature.levels), missing]
            return np.array(lookup, np.uint16)[to_level_codes(values, len(feature.levels))]
        positions = np.zeros(len(values), np.uint16)
        for index, bin_ in enumerate(self.bins):
            if bin_.low is not None:
                positions += values >= bin_.low
            elif bin_.value is not None:
                positions[values == bin_.value] = index
        positions[np.isnan(values)] = missing
        return positions


def to_level_codes(values: np.ndarray, levels: int) -> np.ndarray:
    """Return positions among the levels, and one past them for a missing value."""
    return np.asarray(np.fmin(values, levels).astype(np.intp))
