"""The stages of the main job. Each hands one package the settings that it needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from foldstack.commands.command import Command
from foldstack.commands.printing import print_data
from foldstack.commands.recording import record_competition, record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.data import loading, stand_in
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.features import building
from foldstack.features.building import Features
from foldstack.reports.page import Report, render_report
from foldstack.runs import folders, writer
from foldstack.runs.history import record_outcome
from foldstack.runs.imports import import_files
from foldstack.runs.names import find_free_name
from foldstack.runs.reference_rows import record_reference_rows
from foldstack.runs.saved import Branch, SavedRun, save_run
from foldstack.runs.scores import RunScores, collect_scores
from foldstack.stacking.stack import Stack, stack_models
from foldstack.system.installation import get_program, quote_command
from foldstack.training.dry_run import dry_run
from foldstack.training.models import FittedModel
from foldstack.training.predictions import Dataset, Predictions
from foldstack.validation.scoring import Predicted


@dataclass(frozen=True)
class Models:
    """The models to stack: those that this command `trained`, and those that it `imported`.

    `branches` can predict with them again.
    """

    data: CompetitionData
    trained: list[Predictions]
    imported: list[Predicted]
    branches: list[Branch]
    notes: list[str] = field(default_factory=list)
    input_keys: dict[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> list[Predicted]:
        return [*self.trained, *self.imported]


def load_data(command: Command, may_exist: bool = False) -> CompetitionData:
    """Read the competition's files. Unless the run `may_exist`, its name must be free."""
    if not may_exist:
        writer.check_name_is_free(command.folders.runs, command.settings.run)
    with command.stopwatch.stage("reading"):
        data = loading.load_data(command.open_folder(), command.workspace.models)
    if command.location.is_generated:
        command.terminal.note(stand_in.LABEL)
    print_data(data, command.terminal)
    return data


def check_models(command: Command, data: CompetitionData) -> None:
    """Fail now, and not after building features, on a bad parameter, import or device."""
    settings, workspace = command.settings, command.workspace
    import_predictions(command, data)
    if twice := settings.models.keys() & settings.stack.imports.keys():
        raise UserError(f"stack.imports.{min(twice)} has the name of a model. Rename it.")
    candidates = settings.portfolio.list_candidates(data.competition, data.labels)
    dry_run((candidate.model for candidate in candidates), workspace.features)
    settings.portfolio.assign_devices(candidates, workspace.scheduler)


def import_predictions(command: Command, data: CompetitionData) -> list[Predicted]:
    return [
        import_files(name, files, data) for name, files in command.settings.stack.imports.items()
    ]


def build_features(command: Command, data: CompetitionData) -> Features:
    steps = {name: spec.fold_steps for name, spec in command.settings.models.items()}
    with command.stopwatch.stage("features"):
        return building.build_features(data, command.terminal, steps)


def train_models(command: Command, features: Features) -> Models:
    data, plan, workspace = features.data, features.plan, command.workspace
    dataset = Dataset(features.train, data.labels, data.folds, features.test)
    with command.stopwatch.stage("training"):
        trained, notes = command.settings.portfolio.train(
            plan.competition, dataset, workspace, command.terminal, command.stopwatch.started
        )
    fitted = {model.name: model.fitted for model in trained}
    source_tables = command.open_source(data.competition).select_reference_tables(data.folder)
    reference = record_reference_rows(features, fitted.values(), source_tables)
    branch = Branch(plan, reference, fitted, {model.name: model.tested for model in trained})
    imported, notes = import_predictions(command, data), [*features.notes, *notes]
    return Models(data, trained, imported, [branch], notes, features.input_keys)


def fit_stack(command: Command, models: Models) -> Stack:
    data, method, thorough = models.data, command.settings.stack.method, command.settings.thorough
    with command.stopwatch.stage("stack"):
        return stack_models(
            models.inputs, data.scorer, bool(data.test), command.workspace, method, thorough
        )


def score_models(command: Command, models: Models, stack: Stack | None, **more: Any) -> StepResult:
    """Return the scores and the OOF predictions, with `more` figures added to the scores."""
    data, figures = models.data, collect_scores(models.inputs, stack, models.data.scorer)
    scores = record_scores(
        command, fingerprint=data.fingerprint, **figures, **more, notes=models.notes,
        inputs=models.input_keys,
    )  # fmt: skip
    oof = {model.name: model.oof for model in models.inputs}
    oof |= {"stack": stack.chosen.oof} if stack else {}
    return Result(command.folders.models, scores, data.tabulate_oof(oof))


def write_run(
    command: Command,
    models: Models,
    stack: Stack,
    write_more: Callable[[Path, RunScores], None] | None = None,
    **more_scores: Any,
) -> StepResult:
    """Write the run's folder: its submission, scores, report and fitted models."""
    data, budget = models.data, command.settings.time_budget
    # The report names the run's folder, so the name is chosen first.
    command = command.with_settings(run=find_free_name(command.settings.run, command.folders.runs))
    source = command.open_source(data.competition)
    section = source.study(data, models.trained, stack, may_train=budget is None)
    result = score_models(
        command, models, stack, **more_scores, **(section.scores if section else {})
    )
    run = collect_run(command, models, stack.chosen, stack.chosen.fitted)
    submission = data.fill_submission(stack.chosen.test, run.thresholds) if data.test else None
    threads, deadline = (
        command.workspace.scheduler.threads,
        budget and command.stopwatch.started + budget,
    )
    report = Report(result.scores, models.trained, stack, data, threads, deadline)

    def write_files(folder: Path) -> None:
        write_predictions(folder, run, replace(result, submission=submission))
        comment = (
            f"What was decided. Edit a copy, then run: {get_program()} competition=THE_COPY.yaml"
        )
        writer.write_yaml(folder / folders.COMPETITION, comment, _list_decisions(command, data))
        names = source.name_utilities(data.competition)
        page = render_report(report, section, names, _format_repeat_command(command))
        (folder / folders.REPORT).write_text(page, encoding="utf-8")
        if write_more:
            write_more(folder, result.scores)

    # The config records the models that were trained, in place of the preset and the clock.
    specs = command.settings.portfolio.record([model.fitted.model for model in models.trained])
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


def write_predictions(folder: Path, run: SavedRun, result: StepResult) -> None:
    assert result.oof is not None
    writer.write_submission(result.submission, run, result.scores, folder)
    result.oof.write_parquet(folder / folders.OOF)
    save_run(run, folder)


def _list_decisions(command: Command, data: CompetitionData) -> dict[str, Any]:
    """Spell out the resolved competition, with the type of each column that the files share."""
    competition, schema = record_competition(command, data.competition), data.train.schema
    if data.train.is_derived:
        return competition.to_plain()
    shared = (data.test.table.schema if data.test else schema).keys() - competition.not_features
    types = {name: column["type"] for name, column in schema.items() if name in shared}
    return {**competition.to_plain(), "types": types | competition.types}


def _format_repeat_command(command: Command) -> str:
    config = command.folders.runs.resolve() / str(command.settings.run) / folders.CONFIG
    words = [f"config={config}", f"output_dir={command.output_dir.resolve()}"]
    return f"{get_program(anywhere=True)} {quote_command(words)}"
