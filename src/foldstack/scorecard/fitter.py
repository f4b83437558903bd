"""Fitting a card on any of the training rows, and scoring others with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from foldstack.binning.fitting import bin_features
from foldstack.binning.options import Fitting, Options
from foldstack.binning.sample import Feature, Outcomes
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.core.labels import Labels
from foldstack.scorecard.card import Card, fit_card
from foldstack.scorecard.exports import list_bins
from foldstack.scorecard.performance import Sample
from foldstack.validation.folds import Split


@dataclass
class CardFitter:
    """Fits a card on any rows, or takes it from the store. `key` stands for the features."""

    features: Sequence[Feature]
    key: str
    labels: Labels
    period: np.ndarray | None
    options: Options
    store: Store
    is_cached: bool = True

    def fit(self, rows: np.ndarray) -> Card:
        fitting = {name: getattr(self.options, name) for name in Fitting.model_fields}
        inputs = (self.key, self.labels.key, self.period, fitting, code_key(fit_card.__module__))
        entry = self.store.entry("cards", *inputs, rows, build=partial(self._build, rows))
        self.is_cached &= entry.exists()
        return Card.from_plain(dict(entry))

    def locate(self, card: Card, rows: np.ndarray) -> np.ndarray:
        return card.locate([feature.take(rows) for feature in self.features], len(rows))

    def score(self, card: Card, rows: np.ndarray) -> Sample:
        scores = card.score(self.locate(card, rows))
        return Sample(scores, card.scale.to_probability(scores), self.take_outcomes(rows))

    def take_outcomes(self, rows: np.ndarray) -> Outcomes:
        period = None if self.period is None else self.period[rows]
        return Outcomes.of(self.labels.take(rows), period)

    def _build(self, rows: np.ndarray) -> Artifacts:
        taken = [feature.take(rows) for feature in self.features]
        return fit_card(taken, self.take_outcomes(rows), self.options).to_plain()


def predict_oof(fitter: CardFitter, splits: Sequence[Split]) -> np.ndarray:
    """Return the scores and the probabilities, averaged over the folds that validate each row."""
    totals = np.zeros((3, len(fitter.labels)))
    for split in splits:
        sample = fitter.score(fitter.fit(split.train), split.valid)
        totals[:, split.valid] += [sample.scores, sample.predicted, np.ones(len(split.valid))]
    return totals[:2] / np.where(totals[2] > 0, totals[2], np.nan)


def forget_unedited(
    features: Sequence[Feature], rows: np.ndarray, outcomes: Outcomes, options: Options
) -> Options:
    """Drop the given bins that these rows would get anyway, so that each fold fits its own.

    Exported bins have seen the labels, and would flatter every validation.
    """
    given: dict[str, object] = {name: [*cuts] for name, cuts in options.cuts.items()}
    given |= {name: list(map(list, groups)) for name, groups in options.groups.items()}
    taken = [feature.take(rows) for feature in features if feature.name in given]
    automatic = options.model_copy(update={"cuts": {}, "groups": {}})
    own = list_bins([bins for bins, _ in bin_features(taken, outcomes, automatic)])
    same = {name for name, bins in (own["cuts"] | own["groups"]).items() if bins == given[name]}
    kept = {
        key: {name: bins for name, bins in getattr(options, key).items() if name not in same}
        for key in ("cuts", "groups")
    }
    return options.model_copy(update=kept)
