"""The steps. Configuration stops here: what is below takes typed arguments."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.cache.cleaning import cache_in_use, clean
from foldstack.cache.source_code import allow_imports_from
from foldstack.commands.command import Command, Result
from foldstack.commands.job import run_job
from foldstack.commands.settings import read_settings
from foldstack.config.competition import LOG_TABLES, Competition
from foldstack.data import kaggle_service, stand_in
from foldstack.data.infer_task import metric_of
from foldstack.errors import UserError
from foldstack.reports.summary import format_score
from foldstack.runs import folders, history
from foldstack.runs import prediction as predicting
from foldstack.runs.saved import open_run
from foldstack.system.faults import explain_faults
from foldstack.system.resources import format_bytes
from foldstack.system.terminal import Terminal

# These store nothing, so they work on a full disk or in a read-only output_dir.
WITHOUT_CACHE = ("leaderboard", "compare", "download", "submit", "clean")


def execute(
    config: Mapping[str, Any], frames: Mapping[str, pl.DataFrame], started: float
) -> Result:
    command = Command(read_settings(config), frames, started, Terminal())
    settings, competition, cleanup = command.settings, command.competition, command.cleanup
    tables = {*competition.tables, *(LOG_TABLES if competition.logs else ())}
    if unknown := frames.keys() - {"train", "test", "sample", *tables}:
        raise UserError(f"{competition.name} has no table {min(unknown)}. Define it in its YAML.")
    if settings.sweep and settings.step in ("train", "stack"):
        raise UserError("A sweep trains and stacks by itself. Leave out step, or sweep.")
    written, uses_cache = (command.output_dir, "output_dir"), settings.step not in WITHOUT_CACHE
    if settings.step == "demo_data" and settings.demo.dir is not None:
        written, uses_cache = (Path(settings.demo.dir).expanduser(), "demo.dir"), False
    with explain_faults(*written), cleanup, allow_imports_from(competition.code_dir):
        cleanup.callback(command.terminal.close)
        if uses_cache:
            cleanup.enter_context(cache_in_use(command.output_dir, competition.name))
        if settings.sweep and settings.step == "all":
            from foldstack.commands.sweep import run_sweep

            return run_sweep(command)
        return STEPS.get(settings.step, run_job)(command)


def _find_run(command: Command, name: str | None, trained: bool = True) -> folders.RunFolder:
    return folders.find_run(command.output_dir, command.competition.name, name, trained)


def explore(command: Command) -> Result:
    from foldstack.commands import eda as step

    return step.explore(command)


def similar(command: Command) -> Result:
    from foldstack.commands.similar import list_similar

    return list_similar(command)


def scorecard(command: Command) -> Result:
    from foldstack.commands.scorecard import build_card

    if command.competition.logs:
        raise UserError("A scorecard needs a binary target, and logs give lists. Remove step.")
    return build_card(command)


def predict(command: Command) -> Result:
    source = _find_run(command, command.settings.run)
    if "scorecard" in source.scores:
        from foldstack.commands.scorecard import predict_with_card

        return predict_with_card(command, source)
    saved, command = open_run(source.path), predicting.with_data_of(source, command)
    submission, file = predicting.predict_stack(saved, source.name, command)
    copy_others = partial(source.copy_to, names=(folders.OOF, folders.REPORT))
    return predicting.add_prediction(submission, file, source, saved, command, copy_others)


def leaderboard(command: Command) -> Result:
    table = history.leaderboard(folders.earlier_runs(command.output_dir, command.competition.name))
    rows = [
        [
            run,
            f"{metric} {format_score(oof)}{' (generated data)' if demo else ''}",
            fingerprint,
            differs,
        ]
        for run, metric, oof, demo, fingerprint, differs in table.rows()
    ]
    command.terminal.table(["run", "OOF", "folds", "differs from the best in"], rows)
    return Result(table=table)


def compare(command: Command) -> Result:
    run = _find_run(command, command.settings.run)
    others = folders.earlier_runs(command.output_dir, command.competition.name)
    others = [other for other in others if other != run]
    if not others:
        raise UserError(f"{run.name} is the only run, so there is none to compare. Train another.")
    other = _find_run(command, command.settings.against or others[-1].name)
    metric = metric_of(Competition.model_validate(run.config["competition"]))
    assert metric is not None
    found = history.compare(run, other, metric)
    verdict = "That is within noise."
    low, high = found.difference - found.margin, found.difference + found.margin
    if low > 0 or high < 0:
        verdict = f"{(run if metric.sign * found.difference > 0 else other).name} is better."
    say = command.terminal.say
    for one, score in zip((run, other), found.scores, strict=True):
        say("Run", f"{one.name}: OOF {metric.name} {format_score(score)}")
    say("Differs", history.differences(run, other) or "in nothing")
    interval = f"95% interval {low:+.5g} to {high:+.5g}"
    say("Difference", f"{found.difference:+.5g} ({interval}). {verdict}")
    if run.scores["demo"]:
        command.terminal.note(stand_in.LABEL)
    figures = {"difference": found.difference, "low": low, "high": high}
    return Result(table=pl.DataFrame([{"run": run.name, "against": other.name, **figures}]))


def demo_data(command: Command) -> Result:
    demo = command.settings.demo
    if demo.dir is None:
        folder = stand_in.generated_folder(command.competition, demo.scale, command.output_dir)
    else:
        folder = _unused_folder(Path(demo.dir).expanduser(), "demo.dir")
        stand_in.generate(command.competition, demo.scale, folder)
    command.terminal.say("Wrote", str(folder))
    command.terminal.note(stand_in.LABEL)
    return Result(folder)


def download(command: Command) -> Result:
    competition = command.competition
    folder = Path(competition.data_dir or stand_in.default_folder(competition)).expanduser()
    kaggle_service.download(competition.kaggle, _unused_folder(folder, "data_dir"))
    command.terminal.say("Wrote", str(folder))
    return Result(folder)


def _unused_folder(folder: Path, key: str) -> Path:
    if not stand_in.is_empty(folder):
        raise UserError(f"{folder} already holds files. Set {key} to a new or empty folder.")
    return folder


def submit(command: Command) -> Result:
    run = _find_run(command, command.settings.run, trained=False)
    file = run.path / folders.SUBMISSION
    if run.scores["demo"]:
        raise UserError(f"The run {run.name} is on generated data. Train on the real files first.")
    if not file.exists():
        raise UserError(
            f"The run {run.name} had no test file. Make a submission with step=predict."
        )
    summary = f"{run.name}: OOF {run.scores['metric']} {format_score(run.scores['stack']['oof'])}"
    slug = command.competition.kaggle or run.config["competition"].get("kaggle")
    answer = kaggle_service.submit(slug, file, command.settings.message or summary)
    command.terminal.say("Submitted", f"{file}: {answer}")
    return Result(run.path, run.scores)


def clean_cache(command: Command) -> Result:
    freed = clean(command.output_dir, command.competition.name)
    command.terminal.say("Freed", f"{format_bytes(freed)} of cache. Saved runs are untouched.")
    return Result(table=pl.DataFrame({"bytes_freed": [freed]}))


STEPS: dict[str, Callable[[Command], Result]] = {
    "eda": explore,
    "scorecard": scorecard,
    "similar": similar,
    "predict": predict,
    "leaderboard": leaderboard,
    "compare": compare,
    "demo_data": demo_data,
    "download": download,
    "submit": submit,
    "clean": clean_cache,
}
