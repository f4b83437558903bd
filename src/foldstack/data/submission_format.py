"""The columns that a submission must have, and filling them with predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldstack.core.labels import Task
from foldstack.data.column_lookup import find_column
from foldstack.data.tables.names import UNNAMED, normalise_name
from foldstack.errors import UserError, format_names
from foldstack.validation.thresholds import apply_thresholds

RANK = "rank"
IDS_PER_HASHING = 500_000

IdColumns = dict[str, str | None]


@dataclass(frozen=True)
class SubmissionFormat:
    """A submission's columns, in order, and what fills each.

    `ids` maps some to a column of the test file, or to None for a row number that counts from
    `first_number`. `outputs` maps the others to a class's code, or to None for the one prediction.
    An output named RANK gets a row's place among the rows that share the id column `within`.
    `labels` spell the classes, where that differs from the task's spelling. With `top`, the output
    lists that many of them, likeliest first. With `id_parts`, the one id is not a row number but
    those columns of the test file, joined by `id_separator`.
    """

    columns: tuple[str, ...]
    ids: IdColumns
    outputs: dict[str, int | None]
    first_number: int = 0
    within: str | None = None
    labels: tuple[str, ...] = ()
    top: int = 0
    id_parts: tuple[str, ...] = ()
    id_separator: str = ""

    def with_ranks(self, group: str, has_sample: bool) -> "SubmissionFormat":
        """Add the list's name and each row's rank, unless a sample file has given the columns."""
        within = next((name for name, column in self.ids.items() if column == group), None)
        if has_sample:
            if within is None and any(normalise_name(name) == RANK for name in self.outputs):
                raise UserError(f"The sample file asks for ranks, but lacks {group}. Add it.")
            return replace(self, within=within)
        ids = self.ids if within else {group: group, **self.ids}
        names = ("score" if normalise_name(name) == RANK else name for name in self.outputs)
        outputs = dict.fromkeys([*names, RANK])
        return SubmissionFormat((*ids, *outputs), ids, outputs, self.first_number, within or group)

    def with_numbering_of(self, sample_ids: pl.DataFrame) -> "SubmissionFormat":
        """Count rows from the sample's first number, if its ids are in no test column."""
        if not self.ids or any(self.ids.values()):
            return self
        first = join_ids(sample_ids).cast(pl.Int64, strict=False).min()
        return replace(self, first_number=first if isinstance(first, int) else 0)

    def is_rank(self, output: str) -> bool:
        return self.within is not None and normalise_name(output) == RANK

    def make_id_frame(self, test: pl.DataFrame, rows: int) -> pl.DataFrame:
        if self.id_parts:
            return compose_ids(test, self.id_parts, self.id_separator).to_frame(*self.ids)
        numbers = (pl.int_range(rows) + self.first_number).cast(pl.String)
        return pl.DataFrame(
            {n: test[c] if c else pl.select(numbers).to_series() for n, c in self.ids.items()}
        )

    def fill(
        self, ids: pl.DataFrame, predicted: np.ndarray, task: Task, thresholds: list[float] | None
    ) -> pl.DataFrame:
        """Make the submission from predictions in the order of `ids`; thresholds give labels."""
        if not np.isfinite(predicted).all():
            raise UserError("Some predictions are not finite. Check the models' parameters.")
        if thresholds is None and task.kind == "binary":
            by_class = np.hstack([1 - predicted, predicted])
        elif task.kind == "multiclass":
            # In float32 they miss a sum of one by more than scorers allow.
            by_class = predicted / predicted.sum(axis=1, keepdims=True, dtype=np.float64)
        else:
            by_class = predicted
        columns = ids.to_dict()
        for name, code in self.outputs.items():
            if self.is_rank(name):
                assert self.within is not None
                lists = pl.DataFrame({"list": ids[self.within], "score": predicted[:, 0]})
                rank = pl.col("score").rank("ordinal", descending=True).over("list")
                columns[name] = lists.select(rank).to_series()
            elif self.top:
                likeliest = np.argsort(-predicted, axis=1, kind="stable")[:, : self.top]
                places = [pl.lit(pl.Series(self.labels).gather(codes)) for codes in likeliest.T]
                columns[name] = pl.select(pl.concat_str(places, separator=" ")).to_series()
            elif thresholds is not None:
                codes = apply_thresholds(predicted, thresholds)
                columns[name] = pl.Series(self.labels or task.classes).gather(codes)
            else:
                columns[name] = pl.Series(by_class[:, -1 if code is None else code])
        return pl.DataFrame(
            {"" if name == UNNAMED else name: columns[name] for name in self.columns}
        )

    def apply_threshold(self, submission: pl.DataFrame, task: Task, at: float) -> pl.DataFrame:
        """List each id of a submission of probabilities, with its class under a threshold."""
        name, code = max(self.outputs.items(), key=lambda output: output[1] != 0)
        probability = 1 - submission[name] if code == 0 else submission[name]
        codes = apply_thresholds(probability.to_numpy()[:, None], [at])
        classes = pl.Series(self.labels or task.classes).gather(codes)
        return submission.drop(self.outputs).with_columns(probability=probability, decision=classes)


def make_default_format(
    ids: Sequence[str], target: str, task: Task, as_labels: bool
) -> SubmissionFormat:
    """Use the id and then the target's name, or a column for each class."""
    named: IdColumns = {"id" if name == UNNAMED else name: name for name in ids}
    named = named or {"id": None}
    outputs: dict[str, int | None] = {target: None}
    if task.kind == "multiclass" and not as_labels:
        outputs = {name: code for code, name in enumerate(task.classes)}
    return SubmissionFormat((*named, *outputs), named, outputs)


def find_sample_ids(
    header: Sequence[str], ids: Sequence[str], target: str, test: Sequence[str]
) -> tuple[list[str], IdColumns]:
    """Return the columns to write, and the test column behind each one that is an id.

    An id that the test file names otherwise, or lacks, comes first.
    """
    columns = [*ids, *(name for name in test if not find_column(name, ids))]
    named = [name for name in header if name != UNNAMED]
    in_test = {n: find_column(n, columns) for n in named if not find_column(n, [target])}
    shared: IdColumns = {name: column for name, column in in_test.items() if column}
    if shared:
        # Beside a named id, an unnamed column is the row number that pandas and R add.
        return named, shared
    if len(header) == 1 or find_column(header[0], [target]):
        return list(header), {}
    return list(header), {header[0]: ids[0] if len(ids) == 1 else None}


def make_sample_format(
    file: str, header: Sequence[str], ids: IdColumns, task: Task, as_labels: bool
) -> SubmissionFormat:
    values = [name for name in header if name not in ids]
    if not values:
        raise UserError(f"{file} has no column to fill with predictions. Set sample=false.")
    if len(values) == 1 and (as_labels or task.kind != "multiclass"):
        named = None if as_labels else _find_class(values[0], task.classes, exactly=True)
        return SubmissionFormat(tuple(header), ids, {values[0]: named})
    codes = [_find_class(name, task.classes) for name in values]
    one_each = len(codes) == len(task.classes) > 0 and set(codes) == set(range(len(codes)))
    if as_labels or not one_each:
        wanted = "one column" if as_labels or not task.classes else "a column for each class"
        raise UserError(
            f"{file} has the columns {format_names(values)} to fill, but this task and metric give "
            f"{wanted}{f' ({format_names(task.classes)})' if task.classes else ''}. Check metric, "
            "target and id, or set sample=false."
        )
    return SubmissionFormat(tuple(header), ids, dict(zip(values, codes, strict=True)))


def _find_class(column: str, classes: Sequence[str], exactly: bool = False) -> int | None:
    """Find the class that a column is named after, as `Class_3` and `prob 3` are after 3."""
    if name := find_column(column, classes):
        return classes.index(name)
    folded = normalise_name(column)
    endings = [
        name for name in classes if re.search(rf"\D{re.escape(normalise_name(name))}$", folded)
    ]
    return None if exactly or not endings else classes.index(max(endings, key=len))


def compose_ids(rows: pl.DataFrame, parts: Sequence[str], separator: str) -> pl.Series:
    return pl.select(pl.concat_str([rows[name] for name in parts], separator=separator)).to_series()


def join_ids(ids: pl.DataFrame) -> pl.Series:
    """Make one text of each row's id, the same for `7` and a spreadsheet's `7.0`."""
    whole = pl.all().str.replace(r"^(-?\d+)\.0+$", "${1}")
    return ids.select(pl.concat_str(whole, separator="|").alias("id")).to_series()


def check_ids(ids: pl.DataFrame, file: str) -> None:
    if not ids.columns or _has_distinct_hashes(ids):
        return
    joined = join_ids(ids)
    name = format_names(ids.columns)
    if joined.has_nulls():
        row = joined.is_null().arg_true()[0] + 1
        raise UserError(f"{file}: the id {name} is empty in data row {row:,}. Fill it, or set id.")
    if joined.n_unique() < len(joined):
        repeated = joined.filter(joined.is_duplicated()).unique(maintain_order=True)
        raise UserError(
            f"{file}: the id {name} is repeated ({format_names(repeated.head(5))}). Remove the "
            "repeats, or set id to the column or columns that tell rows apart (id=[] for none)."
        )


def _has_distinct_hashes(ids: pl.DataFrame) -> bool:
    """Clear the usual case in a fraction of the memory that comparing the texts takes."""
    hashes = np.empty(ids.height, np.uint64)
    for start in range(0, ids.height, IDS_PER_HASHING):
        if (joined := join_ids(ids.slice(start, IDS_PER_HASHING))).has_nulls():
            return False
        hashes[start : start + IDS_PER_HASHING] = joined.hash().to_numpy()
    hashes.sort()
    return not (hashes[1:] == hashes[:-1]).any()


def locate_ids(
    wanted: pl.Series, present: pl.Series, wanted_in: str, present_in: str, remedy: str
) -> np.ndarray:
    """Find each wanted id among those present, which must be the same set."""
    places = pl.int_range(len(present), eager=True)
    rows = wanted.replace_strict(present, places, default=None)
    if rows.has_nulls() or len(wanted) != len(present):
        lacking = wanted.filter(rows.is_null())
        extra = present.filter(~present.is_in(wanted.implode()))
        raise UserError(
            f"The ids of {wanted_in} are not those of {present_in}: {len(lacking):,} of its "
            f"{len(wanted):,} are not there{_list_examples(lacking)}, and it lacks {len(extra):,}"
            f"{_list_examples(extra)}. {remedy}"
        )
    return rows.to_numpy()


def _list_examples(ids: pl.Series) -> str:
    return f" (such as {format_names(ids.head(3))})" if len(ids) else ""
