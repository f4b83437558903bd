"""Running a step on each of several targets in turn, and joining what it gives."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.printing import note_if_generated, print_result
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.side_tables import find_tables, print_found_tables
from foldstack.commands.stages import build_features, check_models, load_data
from foldstack.commands.target_command import SharedTerminal, TargetCommand, narrow_command
from foldstack.commands.target_totals import choose_total
from foldstack.commands.write_run import TargetResult
from foldstack.commands.write_targets import TargetResults, write_targets
from foldstack.config.competition import Competition
from foldstack.data.constant_target import fit_constant
from foldstack.data.infer_columns import infer_roles
from foldstack.data.loading import CompetitionData
from foldstack.data.shared_rows import SharedRows, load_shared_rows
from foldstack.data.target_columns import TargetFiles
from foldstack.errors import UserError, format_names
from foldstack.reports.summary import format_score
from foldstack.reports.targets import MAX_TARGETS_EXPLORED, render_overview
from foldstack.runs import writer
from foldstack.system.installation import quote_command
from foldstack.system.staging import stage_folder
from foldstack.system.stopwatch import Stopwatch
from foldstack.system.terminal import Terminal

PAGE = "eda.html"
# This much of a time budget is kept for scaling the predictions and writing the run.
SHARE_FOR_JOINING = 0.05
Step = Callable[[Command], StepResult]


def run_several(step: Step, command: Command, files: TargetFiles) -> StepResult:
    _check_supported(command, files)
    writer.check_name_is_free(command.folders.runs, command.settings.run)
    is_eda = command.settings.step == "eda"
    terminal = SharedTerminal("Progress", *(("Wrote", "Done") if is_eda else ()))
    with command.stopwatch.stage("reading"):
        shared = load_shared_rows(
            _add_side_tables(command, files, terminal), command.workspace.models
        )
    if command.settings.step == "features":
        fullest = max(_list_learned(shared), key=lambda target: files.values[target].count())
        return step(narrow_command(command, shared, fullest, terminal))
    return (_explore if is_eda else _train)(step, command, shared, terminal)


def _add_side_tables(command: Command, files: TargetFiles, terminal: Terminal) -> TargetFiles:
    """Search the folder once, for all the targets."""
    named = {"targets": files.roles.targets, "id": files.roles.id}
    folder = replace(files.folder, competition=files.folder.competition.model_copy(update=named))
    print_found_tables(found := find_tables(folder, command.settings), terminal)
    roles = infer_roles(found.folder.competition, files.train, files.test, files.sample)
    return replace(files, folder=found.folder, roles=roles)


def _check_supported(command: Command, files: TargetFiles) -> None:
    settings, (first, *others) = command.settings, files.outputs
    if settings.sweep or settings.step == "scorecard":
        keys = [f"target={first}", *["sample=false"] * bool(files.sample)]
        # A test file shows which columns are labels, but without one they would be features.
        keys += [] if files.test else [f"exclude=[{','.join(others)}]"]
        raise UserError(
            f"A {'sweep' if settings.sweep else 'scorecard'} is of one target, and there are "
            f"several: {format_names(files.outputs)}. Choose one, as in: {quote_command(keys)}"
        )


def _list_learned(shared: SharedRows) -> list[str]:
    if learned := list(filter(shared.can_learn, shared.files.outputs)):
        return learned
    raise UserError(
        f"None of the targets ({format_names(shared.files.outputs)}) has two different labels in "
        "the training rows of every fold, so there is nothing to learn. Add rows, or change cv."
    )


def _train(step: Step, command: Command, shared: SharedRows, terminal: Terminal) -> StepResult:
    learned = _list_learned(shared)
    like = _check_targets(command, shared, learned, terminal)
    shared = replace(shared, competition=_with_metric_of(like, shared))
    rare = [target for target in shared.files.outputs if target not in learned]
    constants, results = {name: fit_constant(name, shared, like) for name in rare}, {}
    if command.settings.time_budget and not command.settings.stack.runs:
        # The features are shared, so their time must not come out of the first target's alone.
        build_features(narrow_command(command, shared, learned[0], terminal), like)
    for done, target in enumerate(learned):
        narrow = narrow_command(command, shared, target, terminal)
        _share_time(narrow, len(learned) - done)
        results[target] = result = step(narrow)
        _add_stages(command.stopwatch, narrow.stopwatch)
        score = "" if result.score is None else f"OOF {format_score(result.score)}, "
        terminal.say("Trained", f"{target}: {score}{done + 1} of {len(learned)}")
    stacked, total = [r for r in results.values() if isinstance(r, TargetResult)], None
    has_blanks = any(shared.files.values[target].has_nulls() for target in learned)
    if not has_blanks and (chosen := choose_total(stacked, like)):
        total, factors = chosen
        # Running the step again, now from the cache, spares keeping every target's models open.
        for target, unscaled in results.items():
            narrow = narrow_command(command, shared, target, terminal)
            narrow.factors = factors
            results[target] = step(narrow)
            results[target].scores["models"] = unscaled.scores["models"]
    whole = TargetResults(shared, like, narrow.widen(like.competition), results, constants, total)
    return print_result(command, write_targets(command, whole))


def _check_targets(
    command: Command, shared: SharedRows, learned: list[str], terminal: Terminal
) -> CompetitionData:
    """Load every target, so that none is refused after others have trained. Return the first."""
    first = None
    for target in learned:
        narrow = narrow_command(command, shared, target, terminal)
        data = load_data(narrow)
        check_models(narrow, data)
        first = first or data
        shared = replace(shared, competition=_with_metric_of(first, shared))
    assert first is not None
    return first


def _with_metric_of(data: CompetitionData, shared: SharedRows) -> Competition:
    metric = shared.competition.metric or data.competition.metric
    return shared.competition.model_copy(update={"metric": metric})


def _share_time(command: TargetCommand, targets_left: int) -> None:
    """Put the clock back, so that the budget ends when this target's share of what is left does.

    The budget itself stays the same, since the cache knows by it that it has been spent.
    """
    if budget := command.settings.time_budget:
        left = max((1 - SHARE_FOR_JOINING) * budget - command.stopwatch.elapsed, 0)
        command.stopwatch = Stopwatch(time.time() + left / targets_left - budget)


def _add_stages(total: Stopwatch, part: Stopwatch) -> None:
    for name, stage in part.stages.items():
        seconds = total.stages.get(name, {}).get("seconds", 0) + stage["seconds"]
        total.stages[name] = stage | {"seconds": round(seconds, 2)}


def _explore(step: Step, command: Command, shared: SharedRows, terminal: Terminal) -> StepResult:
    """Write a page on the targets together, which links to the usual page for each."""
    explored, results = _list_learned(shared)[:MAX_TARGETS_EXPLORED], {}
    pages = {target: f"eda-{number}.html" for number, target in enumerate(explored)}
    with stage_folder(command.folders.runs) as scratch:
        for target in explored:
            narrow = narrow_command(command, shared, target, terminal)
            narrow.page_folder = scratch
            results[target] = step(narrow)
            (scratch / PAGE).rename(scratch / pages[target])
        by_target = {target: result.scores for target, result in results.items()}
        html = render_overview(shared, by_target, pages, command.location.is_generated)

        def write_files(folder: Path) -> None:
            shutil.copytree(scratch, folder, dirs_exist_ok=True)
            (folder / PAGE).write_text(html, encoding="utf-8")

        scores = record_scores(command, step="eda", targets=by_target)
        folder = record_run(command, shared.competition, scores, write_files)
    command.terminal.say("Wrote", str(folder / PAGE))
    command.terminal.say("Done", f"in {command.stopwatch.elapsed:.1f} s")
    note_if_generated(command)
    tables = [
        result.table.select(pl.lit(target).alias("target"), pl.all())
        for target, result in results.items()
        if result.table is not None
    ]
    return Result(folder, scores, table=pl.concat(tables, how="vertical_relaxed"))
