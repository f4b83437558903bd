"""What is done to the stack's predictions: calibration, the user's function, rounding, clipping."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import blame_user_code
from foldstack.cache.store import Artifacts, digest
from foldstack.config.models import Stacking
from foldstack.core.labels import Task
from foldstack.core.table import Table
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.stacking.calibration import calibrate, fit_calibration
from foldstack.stacking.stack import POSTPROCESSED, Stack
from foldstack.training.predictions import Predictions

DRY_RUN_ROWS = 200


@dataclass(frozen=True)
class Postprocessor:
    """The fitted steps. Runs store these fields by name.

    The function is given `columns` of the rows as well, if it asks for them. Predictions are
    rounded to a multiple of `step`, or to the nearest of the sorted `levels`. `calibration` has the
    knots of a map of the log odds.
    """

    target: str | None
    arguments: dict[str, Any]
    columns: list[str] | None
    step: float | None
    levels: np.ndarray | None
    clip: tuple[float | None, float | None] | None
    calibration: np.ndarray | None = None

    def read_rows(self, table: Table) -> pl.DataFrame | None:
        if self.columns is None:
            return None
        return table.select(name for name in self.columns if name in table.schema)

    def apply(self, predicted: np.ndarray, rows: pl.DataFrame | None, task: Task) -> np.ndarray:
        values = predicted.astype(np.float64)
        if self.calibration is not None:
            values = calibrate(self.calibration, values)
        if self.target:
            values = _call_function(Recipe(self.target, self.arguments), values, rows, task)
        if self.step:
            decimals = -int(Decimal(str(self.step)).as_tuple().exponent)
            values = (np.round(values / self.step) * self.step).round(decimals) + 0.0
        if self.levels is not None and len(self.levels):
            values = self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, values)]
        if self.clip:
            values = np.clip(values, *self.clip)
        if task.outputs > 1:
            values = values / values.sum(axis=1, keepdims=True)
        return values.astype(task.dtype)


@dataclass(frozen=True, kw_only=True)
class Postprocessed(Predictions):
    """The chosen method's fits, with other values in place of its predictions."""

    new_oof: np.ndarray
    new_test: np.ndarray

    @cached_property
    def key(self) -> str:
        return digest(self.new_oof)

    @property
    def test_key(self) -> str:
        return digest(self.new_test)

    @cached_property
    def oof(self) -> np.ndarray:
        return self.new_oof

    @cached_property
    def test(self) -> np.ndarray:
        return self.new_test


def postprocess_stack(stack: Stack, options: Stacking, data: CompetitionData) -> Stack:
    """Treat each fold's predictions as the test file's are, so that the result can be scored."""
    if (fitted := _fit(options, data)) is None:
        return stack
    raw, task, rows = stack.chosen, data.labels.task, fitted.read_rows(data.train)
    oof, test = raw.oof.copy(), raw.oof[:0]

    def learn(steps: Postprocessor, train: np.ndarray) -> Postprocessor:
        if not options.is_calibrated:
            return steps
        knots = fit_calibration(options, raw.oof[train, 0], data.labels.take(train))
        return replace(steps, calibration=knots)

    for split in data.scorer.inner_folds.validating:
        levels = None if fitted.levels is None else np.unique(data.labels.y[split.train])
        in_fold = None if rows is None else rows[split.valid]
        own = replace(learn(fitted, split.train), levels=levels)
        oof[split.valid] = own.apply(oof[split.valid], in_fold, task)
    fitted = learn(fitted, data.scorer.inner_folds.predicting[0].train)
    if data.test:
        test = fitted.apply(raw.test, fitted.read_rows(data.test.table), task)
    final = Postprocessed(
        raw.fitted, raw.data, raw.validated, raw.tested, raw.cached, new_oof=oof, new_test=test
    )
    state = data.folder.store.entry("postprocessors", vars(fitted), build=lambda: vars(fitted))
    return replace(
        stack, candidates={**stack.candidates, POSTPROCESSED: final}, postprocessor=state
    )


def postprocess_new_rows(
    state: Artifacts, predicted: np.ndarray, table: Table, task: Task
) -> np.ndarray:
    fitted = Postprocessor(**state)
    return fitted.apply(predicted, fitted.read_rows(table), task)


def check_postprocessing(options: Stacking, data: CompetitionData) -> None:
    """Try the steps on made-up predictions, so that a mistake in them shows before training."""
    if fitted := _fit(options, data):
        columns, rows = data.labels.columns(), fitted.read_rows(data.train)
        predicted = (columns[:DRY_RUN_ROWS][::-1] + columns.mean(axis=0)) / 2
        fitted.apply(predicted, None if rows is None else rows[:DRY_RUN_ROWS], data.labels.task)


def _fit(options: Stacking, data: CompetitionData) -> Postprocessor | None:
    if not (options.function or options.round_to or options.clip or options.is_calibrated):
        return None
    _check_task(options, data.labels.task)
    recipe, columns = options.function.recipe if options.function else None, None
    if recipe and _asks_for_rows(recipe.bind()):
        new = (data.test.table if data.test else data.train).schema
        hidden = data.competition.not_features - {*(data.competition.id or ())}
        hidden -= {data.competition.cv.group, data.competition.cv.time}
        columns = [name for name in data.train.schema if name in new and name not in hidden]
    return Postprocessor(
        recipe.target if recipe else None,
        recipe.arguments if recipe else {},
        columns,
        options.round_to if isinstance(options.round_to, float) else None,
        np.unique(data.labels.y) if options.round_to == "seen" else None,
        options.clip,
    )


def _check_task(options: Stacking, task: Task) -> None:
    if options.is_calibrated and (task.kind != "binary" or task.is_ranking):
        raise UserError(
            "stack.calibrate, stack.bad_rate and stack.population_rate need a target with two "
            "classes. Remove them."
        )
    if options.bad_rate and options.population_rate:
        raise UserError("stack.bad_rate and stack.population_rate both set the level. Keep one.")
    if options.round_to and (task.kind != "regression" or task.classes or task.is_ranking):
        raise UserError(
            "stack.round_to is for a target that is an amount. To submit classes, choose a metric "
            "on labels, such as accuracy, whose thresholds are fitted. Remove stack.round_to."
        )
    if options.clip and task.kind == "regression" and task.classes:
        raise UserError("The predictions become classes, which need no stack.clip. Remove it.")
    low, high = options.clip or (None, None)
    if task.predicts_probabilities and not (
        0 <= (low or 0) < 1 and (high is None or 0 < high <= 1)
    ):
        raise UserError("The predictions are probabilities, so set stack.clip between 0 and 1.")


def _asks_for_rows(function: Callable[..., Any]) -> bool:
    """Return whether it has a second argument that neither a default nor a key gives."""
    try:
        second = list(inspect.signature(function).parameters.values())[1]
    except (IndexError, ValueError):  # A compiled function may have no signature.
        return False
    return second.default is second.empty and second.kind <= second.POSITIONAL_OR_KEYWORD


def _call_function(
    recipe: Recipe, predicted: np.ndarray, rows: pl.DataFrame | None, task: Task
) -> np.ndarray:
    given, owner = (
        predicted if task.outputs > 1 else predicted[:, 0],
        f"stack.function={recipe.target}",
    )
    with blame_user_code(owner, recipe.target.rpartition(".")[0]):
        result = recipe(given) if rows is None else recipe(given, rows)
    try:
        values = np.asarray(result, dtype=np.float64).reshape(predicted.shape)
    except (TypeError, ValueError):
        values = None
    if values is None or np.shape(result)[:1] != given.shape[:1] or not np.isfinite(values).all():
        raise UserError(f"{owner} must return finite numbers, in the shape of those it is given.")
    if task.predicts_probabilities:
        # Several classes' values are divided by their sum afterwards.
        is_in_range = values.sum(axis=1).all() if task.outputs > 1 else values.max() <= 1
        if values.min() < 0 or not is_in_range:
            raise UserError(f"{owner} must return probabilities. Keep them between 0 and 1.")
    return values
