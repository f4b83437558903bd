"""A fitted card: its points, the scores and reasons that they give, and its form as JSON."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldstack.binning.bins import Characteristic
from foldstack.binning.options import Fitting
from foldstack.binning.sample import Feature, Outcomes
from foldstack.binning.selection import Dropped, regress, screen
from foldstack.scorecard.card_file import CardRecord

# Reasons go by the best bin of at least this share: a rare one would be everybody's reason.
COMMON_SHARE = 0.05


@dataclass(frozen=True)
class Scale:
    """`base_score` stands for `base_odds` goods to one bad, and `pdo` more points double that."""

    base_score: float
    base_odds: float
    pdo: float
    decimals: int

    @property
    def factor(self) -> float:
        return self.pdo / math.log(2)

    @property
    def offset(self) -> float:
        return self.base_score - self.factor * math.log(self.base_odds)

    def rounded(self, points: float) -> float:
        return round(float(points), self.decimals) + 0.0

    def probability(self, scores: np.ndarray) -> np.ndarray:
        """Of bad."""
        return np.asarray(np.exp(-np.logaddexp(0, (scores - self.offset) / self.factor)))


@dataclass(frozen=True)
class Card:
    """A score is `base_points` plus the points of one bin of each characteristic."""

    scale: Scale
    base_points: float
    characteristics: tuple[Characteristic, ...]
    dropped: tuple[Dropped, ...] = ()

    def to_plain(self) -> dict[str, Any]:
        return CardRecord.model_validate(self, from_attributes=True).model_dump()

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Card":
        record = CardRecord.model_validate(plain)
        characteristics = tuple(
            Characteristic.from_plain(stored.model_dump()) for stored in record.characteristics
        )
        dropped = tuple(Dropped(**dict(stored)) for stored in record.dropped)
        return cls(Scale(**dict(record.scale)), record.base_points, characteristics, dropped)

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.characteristics]

    @property
    def coded(self) -> dict[str, Characteristic]:
        """The characteristics by their reason codes."""
        return {f"R{number:02}": one for number, one in enumerate(self.characteristics, 1)}

    def locate(self, features: Iterable[Feature], rows: int) -> np.ndarray:
        """Characteristics by rows: the position of each row's bin."""
        by_name = {feature.name: feature for feature in features}
        found = [one.locate(by_name[one.name]) for one in self.characteristics]
        return np.array(found, np.uint16).reshape(len(found), rows)

    def scores(self, positions: np.ndarray) -> np.ndarray:
        total = np.full(positions.shape[1], self.base_points)
        for one, own in zip(self.characteristics, positions, strict=True):
            total += one.column("points")[own]
        return total.round(self.scale.decimals)

    def reasons(self, positions: np.ndarray, count: int) -> np.ndarray:
        """Ranks by rows: the characteristics that fall furthest short of their best, or -1."""
        lost = np.empty(positions.shape)
        for row, one, own in zip(lost, self.characteristics, positions, strict=True):
            points, rows = one.column("points"), one.column("rows")
            best = points[rows >= min(COMMON_SHARE * rows.sum(), rows.max())].max()
            row[:] = (best - points).round(self.scale.decimals)[own]
        order = np.argsort(-lost, axis=0, kind="stable")[:count]
        return np.where(np.take_along_axis(lost, order, axis=0) > 0, order, -1)


def fit_card(features: Sequence[Feature], outcomes: Outcomes, options: Fitting) -> Card:
    """With no feature worth keeping, the card is its base points alone."""
    candidates, screened = screen(features, outcomes, options)
    kept, solution, removed = regress(candidates, outcomes, options)
    scale = Scale(options.base_score, options.base_odds, options.pdo, options.decimals)
    characteristics = [
        _with_points(one.characteristic, coefficient, scale, options.unseen == "worst")
        for one, coefficient in zip(kept, solution[1:].tolist(), strict=True)
    ]
    return Card(
        scale,
        scale.rounded(scale.offset + scale.factor * solution[0]),
        tuple(sorted(characteristics, key=lambda one: -one.iv)),
        tuple(sorted([*screened, *removed], key=lambda one: -one.iv)),
    )


def _with_points(
    one: Characteristic, coefficient: float, scale: Scale, worst_if_unseen: bool
) -> Characteristic:
    unseen = one.column("woe").min() if worst_if_unseen else 0.0
    bins = [replace(b, woe=b.woe if b.rows or b.kind == "range" else unseen) for b in one.bins]
    bins = [replace(b, points=scale.rounded(scale.factor * coefficient * b.woe)) for b in bins]
    return replace(one, bins=tuple(bins), coefficient=coefficient)
