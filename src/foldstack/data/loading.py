"""Loading a competition: its main files are read and checked, and the rest is inferred."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from foldstack.cache.store import Store, digest
from foldstack.config.competition import Competition, CustomMetric
from foldstack.core.labels import Labels, Task
from foldstack.core.table import Table
from foldstack.core.target_range import drop_recent_bounds
from foldstack.data.composed_ids import find_composed_id
from foldstack.data.count_weights import number_copies, write_out_counts
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.fold_columns import keep_lists_whole, read_fold_columns
from foldstack.data.infer_columns import Roles, infer_roles, read_training_table
from foldstack.data.infer_folds import infer_folds
from foldstack.data.infer_task import infer_task
from foldstack.data.metric_trial import settle_metric
from foldstack.data.patterns import matches_column
from foldstack.data.sample_values import match_sample_values
from foldstack.data.submission_format import SubmissionFormat, check_ids, find_sample_ids, join_ids
from foldstack.data.target_files import TargetFolder, list_fields
from foldstack.data.test_set import TestSet, order_as_sample, read_submission_format, read_test_set
from foldstack.data.unlabelled import LabelledRows, check_blanks
from foldstack.errors import UserError
from foldstack.validation.folds import Folds, read_folds
from foldstack.validation.metrics import Metric, get_metric
from foldstack.validation.planning import decide_validation, make_folds
from foldstack.validation.scoring import Scorer

MIN_ROWS = 10


@dataclass(frozen=True)
class CompetitionData:
    """A competition's main files, read and checked.

    `competition` is resolved: it leaves nothing to infer. `ids` and `target` are those of the
    training rows, as they were read. If `is_counted`, a summary table's rows were written out.
    """

    competition: Competition
    folder: DataFolder
    metric: Metric
    labels: Labels
    folds: Folds
    train: Table
    ids: pl.Series
    target: pl.Series
    submission_format: SubmissionFormat
    test: TestSet | None
    is_counted: bool = False

    @cached_property
    def scorer(self) -> Scorer:
        also, threshold = tuple(map(get_metric, self.competition.also)), self.competition.threshold
        return Scorer(self.metric, self.labels, self.folds, self.folder.store, also, threshold)

    @cached_property
    def fingerprint(self) -> str:
        """A key that is equal for runs that can be stacked: same rows, labels and folds."""
        return self.compute_fingerprint(self.labels.task.classes)

    def compute_fingerprint(self, classes: tuple[str, ...]) -> str:
        """Return the key of a run that spelt the classes in this way."""
        return digest("\n".join(self.ids), self.labels.y, classes, self.folds.fingerprint)

    def fill_submission(
        self, predicted: np.ndarray, thresholds: list[float] | None
    ) -> pl.DataFrame:
        """Make the submission from predictions that are in the test file's order."""
        assert self.test is not None
        ordered = predicted[self.test.order]
        return self.submission_format.fill(self.test.ids, ordered, self.labels.task, thresholds)

    def tabulate_oof(self, predictions: Mapping[str, np.ndarray]) -> pl.DataFrame:
        """Make oof.parquet's table. Rows that were not predicted are null."""

        def to_column(values: np.ndarray) -> pl.Series:
            series = pl.Series(values[:, 0] if values.shape[1] == 1 else values)
            return pl.select(pl.when(pl.Series(~np.isnan(values[:, 0]))).then(series)).to_series()

        fold = pl.Series(self.folds.number, dtype=pl.Int16)
        columns = {"id": self.ids, "fold": fold.set(fold < 0, None), "target": self.target}
        return pl.DataFrame(columns | {n: to_column(values) for n, values in predictions.items()})


def load_data(folder: DataFolder, fold_store: Store) -> CompetitionData:
    """Read the main files, and resolve the competition from them and its YAML."""
    given = folder.competition
    train, test = folder.find_main_file("train"), folder.find_main_file("test")
    sample = folder.find_main_file("sample") if test else None
    if train is None:
        raise UserError("There is no training file. Set train.")
    roles = infer_roles(given, train, test, sample)
    table = read_training_table(train, roles)
    ids, target = read_ids(table, roles.id, train.name), table.select([roles.target]).to_series()
    given = settle_metric(given, target.drop_nulls())
    if target.has_nulls():
        check_blanks(
            target, train, given, is_alone=True, has_test=bool(test) or given.test is False
        )
        train = LabelledRows(**list_fields(train), is_labelled=target.is_not_null().to_numpy())
        table = read_training_table(train, roles)
        ids, target = ids.filter(train.is_labelled), target.drop_nulls()
    if table.height < MIN_ROWS:
        raise UserError(
            f"{train.name} has {table.height} rows with a label; at least {MIN_ROWS} are needed. "
            "Check that it is the whole training file."
        )
    examples, column = _read_examples(roles, sample, test), table.schema[roles.target]
    read_typed = partial(_read_as_typed, train, roles.target)
    metric, task, y, typed, positive = infer_task(given, target, column, read_typed, examples)
    _check_extra_scores(given, task)
    inferred = {
        "train": train.name,
        "test": test.name if test else False,
        "sample": sample.name if sample else False,
        "extra_train": tuple(file.name for file in folder.find_extra_files()),
        "metric": given.metric if isinstance(given.metric, CustomMetric) else metric.name,
        "task": "ranking" if task.is_ranking else task.kind,
        "positive": positive,
    }
    competition = given.model_copy(update=vars(roles) | inferred)
    layout, test_set = read_submission_format(competition, sample, test, task, metric), None
    layout = match_sample_values(layout, given.submission.labels, metric, typed, examples)
    if test:
        layout = find_composed_id(layout, sample, test) if sample else layout
        unused = competition.unused(c for c in table.schema if matches_column(roles.exclude, c))
        test_set = read_test_set(test, competition, table.schema, layout, unused, True)
        if sample:
            test_set = order_as_sample(test_set, layout, sample, test.name)
            layout = layout.with_numbering_of(test_set.ids)

    cv = infer_folds(competition, train, table, test_set.table if test_set else None)
    cv = decide_validation(cv, task)
    competition = competition.model_copy(update={"cv": cv})
    if (written := write_out_counts(table, roles, folder.store)) is not None:
        table, rows = written
        ids, target, y = number_copies(ids, rows), target.gather(rows), y[rows]
    columns = read_fold_columns(competition, table, train)
    if task.is_ranking:
        columns = keep_lists_whole(columns, y, cv)
    if columns.time is not None and task.kind == "regression" and not task.predicts_probabilities:
        task = replace(task, bounds=drop_recent_bounds(task.bounds, y, columns.time))
    labels = Labels(task, y, read_weights(table, roles.weight), columns.group, columns.time)
    if isinstance(given.metric, CustomMetric):
        metric.dry_run(labels)
    if isinstance(folder, TargetFolder):
        folds = read_folds(folder.fold_table, labels, folder.refit)
    else:
        folds = make_folds(cv, labels, columns.given, fold_store, table, columns.min_gaps)
    return CompetitionData(
        competition, folder, metric, labels, folds, table, ids, target, layout, test_set,
        is_counted=written is not None,
    )  # fmt: skip


def _read_examples(roles: Roles, sample: RawFile | None, test: RawFile | None) -> pl.DataFrame:
    """Read the sample submission's columns of predictions."""
    if not (sample and test):
        return pl.DataFrame()
    header, ids = find_sample_ids(sample.header, roles.id, roles.target, test.header)
    return sample.read_as_text().select(name for name in header if name not in ids)


def _read_as_typed(train: RawFile, target: str) -> pl.Series:
    return train.read_texts([target]).to_series()


def _check_extra_scores(competition: Competition, task: Task) -> None:
    if competition.threshold.to_plain() and task.kind != "binary":
        raise UserError(f"A threshold needs a binary target, not {task.kind}. Remove threshold.")
    for metric in map(get_metric, competition.also):
        if not metric.can_score(task):
            raise UserError(f"{metric.name} cannot score this task. Remove it from also.")


def read_ids(table: Table, ids: tuple[str, ...], file: str) -> pl.Series:
    """Read the training rows' ids, or number the rows if the file lacks a part of the id."""
    if not ids or not set(ids) <= table.schema.keys():
        return pl.int_range(table.height, eager=True).cast(pl.String).alias("id")
    columns = table.select(ids)
    check_ids(columns, file)
    return join_ids(columns)


def read_weights(table: Table, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    weight = table.select([name])[name].cast(pl.Float64, strict=False).to_numpy()
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise UserError(f"The weight {name} must be a number of 0 or more in every row. Mend it.")
    return weight
