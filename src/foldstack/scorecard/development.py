"""Developing a card: fitting it, and validating it out of fold and out of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldstack.binning.fitting import check_names
from foldstack.binning.options import Options
from foldstack.binning.sample import Feature, Outcomes
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Store, digest
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.features.blocks import Blocks
from foldstack.features.building import Features
from foldstack.features.plan import digest_sources
from foldstack.features.side_tables import link_tables
from foldstack.runs.imports import ImportedPredictions
from foldstack.scorecard.candidates import find_unsuitable
from foldstack.scorecard.card import Card
from foldstack.scorecard.coefficients import measure_coefficients
from foldstack.scorecard.cutoff_choice import CutoffChooser
from foldstack.scorecard.fitter import CardFitter, forget_unedited, predict_oof
from foldstack.scorecard.inputs import Inputs, keep_main_table
from foldstack.scorecard.performance import SAMPLES, Bands, Sample
from foldstack.scorecard.periods import Periods
from foldstack.scorecard.reasons import assign_reasons, check_reasons
from foldstack.scorecard.saved import SavedCard
from foldstack.scorecard.scored_rows import ScoredRows
from foldstack.scorecard.stability import KnownOutcomes, PeriodFigures, measure_periods
from foldstack.validation.folds import Split, goes_forward

NAME = "scorecard"


@dataclass(frozen=True)
class DevelopedCard:
    """A final card and its validation, whose `figures` are `scorecard` in scores.json.

    The card was fitted on the rows `fitted`. `samples` are keyed as SAMPLES is, and their `splits`
    too, but for the folds. The OOF values are NaN for rows that no fold validates.
    """

    saved: SavedCard
    fitted: np.ndarray
    fold_cards: list[Card]
    oof_scores: np.ndarray
    predicted: ImportedPredictions
    is_cached: bool
    train: ScoredRows
    test: ScoredRows | None
    periods: Periods
    samples: dict[str, Sample]
    splits: dict[str, Split]
    figures: dict[str, Any]

    @property
    def leading(self) -> str:
        return str(self.figures["leading"])

    def identify_training_rows(self, data: CompetitionData) -> pl.DataFrame:
        names = self.train.inputs.list_ids(data.train)
        return data.train.select(names) if names else data.ids.to_frame()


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
    # A side table may have a file of its own for the test rows.
    tables, *test_tables = (linked.entries for linked in link_tables(data))
    inputs = Inputs.from_plan(built.plan, options.derived, period)
    periods = Periods.read(data.train, period, options.period_unit) if period else Periods({}, None)
    features = inputs.to_features(inputs.build_columns(tables, store))
    _check_options(features, periods, options)
    unsuitable = [*find_unsuitable(features, inputs, data.competition, periods.time, options.named)]
    features = [f for f in features if all(f.name != dropped.name for dropped in unsuitable)]
    blocks = Blocks(built.plan.link(tables), built.plan.hidden_features, store)
    sources = digest_sources(blocks, inputs.origins.values())
    key = digest(sources, inputs.origins, [f.name for f in features], code_key(Inputs.__module__))
    numbers = periods.number_rows(len(labels)) if options.max_psi else None

    everything, holdout = np.arange(len(labels), dtype=np.int32), data.folds.holdout
    fitted = holdout.train if holdout and not options.refit else everything
    options = forget_unedited(features, fitted, Outcomes.of(labels.take(fitted)), options)
    fitter = CardFitter(features, key, labels, numbers, options, model_store)
    _check_has_features(card := fitter.fit(fitted))
    card = replace(card, dropped=(*card.dropped, *unsuitable))
    fold_cards = [fitter.fit(split.train) for split in data.folds.scored]
    oof_scores, oof = predict_oof(fitter, data.folds.validating)
    column, covered = oof[:, None].astype(np.float32), data.folds.covered
    predicted = ImportedPredictions(NAME, column, column[:0])
    splits = _choose_splits(data, periods)
    samples = {name: fitter.score(fitter.fit(s.train), s.valid) for name, s in splits.items()}
    samples["oof"] = Sample(oof_scores[covered], oof[covered], fitter.take_outcomes(covered))

    own = fitter.score(card, fitted)
    bands = Bands.fit(own.scores, options.bands, own.outcomes.weight)
    chooser = CutoffChooser(options.cutoff, card.scale, data, own, oof_scores, predicted)
    cutoff = chooser.final
    inputs, reasons = inputs.select(card.names), assign_reasons(card.names, options)
    saved = SavedCard(
        card, bands, inputs.origins, options.reasons, period, options.period_unit, reasons, cutoff
    )
    train = ScoredRows.score(saved, inputs, tables, store)
    test = ScoredRows.score(saved, inputs, test_tables[0], store) if test_tables else None

    known = KnownOutcomes(everything, Outcomes.of(labels))
    figures: dict[str, Any] = {
        "features": {feature.name: feature.iv for feature in card.characteristics},
        "leading": next(name for name in SAMPLES if name in samples),
        "cutoff": cutoff,
        "given_bins": [name for name in card.names if name in options.cuts | options.groups],
        "training": own.measure(bands, cutoff, len(fitted)),
        **{name: sample.measure(bands, cutoff, len(fitted)) for name, sample in samples.items()},
        "coefficients": measure_coefficients(card, train.positions[:, fitted], own.outcomes),
        "periods": measure_periods(card, bands, train.positions, periods.rows, known, fitted),
        "new_rows": test.measure_stability("the test rows") if test else [],
    }
    figures["bands"] = figures["oof"]["bands"]
    for name, split in splits.items():
        figures[name]["stability"] = _compare_with_earlier(fitter, split, known, SAMPLES[name])
        figures[name]["cutoff"] = chooser.validate(samples[name], split.valid)
    figures["oof"]["cutoff"] = chooser.validate_folds()
    if holdout and "holdout" not in splits:
        figures["holdout"] = figures["out_of_time"]
    return DevelopedCard(
        saved, fitted, fold_cards, oof_scores, predicted, fitter.is_cached, train, test, periods,
        samples, splits, figures,
    )  # fmt: skip


def _check_options(features: Sequence[Feature], periods: Periods, options: Options) -> None:
    check_names(features, options, "scorecard")
    check_reasons(options, [feature.name for feature in features])
    if options.max_psi and len(periods.rows) < 2:
        raise UserError(
            "scorecard.max_psi compares periods, and there are none. Set scorecard.period to a "
            "column of dates or periods."
        )


def _choose_splits(data: CompetitionData, periods: Periods) -> dict[str, Split]:
    """Return the user's holdout, and the latest rows unless those are what it holds."""
    holdout, labels = data.folds.holdout, data.labels
    if holdout and (goes_forward(holdout, labels) or periods.goes_forward(holdout)):
        return {"out_of_time": holdout}
    latest = periods.split_latest(holdout.train if holdout else np.arange(len(labels)), labels.y)
    return {name: split for name, split in zip(SAMPLES, (latest, holdout), strict=False) if split}


def _compare_with_earlier(
    fitter: CardFitter, split: Split, known: KnownOutcomes, title: str
) -> PeriodFigures | None:
    """Compare a split's validation rows with its training rows, on the bins of their card."""
    if not (card := fitter.fit(split.train)).characteristics:
        return None
    own = fitter.score(card, split.train)
    bands = Bands.fit(own.scores, fitter.options.bands, own.outcomes.weight)
    positions, rows = fitter.locate(card, known.rows), {f"the rows {title}": split.valid}
    return next(iter(measure_periods(card, bands, positions, rows, known, split.train)), None)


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
