"""sweep=: search one model's parameters, then write the runs of the best trials."""

import math
from contextlib import closing, suppress
from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from filelock import AcquireReturnProxy, Timeout

from foldstack.cache.store import digest
from foldstack.commands.command import Command
from foldstack.commands.dataset import build_dataset
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import (
    build_features,
    check_models,
    fit_stack,
    load_data,
    train_models,
)
from foldstack.commands.write_run import write_run
from foldstack.config.models import ModelSpec
from foldstack.errors import UserError
from foldstack.features.building import Features
from foldstack.reports.summary import format_score
from foldstack.runs.checksums import read_checked
from foldstack.runs.folders import SCORES, SUBMISSION, RunFolder
from foldstack.runs.writer import check_name_is_free
from foldstack.sweeps import analysis, page
from foldstack.sweeps.location import locate_study, make_lock
from foldstack.sweeps.search import Search
from foldstack.sweeps.spaces import resolve_space
from foldstack.sweeps.study import Study, Trial
from foldstack.sweeps.trials import MAX_KEPT_TRIALS, Trials, override_params
from foldstack.system.terminal import Terminal
from foldstack.training.dry_run import dry_run_models
from foldstack.training.split_rows import SplitRows

# The rest of a time budget is for the trials then running, the test rows and the stack.
BUDGET_FOR_TRIALS = 0.75


def run(command: Command) -> StepResult:
    settings, sweep = command.settings, command.settings.sweep
    assert sweep is not None
    if len(settings.models) != 1 or settings.stack.runs or settings.stack.imports:
        raise UserError(
            "A sweep tunes one model, with no stack.runs. Add model=lightgbm or another."
        )
    ((name, spec),) = settings.models.items()
    space, portfolio = resolve_space(name, spec, sweep, settings.device), settings.portfolio
    data = load_data(command, may_resume=True)
    if not portfolio.list_candidates(data.competition, data.labels):
        raise UserError(f"The model {name} does not suit this data. Remove its when and spare.")
    check_models(command, data)
    features = build_features(command, data)
    candidates = portfolio.list_candidates(features.plan.competition, data.labels)
    model = portfolio.assign_devices(candidates, command.workspace.scheduler)[0].model
    if model.device != "cpu":
        command.terminal.say("Device", f"{model.device}: {name}")

    metric, dataset = data.metric, build_dataset(command, features)
    deadline = settings.time_budget and command.stopwatch.started + settings.time_budget
    dry_run_models([model], dataset, command.workspace, deadline)
    key = digest(
        features.train.key, data.labels.key, data.folds.fingerprint, metric.key,
        data.scorer.threshold.rules, model.key, [(n, d.to_plain()) for n, d in space.items()],
        sweep.model_dump(include={"method", "prune", "parallel", "seed"}),
        SplitRows(dataset, model, command.workspace.features).key,
    )  # fmt: skip
    file = locate_study(command.output_dir, command.folders.runs.name, key)
    with _lock_study(file, command.terminal), closing(Study(file, space, metric.sign > 0)) as study:
        search = Search(sweep, space, metric.sign)
        trials = Trials(study, search, model, dataset, data.scorer, command.workspace)
        return _resume(command, trials, features)


def _lock_study(file: Path, terminal: Terminal) -> AcquireReturnProxy:
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = make_lock(file)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        terminal.note("Another process is running this sweep. Waiting for it to end.")
        return lock.acquire()


def _resume(command: Command, trials: Trials, features: Features) -> StepResult:
    """Run the trials that the study lacks, and write its runs unless they are there already."""
    settings, terminal, runs = command.settings, command.terminal, command.folders.runs
    study, sweep, data = trials.study, trials.search.sweep, features.data
    terminal.say("Study", f"{study.file}: {len(study.trials)} of {sweep.trials} trials done")
    # The runs depend on more than the study does, such as the test file.
    runs_key = digest(
        study.file.name, features.test and features.test.key, asdict(data.submission_format),
        data.competition.to_plain(), settings.stack.to_plain(), settings.run,
        *([trials.model.seeds] if trials.model.seeds > 1 else []),
    )  # fmt: skip
    if not (earlier := _find_runs(runs, runs_key)):
        check_name_is_free(runs, settings.run)

    def print_trial(trial: Trial) -> None:
        terminal.say(f"Trial {trial.number}", _describe_trial(trial, study))

    deadline = command.stopwatch.started + BUDGET_FOR_TRIALS * (settings.time_budget or math.inf)
    with command.stopwatch.stage("sweep"):
        trials.run(print_trial, deadline)
    if trials.is_exhausted:
        terminal.note(f"The space has no new point left after {len(study.trials)} trials.")
    elif len(study.trials) < sweep.trials:
        terminal.note(
            f"time_budget ended the search after {len(study.trials)} of {sweep.trials} trials. "
            "The same command carries on."
        )
    if study.has_failed():
        reason = next(each.reason for each in [*study.trials[1:], study.trials[0]] if each.reason)
        raise UserError(
            f"Every trial of the search failed. The first reason: {reason} "
            "Correct sweep.space or the model's params."
        )
    winner, stack = (earlier.get((role, len(study.trials))) for role in ("winner", "stack"))
    result = _reopen(winner) if winner else _write_runs(command, trials, features, runs_key, stack)
    assert result.folder is not None
    page.print_sweep(result.scores, study, result.folder, terminal)
    return replace(result, table=page.tabulate_trials(study.trials, study.space))


def _find_runs(runs: Path, key: str) -> dict[tuple[str, int], RunFolder]:
    """Find the runs that this sweep has written, by their role and their number of trials.

    Each run says so itself, so that no kill can come between writing it and recording that.
    """
    found = {}
    for saved in (RunFolder(file.parent) for file in sorted(runs.glob(f"*/{SCORES}"))):
        with suppress(UserError):  # A damaged run cannot be reused.
            if (figures := saved.scores.get("sweep", {})).get("key") == key:
                found[figures["role"], figures["trials"]] = saved
    return found


def _describe_trial(trial: Trial, study: Study) -> str:
    if trial.state == "failed":
        return f"failed: {trial.reason}"
    if trial.state == "pruned":
        return f"pruned after fold {len(trial.previews)}"
    is_best = trial is study.rank_trials()[0]
    return f"OOF {format_score(trial.oof)}{', the best so far' if is_best else ''}"


def _reopen(saved: RunFolder) -> StepResult:
    submission = None
    if (saved.path / SUBMISSION).exists():
        submission = pl.read_csv(read_checked(saved.path, SUBMISSION), infer_schema=False)
    if submission is not None and saved.scores["stack"]["thresholds"] is None:
        layout = saved.open().submission_format
        dtypes = {n: pl.UInt32 if layout.is_rank(n) else pl.Float64 for n in layout.outputs}
        submission = submission.cast(pl.Schema(dtypes))
    return Result(saved.path, saved.scores, saved.oof, submission)


def _write_runs(
    command: Command, trials: Trials, features: Features, key: str, stack: RunFolder | None
) -> StepResult:
    """Write a `stack` of good trials if there is none, and the winner last, as the latest run."""
    study, model, settings = trials.study, trials.model, command.settings
    best = {trial.number: trial for trial in study.rank_trials()[:MAX_KEPT_TRIALS]}
    winner = next(iter(best.values()))
    trainings = {number: trials.create_training(trial) for number, trial in best.items()}
    command.workspace.scheduler.run((each.plan_phases() for each in trainings.values()), len(best))
    rows = features.data.folds.covered
    oof = {number: each.result.oof[rows] for number, each in trainings.items() if each.result}
    stacked = analysis.choose_diverse_trials(oof)
    for number in stacked:
        command.workspace.models.adopt(trials.locate_store(number))

    def to_spec(trial: Trial) -> ModelSpec:
        arguments = override_params(model, trial.params).learner.arguments
        return ModelSpec.model_validate(settings.models[model.name].to_plain() | arguments)

    def write(name: str, chosen: dict[str, Trial], **more: Any) -> StepResult:
        specs = {label: to_spec(trial) for label, trial in chosen.items()}
        single = command.with_settings(models=specs, run=name, sweep=None, time_budget=None)
        models = train_models(single, features)
        return write_run(single, models, fit_stack(single, models), **more)

    name = settings.run or (
        stack.name.removesuffix("-stack") if stack else f"sweep-{datetime.now():%Y%m%d-%H%M%S}"
    )
    figures: dict[str, Any] = {
        "study": study.file.relative_to(command.output_dir).as_posix(),
        "key": key,
        "method": trials.search.sweep.method,
        "trials": len(study.trials),
        "winner": winner.number,
        "params": winner.params,
        "defaults": study.trials[0].oof,
        "selected": winner.oof,
        "unselected": analysis.estimate_unbiased_score(study.trials, study.sign),
        "importance": analysis.compute_importances(study.trials, study.space),
    }
    if len(stacked) > 1 and stack is None:
        chosen = {f"trial_{number}": best[number] for number in stacked}
        folder = write(f"{name}-stack", chosen, sweep=figures | {"role": "stack"}).folder
        assert folder is not None
        stack = RunFolder(folder)
    if stack:
        figures["stack"] = {
            "run": stack.name,
            "trials": stacked,
            "oof": stack.scores["stack"]["oof"],
        }
    winning_model = to_spec(winner).to_plain() | {"name": model.name}
    write_files = partial(page.write_files, study, winning_model, settings.seed)
    figures["role"] = "winner"
    return write(name, {model.name: winner}, sweep=figures, write_more=write_files)
