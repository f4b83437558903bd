"""step=features: build and cache the features, export them if asked, and train nothing."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.printing import note_if_generated
from foldstack.commands.recording import record_run, record_scores
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import build_features, load_data
from foldstack.commands.target_command import TargetCommand
from foldstack.config.models import ModelSpec
from foldstack.core.matrix import Column, View
from foldstack.features.building import Features
from foldstack.features.extra_rows import build_extra_rows
from foldstack.runs.feature_export import FOR_LINEAR_MODELS, FOR_TREES, export_features
from foldstack.runs.fresh_steps import key_steps_by_results
from foldstack.training.feature_table import apply_fold_steps, choose_fitted_rows
from foldstack.training.predictions import Dataset

# Fold steps are fitted for a model, though this one is never trained.
PLAIN_MODEL = ModelSpec.model_validate({"_target_": "foldstack.learners.linear.Linear"})


def run(command: Command) -> StepResult:
    data, settings = load_data(command), command.settings
    fitted = choose_fitted_rows(data.folds, settings.export_fold)
    features = build_features(command, data)
    if settings.export is None:
        command.terminal.say("Wrote", str(command.folders.features))
        return Result(command.folders.features, table=_list_features(features.train.columns))
    views = fit_fold_steps(command, features, fitted)
    scores = record_scores(command, step="features", features=len(views[0].columns))
    write_files = partial(export_features, features, views, fitted, suffix=settings.export)
    folder = record_run(command, data.competition, scores, write_files)
    for name in (FOR_TREES, FOR_LINEAR_MODELS):
        command.terminal.say("Wrote", str(folder / f"{name}.{settings.export}"))
    if isinstance(command, TargetCommand):
        blank = len(command.shared.ids) - len(data.labels)
        left_out = f" The {blank:,} training rows without it are left out." if blank else ""
        command.terminal.note(f"Any fold steps learn from {data.competition.target}.{left_out}")
    note_if_generated(command)
    return Result(folder, scores, table=_list_features(views[0].columns))


def fit_fold_steps(command: Command, features: Features, fitted: np.ndarray) -> list[View]:
    """Return the training and test rows as a model with no fold steps of its own sees them."""
    data, workspace = features.data, command.workspace
    portfolio = replace(command.settings.portfolio, specs={"features": PLAIN_MODEL})
    model = portfolio.list_candidates(features.plan.competition, data.labels)[0].model
    with command.stopwatch.stage("fold steps"):
        key_steps_by_results(features, [model], workspace)
        extra = build_extra_rows(features, command.terminal)
        dataset = Dataset(features.train, data.labels, data.folds, features.test, extra)
        return apply_fold_steps(model, dataset, fitted, workspace)


def _list_features(columns: tuple[Column, ...]) -> pl.DataFrame:
    return pl.DataFrame(
        {"feature": [c.name for c in columns], "block": [c.source for c in columns]}
    )
