"""One feature's table of bins. The transform, the points and every export read this alone."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from foldstack.binning.sample import Feature, Kind
from foldstack.errors import listed


def number_text(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")


@dataclass(frozen=True)
class Bin:
    """A range holds `low` <= value < `high`, and None leaves that end open.

    `other` takes every level that no bin lists. `iv` is this bin's part of the information value.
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
    def label(self) -> str:
        if self.kind == "levels":
            return listed(self.levels)
        if self.value is not None:
            return f"special value {number_text(self.value)}"
        if self.kind != "range":
            return "(missing)" if self.kind == "missing" else "(other or unseen)"
        if self.low is None:
            return "any value" if self.high is None else f"under {number_text(self.high)}"
        end = "or more" if self.high is None else f"to under {number_text(self.high)}"
        return f"{number_text(self.low)} {end}"


@dataclass(frozen=True)
class Characteristic:
    """Ranges in order and then special values, or groups of levels and then `other`; and last,
    `missing`. `freedom` counts the figures that the labels chose.
    """

    name: str
    kind: Kind
    bins: tuple[Bin, ...]
    freedom: int = 1
    coefficient: float = 0.0

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Characteristic":
        bins = tuple(Bin(**one | {"levels": tuple(one["levels"])}) for one in plain["bins"])
        return replace(cls(**plain), bins=bins)

    @property
    def iv(self) -> float:
        return sum(one.iv for one in self.bins)

    def column(self, name: str) -> np.ndarray:
        """One of the bins' figures, such as `woe` or `points`."""
        return np.array([getattr(one, name) for one in self.bins], dtype=float)

    def locate(self, feature: Feature) -> np.ndarray:
        """The position of each row's bin."""
        values, missing = feature.values(), len(self.bins) - 1
        if self.kind != "number":
            home = {level: index for index, one in enumerate(self.bins) for level in one.levels}
            homes = [*(home.get(level, missing - 1) for level in feature.levels), missing]
            return np.array(homes, np.uint16)[level_codes(values, len(feature.levels))]
        found = np.zeros(len(values), np.uint16)
        for index, one in enumerate(self.bins):
            if one.low is not None:
                found += values >= one.low
            elif one.value is not None:
                found[values == one.value] = index
        found[np.isnan(values)] = missing
        return found


def level_codes(values: np.ndarray, levels: int) -> np.ndarray:
    """Positions among the levels, and one past them for a missing value."""
    return np.asarray(np.fmin(values, levels).astype(np.intp))
