"""From a contest to its card, with all that is measured of it."""

from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from foldstack.binning.fitting import check_names
from foldstack.binning.sample import Outcomes
from foldstack.cache.source_code import code_key
from foldstack.cache.store import digest
from foldstack.commands.command import Command
from foldstack.commands.preparing import Prepared, prepare
from foldstack.config.competition import ROWS
from foldstack.data.files import DataFolder
from foldstack.data.loading import CompetitionData
from foldstack.features.blocks import Blocks
from foldstack.features.plan import sources_key
from foldstack.features.side_tables import read_tables
from foldstack.scorecard.inputs import Inputs, main_table_only, period_column, period_name
from foldstack.scorecard.monitoring import Bands, periods_of, stability
from foldstack.scorecard.saved import SavedCard, Scored
from foldstack.scorecard.validating import Validated, validate


@dataclass(frozen=True)
class Developed:
    """`figures` go in scores.json, under `scorecard`."""

    prepared: Prepared
    validated: Validated
    saved: SavedCard
    train: Scored
    test: Scored | None
    figures: dict[str, Any]


def develop(contest: CompetitionData, folder: DataFolder, command: Command) -> Developed:
    options, workspace, labels = command.settings.scorecard, command.workspace, contest.labels
    competition, store = contest.competition, workspace.features
    period = period_name(competition, contest.train, options)
    # These three may name a block or a table, which must then be there to be named.
    if not (options.derived or competition.include or competition.exclude or competition.allow):
        contest = replace(contest, competition=main_table_only(competition))
        folder = replace(folder, competition=main_table_only(folder.competition))
    with command.stage("features"):
        prepared = prepare(contest, folder, command)
        tables = {ROWS: contest.train, **read_tables([folder])}
        inputs = Inputs.usable(prepared.plan, options.derived, period)
        features = inputs.features(inputs.columns(tables, store))
    check_names(features, options, "scorecard")

    blocks = Blocks(prepared.plan.linked(tables), prepared.plan.hidden_features, store)
    key = digest(sources_key(blocks, inputs.origins.values()), inputs.origins, code_key(__name__))
    # On one thread, sums come out the same on any machine.
    with command.stage("training"), threadpool_limits(1, user_api="blas"):
        validated = validate(features, key, labels, contest.folds, options, workspace.models)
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
    return Developed(prepared, validated, saved, train, test, figures)
