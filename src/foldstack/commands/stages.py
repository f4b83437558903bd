"""The stages of the main job up to the stack. Each hands one package the settings it needs."""

from dataclasses import dataclass, field

from foldstack.commands.command import Command
from foldstack.commands.dataset import build_dataset, check_added_rows
from foldstack.commands.printing import print_data
from foldstack.commands.side_tables import find_tables, print_found_tables
from foldstack.data import loading, stand_in
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError, format_names
from foldstack.features import building
from foldstack.features.building import Features
from foldstack.runs import writer
from foldstack.runs.fresh_steps import key_steps_by_results
from foldstack.runs.imports import import_files
from foldstack.runs.provenance import Provenance, record_provenance
from foldstack.runs.reference_rows import record_reference_rows
from foldstack.runs.saved import Branch
from foldstack.stacking.postprocessing import check_postprocessing, postprocess_stack
from foldstack.stacking.stack import Stack, stack_models
from foldstack.training.dry_run import check_parameters
from foldstack.training.monotone import CANNOT_KEEP
from foldstack.training.predictions import Predictions
from foldstack.validation.scoring import Predicted


@dataclass(frozen=True)
class Models:
    """The models to stack: those that this command `trained`, and those that it `imported`.

    `branches` can predict with them again. `failed` has the reason for each model that is missing.
    """

    data: CompetitionData
    trained: list[Predictions]
    imported: list[Predicted]
    branches: list[Branch]
    provenance: Provenance
    notes: list[str] = field(default_factory=list)
    input_keys: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    has_converged: bool = False

    @property
    def inputs(self) -> list[Predicted]:
        return [*self.trained, *self.imported]


def load_data(command: Command, may_resume: bool = False) -> CompetitionData:
    """Read the main files. Unless the command `may_resume` a run, its name must be new."""
    if not may_resume:
        writer.check_name_is_free(command.folders.runs, command.settings.run)
    with command.stopwatch.stage("reading"):
        found = find_tables(command.open_folder(), command.settings)
        data = loading.load_data(found.folder, command.workspace.models)
    if not data.train.is_derived:
        origins = command.origins
        origins.ids, origins.submitted_ids = data.competition.id, data.submission_format.ids
        origins.test_order = data.test.order if data.test else None
    if command.location.is_generated:
        command.terminal.note(stand_in.LABEL)
    print_data(data, command.terminal, command.settings.step == "scorecard")
    print_found_tables(found, command.terminal)
    return data


def check_models(command: Command, data: CompetitionData) -> None:
    """Fail now, and not after building features, on a bad parameter, import or device."""
    settings, workspace = command.settings, command.workspace
    import_predictions(command, data)
    check_added_rows(command, data)
    check_postprocessing(settings.stack, data)
    if twice := settings.models.keys() & settings.stack.imports.keys():
        raise UserError(f"stack.imports.{min(twice)} has the name of a model. Rename it.")
    if data.competition.monotone and data.labels.task.outputs > 1:
        raise UserError("monotone needs a target with two classes, or an amount. Remove it.")
    candidates = settings.portfolio.list_candidates(data.competition, data.labels)
    check_parameters((candidate.model for candidate in candidates), workspace.features)
    settings.portfolio.assign_devices(candidates, workspace.scheduler)


def import_predictions(command: Command, data: CompetitionData) -> list[Predicted]:
    return [
        import_files(name, files, data) for name, files in command.settings.stack.imports.items()
    ]


def build_features(command: Command, data: CompetitionData) -> Features:
    steps = {name: spec.fold_steps for name, spec in command.settings.models.items()}
    with command.stopwatch.stage("features"):
        # A scorecard, and the features step, fit no fold step.
        has_models = command.settings.step not in ("scorecard", "features")
        portfolio = command.settings.portfolio
        keeps_raw = has_models and portfolio.reads_raw(data.competition, data.labels)
        features = building.build_features(data, command.terminal, steps, keeps_raw)
        if has_models:
            candidates = portfolio.list_candidates(features.plan.competition, data.labels)
            key_steps_by_results(features, (each.model for each in candidates), command.workspace)
    return features


def train_models(command: Command, features: Features) -> Models:
    data, plan, workspace = features.data, features.plan, command.workspace
    with command.stopwatch.stage("training"):
        dataset = build_dataset(command, features)
        trained, failed, has_converged = command.settings.portfolio.train(
            plan.competition, dataset, workspace, command.terminal, command.stopwatch.started
        )
    fitted = {model.name: model.fitted for model in trained}
    source_tables = command.open_source(data.competition).select_reference_tables(data.folder)
    reference = record_reference_rows(features, fitted.values(), source_tables)
    branch = Branch(plan, reference, fitted)
    imported, provenance = import_predictions(command, data), record_provenance(data)
    notes = list(features.notes)
    if unable := [name for name, reason in failed.items() if reason == CANNOT_KEEP]:
        failed = {name: reason for name, reason in failed.items() if name not in unable}
        notes.append(
            f"Left out, since they cannot keep a monotone constraint: {', '.join(unable)}."
        )
        command.terminal.note(notes[-1])
    described = provenance, notes, features.input_keys
    return Models(data, trained, imported, [branch], *described, failed, has_converged)


def fit_stack(command: Command, models: Models) -> Stack:
    data, options = models.data, command.settings.stack
    is_forecast = any(branch.plan.competition.has_forecast for branch in models.branches)
    # Under an absolute error, the second level's booster takes no constraint.
    is_unsafe = bool(data.competition.monotone) and data.labels.task.has_absolute_loss
    if is_unsafe and options.method == "second_level":
        raise UserError("stack.method=second_level cannot keep monotone here. Choose another.")
    choice = (
        options.method,
        command.settings.thorough and not is_unsafe,
        bool(options.runs),
        is_forecast,
    )
    with command.stopwatch.stage("stack"):
        _check_monotone(models)
        stack = stack_models(
            models.inputs, data.scorer, bool(data.test), command.workspace, *choice
        )
        return postprocess_stack(stack, options, data)


def _check_monotone(models: Models) -> None:
    """Refuse to stack a run that was trained without these constraints."""
    wanted = models.data.competition.monotone.items()
    for branch in () if models.trained else models.branches:
        if lacking := [name for name, _ in wanted - branch.plan.competition.monotone.items()]:
            raise UserError(
                f"The models {format_names(branch.models)} were trained without "
                f"monotone.{lacking[0]}. Leave their run out of stack.runs."
            )
