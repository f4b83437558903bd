"""The main job, as far as its step asks: features, models, and then its conclusion."""

from dataclasses import replace

import polars as pl

from foldstack.commands.command import Command, Result
from foldstack.commands.concluding import Trained, conclude
from foldstack.commands.opening import open_job
from foldstack.commands.portfolio import candidates_for, placed, train_portfolio
from foldstack.commands.preparing import Prepared, prepare
from foldstack.commands.with_logs import logs_probe
from foldstack.data.files import DataFolder
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.reports import summary
from foldstack.runs import folders
from foldstack.runs import imports as borrowing
from foldstack.runs.reference_rows import make_probe
from foldstack.runs.saved import Branch
from foldstack.training.dry_run import dry_run
from foldstack.validation.scoring import Predicted


def run_job(given: Command) -> Result:
    opened = open_job(given)
    command, contest = opened.command, opened.contest
    if command.settings.step == "features":
        return _features_only(prepare(contest, opened.folder, command), command)
    result = conclude(opened, _train(contest, opened.folder, command))
    summary.close(result, command)
    command.note_if_demo()
    return result


def _features_only(prepared: Prepared, command: Command) -> Result:
    columns = prepared.data.train.columns
    table = pl.DataFrame(
        {"feature": [c.name for c in columns], "block": [c.source for c in columns]}
    )
    command.terminal.say("Wrote", str(command.folder("features")))
    return Result(command.folder("features"), table=table)


def _train(contest: CompetitionData, folder: DataFolder, command: Command) -> Trained:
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
    dry_run((candidate.model for candidate in candidates), workspace.features)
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
    probe = replace(probe, tables=probe.tables | logs_probe(command.files))
    branch = Branch(prepared.plan, probe, fitted, {one.name: one.tested for one in own})
    return Trained([*own], [branch], own, [*prepared.notes, *left_out], prepared.inputs)
