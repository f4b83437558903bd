"""Predictions that were made elsewhere, read from files so that they can join the stack."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.cache.store import digest
from foldstack.config.models import Imported
from foldstack.data.column_lookup import find_column, require_column
from foldstack.data.files import RawFile
from foldstack.data.loading import CompetitionData
from foldstack.data.submission_format import check_ids, join_ids, locate_ids
from foldstack.data.target_files import TargetFolder
from foldstack.errors import UserError, format_names
from foldstack.runs.provenance import list_test_ids


@dataclass(frozen=True)
class ImportedPredictions:
    name: str
    oof: np.ndarray
    test: np.ndarray

    @property
    def key(self) -> str:
        return digest(self.oof)

    @property
    def test_key(self) -> str:
        return digest(self.test)


def import_files(name: str, files: Imported, data: CompetitionData) -> ImportedPredictions:
    """Read predictions that were made elsewhere.

    The OOF file has `id`, `fold` and the predictions, and the test file has `id` and the same.
    """
    key = f"stack.imports.{name}"
    raw = data.folder.find_file(files.oof, f"{key}.oof")
    oof = _read_in_order(raw, data.ids, data, "the training file")
    fold = find_column("fold", oof.columns)
    if fold is None or data.folds.has_overlap:
        raise UserError(
            f"{raw.name} needs a column fold, and each row must be validated once, to show that "
            "its folds are this run's. Take id and fold from a run's oof.parquet."
        )
    covered = data.folds.covered
    pairs = pl.DataFrame({"ours": data.folds.number[covered], "theirs": oof[fold].gather(covered)})
    if not pairs.n_unique() == pairs["ours"].n_unique() == pairs["theirs"].n_unique():
        raise UserError(
            f"{raw.name} was made on other folds than this run's, so a stack would leak. Train it "
            "on the folds in a run's oof.parquet, or give its folds to this run with cv=column."
        )
    needed = np.concatenate([split.valid for split in data.folds.validating])
    values = _to_predictions(oof.drop(fold), needed, data, raw.name)
    labels = data.labels.columns()[needed]
    if np.allclose(values[needed], labels, rtol=0, atol=1e-6 * labels.std()):
        raise UserError(f"{raw.name} holds the labels themselves. Give out-of-fold predictions.")
    if data.test is None:
        return ImportedPredictions(name, values, values[:0])
    if files.test is None:
        raise UserError(f"There is a test file, so set {key}.test to the predictions for it.")
    raw = data.folder.find_file(files.test, f"{key}.test")
    ids = list_test_ids(data)
    test = _read_in_order(raw, ids, data, "the test file")
    return ImportedPredictions(
        name, values, _to_predictions(test, np.arange(len(ids)), data, raw.name)
    )


def _read_in_order(raw: RawFile, ids: pl.Series, data: CompetitionData, owner: str) -> pl.DataFrame:
    """Read the file's rows in the order of `ids`, without its id columns."""
    spellings = (["id"], data.competition.id or ["id"], list(data.submission_format.ids) or ["id"])
    names = next((n for n in spellings if all(find_column(c, raw.header) for c in n)), spellings[0])
    table = raw.table(dict.fromkeys(names, "id")).read()
    file_ids = pl.DataFrame([table[name] for name in names])
    check_ids(file_ids, raw.name)
    if isinstance(data.folder, TargetFolder):
        is_wanted = join_ids(file_ids).is_in(ids.implode())
        table, file_ids = (
            _select_target(table, names, data, raw.name).filter(is_wanted),
            file_ids.filter(is_wanted),
        )
    order = locate_ids(ids, join_ids(file_ids), owner, raw.name, "Give one row for each id.")
    return table.drop(pl.selectors.by_name(names))[order]


def _select_target(
    table: pl.DataFrame, ids: Sequence[str], data: CompetitionData, file: str
) -> pl.DataFrame:
    """Keep the ids, the folds and one column, of a file that has a column for each target."""
    target = str(data.competition.target)
    own = require_column(target, "stack.imports", table.columns, file)
    kept = (*ids, find_column("fold", table.columns), own)
    return pl.DataFrame([column for column in table if column.name in kept])


def _to_predictions(
    table: pl.DataFrame, needed: np.ndarray, data: CompetitionData, file: str
) -> np.ndarray:
    task = data.labels.task
    labels = [name for name in ("target", data.competition.target) if name in table.columns]
    if table.width == task.outputs + 1 and labels:
        table = table.drop(labels[:1])
    wanted = task.classes if task.kind == "multiclass" else table.columns[:1]
    columns = [find_column(name, table.columns) for name in wanted]
    if table.width != task.outputs or None in columns:
        wanted_text = f"the columns {format_names(wanted)}" if task.outputs > 1 else "one column"
        raise UserError(
            f"{file} must have {wanted_text} of predictions; it has {format_names(table.columns)}."
        )
    values = np.column_stack([table[str(c)].cast(pl.Float64, strict=False) for c in columns])
    low, high = (-np.inf, np.inf) if task.kind == "regression" else (0, 1)
    used = values[needed]
    if not (np.isfinite(used) & (used >= low) & (used <= high)).all():
        kind = "number" if task.kind == "regression" else "probability"
        raise UserError(f"{file} must have a {kind} in every row that is predicted. Mend it.")
    return values
