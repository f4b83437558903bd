"""A competition with its files read and checked, and everything about it decided."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.blocks.selection import named_by
from foldstack.competition import Competition, Validation
from foldstack.errors import UserError
from foldstack.folds import Folds
from foldstack.inference import column_named, decide_task, find_id, find_target, matching
from foldstack.labels import Labels
from foldstack.metrics import Metric
from foldstack.raw_files import Folder, Raw
from foldstack.store import Entry, Store, digest
from foldstack.submission import (
    Form,
    check_ids,
    joined_ids,
    plain_form,
    positions,
    sample_form,
    sample_id_columns,
)
from foldstack.tables.options import Schema
from foldstack.validation import decide_validation, make_folds, split_columns

FEWEST_ROWS = 10


@dataclass(frozen=True)
class Sheet:
    """Rows to predict: their table, the submission's ids, and the table's row for each of those."""

    table: Entry
    ids: pl.DataFrame
    order: np.ndarray


@dataclass(frozen=True)
class Contest:
    """`competition` leaves nothing to infer. `ids` and `target` are the training rows', as read."""

    competition: Competition
    metric: Metric
    labels: Labels
    folds: Folds
    train: Entry
    ids: pl.Series
    target: pl.Series
    form: Form
    test: Sheet | None

    @property
    def fingerprint(self) -> str:
        """Equal for runs whose OOF predictions can be stacked: same rows, labels and folds."""
        ids = "\n".join(self.ids)
        return digest(ids, self.labels.y, self.labels.task.classes, self.folds.fingerprint)


def open_contest(folder: Folder, fold_store: Store) -> Contest:
    train, test = folder.main_file("train"), folder.main_file("test")
    sample = folder.main_file("sample") if test else None
    if train is None:
        raise UserError("There is no training file. Set train.")
    competition = _with_roles(folder.competition, train, test, sample)
    target, ids = str(competition.target), competition.id or ()
    own_ids = [name for name in ids if name in train.header]
    table = train.table(_types(competition, own_ids))
    if table["rows"] < FEWEST_ROWS:
        raise UserError(
            f"{train.name} has {table['rows']} rows; at least {FEWEST_ROWS} are needed. "
            "Check that it is the whole training file."
        )
    roles = _columns(table, [*own_ids, target, competition.weight])
    check_ids(roles.select(pl.nth(range(len(own_ids)))), train.name)

    sample_ids = sample_id_columns(sample.header, ids, target) if sample else {}
    value_columns = len(sample.header) - len(sample_ids) if sample else 0
    spellings = table["schema"][target].get("boolean", ())
    metric, task, y = decide_task(competition, roles[target], spellings, value_columns)
    cv = decide_validation(competition.cv, task)
    decided = {"metric": competition.metric or metric.name, "task": task.kind, "cv": cv}
    positive = task.classes[1] if task.kind == "binary" else None
    competition = competition.model_copy(update={**decided, "positive": positive})
    group, time, given = split_columns(cv, _columns(table, [cv.group, cv.time, cv.column]))
    labels = Labels(task, y, _weights(roles, competition.weight), group, time)

    as_labels = metric.reads == "labels"
    form = plain_form(ids, target, task, as_labels)
    excluded = {name for name in train.header if named_by(competition.exclude, name)}
    unused = competition.unused(excluded)
    sheet = read_sheet(test, competition, table["schema"], form, unused) if test else None
    if sample and test and sheet:
        form = sample_form(sample.name, sample.header, sample_ids, task, as_labels)
        sheet = _in_sample_order(sheet, form, sample, test.name)
    numbers = pl.int_range(len(y), eager=True).cast(pl.String).alias("id")
    train_ids = joined_ids(roles.select(pl.nth(range(len(own_ids))))) if own_ids else numbers
    folds = make_folds(cv, labels, given, fold_store)
    return Contest(competition, metric, labels, folds, table, train_ids, roles[target], form, sheet)


def read_sheet(
    raw: Raw, competition: Competition, schema: Schema, form: Form, unused: Collection[str]
) -> Sheet:
    """Rows to predict in the file's own order, typed as the training rows were."""
    ids = list(competition.id or ())
    declared = {name: kind for name, kind in competition.types.items() if name not in unused}
    like = {name: entry for name, entry in schema.items() if name not in unused}
    table = raw.table(declared | dict.fromkeys(ids, "id"), like)
    if table["rows"] == 0:
        raise UserError(f"{raw.name} has no rows to predict. Check the file, or set test=false.")
    own = _columns(table, ids)
    check_ids(own, raw.name)
    return Sheet(table, form.id_frame(own, table["rows"]), np.arange(table["rows"]))


def _with_roles(
    given: Competition, train: Raw, test: Raw | None, sample: Raw | None
) -> Competition:
    """With the files' names, and every column named as the training file spells it."""

    def column(name: str | None, key: str) -> str | None:
        return name and column_named(name, key, train.header, train.name)

    def empty_in_test() -> list[str]:
        schema = test.table({})["schema"] if test else {}
        return [name for name, entry in schema.items() if entry.get("empty")]

    def is_unique(name: str) -> bool:
        values = _columns((test or train).table({}), [name])[name]
        own = matching(name, train.header)
        trained = _columns(train.table({}), [own])[own] if own else values
        return all(one.n_unique() == len(one) and not one.has_nulls() for one in (values, trained))

    sample_header = sample.header if sample else []
    target = column(given.target, "target") or find_target(
        train.header, test.header if test else None, sample_header, empty_in_test
    )
    # Real training files sometimes have no id; the rows to predict must.
    named_in = test or train
    columns = [name for name in named_in.header if not matching(name, [target])]
    if given.id is None:
        ids = find_id(target, columns, sample_header, is_unique)
    else:
        ids = tuple(column_named(name, "id", columns, named_in.name) for name in given.id)
    cv: Validation = given.cv
    splitters = {key: column(getattr(cv, key), f"cv.{key}") for key in ("group", "time", "column")}
    decided = {
        "train": train.name,
        "test": test.name if test else False,
        "sample": sample.name if sample else False,
        "id": tuple(matching(name, train.header) or name for name in ids),
        "target": target,
        "weight": column(given.weight, "weight"),
        "cutoff": column(given.cutoff, "cutoff"),
        "cv": cv.model_copy(update=splitters),
        "types": {matching(name, train.header) or name: t for name, t in given.types.items()},
    }
    return given.model_copy(update=decided)


def _types(competition: Competition, ids: list[str]) -> dict[str, str]:
    return competition.types | dict.fromkeys(ids, "id")


def _columns(table: Entry, names: list) -> pl.DataFrame:
    wanted = [name for name in dict.fromkeys(names) if name]
    return table.scan("table").select(pl.selectors.by_name(wanted)).collect()


def _weights(roles: pl.DataFrame, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    weight = roles[name].cast(pl.Float64, strict=False).to_numpy()
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise UserError(f"The weight {name} must be a number of 0 or more in every row. Mend it.")
    return weight


def _in_sample_order(sheet: Sheet, form: Form, sample: Raw, test_name: str) -> Sheet:
    table = sample.table(dict.fromkeys(sample.header, "id"))
    ids = _columns(table, list(form.ids))
    check_ids(ids, sample.name)
    remedy = "Set sample to the file that belongs with the test file, or sample=false."
    own = [name for name in form.ids.values() if name]
    if own:
        present = joined_ids(_columns(sheet.table, own))
        order = positions(joined_ids(ids), present, sample.name, test_name, remedy)
        return Sheet(sheet.table, ids, order)
    if table["rows"] != len(sheet.order):
        raise UserError(
            f"{sample.name} has {table['rows']:,} rows and {test_name} has {len(sheet.order):,}, "
            f"with no id in common. {remedy}"
        )
    return replace(sheet, ids=ids)
