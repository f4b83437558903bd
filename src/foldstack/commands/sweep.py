"""A sweep from start to end: its study, then the runs of its winner and of a stack of trials."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from foldstack.cache.store import digest
from foldstack.commands.command import Command, Result
from foldstack.commands.concluding import conclude
from foldstack.commands.job import train_models
from foldstack.commands.opening import Opened, open_job
from foldstack.commands.portfolio import candidates_for, placed
from foldstack.commands.preparing import Prepared, prepare
from foldstack.commands.settings import Settings
from foldstack.config.models import ModelSpec
from foldstack.errors import UserError
from foldstack.reports.summary import format_score
from foldstack.runs import folders
from foldstack.runs.saved import open_run
from foldstack.sweeps import page, verdict
from foldstack.sweeps.search import Search
from foldstack.sweeps.spaces import space_for
from foldstack.sweeps.study import Study, Trial, search_failed
from foldstack.sweeps.trials import KEPT, Trials, ranked, with_params
from foldstack.training.dry_run import dry_run
from foldstack.training.models import Model

# Of a time budget; the rest is for the trials then running, the test rows and the stack.
BUDGET_FOR_TRIALS = 0.75


def run_sweep(given: Command) -> Result:
    sweep = given.settings.sweep
    assert sweep is not None
    name, spec = _the_model(given.settings)
    space = space_for(name, spec, sweep, given.settings.device)
    opened = open_job(given, may_exist=True)
    command, contest = opened.command, opened.contest
    candidates = candidates_for(command.settings, contest.competition, contest.labels)
    if not candidates:
        raise UserError(f"The model {name} does not suit this data. Remove its when and spare.")
    dry_run([candidates[0].model], command.workspace.features)
    device = placed(candidates, command)[0].model.device
    if device != "cpu":
        command.terminal.say("Device", f"{device}: {name}")
    with command.stage("features"):
        prepared = prepare(contest, opened.folder, command)
    candidates = candidates_for(command.settings, prepared.plan.competition, contest.labels)
    model = replace(candidates[0].model, device=device)

    scorer, data = contest.scorer(command.workspace.features), prepared.data
    steering = sweep.model_dump(include={"method", "prune", "parallel", "seed"})
    key = digest(
        data.train.key, data.labels.key, data.folds.fingerprint, scorer.metric.key,
        scorer.threshold.rules, model.key, [(n, d.to_plain()) for n, d in space.items()], steering,
    )  # fmt: skip
    file = command.folder("models") / "studies" / f"{key}.db"
    with _alone(file, command), closing(Study(file, space, scorer.metric.sign > 0)) as study:
        search = Search(sweep, space, scorer.metric.sign)
        trials = Trials(study, search, model, data, scorer, command.workspace)
        return _carry_on(trials, opened, prepared)


def _the_model(settings: Settings) -> tuple[str, ModelSpec]:
    if len(settings.models) != 1 or settings.stack.runs or settings.stack.imports:
        raise UserError(
            "A sweep tunes one model, with no stack.runs. Add model=lightgbm or another."
        )
    return next(iter(settings.models.items()))


@contextmanager
def _alone(file: Path, command: Command) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        command.terminal.note("Another process is running this sweep. Waiting for it to end.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _carry_on(trials: Trials, opened: Opened, prepared: Prepared) -> Result:
    command, study, sweep = opened.command, trials.study, trials.search.sweep
    settings, say, runs = command.settings, command.terminal.say, command.folder("submissions")
    say("Study", f"{study.file}: {len(study.trials)} of {sweep.trials} trials done")
    # All else that shapes the runs, such as a new test file.
    wanted = digest(
        prepared.data.test and prepared.data.test.key, asdict(opened.contest.form),
        opened.contest.competition.to_plain(), settings.stack.to_plain(), settings.run,
    )  # fmt: skip
    earlier = study.recall(wanted)
    if earlier is None or not (runs / earlier["run"]).exists():
        earlier = None
        folders.check_name_is_free(runs, settings.run)

    def tell(trial: Trial) -> None:
        best = ranked(study.trials, trials.search.sign)
        say(f"Trial {trial.number}", _outcome(trial, best[0] if best else None))

    until = command.started + BUDGET_FOR_TRIALS * (settings.time_budget or math.inf)
    with command.stage("sweep"):
        trials.run(tell, until)
    if trials.is_exhausted:
        command.terminal.note(f"The space has no new point left after {len(study.trials)} trials.")
    elif len(study.trials) < sweep.trials:
        command.terminal.note(
            f"time_budget ended the search after {len(study.trials)} of {sweep.trials} trials. "
            "The same command carries on."
        )
    _check_some_worked(study.trials)
    if earlier and earlier["trials"] == len(study.trials):
        result = _reopened(folders.RunFolder(runs / earlier["run"]))
    else:
        result = _write_runs(trials, opened, prepared)
        assert result.folder is not None
        study.remember(wanted, {"trials": len(study.trials), "run": result.folder.name})
    page.close(result, study.trials, command)
    return replace(result, table=page.trial_table(study.trials, study.space))


def _outcome(trial: Trial, best: Trial | None) -> str:
    if trial.state == "failed":
        return f"failed: {trial.reason}"
    if trial.state == "pruned":
        return f"pruned after {len(trial.previews)} of its folds"
    return f"OOF {format_score(trial.oof)}{', the best so far' if trial is best else ''}"


def _check_some_worked(trials: Sequence[Trial]) -> None:
    if search_failed(trials):
        reason = next(one.reason for one in [*trials[1:], trials[0]] if one.reason)
        raise UserError(
            f"Every trial of the search failed. The first reason: {reason} "
            "Correct sweep.space or the model's params."
        )


def _reopened(run: folders.RunFolder) -> Result:
    file = run.path / folders.SUBMISSION
    submission = pl.read_csv(file, infer_schema=False, glob=False) if file.exists() else None
    if submission is not None and run.scores["stack"]["thresholds"] is None:
        form = open_run(run.path).form
        dtypes = {name: pl.UInt32 if form.is_rank(name) else pl.Float64 for name in form.outputs}
        submission = submission.cast(pl.Schema(dtypes))
    return Result(run.path, run.scores, run.oof, submission)


def _write_runs(trials: Trials, opened: Opened, prepared: Prepared) -> Result:
    """The winner's comes last, so that it is the latest run."""
    command, study, sign = opened.command, trials.study, trials.search.sign
    best = {one.number: one for one in ranked(study.trials, sign)[:KEPT]}
    winner = next(iter(best.values()))
    trainings = {number: trials.training(number, one.params) for number, one in best.items()}
    command.workspace.scheduler.run((one.phases() for one in trainings.values()), len(best))
    rows = prepared.data.folds.covered
    stacked = verdict.varied(
        {n: one.result.oof[rows] for n, one in trainings.items() if one.result}
    )
    for number in stacked:
        command.workspace.models.adopt(trials.store_of(number))

    def run(name: str, chosen: dict[str, Trial], found: dict[str, Any], **more: Any) -> Result:
        specs = {n: _spec(command.settings, trials.model, one) for n, one in chosen.items()}
        own = command.with_settings(models=specs, run=name, sweep=None, time_budget=None)
        trained = train_models(prepared, own)
        return conclude(replace(opened, command=own), trained, {"sweep": found}, **more)

    name = command.settings.run or f"sweep-{datetime.now():%Y%m%d-%H%M%S}"
    found: dict[str, Any] = {
        "study": study.file.relative_to(command.output_dir).as_posix(),
        "method": trials.search.sweep.method,
        "trials": len(study.trials),
        "winner": winner.number,
        "params": winner.params,
        "defaults": study.trials[0].oof,
        "selected": winner.oof,
        "unselected": verdict.unselected_estimate(study.trials, sign),
        "importance": verdict.importance(study.trials, study.space),
    }
    if len(stacked) > 1:
        stack = run(f"{name}-stack", {f"trial_{n}": best[n] for n in stacked}, found)
        assert stack.folder is not None
        found = found | {"stack": {"run": stack.folder.name, "trials": stacked, "oof": stack.score}}

    def add_files(folder: Path, scores: dict[str, Any]) -> None:
        spec = _spec(command.settings, trials.model, winner)
        page.write_files(folder, scores, study, {trials.model.name: spec}, command)

    return run(name, {trials.model.name: winner}, found, add_files=add_files)


def _spec(settings: Settings, model: Model, trial: Trial) -> ModelSpec:
    arguments = with_params(model, trial.params).learner.arguments
    return ModelSpec.model_validate(settings.models[model.name].to_plain() | arguments)
