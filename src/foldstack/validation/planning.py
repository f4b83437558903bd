"""From a competition's `cv` settings to its folds."""

from dataclasses import asdict

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Store
from foldstack.config.competition import Scheme, Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.tables.reading import settle_frame
from foldstack.errors import UserError
from foldstack.validation.folds import Folds, read_folds
from foldstack.validation.schemes import FoldPlan, fold_table

NEEDS = {"group": "group", "stratified_group": "group", "time": "time", "column": "column"}
MOST_GIVEN_FOLDS = 1_000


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


def split_columns(cv: Validation, table: Table, train: RawFile) -> list[np.ndarray | None]:
    """Codes in sorted order for the group, the time and the user's fold (-1: always trained on)."""
    codes: list[np.ndarray | None] = []
    for key in ("group", "time", "column"):
        if (name := getattr(cv, key)) is None:
            codes.append(None)
            continue
        column = table.select([name])
        if key == "time" and table.schema[name]["type"] == "id":
            column, _ = settle_frame(column, train.name, train.options)
        values = column.to_series()
        if key == "column" and values.dtype.is_integer():
            values = values.set(values < 0, None)
        elif key != "column" and values.has_nulls():
            raise UserError(f"cv.{key}={name} is empty in {values.null_count():,} rows. Fill them.")
        if key == "time" and values.dtype == pl.String:
            raise UserError(
                f"cv.time={name} holds text such as {values[0]}, whose order in time is unknown. "
                "Set competition.read.date_format, or use a column of dates or numbers."
            )
        if key == "column" and (count := values.n_unique()) > min(
            MOST_GIVEN_FOLDS, len(values) / 2
        ):
            raise UserError(
                f"cv.column={name} has {count:,} different values, too many for fold numbers. "
                f"To keep the rows that share a value together, set cv.group={name} instead."
            )
        codes.append((values.rank("dense").cast(pl.Int64).fill_null(0) - 1).to_numpy())
    return codes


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
