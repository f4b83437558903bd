"""Fitting a card on all the rows, and the whole procedure again in each fold to judge it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from foldstack.binning.options import Fitting
from foldstack.binning.sample import Feature, Outcomes
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.core.labels import Labels
from foldstack.errors import UserError
from foldstack.scorecard.card import Card, fit_card
from foldstack.scorecard.monitoring import Bands, band_table
from foldstack.validation.folds import Folds
from foldstack.validation.metrics import auc, ks


@dataclass(frozen=True)
class Validated:
    """`scores` and `probabilities` are out of fold, and NaN for rows that no fold validates."""

    card: Card
    fold_cards: list[Card]
    scores: np.ndarray
    probabilities: np.ndarray
    cached: bool

    def figures(
        self, labels: Labels, folds: Folds, bands: Bands, in_sample: np.ndarray
    ) -> dict[str, Any]:
        covered, own = folds.covered, labels.take(folds.covered)
        predicted = self.probabilities[covered]
        ranking = {"oof": _ranking(own, predicted), "training": _ranking(labels, -in_sample)}
        if folds.holdout:
            held = folds.holdout.valid
            ranking["holdout"] = _ranking(labels.take(held), self.probabilities[held])
        return {
            **ranking,
            "bands": band_table(bands, self.scores[covered], predicted, Outcomes.of(own)),
        }


def validate(
    features: list[Feature], key: str, labels: Labels, folds: Folds, options: Fitting, store: Store
) -> Validated:
    """`key` stands for the features' values."""
    fitting = {name: getattr(options, name) for name in Fitting.model_fields}
    inputs = (key, labels.key, fitting, code_key(fit_card.__module__))

    def build(rows: np.ndarray) -> Artifacts:
        own = [feature.take(rows) for feature in features]
        return fit_card(own, Outcomes.of(labels.take(rows)), options).to_plain()

    parts = [np.arange(len(labels)), *(split.train for split in folds.validating)]
    entries = [store.entry("cards", *inputs, rows, build=partial(build, rows)) for rows in parts]
    cached = all(entry.exists() for entry in entries)
    card = Card.from_plain(dict(entries[0]))
    if not card.characteristics:
        best = "".join(
            f" The strongest, {one.name}, has an IV of {one.iv:.3f} and was dropped: {one.reason}."
            for one in card.dropped[:1]
        )
        raise UserError(
            f"No feature earns a place on the card.{best} Lower scorecard.min_iv or "
            "scorecard.min_share, or name features in scorecard.keep."
        )
    cards = [Card.from_plain(dict(entry)) for entry in entries[1:]]
    totals = np.zeros((3, len(labels)))
    for split, own in zip(folds.validating, cards, strict=True):
        valid = split.valid
        scores = own.scores(own.locate([feature.take(valid) for feature in features], len(valid)))
        totals[:, valid] += [scores, own.scale.probability(scores), np.ones(len(valid))]
    scores, probabilities = totals[:2] / np.where(totals[2] > 0, totals[2], np.nan)
    return Validated(card, cards, scores, probabilities, cached)


def _ranking(labels: Labels, risk: np.ndarray) -> dict[str, float | None]:
    area = auc(labels.y, risk, labels.weight)
    figures = {"auc": area, "gini": 2 * area - 1, "ks": ks(labels.y, risk, labels.weight)}
    return {name: value if np.isfinite(value) else None for name, value in figures.items()}
