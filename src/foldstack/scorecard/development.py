"""Developing a card: fitting it on all rows, and again in each fold to validate it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from foldstack.binning.fitting import check_names
from foldstack.binning.options import Fitting, Options
from foldstack.binning.sample import Feature, Outcomes
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store, digest
from foldstack.config.competition import ROWS
from foldstack.core.labels import Labels
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.features.blocks import Blocks
from foldstack.features.building import Features
from foldstack.features.plan import digest_sources
from foldstack.features.table_files import read_tables
from foldstack.scorecard.card import Card, fit_card
from foldstack.scorecard.inputs import Inputs, keep_main_table, read_periods
from foldstack.scorecard.monitoring import Bands, group_by_period, measure_bands, measure_stability
from foldstack.scorecard.prediction import ScoredRows
from foldstack.scorecard.saved import SavedCard
from foldstack.validation.metrics import auc, ks


@dataclass(frozen=True)
class DevelopedCard:
    """A final card and its validation, whose `figures` are `scorecard` in scores.json.

    The OOF values are NaN for rows that no fold validates.
    """

    saved: SavedCard
    fold_cards: list[Card]
    oof_scores: np.ndarray
    oof_probabilities: np.ndarray
    is_cached: bool
    train: ScoredRows
    test: ScoredRows | None
    figures: dict[str, Any]


def drop_unused_tables(data: CompetitionData, options: Options) -> CompetitionData:
    """Leave out the other tables and the blocks, if the card may use no derived feature."""
    competition = data.competition
    # include, exclude and allow may name a block or a table, which must then exist.
    if options.derived or competition.include or competition.exclude or competition.allow:
        return data
    folder = replace(data.folder, competition=keep_main_table(data.folder.competition))
    return replace(data, competition=keep_main_table(competition), folder=folder)


def develop_card(
    built: Features, period: str | None, options: Options, model_store: Store
) -> DevelopedCard:
    data, labels, store = built.data, built.data.labels, built.data.folder.store
    tables = {ROWS: data.train, **read_tables([data.folder])}
    inputs = Inputs.from_plan(built.plan, options.derived, period)
    features = inputs.to_features(inputs.build_columns(tables, store))
    check_names(features, options, "scorecard")
    blocks = Blocks(built.plan.link(tables), built.plan.hidden_features, store)
    sources = digest_sources(blocks, inputs.origins.values())
    key = digest(sources, inputs.origins, code_key(Inputs.__module__))
    (card, *fold_cards), is_cached = _fit_cards(features, key, data, options, model_store)
    oof_scores, oof = _predict_oof(fold_cards, features, data)

    inputs, outcomes = inputs.select(card.names), Outcomes.of(labels)
    scores = card.score(card.locate(features, len(labels)))
    bands = Bands.fit(scores, options.bands, outcomes.weight)
    saved = SavedCard(card, bands, inputs.origins, options.reasons, period, options.period_unit)
    train = ScoredRows.score(saved, inputs, tables, store)
    test_tables = {**tables, ROWS: data.test.table} if data.test else None
    test = ScoredRows.score(saved, inputs, test_tables, store) if test_tables else None
    periods = period and group_by_period(read_periods(data.train, period), options.period_unit)
    rows, held = data.folds.covered, data.folds.holdout
    figures = {
        "features": {feature.name: feature.iv for feature in card.characteristics},
        "oof": _measure_discrimination(labels.take(rows), oof[rows]),
        "training": _measure_discrimination(labels, -scores),
        "bands": measure_bands(bands, oof_scores[rows], oof[rows], Outcomes.of(labels.take(rows))),
        "periods": list(measure_stability(card, bands, train.positions, periods or {}, outcomes)),
        "new_rows": test.measure_stability("the test rows") if test else [],
    }
    if held:
        figures["holdout"] = _measure_discrimination(labels.take(held.valid), oof[held.valid])
    return DevelopedCard(saved, fold_cards, oof_scores, oof, is_cached, train, test, figures)


def _fit_cards(
    features: list[Feature], key: str, data: CompetitionData, options: Options, store: Store
) -> tuple[list[Card], bool]:
    """Return the card of all rows followed by each fold's, and whether all were cached."""
    labels, fitting = data.labels, {name: getattr(options, name) for name in Fitting.model_fields}
    inputs = (key, labels.key, fitting, code_key(fit_card.__module__))

    def fit(rows: np.ndarray) -> Artifacts:
        taken = [feature.take(rows) for feature in features]
        return fit_card(taken, Outcomes.of(labels.take(rows)), options).to_plain()

    subsets = [np.arange(len(labels)), *(split.train for split in data.folds.validating)]
    entries = [store.entry("cards", *inputs, rows, build=partial(fit, rows)) for rows in subsets]
    is_cached = all(entry.exists() for entry in entries)
    # On one thread, sums come out the same on any machine.
    with threadpool_limits(1, user_api="blas"):
        cards = (Card.from_plain(dict(entry)) for entry in entries)
        _check_has_features(card := next(cards))
        return [card, *cards], is_cached


def _check_has_features(card: Card) -> None:
    if not card.characteristics:
        strongest = "".join(
            f" The strongest, {d.name}, has an IV of {d.iv:.3f} and was dropped: {d.reason}."
            for d in card.dropped[:1]
        )
        raise UserError(
            f"No feature earns a place on the card.{strongest} Lower scorecard.min_iv or "
            "scorecard.min_share, or name features in scorecard.keep."
        )


def _predict_oof(cards: list[Card], features: list[Feature], data: CompetitionData) -> np.ndarray:
    """Return the scores and the probabilities, averaged over the folds that validate each row."""
    totals = np.zeros((3, len(data.labels)))
    for split, card in zip(data.folds.validating, cards, strict=True):
        rows = split.valid
        scores = card.score(card.locate([feature.take(rows) for feature in features], len(rows)))
        totals[:, rows] += [scores, card.scale.to_probability(scores), np.ones(len(rows))]
    return totals[:2] / np.where(totals[2] > 0, totals[2], np.nan)


def _measure_discrimination(labels: Labels, risk: np.ndarray) -> dict[str, float | None]:
    area = auc(labels.y, risk, labels.weight)
    figures = {"auc": area, "gini": 2 * area - 1, "ks": ks(labels.y, risk, labels.weight)}
    return {name: value if np.isfinite(value) else None for name, value in figures.items()}
