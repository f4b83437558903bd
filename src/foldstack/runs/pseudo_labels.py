"""Labelling the test rows for each fold, with the models that an earlier run fitted on that fold.

The run's submission would leak, as four in five of its models have trained on any one validation
row. So would its stack's weights and thresholds, which are fitted on those rows. A fold's models
are therefore combined by their median, which has nothing to fit and ignores a poor model.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from foldstack.data.loading import CompetitionData
from foldstack.data.submission_format import locate_ids
from foldstack.errors import UserError, suggest
from foldstack.runs.folders import RunFolder
from foldstack.runs.row_source import RowSource
from foldstack.runs.saved import SavedRun
from foldstack.runs.stored_predictions import predict_test_rows
from foldstack.training.models import FittedModel
from foldstack.validation.extra_rows import Teacher
from foldstack.validation.folds import Split


def check_teacher(run: RunFolder, only: str, data: CompetitionData) -> None:
    """Refuse a run whose models cannot label the test rows for these folds."""
    _match_splits(run, _open_teachers(run), only, data)


def predict_teachers(
    run: RunFolder, only: str, data: CompetitionData, source: RowSource
) -> tuple[Teacher, ...]:
    """Predict the test rows on each split, by all the run's models or by the `only` one."""
    saved = _open_teachers(run)
    splits = _match_splits(run, saved, only, data)
    branches = []
    for branch in saved.branches:
        members = {
            f"{name}#{index}": replace(fitted, members=(member,))
            for name, fitted in branch.models.items()
            for index, member in enumerate(fitted.members if name in splits else ())
        }
        branches += [replace(branch, models=members)] if members else []
    predicted = predict_test_rows(run, replace(saved, branches=tuple(branches)), data, source)
    by_split: dict[Split, list[np.ndarray]] = {}
    for name, trained_on in splits.items():
        for index, split in enumerate(trained_on):
            by_split.setdefault(split, []).append(predicted[f"{name}#{index}"])
    return tuple(Teacher(split, _take_median(values)) for split, values in by_split.items())


def _open_teachers(run: RunFolder) -> SavedRun:
    """Open a run without the refits that stand beside fold models, as they have seen every row."""

    def drop_refits(model: FittedModel) -> FittedModel:
        on_folds = tuple(member for member in model.members if len(member.fit.valid_predictions))
        return replace(model, members=on_folds or model.members)

    saved = run.open()
    branches = (
        replace(branch, models={name: drop_refits(model) for name, model in branch.models.items()})
        for branch in saved.branches
    )
    return replace(saved, branches=tuple(branches))


def _take_median(predictions: list[np.ndarray]) -> np.ndarray:
    median = np.median(predictions, axis=0)
    return np.asarray(median / median.sum(axis=1, keepdims=True) if median.shape[1] > 1 else median)


def _match_splits(
    run: RunFolder, saved: SavedRun, only: str, data: CompetitionData
) -> dict[str, list[Split]]:
    """Return the split that each member of each model was trained on."""
    models = {name: model for branch in saved.branches for name, model in branch.models.items()}
    if data.test is None:
        raise UserError("pseudo_labels labels the test rows, and there are none. Set test.")
    if data.labels.task.is_ranking:
        raise UserError("pseudo_labels is not supported in ranking. Remove it.")
    if not models:
        raise UserError(f"The run {run.name} has no model to give pseudo-labels. Name another.")
    if only and only not in models:
        raise UserError(f"The run {run.name} has no model {only}. {suggest(only, models)}")
    models = {only: models[only]} if only else models
    everything = np.arange(len(data.labels))
    on_all = Split("all rows", everything, everything[:0])
    folded = {name: model for name, model in models.items() if not _is_refit(model)}
    if saved.fingerprint != data.fingerprint or not _has_same_order(run, folded, data):
        raise UserError(
            f"The run {run.name} has other rows, labels or folds than this command, so its "
            "pseudo-labels would leak. Use the same data and cv settings as its config.yaml, or "
            "train it again."
        )
    if not data.folds.is_forward and not folded:
        raise UserError(
            f"The run {run.name} kept only its refit, which has trained on every validation row. "
            "Repeat it with cv.refit=false, and name that run in pseudo_labels."
        )
    if data.folds.is_forward and data.folds.predicting == data.folds.scored:
        raise UserError(
            "The test rows are later than every time fold, so only a refit can train on their "
            "pseudo-labels. Set cv.refit=true."
        )
    return {
        name: _repeat(data.folds.scored if name in folded else [on_all], models[name])
        for name in models
    }


def _repeat(splits: Sequence[Split], model: FittedModel) -> list[Split]:
    """Return a split for each member, since a model with several seeds has each seed's in turn."""
    return list(islice(cycle(splits), len(model.members)))


def _is_refit(model: FittedModel) -> bool:
    return not len(model.members[0].fit.valid_predictions)


def _has_same_order(run: RunFolder, models: dict[str, FittedModel], data: CompetitionData) -> bool:
    """Return whether each model's members, taken as these folds in turn, give its OOF values.

    A stack may hold runs that numbered the same folds otherwise.
    """
    oof, covered = run.oof, data.folds.covered
    oof = oof[locate_ids(data.ids, oof["id"], "this command", "the run", "Train it again.")]
    for name, model in models.items():
        splits = _repeat(data.folds.scored, model)
        values = [member.fit.valid_predictions for member in model.members]
        if list(map(len, values)) != [len(split.valid) for split in splits]:
            return False
        rows, first = (
            np.concatenate([split.valid for split in splits]),
            np.concatenate(values)[:, 0],
        )
        rebuilt = np.bincount(rows, first)[covered] / np.bincount(rows)[covered]
        stored = oof[name][covered].to_numpy().reshape(len(covered), -1)[:, 0]
        if not np.allclose(rebuilt, stored, rtol=1e-5, atol=0):
            return False
    return True
