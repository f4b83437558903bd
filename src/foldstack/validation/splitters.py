"""Folds from the scikit-learn splitter, or the user's own, that `cv._target_` names."""

import inspect
import warnings
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import blame_user_code, load
from foldstack.config.competition import MAX_FOLDS, Validation
from foldstack.core.labels import Labels
from foldstack.errors import UserError
from foldstack.validation.folds import TrainValid


def run_splitter(cv: Validation, labels: Labels, frame: pl.DataFrame) -> list[TrainValid]:
    """Return the splitter's folds of the frame's rows, which it sees in order of time, if any.

    The folds are never altered: those that would leak are refused.
    """
    target = str(cv.splitter)
    order = np.arange(len(labels)) if labels.time is None else labels.time.argsort(kind="stable")
    ordered = labels.take(order)
    remedy = "Check its arguments in cv, and set cv.group if its split(X, y, groups) needs groups."
    blame = blame_user_code(f"The splitter {target}", target.rpartition(".")[0], remedy)
    with blame, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The groups parameter is")
        splitter = Recipe(target, _fill_arguments(cv))()
        splits = islice(splitter.split(frame[order], ordered.y, ordered.group), MAX_FOLDS + 1)
        # A row that is drawn twice is used once, or its copy would leak its label in fold steps.
        pairs = [(np.unique(order[train]), np.unique(order[valid])) for train, valid in splits]
    if not 1 <= len(pairs) <= MAX_FOLDS:
        count = f"more than {MAX_FOLDS:,}" if pairs else "no"
        raise UserError(f"The splitter {target} gives {count} folds. Change its arguments in cv.")
    for fold, (train, valid) in enumerate(pairs):
        _check_fold(f"Fold {fold} of the splitter {target}", train, valid, labels.group)
    return pairs


def _fill_arguments(cv: Validation) -> dict[str, Any]:
    """Return the splitter's arguments: those given, and the other `cv` keys that it accepts."""
    parameters = inspect.signature(load(str(cv.splitter))).parameters
    given = cv.model_extra or {}
    offered = {"seed": cv.seed, **cv.shared_keys}
    if "folds" in offered:
        offered["n_splits"] = cv.folds
    # KFold and its kin refuse a random_state unless they shuffle.
    if "shuffle" not in parameters or given.get("shuffle", parameters["shuffle"].default):
        offered["random_state"] = cv.seed
    if cv.gap and "gap" not in parameters and not (cv.holdout and cv.time):
        raise UserError(f"cv.gap is set, but {cv.splitter} has no argument gap. Set cv.gap=0.")
    return {name: value for name, value in offered.items() if name in parameters} | given


def _check_fold(name: str, train: np.ndarray, valid: np.ndarray, group: np.ndarray | None) -> None:
    if not len(valid):
        raise UserError(f"{name} validates no rows. Change its arguments in cv.")
    if shared := np.isin(valid, train).sum():
        raise UserError(
            f"{name} trains on {shared:,} of the rows that it validates, which would flatter the "
            "score. Make its split() yield training and validation rows that do not overlap."
        )
    if group is not None and np.isin(group[valid], group[train]).any():
        raise UserError(
            f"{name} trains on groups that it also validates. Use a splitter that keeps groups "
            "whole, such as GroupKFold, or set cv.group=null."
        )
