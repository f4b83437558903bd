"""Recognising the files that hold outcomes or a notebook's predictions, which are no features."""

import re
from collections.abc import Sequence
from itertools import product
from math import sqrt

import numpy as np
import polars as pl

from foldstack.blocks.column_names import OWNER
from foldstack.config.competition import ROWS, TableSpec
from foldstack.core.names import split_words
from foldstack.data.file_roles import PREDICTIONS, get_stem
from foldstack.data.patterns import matches_column
from foldstack.features.discovery.candidates import Candidate
from foldstack.features.joins import JoinCount, roll_up, trace_path
from foldstack.features.leaks import MIN_Z_SCORE
from foldstack.features.linking import LinkedTables

# Under these names, a file with one row for each main row is taken to hold outcomes.
OUTCOMES = re.compile(
    r"(?<![a-z])(answer|solution|truth|oof|pred|prediction|submission|label|target|fold|y)s?(?![a-z])"
    r"|答案|标签"
)
# What has such a name was computed from the labels, whatever it is keyed on.
MODEL_OUTPUT = re.compile(
    rf"{PREDICTIONS.pattern}|(?<![a-z])(lgbm?|lightgbm|xgb|xgboost|catboost)(?![a-z])"
    r"|(target|mean)_?enc|^(predicted|residual|folds?)$|_te$"
)
STATISTICS = "(mean|avg|rate|enc|encoded|encoding|predicted)"
# A target of more values than this is split at its median.
MAX_CLASSES = 20
# Having a row in a table gives a class away if that class has one this much more often.
MIN_RATE_GAP = 0.2
# A column equals a summary of the labels if so many keys agree to this share of its spread.
MIN_KEYS, ROUNDING = 10, 0.001
_HAS_ROW = "_has_row"


def is_named_outcome(table: Candidate, is_row_for_row: bool) -> bool:
    stem = get_stem(split_words(table.files[0].name))
    return bool(MODEL_OUTPUT.search(stem) or (is_row_for_row and OUTCOMES.search(stem)))


def list_outcome_columns(
    table: Candidate, spec: TableSpec, labels: Sequence[str], is_row_for_row: bool
) -> list[str]:
    """List the columns that are named as predictions, or as averages of a label."""
    label = "|".join(re.escape(_spell(name)) for name in ("target", *labels))
    averages = re.compile(rf"(^|_)(({label})_{STATISTICS}|{STATISTICS}_({label}))($|_)")
    return [
        name
        for name, entry in table.schema.items()
        if name not in spec.key_columns and entry["type"] != "date"
        if MODEL_OUTPUT.search(words := _spell(name))
        or averages.search(words)
        or (is_row_for_row and OUTCOMES.fullmatch(words))
    ]


def _spell(name: str) -> str:
    return re.sub(r"\W+", "_", split_words(name))


def find_label_summary(tables: LinkedTables, name: str) -> str | None:
    """Return a column of the look-up that is a label's mean or sum over each key's main rows."""
    competition, spec = tables.competition, tables.competition.tables[name]
    types = tables.collect_schema(ROWS)
    columns = [c for c, origin in tables.trace_columns(ROWS).items() if origin.tables[0] == name]
    columns = [
        c
        for c in columns
        if types[c].is_numeric() and not matches_column(competition.allow, c, name)
    ]
    labels = [label for label in competition.label_columns if types[label].is_numeric()]
    if spec.parent != ROWS or not columns or not labels:
        return None
    rows = tables.scan_joined(ROWS)
    by_key = rows.group_by(tables.select_parent_key(rows, name).alias(OWNER))
    for label in labels:
        values = pl.col(label)
        keys = by_key.agg(
            pl.selectors.by_name(columns).first(),
            _mean=values.mean(),
            _sum=values.sum(),
            _varies=values.n_unique() > 1,
        )
        # An honest column, such as a list price, may equal labels that never vary within a key.
        varied = keys.filter("_varies").collect()
        for column, summary in product(columns, ("_mean", "_sum")):
            pairs = varied.select(column, summary).drop_nulls().cast(pl.Float64).to_numpy()
            if len(pairs) < MIN_KEYS or not (spread := pairs[:, 1].std()):
                continue
            if np.abs(pairs[:, 0] - pairs[:, 1]).max() <= ROUNDING * spread:
                return column
    return None


def gives_labels_away(tables: LinkedTables, name: str, before: JoinCount, now: JoinCount) -> bool:
    """Return whether one class's training rows have rows in the table that no test row gets.

    The test rows then join it only as often as the other classes do, by sharing a customer.
    """
    usual, in_test = before["joined"] / before["rows"], now["joined"] / now["rows"]
    if not _is_higher(usual, before["rows"], in_test, now["rows"]):
        return False
    specs, labels = tables.competition.tables, tables.competition.label_columns
    rows = tables.scan_joined(name).with_columns(pl.lit(1).alias(_HAS_ROW))
    for step in trace_path(specs, name):
        rows = roll_up(tables, step, rows, pl.max(_HAS_ROW))
    frame = rows.select(pl.selectors.by_name(labels), pl.col(_HAS_ROW).fill_null(0)).collect()
    for label in labels:
        values = pl.col(label)
        if frame[label].n_unique() > MAX_CLASSES and frame[label].dtype.is_numeric():
            values = values > values.median()
        for _, count, joined in frame.group_by(values).agg(pl.len(), pl.sum(_HAS_ROW)).rows():
            others = frame.height - count
            own, rest = joined / count, (frame[_HAS_ROW].sum() - joined) / max(others, 1)
            is_telling = others and own - rest >= MIN_RATE_GAP
            if is_telling and _is_higher(own, count, rest, others) and 2 * in_test < usual + rest:
                return True
    return False


def _is_higher(rate: float, rows: int, other_rate: float, other_rows: int) -> bool:
    """Return whether the first rate is the higher beyond chance, by a two-proportion z-test."""
    pooled = (rate * rows + other_rate * other_rows) / (rows + other_rows)
    error = sqrt(max(pooled * (1 - pooled), 0) * (1 / rows + 1 / other_rows))
    return rate - other_rate > MIN_Z_SCORE * error
