"""From a competition's `cv` settings to its folds."""

import numpy as np
import polars as pl

from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Store
from foldstack.config.competition import Scheme, Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.table import Table
from foldstack.errors import UserError
from foldstack.validation.folds import Folds, read_folds
from foldstack.validation.schemes import build_fold_table

REQUIRED_KEYS = {"group": "group", "stratified_group": "group", "time": "time", "column": "column"}


def decide_validation(cv: Validation, task: Task) -> Validation:
    """Fill in a scheme that uses the columns named, and a refit if the folds leave rows unseen."""
    if cv.splitter and cv.column:
        raise UserError("cv.column and cv._target_ both give the folds. Set one of them to null.")
    if cv.group and cv.group_copies:
        raise UserError("cv.group and cv.group_copies both give the groups. Remove one of them.")
    if cv.group_pattern and not cv.group:
        raise UserError("cv.group_pattern finds the group in a column. Set cv.group=NAME.")
    scheme = None if cv.splitter else _choose_scheme(cv, task)
    some_rows_unseen = scheme in ("time", "holdout", "leave_one_out") or cv.holdout > 0
    # "No refit" is not recorded, or a saved YAML edited to time folds would keep it.
    refit = True if cv.refit is None and some_rows_unseen else cv.refit
    return cv.model_copy(update={"scheme": scheme, "refit": refit})


def _choose_scheme(cv: Validation, task: Task) -> Scheme:
    shuffled: Scheme = "stratified" if task.classes and cv.stratify else "kfold"
    scheme = cv.scheme or ("column" if cv.column else "time" if cv.time else shuffled)
    given = {"group": cv.group or cv.group_copies, "time": cv.time, "column": cv.column}
    if given["group"] and scheme in ("stratified", "kfold"):
        scheme = "stratified_group" if scheme == "stratified" else "group"
    if cv.column and scheme != "column":
        raise UserError(f"cv.column is set, but the scheme is {scheme}. Add cv=column.")
    if cv.time and scheme not in ("time", "holdout") and not cv.holdout:
        raise UserError(f"cv.time is set, but the scheme is {scheme}. Add cv=time or cv.holdout.")
    if scheme in REQUIRED_KEYS and not given[REQUIRED_KEYS[scheme]]:
        raise UserError(f"cv={scheme} needs a column. Set cv.{REQUIRED_KEYS[scheme]}=NAME.")
    if cv.repeats > 1 and scheme in ("time", "column", "leave_one_out"):
        raise UserError(f"cv={scheme} gives the same folds each time. Set cv.repeats=1.")
    if cv.gap and not cv.time:
        raise UserError("cv.gap counts moments in time. Set cv.time=NAME, or cv.gap=0.")
    if cv.horizon and scheme != "time":
        raise UserError("cv.horizon is for cv=time. Set cv.time=NAME, or cv.horizon=null.")
    return scheme


def make_folds(
    cv: Validation,
    labels: Labels,
    given: np.ndarray | None,
    store: Store,
    table: Table,
    min_gaps: np.ndarray | None = None,
) -> Folds:
    rows, refit = load_fold_table(cv, labels, given, store, table, min_gaps)
    return read_folds(rows, labels, refit)


def load_fold_table(
    cv: Validation,
    labels: Labels,
    given: np.ndarray | None,
    store: Store,
    table: Table,
    min_gaps: np.ndarray | None = None,
) -> tuple[pl.DataFrame, bool]:
    """Build the fold table, or read it from the store, and say whether a refit predicts new rows.

    For the arguments, see `build_fold_table`.
    """

    def build() -> Artifacts:
        return {"folds": build_fold_table(cv, labels, given, table, min_gaps)}

    inputs = [cv.to_plain(), labels.key, given, min_gaps, code_key(build_fold_table.__module__)]
    inputs += [Recipe(cv.splitter, cv.model_extra or {}).key, table.key] if cv.splitter else []
    rows = store.entry("fold_tables", *inputs, build=build)["folds"]
    if cv.splitter:
        some_rows_unseen = rows.filter(role="train")["row"].n_unique() < len(labels)
    else:  # The user's one validation fold is a holdout by another name.
        some_rows_unseen = given is not None and given.max() == 0
    return rows, bool(some_rows_unseen if cv.refit is None else cv.refit)
