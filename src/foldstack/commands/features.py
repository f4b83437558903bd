"""step=features: build and cache the features, export them if asked, and train nothing."""

from functools import partial

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.printing import note_if_generated
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import build_features, load_data
from foldstack.core.matrix import Column
from foldstack.runs.feature_export import FOR_LINEAR_MODELS, FOR_TREES, export_features
from foldstack.training.feature_table import apply_fold_steps, choose_fitted_rows


def run(command: Command) -> StepResult:
    data, settings = load_data(command), command.settings
    fitted = choose_fitted_rows(data.folds, settings.export_fold)
    features = build_features(command, data)
    if settings.export is None:
        command.terminal.say("Wrote", str(command.folders.features))
        return Result(command.folders.features, table=_list_features(features.train.columns))
    with command.stopwatch.stage("fold steps"):
        views = apply_fold_steps(features, fitted, command.workspace)
    scores = record_scores(command, step="features", features=len(views[0].columns))
    write_files = partial(export_features, features, views, fitted, suffix=settings.export)
    folder = record_run(command, data.competition, scores, write_files)
    for name in (FOR_TREES, FOR_LINEAR_MODELS):
        command.terminal.say("Wrote", str(folder / f"{name}.{settings.export}"))
    note_if_generated(command)
    return Result(folder, scores, table=_list_features(views[0].columns))


def _list_features(columns: tuple[Column, ...]) -> pl.DataFrame:
    return pl.DataFrame(
        {"feature": [c.name for c in columns], "block": [c.source for c in columns]}
    )
