"""A competition with its files read and checked, and everything about it decided."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.cache.store import Store, digest
from foldstack.config.competition import Competition, Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.infer_columns import training_table, with_roles
from foldstack.data.infer_task import decide_task, find_column
from foldstack.data.patterns import matches_column
from foldstack.data.split_columns import split_columns
from foldstack.data.submission_format import (
    SubmissionFormat,
    check_ids,
    joined_ids,
    plain_form,
    positions,
    sample_columns,
    sample_form,
)
from foldstack.errors import UserError
from foldstack.validation.folds import Folds
from foldstack.validation.metrics import Metric, get_metric
from foldstack.validation.planning import decide_validation, make_folds
from foldstack.validation.scoring import Scorer

FEWEST_ROWS = 10


@dataclass(frozen=True)
class TestSet:
    """Rows to predict: their table, the submission's ids, and the table's row for each of those."""

    table: Table
    ids: pl.DataFrame
    order: np.ndarray


@dataclass(frozen=True)
class CompetitionData:
    """`competition` leaves nothing to infer. `ids` and `target` are the training rows', as read."""

    competition: Competition
    metric: Metric
    labels: Labels
    folds: Folds
    train: Table
    ids: pl.Series
    target: pl.Series
    form: SubmissionFormat
    test: TestSet | None

    def scorer(self, store: Store) -> Scorer:
        also = tuple(map(get_metric, self.competition.also))
        return Scorer(self.metric, self.labels, self.folds, store, also, self.competition.threshold)

    def oof_columns(self) -> dict[str, pl.Series]:
        """Those that stand before the predictions in oof.parquet."""
        fold = pl.Series(self.folds.number, dtype=pl.Int16)
        return {"id": self.ids, "fold": fold.set(fold < 0, None), "target": self.target}

    @property
    def fingerprint(self) -> str:
        """Equal for runs whose OOF predictions can be stacked: same rows, labels and folds."""
        ids = "\n".join(self.ids)
        return digest(ids, self.labels.y, self.labels.task.classes, self.folds.fingerprint)


def load_data(folder: DataFolder, fold_store: Store) -> CompetitionData:
    train, test = folder.main_file("train"), folder.main_file("test")
    sample = folder.main_file("sample") if test else None
    if train is None:
        raise UserError("There is no training file. Set train.")
    competition = with_roles(folder.competition, train, test, sample)
    target, ids = str(competition.target), competition.id or ()
    table = training_table(train, competition, ids)
    if table.height < FEWEST_ROWS:
        raise UserError(
            f"{train.name} has {table.height} rows; at least {FEWEST_ROWS} are needed. "
            "Check that it is the whole training file."
        )
    train_ids = _training_ids(table, ids, train.name)
    values = table.select([target]).to_series()

    sample_ids: dict[str, str | None] = {}
    examples = pl.DataFrame()
    if sample and test:
        header, sample_ids = sample_columns(sample.header, ids, target, test.header)
        examples = sample.texts().select([c for c in header if c not in sample_ids])
    spellings = table.schema[target].get("boolean", ())
    metric, task, y = decide_task(competition, values, spellings, examples)
    _check_extra_scores(competition, task)
    cv = decide_validation(competition.cv, task)
    group, time, given = split_columns(cv, table, train)
    if task.ranks:
        time = _checked_lists(y, group, time, given, cv)
    labels = Labels(task, y, _weights(table, competition.weight), group, time)
    is_own = not isinstance(competition.metric, str | None)
    if is_own:
        metric.dry_run(labels)
    decided = {
        "metric": competition.metric if is_own else metric.name,
        "task": "ranking" if task.ranks else task.kind,
        "positive": task.classes[1] if task.kind == "binary" else None,
        "cv": cv,
    }
    competition = competition.model_copy(update=decided)

    as_labels = metric.reads == "labels"
    form = plain_form(ids, target, task, as_labels)
    if sample:
        form = sample_form(sample.name, header, sample_ids, task, as_labels)
    if task.ranks:
        form = form.ranked_within(str(cv.group), is_given=sample is not None)
    unused = competition.unused(c for c in train.header if matches_column(competition.exclude, c))
    sheet = read_test_set(test, competition, table.schema, form, unused) if test else None
    if sample and test and sheet:
        sheet = _in_sample_order(sheet, form, sample, test.name)
        if form.ids and not any(form.ids.values()):
            first = joined_ids(sheet.ids).cast(pl.Int64, strict=False).min()
            form = replace(form, first_number=first if isinstance(first, int) else 0)
    folds = make_folds(cv, labels, given, fold_store)
    return CompetitionData(
        competition, metric, labels, folds, table, train_ids, values, form, sheet
    )


def read_test_set(
    raw: RawFile,
    competition: Competition,
    schema: Schema,
    form: SubmissionFormat,
    unused: Collection[str],
) -> TestSet:
    """Rows to predict in the file's own order, typed as the training rows were."""
    ids = list(competition.id or ())
    # What no model reads is left as text, so that nothing in it can stop the run.
    unread = {c for c in unused if c != competition.cv.group and find_column(c, raw.header)}
    like = {name: entry for name, entry in schema.items() if name not in unread}
    table = raw.table(dict.fromkeys([*ids, *sorted(unread)], "id"), like, ids)
    if table.height == 0:
        raise UserError(f"{raw.name} has no rows to predict. Check the file, or set test=false.")
    check_ids(table.select(ids), raw.name)
    written = [name for name in form.ids.values() if name]
    if form.within and not find_column(str(form.ids[form.within]), raw.header):
        raise UserError(f"{raw.name} lacks {form.within}, which names each row's list. Add it.")
    # The sample file may go by a column that is not the id, and so is not in the table as typed.
    as_typed = table if set(written) <= set(ids) else raw.table(dict.fromkeys(written, "id"), like)
    own = as_typed.select(written)
    if as_typed is not table and not form.within:
        check_ids(own, raw.name)
    return TestSet(table, form.id_frame(own, table.height), np.arange(table.height))


def _check_extra_scores(competition: Competition, task: Task) -> None:
    if competition.threshold.to_plain() and task.kind != "binary":
        raise UserError(f"A threshold needs a binary target, not {task.kind}. Remove threshold.")
    for metric in map(get_metric, competition.also):
        unfit = {"labels": not task.classes, "lists": not task.ranks}.get(metric.reads, task.ranks)
        if unfit or task.kind not in metric.kinds:
            raise UserError(f"{metric.name} cannot score this task. Remove it from also.")


def _checked_lists(
    y: np.ndarray, group: np.ndarray | None, time: np.ndarray | None, given: np.ndarray | None,
    cv: Validation,
) -> np.ndarray | None:  # fmt: skip
    """Each row's time: its list's latest, so that no fold cuts a list."""
    assert group is not None

    def highest(values: np.ndarray) -> np.ndarray:
        by_list = np.full(group.max() + 1, values.min())
        np.maximum.at(by_list, group, values)
        return by_list[group]

    if (highest(y) == y).all():
        raise UserError(
            f"All the rows of each {cv.group} have the same target, so there is no order to "
            "learn. Set cv.group to the column that names each list."
        )
    if given is not None and (highest(given) != given).any():
        raise UserError(
            f"{cv.column} puts one {cv.group}'s rows in several folds. Keep each whole."
        )
    return None if time is None else highest(time)


def _training_ids(table: Table, ids: tuple[str, ...], file: str) -> pl.Series:
    """Row numbers, unless the training file has the whole id."""
    if not ids or not set(ids) <= table.schema.keys():
        return pl.int_range(table.height, eager=True).cast(pl.String).alias("id")
    own = table.select(ids)
    check_ids(own, file)
    return joined_ids(own)


def _weights(table: Table, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    weight = table.select([name])[name].cast(pl.Float64, strict=False).to_numpy()
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise UserError(f"The weight {name} must be a number of 0 or more in every row. Mend it.")
    return weight


def _in_sample_order(
    sheet: TestSet, form: SubmissionFormat, sample: RawFile, test_name: str
) -> TestSet:
    table, rows = sample.texts(), len(sheet.order)
    ids = table.select(form.ids)
    check_ids(ids, sample.name)
    remedy = "Set sample to the file that belongs with the test file, or sample=false."
    if any(form.ids.values()):
        order = positions(joined_ids(ids), joined_ids(sheet.ids), sample.name, test_name, remedy)
        return TestSet(sheet.table, ids, order)
    if table.height != rows:
        raise UserError(
            f"{sample.name} has {table.height:,} rows and {test_name} has {rows:,}, "
            f"with no id in common. {remedy}"
        )
    if ids.width:
        # Ids that count the test file's rows say which is which, even in a re-sorted sample.
        numbers = joined_ids(ids).cast(pl.Int64, strict=False).to_numpy()
        if np.array_equal(np.sort(numbers - numbers.min()), sheet.order):
            return TestSet(sheet.table, ids, numbers - numbers.min())
    return TestSet(sheet.table, ids, sheet.order)
