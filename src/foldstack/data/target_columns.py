"""Finding the columns of several targets, in the training file and in the submission."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.files import DataFolder, RawFile
from foldstack.data.infer_columns import (
    ONE_HOT,
    Roles,
    infer_roles,
    is_one_hot,
    list_sample_targets,
    read_training_table,
)
from foldstack.data.infer_task import resolve_metric
from foldstack.data.long_submission import LongFormat, widen_sample
from foldstack.data.submission_format import find_sample_ids
from foldstack.errors import UserError, format_names


@dataclass(frozen=True)
class TargetFiles:
    """The main files of a competition that has several target columns.

    `outputs` maps each target to the submission's column for it. If the sample file is `long`,
    `sample` is its wide form.
    """

    folder: DataFolder
    train: RawFile
    test: RawFile | None
    sample: RawFile | None
    roles: Roles
    outputs: dict[str, str]
    long: LongFormat | None

    @cached_property
    def table(self) -> Table:
        return read_training_table(self.train, self.roles)

    @cached_property
    def values(self) -> pl.DataFrame:
        return self.table.select(self.outputs)

    def as_classes(self) -> dict[str, object] | None:
        """Return the keys that make one target of one-hot columns, if the metric asks for that.

        The log loss of classes is not the mean of each column's, and needs rows that sum to one.
        """
        given, metric = self.folder.competition, resolve_metric(self.folder.competition)
        is_asked = given.task == "multiclass" or (
            given.task is None and (metric is None or metric.name == "logloss")
        )
        has_class_columns = not self.long and (self.sample or self.values.width > 2)
        if not (is_asked and has_class_columns and is_one_hot(self.values)):
            return None
        return {"target": ONE_HOT, "targets": self.roles.targets}


def find_target_files(folder: DataFolder) -> TargetFiles | None:
    """Find the targets that the YAML lists or the sample file asks for, if there are several."""
    given = folder.competition
    train, test = folder.find_main_file("train"), folder.find_main_file("test")
    sample = folder.find_main_file("sample") if test else None
    if train is None:
        return None
    long, sample = widen_sample(train, test, sample)
    if not given.targets and len(list_sample_targets(train, test, sample)) < 2:
        return None
    roles = infer_roles(given, train, test, sample)
    if len(targets := roles.targets) > len(set(targets)):
        raise UserError(f"target names a column twice: {format_names(targets)}. Name each once.")
    outputs = _match_outputs(targets, sample) if sample else {name: name for name in targets}
    if test and sample:
        header, ids = find_sample_ids(sample.header, roles.id, roles.target, test.header)
        if unknown := [name for name in header if name not in (*ids, *outputs.values())]:
            raise UserError(
                f"{sample.name} also asks for {format_names(unknown)}, which {train.name} lacks. "
                "Add those labels to it, or set sample=false."
            )
    return TargetFiles(folder, train, test, sample, roles, outputs, long)


def _match_outputs(targets: Sequence[str], sample: RawFile) -> dict[str, str]:
    """Find each target's column, which has its name or adds to it, as `pred_age` does."""
    exact = {target: find_column(target, sample.header) for target in targets}
    free, outputs = [name for name in sample.header if name not in exact.values()], dict[str, str]()
    for target, column in exact.items():
        pattern = rf"(?<![^\W_]){re.escape(target)}(?![^\W_])"
        found = [column] if column else [n for n in free if re.search(pattern, n, re.IGNORECASE)]
        if len(found) != 1 or found[0] in outputs.values():
            raise UserError(
                f"{sample.name} has no one column for the target {target} (found: "
                f"{format_names(sample.header)}). Name its columns as the targets are, or set "
                "sample=false for a column each."
            )
        outputs[target] = found[0]
    return outputs
