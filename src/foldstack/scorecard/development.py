"""From a contest to its card, with all that is measured of it."""

from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from foldstack.binning.fitting import check_names
from foldstack.binning.options import Options
from foldstack.binning.sample import Outcomes
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Store, digest
from foldstack.config.competition import ROWS
from foldstack.data.loading import CompetitionData
from foldstack.features.blocks import Blocks
from foldstack.features.building import Features
from foldstack.features.plan import sources_key
from foldstack.features.side_tables import read_tables
from foldstack.scorecard.inputs import Inputs, main_table_only, period_column
from foldstack.scorecard.monitoring import Bands, periods_of, stability
from foldstack.scorecard.saved import SavedCard, Scored
from foldstack.scorecard.validating import Validated, validate


@dataclass(frozen=True)
class Developed:
    """`figures` go in scores.json, under `scorecard`."""

    validated: Validated
    saved: SavedCard
    train: Scored
    test: Scored | None
    figures: dict[str, Any]
    notes: list[str]


def drop_unused_tables(data: CompetitionData, options: Options) -> CompetitionData:
    """Leave out the other tables and the blocks, if the card may use no derived feature."""
    competition = data.competition
    # These three may name a block or a table, which must then be there to be named.
    if options.derived or competition.include or competition.exclude or competition.allow:
        return data
    folder = replace(data.folder, competition=main_table_only(data.folder.competition))
    return replace(data, competition=main_table_only(competition), folder=folder)


def develop(built: Features, period: str | None, options: Options, model_store: Store) -> Developed:
    """Fit the card, validate it, and measure its stability."""
    contest, labels, store = built.data, built.data.labels, built.data.folder.store
    tables = {ROWS: contest.train, **read_tables([contest.folder])}
    inputs = Inputs.usable(built.plan, options.derived, period)
    features = inputs.features(inputs.columns(tables, store))
    check_names(features, options, "scorecard")

    blocks = Blocks(built.plan.linked(tables), built.plan.hidden_features, store)
    key = digest(sources_key(blocks, inputs.origins.values()), inputs.origins, code_key(__name__))
    # On one thread, sums come out the same on any machine.
    with threadpool_limits(1, user_api="blas"):
        validated = validate(features, key, labels, contest.folds, options, model_store)
    card, outcomes = validated.card, Outcomes.of(labels)
    inputs = inputs.only(card.names)
    scores = card.scores(card.locate(features, len(labels)))
    bands = Bands.of(scores, options.bands, outcomes.weight)
    saved = SavedCard(card, bands, inputs.origins, options.reasons, period, options.period_unit)
    train = Scored.of(saved, inputs, tables, store)
    sheet = contest.test
    test = Scored.of(saved, inputs, {**tables, ROWS: sheet.table}, store) if sheet else None
    periods = period and periods_of(period_column(contest.train, period), options.period_unit)
    figures = {
        "features": {one.name: one.iv for one in card.characteristics},
        **validated.figures(labels, contest.folds, bands, scores),
        "periods": stability(card, bands, train.positions, periods or {}, outcomes),
        "new_rows": test.stability("the test rows") if test else [],
    }
    return Developed(validated, saved, train, test, figures, built.notes)
