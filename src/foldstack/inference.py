"""Working out what a competition's YAML leaves unsaid: the target, id, task and metric."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.competition import Competition, OwnMetric
from foldstack.errors import UserError, listed, suggestion
from foldstack.labels import Kind, Task
from foldstack.metrics import CLASSES, Metric, named_metric
from foldstack.tables.levels import as_text
from foldstack.tables.names import folded

TARGET_NAMES = ("target", "label", "class", "y", "标签")
ID_NAME = re.compile(r"(?i:^id$|[ _.]id$|^id[ _.]|^unnamed: 0$|^index$)|[a-z](ID|Id)$|编号$")
YES_WORDS = ("yes", "y", "true", "t", "positive", "pos", "是")
# Whole numbers with more distinct values than this are amounts, unless the metric says otherwise.
MOST_GUESSED_CLASSES = 10
MOST_CLASSES = 500


def matching(name: str, columns: Sequence[str]) -> str | None:
    """The column that a name means, whatever its letter case and spacing."""
    return name if name in columns else {folded(c): c for c in columns}.get(folded(name))


def column_named(name: str, key: str, columns: Sequence[str], file: str) -> str:
    if column := matching(name, columns):
        return column
    raise UserError(f"{file} has no column {name}, which {key} names. {suggestion(name, columns)}")


def find_target(
    train: Sequence[str],
    test: Sequence[str] | None,
    sample: Sequence[str],
    empty_in_test: Callable[[], Sequence[str]],
) -> str:
    """The training column that the test file lacks, or that the sample file or its name picks."""
    candidates = list(train)
    if test is not None:
        candidates = [column for column in train if not matching(column, test)]
        candidates = candidates or [c for c in train if matching(c, empty_in_test())] or list(train)
    for picked in (
        candidates,
        [column for column in candidates if matching(column, sample[1:] or sample)],
        [column for column in candidates if folded(column) in TARGET_NAMES],
    ):
        if len(picked) == 1:
            return picked[0]
    raise UserError(
        f"Cannot tell which column is the target: it could be {listed(reversed(candidates))}. "
        "Set target=NAME."
    )


def find_id(
    target: str,
    columns: Sequence[str],
    sample: Sequence[str],
    is_unique: Callable[[str], bool],
) -> tuple[str, ...]:
    """The columns that the sample file shares with `columns`, or else one named like an id."""
    features = [column for column in columns if column != target]
    if shared := [column for name in sample if (column := matching(name, features))]:
        return tuple(shared)
    named = [column for column in features if ID_NAME.search(column)]
    plainly = [column for column in named if folded(column) == "id"]
    # A column called just "id" is the id even if it repeats: that is then reported as a mistake.
    unique = plainly or [column for column in named if is_unique(column)]
    return tuple(unique[:1])


def decide_task(
    competition: Competition, target: pl.Series, spellings: Sequence[str], value_columns: int
) -> tuple[Metric, Task, np.ndarray]:
    """The metric, the task and the encoded labels. `value_columns` counts the sample file's."""
    where = f"The target {target.name}"
    if missing := target.null_count():
        raise UserError(
            f"{where} is empty in {missing:,} training rows, first in data row "
            f"{target.is_null().arg_true()[0] + 1:,}. Remove those rows, or set another target."
        )
    if target.dtype.is_temporal() or (target.dtype.is_float() and target.is_infinite().any()):
        raise UserError(f"{where} holds dates or infinite values. Set another target.")
    values = target.unique().sort()
    if len(values) < 2:
        raise UserError(
            f"{where} has the one value {values[0]} in every row, so there is nothing to learn. "
            "Check the file, or set another target."
        )
    metric = metric_of(competition)
    kind = competition.task or _kind(values, metric, value_columns)
    metric = metric or named_metric(_usual_metric(kind, value_columns))
    if metric.kinds == ("regression",) and metric.reads == "labels":
        kind = "regression"
    if metric.name == "f1" and kind == "multiclass":
        metric = named_metric("macro_f1")
    if kind not in metric.kinds or (kind == "binary" and len(values) > 2):
        raise UserError(
            f"metric={metric.name} and a {kind} task do not fit {target.name}, which has "
            f"{len(values):,} distinct values ({listed(values.head(5))}). "
            "Set metric, task or target."
        )
    if kind == "regression" and metric.reads == "values":
        return metric, Task(kind, (), metric.loss, metric.scale), _amounts(target, metric)
    if len(values) > MOST_CLASSES:
        raise UserError(
            f"{where} has {len(values):,} classes; the limit is {MOST_CLASSES}. If it is an "
            "amount, set a metric such as rmse."
        )
    if kind == "regression" and target.dtype == pl.String:
        raise UserError(f"{metric.name} needs ordered classes. Write {target.name} as numbers.")
    kind = "binary" if kind == "multiclass" and len(values) == 2 else kind
    classes = list(spellings or as_text(values))
    if kind == "binary" and _positive(classes, competition.positive) == classes[0]:
        values, classes = values.reverse(), classes[::-1]
    codes = target.replace_strict(values, range(len(values)), return_dtype=pl.Int64).to_numpy()
    y = codes.astype(np.float64) if kind == "regression" else codes
    return metric, Task(kind, tuple(classes), metric.loss), y


def metric_of(competition: Competition) -> Metric | None:
    own = competition.metric
    if not isinstance(own, OwnMetric):
        return None if own is None else named_metric(own)
    metric = Metric(own.recipe.name, own.recipe, own.higher_is_better, own.reads, CLASSES)
    if own.reads == "values":
        return replace(metric, kinds=("regression",), loss=own.loss or "l2", scale=own.scale)
    return metric


def _kind(values: pl.Series, metric: Metric | None, value_columns: int) -> Kind:
    if metric:
        is_class = metric.kinds != ("regression",)
    else:
        few = len(values) <= MOST_GUESSED_CLASSES or len(values) == value_columns
        is_class = (
            values.dtype == pl.String or len(values) == 2 or (few and values.dtype.is_integer())
        )
    return "regression" if not is_class else "binary" if len(values) == 2 else "multiclass"


def _usual_metric(kind: Kind, value_columns: int) -> str:
    if kind == "multiclass":
        return "accuracy" if value_columns == 1 else "logloss"
    return "auc" if kind == "binary" else "rmse"


def _positive(classes: list[str], given: str | None) -> str:
    if given is None:
        return next((name for name in classes if name.lower() in YES_WORDS), classes[1])
    if given not in classes:
        raise UserError(f"positive={given} is not a class. {suggestion(given, classes)}")
    return given


def _amounts(target: pl.Series, metric: Metric) -> np.ndarray:
    if target.dtype == pl.String:
        raise UserError(
            f"metric={metric.name} needs numbers, but {target.name} holds text such as "
            f"{target[0]}. Set metric or target."
        )
    y = target.cast(pl.Float64).to_numpy()
    if metric.scale == "log" and y.min() < 0:
        raise UserError(f"{metric.name} is undefined where {target.name} is negative. Use rmse.")
    if metric.loss == "mape" and (y == 0).any():
        raise UserError(f"{metric.name} is undefined where {target.name} is 0. Use mae.")
    return y
