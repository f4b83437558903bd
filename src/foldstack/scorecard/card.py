"""A points card: fitting it, and the scores and reason codes that it gives."""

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


@dataclass(frozen=True)
class Scale:
    """The points scale: `base_score` is `base_odds` goods per bad, and `pdo` more doubles them."""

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

    @property
    def step(self) -> float:
        """The gap between neighbouring scores."""
        return 10.0**-self.decimals

    def round_points(self, points: float) -> float:
        return round(float(points), self.decimals) + 0.0

    def to_lowest_score(self, probability: float) -> float:
        """Return the lowest score whose probability of bad is at most this."""
        bounded = min(max(probability, 1e-12), 1 - 1e-12)
        exact = self.offset + self.factor * math.log(1 / bounded - 1)
        return self.round_points(math.ceil(round(exact / self.step, 6)) * self.step)

    def to_probability(self, scores: np.ndarray) -> np.ndarray:
        """Return the probability of bad at each score."""
        return np.asarray(np.exp(-np.logaddexp(0, (scores - self.offset) / self.factor)))


@dataclass(frozen=True)
class Card:
    """A scorecard, whose score is `base_points` plus the points of one bin of each feature."""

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
        return [characteristic.name for characteristic in self.characteristics]

    def locate(self, features: Iterable[Feature], rows: int) -> np.ndarray:
        """Return the position of each row's bin, shaped (characteristics, rows)."""
        by_name = {feature.name: feature for feature in features}
        positions = [each.locate(by_name[each.name]) for each in self.characteristics]
        return np.array(positions, np.uint16).reshape(len(positions), rows)

    def score(self, positions: np.ndarray) -> np.ndarray:
        total = np.full(positions.shape[1], self.base_points)
        for characteristic, bins in zip(self.characteristics, positions, strict=True):
            total += characteristic.column("points")[bins]
        return total.round(self.scale.decimals)


def fit_card(features: Sequence[Feature], outcomes: Outcomes, options: Fitting) -> Card:
    """Bin and select the features, and scale their logistic regression to points."""
    candidates, screened = screen(features, outcomes, options, options.max_psi)
    kept, solution, removed = regress(candidates, outcomes, options)
    scale = Scale(options.base_score, options.base_odds, options.pdo, options.decimals)
    characteristics = [
        _assign_points(binned.characteristic, coefficient, scale, options.unseen == "worst")
        for binned, coefficient in zip(kept, solution[1:].tolist(), strict=True)
    ]
    return Card(
        scale,
        scale.round_points(scale.offset + scale.factor * solution[0]),
        tuple(sorted(characteristics, key=lambda feature: -feature.iv)),
        tuple(sorted([*screened, *removed], key=lambda feature: -feature.iv)),
    )


def _assign_points(
    feature: Characteristic, coefficient: float, scale: Scale, worst_if_unseen: bool
) -> Characteristic:
    unseen = feature.column("woe").min() if worst_if_unseen else 0.0
    bins = [replace(b, woe=b.woe if b.rows or b.kind == "range" else unseen) for b in feature.bins]
    bins = [replace(b, points=scale.round_points(scale.factor * coefficient * b.woe)) for b in bins]
    return replace(feature, bins=tuple(bins), coefficient=coefficient)
