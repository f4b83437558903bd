"""From a competition's `cv` settings to its folds."""

from dataclasses import asdict

import numpy as np

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Store
from foldstack.config.competition import Scheme, Validation
from foldstack.core.labels import Labels, Task
from foldstack.errors import UserError
from foldstack.validation.folds import Folds, read_folds
from foldstack.validation.schemes import FoldPlan, fold_table

NEEDS = {"group": "group", "stratified_group": "group", "time": "time", "column": "column"}


def decide_validation(cv: Validation, task: Task) -> Validation:
    """With a scheme that honours the columns named, and a refit where folds leave rows unseen."""
    shuffled: Scheme = "stratified" if task.classes and cv.stratify else "kfold"
    scheme = cv.scheme or ("column" if cv.column else "time" if cv.time else shuffled)
    if cv.group and scheme in ("stratified", "kfold"):
        scheme = "stratified_group" if scheme == "stratified" else "group"
    if cv.column and scheme != "column":
        raise UserError(f"cv.column is set, but the scheme is {scheme}. Add cv=column.")
    if cv.time and scheme not in ("time", "holdout") and not cv.holdout:
        raise UserError(f"cv.time is set, but the scheme is {scheme}. Add cv=time or cv.holdout.")
    if scheme in NEEDS and not getattr(cv, NEEDS[scheme]):
        raise UserError(f"cv={scheme} needs a column. Set cv.{NEEDS[scheme]}=NAME.")
    if cv.repeats > 1 and scheme in ("time", "column", "leave_one_out"):
        raise UserError(f"cv={scheme} gives the same folds each time. Set cv.repeats=1.")
    if cv.gap and not cv.time:
        raise UserError("cv.gap counts moments in time. Set cv.time=NAME, or cv.gap=0.")
    some_rows_unseen = scheme in ("time", "holdout", "leave_one_out") or cv.holdout > 0
    # "No refit" is not recorded, or a saved YAML edited to time folds would keep it.
    refit = True if cv.refit is None and some_rows_unseen else cv.refit
    return cv.model_copy(update={"scheme": scheme, "refit": refit})


def make_folds(cv: Validation, labels: Labels, given: np.ndarray | None, store: Store) -> Folds:
    plan = FoldPlan(
        cv.scheme or "kfold",
        cv.folds,
        cv.repeats,
        cv.seed,
        cv.share,
        cv.gap,
        cv.holdout,
        cv.stratify,
    )
    inputs = (asdict(plan), labels.key, given, code_key(fold_table.__module__))
    entry = store.entry(
        "fold_tables", *inputs, build=lambda: {"folds": fold_table(plan, labels, given)}
    )
    # The user's one validation fold is a holdout by another name.
    refit = given is not None and given.max() == 0 if cv.refit is None else cv.refit
    return read_folds(entry["folds"], labels, bool(refit))
