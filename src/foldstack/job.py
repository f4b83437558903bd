"""The main job, as far as its step asks: features, models, stack, and the run's folder."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.command import Command, Result
from foldstack.competition import Competition
from foldstack.contest import Contest, open_contest
from foldstack.errors import UserError
from foldstack.portfolio import candidates_for, placed, recorded_specs, train_portfolio
from foldstack.preparing import Prepared, announce, prepare
from foldstack.probe import make_probe
from foldstack.raw_files import Folder
from foldstack.reports import summary
from foldstack.reports.page import report_page, stack_importance
from foldstack.resources import peak_memory
from foldstack.runs import borrowing, folders, history
from foldstack.runs.deciding import write_submission
from foldstack.runs.saved import Branch, SavedRun, save_run
from foldstack.scoring import Judge, Predicted
from foldstack.stacking.stack import Stack, stack
from foldstack.training.predictions import Predictions
from foldstack.training.rehearsal import rehearse

OOF_COLUMNS = ("id", "fold", "target", "stack")


@dataclass(frozen=True)
class Trained:
    """The stack's inputs, and what can predict them again. `own` were trained by this command."""

    inputs: list[Predicted]
    branches: list[Branch]
    own: list[Predictions]
    notes: list[str]
    keys: dict[str, str]


@dataclass(frozen=True)
class Opened:
    """A command with its files found and read."""

    command: Command
    folder: Folder
    contest: Contest


def run_job(given: Command) -> Result:
    opened = open_job(given)
    command, contest = opened.command, opened.contest
    if command.settings.step == "features":
        return _features_only(prepare(contest, opened.folder, command), command)
    result = conclude(opened, _train(contest, opened.folder, command))
    summary.close(result, command)
    command.note_if_demo()
    return result


def open_job(given: Command, may_exist: bool = False) -> Opened:
    """Unless it `may_exist`, the run's name must be free."""
    command = given.with_data()
    settings, workspace = command.settings, command.workspace
    if not may_exist:
        folders.check_name_is_free(command.folder("submissions"), settings.run)
    if taken := {*settings.models, *settings.stack.imports} & set(OOF_COLUMNS):
        raise UserError(f"A model cannot be named {min(taken)}, as a column of oof.parquet is.")
    folder = command.files
    with command.stage("reading"):
        contest = open_contest(folder, workspace.models)
    announce(contest, command)
    return Opened(command, folder, contest)


def conclude(
    opened: Opened,
    trained: Trained,
    more_scores: Mapping[str, Any] | None = None,
    add_files: Callable[[Path, dict[str, Any]], None] | None = None,
) -> Result:
    """Stack and score the models, and write the run's folder."""
    command, contest = opened.command, opened.contest
    settings, workspace = command.settings, command.workspace
    judge = contest.judge(workspace.features)
    stacked = None
    if settings.step != "train":
        has_test = contest.test is not None
        with command.stage("stack"):
            stacked = stack(
                trained.inputs, judge, has_test, workspace, settings.stack.method, settings.thorough
            )
    studies = _studies(opened, trained, stacked, judge) if stacked else None
    scores = {
        "competition": command.competition.name,
        "demo": command.demo,
        "fingerprint": contest.fingerprint,
        **summary.scores(trained.inputs, stacked, judge),
        **(more_scores or {}),
        **(
            {"embeddings": {k: v for k, v in studies.items() if k != "pictures"}} if studies else {}
        ),
        "notes": trained.notes,
        "inputs": trained.keys,
        "stages": command.stages,
        "seconds": round(time.time() - command.started, 2),
        "peak_memory": peak_memory(),
    }
    result = Result(command.folder("models"), scores, _oof_frame(contest, trained, stacked))
    if stacked is None:
        return result
    return _write_run(result, opened, trained, stacked, judge, add_files, studies)


def _studies(
    opened: Opened, trained: Trained, stacked: Stack, judge: Judge
) -> dict[str, Any] | None:
    command, folder = opened.command, opened.folder
    if command.competition.logs is None:
        return None
    from foldstack.ranking.log_files import LogFolder
    from foldstack.ranking.studies import study_embeddings

    assert isinstance(folder, LogFolder)
    models = trained.own, stack_importance(trained.own, stacked), judge, command.workspace
    with command.stage("studies"):
        may_train = command.settings.time_budget is None
        return study_embeddings(folder.logs, opened.contest.train, *models, may_train)


def _features_only(prepared: Prepared, command: Command) -> Result:
    columns = prepared.data.train.columns
    table = pl.DataFrame(
        {"feature": [c.name for c in columns], "block": [c.source for c in columns]}
    )
    command.terminal.say("Wrote", str(command.folder("features")))
    return Result(command.folder("features"), table=table)


def _train(contest: Contest, folder: Folder, command: Command) -> Trained:
    settings, workspace = command.settings, command.workspace
    imports = settings.stack.imports.items()
    imported = [borrowing.from_files(name, files, contest, folder) for name, files in imports]
    if settings.stack.runs:
        inputs: list[Predicted] = []
        branches = []
        for name in dict.fromkeys(settings.stack.runs):
            run = folders.find_run(command.output_dir, command.competition.name, name)
            borrowed, own_branches = borrowing.from_run(run, contest, command.frames, workspace)
            inputs += borrowed
            branches += own_branches
        return Trained([*inputs, *imported], branches, [], [], {})

    if twice := settings.models.keys() & settings.stack.imports.keys():
        raise UserError(f"stack.imports.{min(twice)} has the name of a model. Rename it.")
    candidates = candidates_for(settings, contest.competition, contest.labels)
    rehearse((candidate.model for candidate in candidates), workspace.features)
    placed(candidates, command)  # A missing GPU is said before the features are built.
    with command.stage("features"):
        prepared = prepare(contest, folder, command)
    trained = train_models(prepared, command)
    return replace(trained, inputs=[*trained.inputs, *imported])


def train_models(prepared: Prepared, command: Command) -> Trained:
    workspace = command.workspace
    with command.stage("training"):
        own, left_out = train_portfolio(prepared.plan.competition, prepared.data, command)
    fitted = {one.name: one.fitted for one in own}
    matrix = prepared.plan.matrix(prepared.probe_tables, workspace.features)
    probe = make_probe(prepared.probe_tables, matrix, fitted.values(), workspace.features)
    branch = Branch(prepared.plan, probe, fitted, {one.name: one.tested for one in own})
    return Trained([*own], [branch], own, [*prepared.notes, *left_out], prepared.inputs)


def _oof_frame(contest: Contest, trained: Trained, stacked: Stack | None) -> pl.DataFrame:
    """Rows that no fold validates are null; held-out rows have predictions but no fold."""

    def column(values: np.ndarray) -> pl.Series:
        series = pl.Series(values[:, 0] if values.shape[1] == 1 else values)
        known = pl.Series(~np.isnan(values[:, 0]))
        return pl.select(pl.when(known).then(series)).to_series()

    fold = pl.Series(contest.folds.number, dtype=pl.Int16)
    columns = {"id": contest.ids, "fold": fold.set(fold < 0, None), "target": contest.target}
    columns |= {one.name: column(one.oof) for one in trained.inputs}
    return pl.DataFrame(columns | ({"stack": column(stacked.chosen.oof)} if stacked else {}))


def _write_run(
    result: Result,
    opened: Opened,
    trained: Trained,
    stacked: Stack,
    judge: Judge,
    add_files: Callable[[Path, dict[str, Any]], None] | None,
    studies: Mapping[str, Any] | None,
) -> Result:
    command, contest = opened.command, opened.contest
    # The report names the run's folder.
    name = folders.free_name(command.folder("submissions"), command.settings.run)
    command = command.with_settings(run=name)
    thresholds = judge.scores(stacked.chosen)["thresholds"]
    submission = None
    if contest.test:
        predicted = stacked.chosen.test[contest.test.order]
        submission = contest.form.filled(
            contest.test.ids, predicted, contest.labels.task, thresholds
        )

    branches = [
        replace(b, plan=replace(b.plan, competition=command.recorded(b.plan.competition)))
        for b in trained.branches
    ]
    saved = SavedRun(
        tuple(branches),
        tuple(one.name for one in trained.inputs),
        stacked.chosen.fitted,
        thresholds,
        contest.form,
        contest.fingerprint,
        history.outcome(contest, stacked.chosen, judge),
    )
    competition = command.recorded(contest.competition)
    # What was trained, in place of the preset and the clock that chose it.
    models = recorded_specs([one.fitted.model for one in trained.own], command.settings)
    decided = {"competition": competition, "models": models, "time_budget": None}
    settings = command.settings.model_copy(update=decided)

    def fill(folder: Path) -> None:
        if submission is not None:
            write_submission(submission, saved, result.scores, folder)
        result.oof.write_parquet(folder / folders.OOF)
        folders.write_scores(folder, result.scores)
        folders.write_config(folder, settings)
        comment = "What was decided. Edit a copy, then run: python run.py competition=THE_COPY.yaml"
        folders.write_yaml(folder / folders.COMPETITION, comment, _editable(competition, contest))
        page = report_page(result.scores, trained.own, stacked, judge, contest, command, studies)
        (folder / folders.REPORT).write_text(page, encoding="utf-8")
        save_run(saved, folder)
        if add_files:
            add_files(folder, result.scores)

    folder = folders.add_run(command.folder("submissions"), settings.run, fill)
    return replace(result, folder=folder, submission=submission)


def _editable(competition: Competition, contest: Contest) -> dict[str, Any]:
    """With the type of every column that the files share."""
    if competition.logs:
        return competition.plain()
    schema = contest.train["schema"]
    shared = contest.test.table["schema"] if contest.test else schema
    roles = competition.not_features
    types = {name: e["type"] for name, e in schema.items() if name in shared and name not in roles}
    return {**competition.plain(), "types": types | competition.types}
