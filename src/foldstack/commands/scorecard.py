"""`step=scorecard`, and `step=predict` with its run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.binning.sample import check_binary
from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import allow_imports_from
from foldstack.commands.command import Command, Result
from foldstack.commands.opening import open_job
from foldstack.data.loading import CompetitionData
from foldstack.reports import summary
from foldstack.runs import folders, history
from foldstack.runs import prediction as predicting
from foldstack.runs.imports import Borrowed
from foldstack.runs.reference_rows import check_unchanged, make_probe
from foldstack.runs.saved import Branch, SavedRun, open_run, save_run
from foldstack.runs.submission import write_submission
from foldstack.scorecard import exports
from foldstack.scorecard.developing import Developed, develop
from foldstack.scorecard.inputs import Inputs
from foldstack.scorecard.monitoring import shifts
from foldstack.scorecard.page import card_page, print_card
from foldstack.scorecard.saved import SavedCard, Scored
from foldstack.training.models import FittedModel, Model

NAME, LEARNER = "scorecard", "foldstack.scorecard.learner.Scorecard"


def build_card(given: Command) -> Result:
    """The result's `table` is the card, as in scorecard.csv."""
    opened = open_job(given)
    command, contest = opened.command, opened.contest
    check_binary(contest.labels.task, "A scorecard")
    developed = develop(contest, opened.folder, command)

    oof = developed.validated.probabilities[:, None].astype(np.float32)
    predicted = Borrowed(NAME, oof, oof[:0])
    scores = _scores(predicted, developed, contest, command)
    table = exports.card_table(developed.saved.card)
    result = Result(None, scores, _oof_frame(developed, contest), table=table)
    result = _write_run(result, predicted, developed, contest, command)
    print_card(developed, scores, command.terminal)
    summary.close(result, command)
    command.note_if_demo()
    return result


def predict_with_card(command: Command, source: folders.RunFolder) -> Result:
    run, saved = open_run(source.path), SavedCard.open(source.path)
    command = predicting.with_data_of(source, command)
    (branch,), store = run.branches, command.workspace.features
    plan, inputs = branch.plan, Inputs(branch.plan, saved.origins)
    given, frames = command.competition, command.frames
    rows = predicting.read_new_rows(plan, source.name, run.form, given, frames, store)
    with allow_imports_from(plan.competition.code_dir):
        if inputs.derived:
            check_unchanged(branch.probe, plan, [], source.name, store)
        scored = Scored.of(saved, inputs, rows.tables, store)
    periods = scored.stability("the new rows")
    joins = predicting.join_notes(plan.linked(rows.tables), store)
    for note in [*joins, *scored.unseen(), *shifts(saved.card, saved.bands, periods)]:
        command.terminal.note(note)
    ids, task = rows.sheet.ids, run.stack.model.task
    submission = run.form.filled(ids, scored.probabilities(), task, run.thresholds)

    def write_others(folder: Path) -> None:
        scored.write(ids, rows.sheet.order, folder)
        source.copy_to(folder, (folders.OOF, exports.PAGE, exports.CSV, exports.SQL))

    figures = {**source.scores[NAME], "new_rows": periods}
    result = predicting.add_prediction(
        submission, rows.file, source, run, command, write_others, scorecard=figures
    )
    assert result.folder is not None
    command.terminal.say("Wrote", str(result.folder / exports.APPLICANTS))
    return result


def _scores(
    predicted: Borrowed, developed: Developed, contest: CompetitionData, command: Command
) -> dict[str, Any]:
    """Laid out as a stack of one model, which is what the steps that read runs expect."""
    scorer = contest.scorer(command.workspace.features)
    found = summary.scores([predicted], None, scorer)
    own = found["models"][NAME]
    stack = {key: own[key] for key in ("oof", "folds", "holdout", "also") if key in own}
    stack |= {"method": "single", "weights": {NAME: 1.0}, "candidates": {}}
    own |= {"seconds": command.stages["training"]["seconds"], "cached": developed.validated.cached}
    if scorer.threshold.rules:
        found["threshold"] = scorer.decisions(predicted)
    return command.scores(
        fingerprint=contest.fingerprint,
        **found,
        stack={**stack, "thresholds": scorer.scores(predicted).thresholds},
        scorecard=developed.figures,
        notes=developed.prepared.notes,
        inputs=developed.prepared.inputs,
    )


def _oof_frame(developed: Developed, contest: CompetitionData) -> pl.DataFrame:
    validated = developed.validated
    probability = pl.Series(validated.probabilities, dtype=pl.Float32).fill_nan(None)
    return pl.DataFrame(
        {
            **contest.oof_columns(),
            NAME: probability,
            "stack": probability,
            "points": pl.Series(validated.scores).fill_nan(None),
        }
    )


def _write_run(
    result: Result,
    predicted: Borrowed,
    developed: Developed,
    contest: CompetitionData,
    command: Command,
) -> Result:
    store, task, prepared = command.workspace.features, contest.labels.task, developed.prepared
    inputs, card = developed.train.inputs, developed.saved.card
    plan = replace(inputs.plan, competition=command.recorded(inputs.plan.competition))
    probe = make_probe(
        prepared.probe_tables, prepared.plan.matrix(prepared.probe_tables, store), [], store
    )
    run = SavedRun(
        (Branch(plan, probe, {}),),
        (NAME,),
        FittedModel(Model(NAME, Recipe(LEARNER, {}), task), ()),
        result.scores["stack"]["thresholds"],
        contest.form,
        contest.fingerprint,
        history.outcome(contest, predicted, contest.scorer(store)),
    )
    scored, sheet, submission = developed.test or developed.train, contest.test, None
    if sheet:
        ids, order = sheet.ids, sheet.order
        submission = run.form.filled(ids, scored.probabilities()[order], task, run.thresholds)
    else:
        names, order = inputs.ids(contest.train), np.arange(len(contest.ids))
        ids = contest.train.select(names) if names else contest.ids.to_frame()
    name = command.settings.scorecard.table
    name = name or (Path(exports.INPUTS).stem if inputs.derived else "applicants")
    sql = exports.card_sql(card, name, inputs.ids(scored.table), inputs.derived)

    def fill(folder: Path) -> None:
        if submission is not None:
            write_submission(submission, run, result.scores, folder)
        scored.write(ids, order, folder)
        exports.write_for_spreadsheet(result.table, folder / exports.CSV)
        (folder / exports.SQL).write_text(sql, encoding="utf-8", newline="")
        page = card_page(developed, result.scores, contest, command.settings.scorecard)
        (folder / exports.PAGE).write_text(page, encoding="utf-8")
        result.oof.write_parquet(folder / folders.OOF)
        folders.write_scores(folder, result.scores)
        folders.write_config(folder, command.recorded_settings(contest.competition))
        save_run(run, folder)
        developed.saved.save(folder)

    folder = folders.add_run(command.folder("submissions"), command.settings.run, fill)
    return replace(result, folder=folder, submission=submission)
