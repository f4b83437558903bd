"""The last stage of the main job: scoring the models, and writing the run's folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.recording import record_competition, record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import Models
from foldstack.commands.target_command import TargetCommand
from foldstack.config.models import ModelSpec
from foldstack.data.loading import CompetitionData
from foldstack.reports.page import Report, render_report
from foldstack.reports.targets import TargetSection, describe_target
from foldstack.runs import folders, writer
from foldstack.runs.history import record_outcome
from foldstack.runs.names import find_free_name
from foldstack.runs.provenance import Provenance, list_test_ids
from foldstack.runs.saved import SavedRun, save_run
from foldstack.runs.scores import DataSet, RunScores, collect_scores
from foldstack.stacking.stack import Stack
from foldstack.stacking.totals import scale_stack
from foldstack.system.installation import get_program, quote_command
from foldstack.training.models import FittedModel
from foldstack.validation.scoring import Predicted


@dataclass(frozen=True, kw_only=True)
class TargetResult(Result[pl.DataFrame]):
    """What a run keeps of one target. `models` is the configuration that repeats its models."""

    test: pl.DataFrame | None
    run: SavedRun
    provenance: Provenance
    models: dict[str, ModelSpec]
    stacked_runs: tuple[str, ...]
    section: TargetSection


def score_models(command: Command, models: Models, stack: Stack | None, **more: Any) -> StepResult:
    """Return the scores and the OOF predictions, with `more` figures added to the scores."""
    data, figures = models.data, collect_scores(models.inputs, stack, models.data.scorer)
    more |= {"notes": models.notes, "inputs": models.input_keys, "failed": models.failed}
    more |= {"converged": True} if models.has_converged else {}
    scores = record_scores(command, **(identify_data(models) | figures), **more)
    oof = {model.name: model.oof for model in models.inputs}
    oof |= {"stack": stack.chosen.oof} if stack else {}
    return Result(command.folders.models, scores, data.tabulate_oof(oof))


def identify_data(models: Models) -> RunScores:
    """Return the part of scores.json that says which data set and which folds a run is of."""
    competition, rows = models.data.competition, models.provenance["rows"]
    folder = None if "train" in models.data.folder.frames else competition.data_dir
    data_set = DataSet(folder=folder, train=competition.train, target=competition.target, rows=rows)
    return {"fingerprint": models.data.fingerprint, "data": data_set}


def write_run(
    command: Command,
    models: Models,
    stack: Stack,
    write_more: Callable[[Path, RunScores], None] | None = None,
    **more_scores: Any,
) -> StepResult:
    """Write the run's folder: its submission, scores, report and fitted models."""
    data, budget = models.data, command.settings.time_budget
    if isinstance(command, TargetCommand) and command.factors:
        stack = scale_stack(stack, command.factors)
    # The report names the run's folder, so the name is chosen first.
    command = command.with_settings(run=find_free_name(command.settings.run, command.folders.runs))
    source = command.open_source(data.competition)
    section = source.study(data, models.trained, stack, may_train=budget is None)
    more_scores |= section.scores if section else {}
    result = score_models(command, models, stack, **more_scores)
    run = collect_run(command, models, stack.chosen, stack.chosen.fitted)
    run = replace(run, postprocessor=stack.postprocessor)
    submission = data.fill_submission(stack.chosen.test, run.thresholds) if data.test else None
    threads = command.workspace.scheduler.threads
    deadline = budget and command.stopwatch.started + budget
    report = Report(result.scores, models.trained, stack, data, threads, deadline)
    test = _tabulate_test(models, stack) if data.test else None
    # The config records the models that were trained, in place of the preset and the clock.
    specs = command.settings.portfolio.record([model.fitted.model for model in models.trained])
    if isinstance(command, TargetCommand):
        return TargetResult(
            None, result.scores, result.oof, submission, test=test, run=run,
            provenance=models.provenance, models=specs, stacked_runs=command.settings.stack.runs,
            section=describe_target(report),
        )  # fmt: skip

    def write_files(folder: Path) -> None:
        write_predictions(folder, run, replace(result, submission=submission), models)
        if test is not None:
            test.write_parquet(folder / folders.TEST_PREDICTIONS)
        write_competition(command, data, folder)
        names = source.name_utilities(data.competition)
        page = render_report(report, section, names, format_repeat_command(command))
        (folder / folders.REPORT).write_text(page, encoding="utf-8")
        if write_more:
            write_more(folder, result.scores)

    folder = record_run(
        command, data.competition, result.scores, write_files, models=specs, time_budget=None
    )
    return replace(result, folder=folder, submission=submission)


def collect_run(
    command: Command, models: Models, final: Predicted, fitted: FittedModel
) -> SavedRun:
    """Collect what a run saves, given its `final` predictions and the model that makes them."""
    data = models.data
    branches = [
        replace(
            b, plan=replace(b.plan, competition=record_competition(command, b.plan.competition))
        )
        for b in models.branches
    ]
    return SavedRun(
        tuple(branches),
        tuple(model.name for model in models.inputs),
        fitted,
        data.scorer.scores(final).thresholds,
        data.submission_format,
        data.fingerprint,
        record_outcome(data, final),
    )


def write_predictions(folder: Path, run: SavedRun, result: StepResult, models: Models) -> None:
    assert result.oof is not None
    writer.write_submission(result.submission, run, result.scores, folder)
    result.oof.write_parquet(folder / folders.OOF)
    save_run(run, folder)
    writer.write_json(folder / folders.PROVENANCE, models.provenance)


def _tabulate_test(models: Models, stack: Stack) -> pl.DataFrame:
    test = {model.name: model.test for model in models.inputs} | {"stack": stack.chosen.test}
    columns = {name: each[:, 0] if each.shape[1] == 1 else each for name, each in test.items()}
    return pl.DataFrame({"id": list_test_ids(models.data), **columns})


def write_competition(command: Command, data: CompetitionData, folder: Path) -> None:
    comment = f"What was decided. Edit a copy, then run: {get_program()} competition=THE_COPY.yaml"
    writer.write_yaml(folder / folders.COMPETITION, comment, _spell_out_competition(command, data))


def _spell_out_competition(command: Command, data: CompetitionData) -> dict[str, Any]:
    """Spell out the resolved competition, with the type of each column that the files share."""
    competition, schema = record_competition(command, data.competition), data.train.schema
    if data.train.is_derived:
        return competition.to_plain()
    shared = (data.test.table.schema if data.test else schema).keys() - competition.not_features
    types = {name: column["type"] for name, column in schema.items() if name in shared}
    return {**competition.to_plain(), "types": types | competition.types}


def format_repeat_command(command: Command) -> str:
    config = command.folders.runs.resolve() / str(command.settings.run) / folders.CONFIG
    words = [f"config={config}", f"output_dir={command.output_dir.resolve()}"]
    return f"{get_program(anywhere=True)} {quote_command(words)}"
