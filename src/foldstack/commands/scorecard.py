"""step=scorecard: fit and validate a points card, and write it as a table, SQL and a page."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from foldstack.binning.options import Options
from foldstack.binning.sample import check_binary
from foldstack.cache.recipe import Recipe
from foldstack.commands.command import Command
from foldstack.commands.printing import print_result
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import Models, build_features, load_data
from foldstack.commands.write_run import collect_run, identify_data, write_predictions
from foldstack.config.competition import Competition, Threshold
from foldstack.data.classes import explain_unknown_positive
from foldstack.errors import UserError
from foldstack.runs.provenance import record_provenance
from foldstack.runs.reference_rows import record_reference_rows
from foldstack.runs.saved import Branch, SavedRun
from foldstack.runs.scores import RunScores, collect_figures, collect_scores
from foldstack.scorecard import exports
from foldstack.scorecard.development import NAME, DevelopedCard, develop_card, drop_unused_tables
from foldstack.scorecard.files import write_card_files
from foldstack.scorecard.page import list_alarms, print_card, render_card
from foldstack.scorecard.periods import choose_period_column
from foldstack.training.models import FittedModel, Model

LEARNER = "foldstack.scorecard.learner.Scorecard"


def run(command: Command) -> StepResult:
    if command.settings.competition.task == "ranking":
        raise UserError("A scorecard needs a binary target, not a ranking. Remove step=scorecard.")
    if command.settings.competition.extra_train or command.settings.pseudo_labels:
        raise UserError(
            "A card takes no extra_train or pseudo_labels. Set model=scorecard instead."
        )
    data, options = load_data(command), command.settings.scorecard
    if options.cutoff.to_plain() and data.competition.threshold.rules:
        raise UserError("threshold and scorecard.cutoff both set the cut-off. Keep one.")
    check_binary(data.labels.task, "A scorecard")
    if data.competition.positive is None:
        raise explain_unknown_positive(data.competition.target, data.labels.task.classes)
    options = _follow_monotone(options, data.competition)
    period = choose_period_column(data.competition, data.train, options)
    features = build_features(command, drop_unused_tables(data, options))
    # On one thread, sums come out the same on any machine.
    with command.stopwatch.stage("training"), threadpool_limits(1, user_api="blas"):
        developed = develop_card(features, period, options, command.workspace.models)

    competition, predicted, scale = (
        data.competition,
        developed.predicted,
        developed.saved.card.scale,
    )
    if options.cutoff.to_plain() and (cutoff := developed.saved.cutoff) is not None:
        # As a threshold, it also decides the submission's labels and a loaded card's classes.
        at = float(scale.to_probability(np.array(cutoff - scale.step / 2)))
        threshold = Threshold(at=at, table=competition.threshold.table)
        data = replace(data, competition=competition.model_copy(update={"threshold": threshold}))
    # A card is saved as a stack of one model, which is what the steps that read runs expect.
    branch = Branch(developed.train.inputs.plan, record_reference_rows(features, [], {}), {})
    models = Models(
        data,
        [],
        [predicted],
        [branch],
        record_provenance(data),
        features.notes,
        features.input_keys,
    )
    fitted = FittedModel(Model(NAME, Recipe(LEARNER, {}), data.labels.task), ())
    saved_run = collect_run(command, models, predicted, fitted)
    result = _write_card(command, models, developed, saved_run, competition)
    print_card(developed, command.terminal)
    return print_result(command, result)


def _follow_monotone(options: Options, competition: Competition) -> Options:
    """Give each monotone column that trend, and no special values, which would break it."""
    if clash := competition.monotone.keys() & {*options.cuts, *options.trend, *options.special}:
        raise UserError(f"{min(clash)} has both monotone and bins of your own. Keep one of them.")
    special = options.special | dict.fromkeys(competition.monotone, ())
    return options.model_copy(
        update={"trend": options.trend | competition.monotone, "special": special}
    )


def _score_card(command: Command, models: Models, developed: DevelopedCard) -> RunScores:
    scorer, (predicted,) = models.data.scorer, models.inputs
    scores = collect_scores([predicted], None, scorer)
    scores["models"][NAME]["seconds"] = command.stopwatch.stages["training"]["seconds"]
    scores["models"][NAME]["cached"] = developed.is_cached
    if scorer.threshold.rules:
        scores["threshold"] = scorer.decisions(predicted)
    scores["stack"] = {
        **collect_figures(predicted, scorer),
        "method": "single",
        "weights": {NAME: 1.0},
        "candidates": {},
        "thresholds": scorer.scores(predicted).thresholds,
    }
    figures = developed.figures | {"alarms": list_alarms(developed)}
    scores |= {"scorecard": figures, "notes": models.notes, "inputs": models.input_keys}
    return record_scores(command, **(identify_data(models) | scores))


def _write_card(
    command: Command, models: Models, developed: DevelopedCard, run: SavedRun, given: Competition
) -> StepResult:
    data, options = models.data, command.settings.scorecard
    scored = developed.test or developed.train
    oof = data.tabulate_oof(dict.fromkeys((NAME, "stack"), models.inputs[0].oof))
    oof = oof.with_columns(points=pl.Series(developed.oof_scores).fill_nan(None))
    table, submission = exports.tabulate_card(developed.saved), None
    if data.test:
        ids, order = data.test.ids, data.test.order
        submission = data.fill_submission(scored.probabilities, run.thresholds)
    else:
        ids, order = developed.identify_training_rows(data), np.arange(len(data.ids))
    result = Result(None, _score_card(command, models, developed), oof, submission, table)

    def write_files(folder: Path) -> None:
        write_predictions(folder, run, result, models)
        developed.saved.save(folder)
        scored.write(ids, order, folder)
        write_card_files(developed, data, options, folder)
        page = render_card(developed, result.scores, data, options)
        (folder / exports.PAGE).write_text(page, encoding="utf-8")

    return replace(result, folder=record_run(command, given, result.scores, write_files))
