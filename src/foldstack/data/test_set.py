"""The rows to predict, and the order in which a submission lists them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.config.competition import Competition
from foldstack.core.labels import Task
from foldstack.core.schema import Schema
from foldstack.core.table import Table
from foldstack.data.column_lookup import find_column
from foldstack.data.files import RawFile
from foldstack.data.submission_format import (
    SubmissionFormat,
    check_ids,
    find_sample_ids,
    join_ids,
    locate_ids,
    make_default_format,
    make_sample_format,
)
from foldstack.errors import UserError
from foldstack.validation.metrics import Metric


@dataclass(frozen=True)
class TestSet:
    """The rows to predict. `order` gives the table's row for each of the submission's `ids`."""

    table: Table
    ids: pl.DataFrame
    order: np.ndarray


def read_test_set(
    raw: RawFile,
    competition: Competition,
    schema: Schema,
    layout: SubmissionFormat | None,
    unused: Collection[str],
    may_be_ruined: bool = False,
) -> TestSet:
    """Read the rows to predict in the file's order, typed as the training rows were."""
    ids = [name for name in competition.id or () if layout or find_column(name, raw.header)]
    # What no model reads is left as text, so that nothing in it can stop the run.
    unread = {c for c in unused if c != competition.cv.group and find_column(c, raw.header)}
    unread -= {entry.get("companion_of", "") for c, entry in schema.items() if c not in unused}
    like = {name: entry for name, entry in schema.items() if name not in unread}
    table = raw.table(
        dict.fromkeys([*ids, *sorted(unread)], "id"), like, ids, may_be_ruined=may_be_ruined
    )
    if table.height == 0:
        raise UserError(f"{raw.name} has no rows to predict. Check the file, or set test=false.")
    if layout is None:
        return TestSet(table, pl.DataFrame(), np.arange(table.height))
    check_ids(table.select(ids), raw.name)
    written = [name for name in layout.ids.values() if name] + list(layout.id_parts)
    if layout.within and not find_column(str(layout.ids[layout.within]), raw.header):
        raise UserError(f"{raw.name} lacks {layout.within}, which names each row's list. Add it.")
    # The sample file may go by a column that is not the id, and so is not in the table as typed.
    as_typed = table
    if not set(written) <= set(ids):
        as_typed = raw.table(dict.fromkeys([*written, *ids], "id"), like, ids, may_be_ruined=True)
    written_ids = as_typed.select(written)
    if as_typed is not table and not layout.within:
        check_ids(written_ids, raw.name)
    return TestSet(table, layout.make_id_frame(written_ids, table.height), np.arange(table.height))


def read_submission_format(
    competition: Competition,
    sample: RawFile | None,
    test: RawFile | None,
    task: Task,
    metric: Metric,
) -> SubmissionFormat:
    """Take the submission's columns from the sample file, or give it the usual ones."""
    ids, target, as_labels = competition.id or (), str(competition.target), metric.submits_labels
    if sample and test:
        header, id_columns = find_sample_ids(sample.header, ids, target, test.header)
        layout = make_sample_format(sample.name, header, id_columns, task, as_labels)
        if target in competition.targets:  # Among several, a column named 0 is a target, no class.
            layout = replace(layout, outputs=dict.fromkeys(layout.outputs))
    else:
        layout = make_default_format(ids, target, task, as_labels)
    return layout.with_ranks(str(competition.cv.group), bool(sample)) if task.is_ranking else layout


def order_as_sample(
    test: TestSet, layout: SubmissionFormat, sample: RawFile, test_name: str
) -> TestSet:
    table, rows = sample.read_as_text(), len(test.order)
    ids = table.select(layout.ids)
    check_ids(ids, sample.name)
    remedy = "Set sample to the file that belongs with the test file, or sample=false."
    if any(layout.ids.values()) or layout.id_parts:
        order = locate_ids(join_ids(ids), join_ids(test.ids), sample.name, test_name, remedy)
        return TestSet(test.table, ids, order)
    if table.height != rows:
        raise UserError(
            f"{sample.name} has {table.height:,} rows and {test_name} has {rows:,}, "
            f"with no id in common. {remedy}"
        )
    if ids.width:
        # Ids that count the test file's rows say which is which, even in a re-sorted sample.
        numbers = join_ids(ids).cast(pl.Int64, strict=False).to_numpy()
        if np.array_equal(np.sort(numbers - numbers.min()), test.order):
            return TestSet(test.table, ids, numbers - numbers.min())
    return TestSet(test.table, ids, test.order)
