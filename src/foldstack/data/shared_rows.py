"""What several targets share: the training rows, their folds, and the submission's columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldstack.cache.store import Store
from foldstack.config.competition import Competition, CustomMetric
from foldstack.core.labels import Labels, Task
from foldstack.core.table import Table
from foldstack.data.classes import find_class_by_figure
from foldstack.data.files import DataFolder
from foldstack.data.fold_columns import read_fold_columns
from foldstack.data.infer_folds import infer_folds
from foldstack.data.infer_task import resolve_metric
from foldstack.data.loading import MIN_ROWS, read_ids, read_weights
from foldstack.data.patterns import matches_column
from foldstack.data.submission_format import make_default_format
from foldstack.data.target_columns import TargetFiles
from foldstack.data.target_files import TargetFolder, drop_columns, list_fields
from foldstack.data.test_set import read_test_set
from foldstack.data.unlabelled import check_blanks
from foldstack.errors import UserError, suggest
from foldstack.validation.folds import Folds, read_folds
from foldstack.validation.metrics import Metric
from foldstack.validation.planning import decide_validation, load_fold_table
from foldstack.validation.strata import assign_strata


@dataclass(frozen=True)
class SharedRows:
    """All the training rows, whichever labels they have. Their strata stand as their `labels`.

    `competition` has its id, metric and folds decided, and no one `target`.
    """

    competition: Competition
    files: TargetFiles
    ids: pl.Series
    labels: Labels
    fold_table: pl.DataFrame
    refit: bool

    @cached_property
    def folds(self) -> Folds:
        return read_folds(self.fold_table, self.labels, self.refit)

    @property
    def has_ids(self) -> bool:
        """Whether the training file has ids, without which the rows are numbered."""
        return bool(self.competition.id) and set(self.files.roles.id) <= set(
            self.files.table.schema
        )

    def find_labelled(self, target: str) -> np.ndarray:
        return self.files.values[target].is_not_null().to_numpy()

    def can_learn(self, target: str) -> bool:
        """Return whether every fold trains on two different labels, and two are validated."""
        table = self._select_folds(target)
        if self.labels.weight is not None:
            table = table.filter(self.labels.weight[table["row"].to_numpy()] > 0)
        trained = pl.col("label").filter(pl.col("role") == "train").n_unique()
        counts = table.group_by("repeat", "fold").agg(trained)["label"]
        validated = table.filter(role="valid")["label"].n_unique()
        is_enough = self.files.values[target].count() >= MIN_ROWS
        return is_enough and validated > 1 and bool((counts > 1).all())

    def open_folder(self, folder: DataFolder) -> TargetFolder:
        """Return the files as the one target that the folder's competition names sees them."""
        target, files = str(folder.competition.target), self.files
        is_labelled, table = self.find_labelled(target), self._select_folds(target).drop("label")
        numbers = pl.Series(np.cumsum(is_labelled) - 1, dtype=pl.Int32)
        table = table.with_columns(row=numbers.gather(table["row"]))
        others = [column for name, column in files.outputs.items() if name != target]
        sample = files.sample and drop_columns(files.sample, others)
        return TargetFolder(
            **list_fields(folder),
            whole=folder,
            is_labelled=is_labelled,
            sample=sample,
            fold_table=table,
            refit=self.refit,
        )

    def _select_folds(self, target: str) -> pl.DataFrame:
        """Return the fold table's rows that have a `label`, in the folds that validate some.

        A forward fold from before a rare event's first occurrence is left out too.
        """
        labels = self.files.values[target].gather(self.fold_table["row"])
        is_training, fold = pl.col("role") == "train", ("repeat", "fold")
        is_usable = (~is_training).any().over(fold)
        if self.competition.cv.scheme == "time":
            is_usable &= pl.col("label").filter(is_training).n_unique().over(fold) > 1
        return self.fold_table.with_columns(label=labels).drop_nulls().filter(is_usable)


def load_shared_rows(files: TargetFiles, fold_store: Store) -> SharedRows:
    """Decide the metric and the folds once, for all the targets."""
    given, table, train, roles = files.folder.competition, files.table, files.train, files.roles
    competition = given.model_copy(update=vars(roles) | {"metric": _choose_metric(files)})
    metric = resolve_metric(competition)
    _check_values(files, metric)
    _check_positive(files)
    has_classes = metric is None or metric.kinds != ("regression",)
    strata = assign_strata(files.values)
    task = Task("multiclass", tuple(map(str, range(strata.max() + 1))))
    cv = infer_folds(competition, train, table, _read_test_table(files, competition))
    if cv.time and not has_classes:
        # Early rows of a growing series are all in one stratum, and yet they differ.
        task, strata = Task("regression"), np.arange(table.height)
    competition = competition.model_copy(update={"cv": decide_validation(cv, task)})
    columns = read_fold_columns(competition, table, train)
    labels = Labels(task, strata, read_weights(table, roles.weight), columns.group, columns.time)
    folds = load_fold_table(competition.cv, labels, columns.given, fold_store, table)
    competition = competition.model_copy(update={"target": None})
    return SharedRows(competition, files, read_ids(table, roles.id, train.name), labels, *folds)


def _check_values(files: TargetFiles, metric: Metric | None) -> None:
    """Refuse a target that one column of a submission cannot hold, or that has no label."""
    if files.folder.competition.task == "ranking" or (metric and metric.reads == "lists"):
        raise UserError("Ranking has one target. Set target=NAME sample=false, or another metric.")
    for column in files.values:
        if not (count := column.drop_nulls().n_unique()):
            raise UserError(
                f"The target {column.name} is empty in every row of {files.train.name}. Fill it, "
                "or list the others in target and set sample=false."
            )
        check_blanks(column, files.train, files.folder.competition)
        if metric is None or metric.reads != "probabilities" or count <= 2:
            continue
        if not (
            metric.takes_shares and column.dtype.is_numeric() and column.is_between(0, 1).all()
        ):
            raise UserError(
                f"{column.name} has {count:,} different values, and among several targets "
                f"{metric.name} needs two. Set a metric on values or labels, such as rmse or "
                "accuracy, or predict it alone with target=NAME sample=false."
            )


def _check_positive(files: TargetFiles) -> None:
    """Refuse a class that no target has, since each target would pass over it."""
    if not isinstance(positive := files.folder.competition.positive, str):
        return
    texts = files.train.read_texts(list(files.outputs))
    found = (column.drop_nulls().unique().sort() for column in texts)
    classes = list(dict.fromkeys(name for names in found for name in names))
    if not find_class_by_figure(positive, classes):
        raise UserError(f"positive={positive} is no target's class. {suggest(positive, classes)}")


def _choose_metric(files: TargetFiles) -> str | CustomMetric | None:
    """Choose a metric that suits every target. Binary ones are left to the usual rule."""
    given, values = files.folder.competition, files.values
    is_binary = all(column.drop_nulls().n_unique() <= 2 for column in values)
    if given.metric or (is_binary and given.task != "regression"):
        return given.metric
    is_numeric = all(column.dtype.is_numeric() for column in values)
    return "rmse" if is_numeric and given.task in (None, "regression") else "accuracy"


def _read_test_table(files: TargetFiles, competition: Competition) -> Table | None:
    if files.test is None or not competition.cv.is_undecided:
        return None
    schema, roles = files.table.schema, files.roles
    unused = competition.unused(c for c in schema if matches_column(roles.exclude, c))
    layout = make_default_format(roles.id, roles.target, Task("regression"), as_labels=False)
    return read_test_set(files.test, competition, schema, layout, unused, True).table
