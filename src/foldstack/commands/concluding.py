"""The end of a job: the stack, the scores and the run's folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.commands.command import Result
from foldstack.commands.opening import Opened
from foldstack.commands.portfolio import recorded_specs
from foldstack.config.competition import Competition
from foldstack.data.loading import CompetitionData
from foldstack.reports import summary
from foldstack.reports.page import report_page, stack_importance
from foldstack.runs import folders, history
from foldstack.runs.names import free_name
from foldstack.runs.saved import Branch, SavedRun, save_run
from foldstack.runs.submission import write_submission
from foldstack.stacking.stack import Stack, stack
from foldstack.system.installation import program
from foldstack.training.predictions import Predictions
from foldstack.validation.scoring import Predicted, Scorer


@dataclass(frozen=True)
class Trained:
    """The stack's inputs, and what can predict them again. `own` were trained by this command."""

    inputs: list[Predicted]
    branches: list[Branch]
    own: list[Predictions]
    notes: list[str]
    keys: dict[str, str]


def conclude(
    opened: Opened,
    trained: Trained,
    more_scores: Mapping[str, Any] | None = None,
    add_files: Callable[[Path, dict[str, Any]], None] | None = None,
) -> Result:
    """Stack and score the models, and write the run's folder."""
    command, contest = opened.command, opened.contest
    settings, workspace = command.settings, command.workspace
    scorer = contest.scorer(workspace.features)
    stacked = None
    if settings.step != "train":
        has_test = contest.test is not None
        with command.stage("stack"):
            stacked = stack(
                trained.inputs,
                scorer,
                has_test,
                workspace,
                settings.stack.method,
                settings.thorough,
            )
    studies = _studies(opened, trained, stacked, scorer) if stacked else None
    figures = summary.scores(trained.inputs, stacked, scorer) | dict(more_scores or {})
    if studies:
        figures["embeddings"] = {name: one for name, one in studies.items() if name != "pictures"}
    scores = command.scores(
        fingerprint=contest.fingerprint, **figures, notes=trained.notes, inputs=trained.keys
    )
    result = Result(command.folder("models"), scores, _oof_frame(contest, trained, stacked))
    if stacked is None:
        return result
    return _write_run(result, opened, trained, stacked, scorer, add_files, studies)


def _studies(
    opened: Opened, trained: Trained, stacked: Stack, scorer: Scorer
) -> dict[str, Any] | None:
    command, folder = opened.command, opened.folder
    if command.competition.logs is None:
        return None
    from foldstack.ranking.log_files import LogFolder
    from foldstack.reports.embeddings import study_embeddings

    assert isinstance(folder, LogFolder)
    models = trained.own, stack_importance(trained.own, stacked), scorer, command.workspace
    with command.stage("studies"):
        may_train = command.settings.time_budget is None
        return study_embeddings(folder.logs, opened.contest.train, *models, may_train)


def _oof_frame(contest: CompetitionData, trained: Trained, stacked: Stack | None) -> pl.DataFrame:
    """Rows that no fold validates are null; held-out rows have predictions but no fold."""

    def column(values: np.ndarray) -> pl.Series:
        series = pl.Series(values[:, 0] if values.shape[1] == 1 else values)
        known = pl.Series(~np.isnan(values[:, 0]))
        return pl.select(pl.when(known).then(series)).to_series()

    columns = contest.oof_columns() | {one.name: column(one.oof) for one in trained.inputs}
    return pl.DataFrame(columns | ({"stack": column(stacked.chosen.oof)} if stacked else {}))


def _write_run(
    result: Result,
    opened: Opened,
    trained: Trained,
    stacked: Stack,
    scorer: Scorer,
    add_files: Callable[[Path, dict[str, Any]], None] | None,
    studies: Mapping[str, Any] | None,
) -> Result:
    command, contest = opened.command, opened.contest
    # The report names the run's folder.
    name = free_name(command.settings.run, command.folder("submissions"))
    command = command.with_settings(run=name)
    thresholds = scorer.scores(stacked.chosen).thresholds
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
        history.outcome(contest, stacked.chosen, scorer),
    )
    competition = command.recorded(contest.competition)
    # What was trained, in place of the preset and the clock that chose it.
    models = recorded_specs([one.fitted.model for one in trained.own], command.settings)
    settings = command.recorded_settings(competition, models=models, time_budget=None)

    def fill(folder: Path) -> None:
        if submission is not None:
            write_submission(submission, saved, result.scores, folder)
        result.oof.write_parquet(folder / folders.OOF)
        folders.write_scores(folder, result.scores)
        folders.write_config(folder, settings)
        comment = f"What was decided. Edit a copy, then run: {program()} competition=THE_COPY.yaml"
        folders.write_yaml(folder / folders.COMPETITION, comment, _editable(competition, contest))
        page = report_page(result.scores, trained.own, stacked, scorer, contest, command, studies)
        (folder / folders.REPORT).write_text(page, encoding="utf-8")
        save_run(saved, folder)
        if add_files:
            add_files(folder, result.scores)

    folder = folders.add_run(command.folder("submissions"), settings.run, fill)
    return replace(result, folder=folder, submission=submission)


def _editable(competition: Competition, contest: CompetitionData) -> dict[str, Any]:
    """With the type of every column that the files share."""
    if competition.logs:
        return competition.to_plain()
    schema = contest.train.schema
    shared = contest.test.table.schema if contest.test else schema
    roles = competition.not_features
    types = {name: e["type"] for name, e in schema.items() if name in shared and name not in roles}
    return {**competition.to_plain(), "types": types | competition.types}
