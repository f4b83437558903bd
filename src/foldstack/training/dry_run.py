"""A trial of each model on a sample of the real matrix, so that a fault stops a run at once.

A failure on a sample proves nothing, since the sample may just be too small. The trial is then
repeated on larger ones, and only a failure on a whole split counts.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import PACKAGE, code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.core.labels import Labels
from foldstack.errors import UserError
from foldstack.learners.contract import FitFailed, checked_params
from foldstack.learners.native_messages import without_native_messages
from foldstack.system.faults import find_disk_fault
from foldstack.system.staging import make_unfinished_folder
from foldstack.training.cross_validate import Training
from foldstack.training.fold_fit import FoldFit
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import Phases
from foldstack.training.shipped import is_shipped
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Split

FIRST_SAMPLE_ROWS, GROWTH = 400, 10


def check_parameters(models: Iterable[Model], store: Store) -> None:
    """Check what needs no data: that each part can be made, and knows its parameters' names."""
    for model in models:
        store.entry("checked_models", model.key, build=partial(_check_parameters, model)).ensure()


def _check_parameters(model: Model) -> Artifacts:
    for step in (model.steps | model.samplers).values():
        step()
    learner, recipe = model.create_learner(), model.learner
    # A user's subclass may take more names than those that it inherits.
    if recipe.target.startswith(f"{PACKAGE}.") and (names := learner.main_names()):
        checked_params(recipe.name, recipe.arguments.get("params") or {}, names, ())
    return {}


def dry_run_models(
    models: Iterable[Model], data: Dataset, workspace: Workspace, deadline: float | None = None
) -> None:
    """Try each model that is neither as shipped nor tried before, and raise what surely fails.

    After the `deadline` of a time budget, a doubt is left for the training to settle.
    """
    inputs = data.train.key, data.labels.key, workspace.seed, code_key(__name__)
    scheduler = replace(workspace.scheduler, watch=lambda *_: None)
    for model in models:
        if (mark := workspace.features.entry("dry_runs", model.key, *inputs)).exists():
            continue
        recipes = model.learner, *model.steps.values(), *model.samplers.values()
        if not all(map(is_shipped, recipes)):
            training = Training(model, data, replace(workspace, scheduler=scheduler))
            if not training.is_fitted() and not _passes(training, deadline):
                continue
        mark.write({})


def _passes(training: Training, deadline: float | None) -> bool:
    """Return False if the model may yet be left out, and raise if the user must mend it."""
    model, labels = training.model, training.data.labels
    whole = next(iter(_list_stopping_splits(training) or training.splits))
    error, limit = None, None
    for split in _grow_samples(whole, labels):
        if error and deadline and time.time() > deadline:
            return False
        if (error := _try(training, model, split, split is whole, limit)) is None:
            return True
        limit = deadline
    if isinstance(error, FitFailed):
        # If it fails with no params too, the data is the cause, and other models may fit it.
        arguments = model.learner.arguments
        plain = replace(model, learner=Recipe(model.learner.target, arguments | {"params": {}}))
        samples = _grow_samples(whole, labels)
        if not arguments.get("params") or all(
            _try(training, plain, split, split is whole, deadline) for split in samples
        ):
            return False
    assert error is not None
    if isinstance(error, UserError | ImportError | MemoryError) or find_disk_fault(error):
        raise error
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    raise UserError(
        f"The model {model.name} cannot be fitted: {reason}. Check its params."
    ) from error


def _list_stopping_splits(training: Training) -> list[Split]:
    has_rounds = all(split.name in training.model.rounds for split in training.splits)
    return [] if has_rounds else list(training.selection.splits.values())


def _grow_samples(whole: Split, labels: Labels) -> Iterator[Split]:
    """Yield ever larger samples of a split, and at last the split itself."""
    size = FIRST_SAMPLE_ROWS
    while 2 * size <= len(whole.train):
        train, valid = (_sample(rows, labels, size) for rows in (whole.train, whole.valid))
        yield Split(whole.name, train, valid)
        size *= GROWTH
    yield whole


def _sample(rows: np.ndarray, labels: Labels, size: int) -> np.ndarray:
    """Return about `size` of the rows, with every class and only whole lists."""
    labels = labels.take(rows)
    if labels.task.is_ranking:
        return np.asarray(rows[labels.partition(math.ceil(len(rows) / size), seed=0) == 0])
    return np.asarray(rows[labels.sample(max(size, 2 * len(labels.task.classes)), seed=0)])


def _try(
    real: Training, model: Model, split: Split, is_whole: bool, deadline: float | None
) -> Exception | None:
    """Train the model on one split, and return its error. A whole split's steps are kept."""
    workspace, stops_early = real.workspace, bool(_list_stopping_splits(real))
    split = replace(split, stopping_splits=(split,) if stops_early else ())
    folds = replace(real.data.folds, scored=(split,), holdout=None, predicting=(split,))
    folds = replace(folds, on_all=None)
    with make_unfinished_folder(workspace.features.root / "dry_runs") as folder:
        features = workspace.features if is_whole else Store(folder)
        models = workspace.models if is_whole and not real.selection.splits else Store(folder)
        workspace = replace(workspace, features=features, models=models)
        try:
            training = Training(model, replace(real.data, folds=folds), workspace, deadline)
            with without_native_messages():
                workspace.scheduler.run(
                    [_plan_phases(training, split, bool(real.selection.splits))]
                )
        except Exception as error:  # Each library has error types of its own.
            return error
    return FitFailed(training.errors[0]) if training.errors else None


def _plan_phases(training: Training, split: Split, has_rounds: bool) -> Phases:
    """Fit the steps, and then as few rounds as take the learner down each of its paths."""
    if not (yield from training.inputs.fit_steps([split.key])) or not _has_room(training):
        return
    rounds: list[int | None] = [1 if has_rounds else None]
    if split.stopping_splits:
        yield [training.selection.plan_fit(split, seconds_per_row=0)]
        if not (entry := training.selection.entries[split.key]).exists():
            return
        rounds = [1, len(FoldFit(entry).curve) + 1]
    yield [training.plan_final_fit(split, count) for count in rounds]


def _has_room(training: Training) -> bool:
    """Leave a lack of memory to the training, where a time budget goes on without the model."""
    with suppress(UserError):
        training.check_room()
        return True
    return False
