"""Working out the task and the metric, where the competition's YAML does not say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.config.competition import Competition, OwnMetric
from foldstack.core.labels import Kind, Task
from foldstack.data.tables.levels import as_text
from foldstack.data.tables.names import fold_name
from foldstack.errors import UserError, listed, suggestion
from foldstack.validation.metrics import CLASSES, Metric, get_metric

YES_WORDS = ("yes", "y", "true", "t", "positive", "pos", "是")
# Whole numbers with more distinct values than this are amounts, unless the metric says otherwise.
MOST_GUESSED_CLASSES = 10
MOST_CLASSES = 500
MOST_GRADES = 200


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """The column that a name means, whatever its letter case and spacing."""
    return name if name in columns else {fold_name(c): c for c in columns}.get(fold_name(name))


def require_column(name: str, key: str, columns: Sequence[str], file: str) -> str:
    # R writes the spaces in a name as dots.
    undotted = {fold_name(column.replace(".", " ")): column for column in columns}
    if column := find_column(name, columns) or undotted.get(fold_name(name.replace(".", " "))):
        return column
    raise UserError(f"{file} has no column {name}, which {key} names. {suggestion(name, columns)}")


def decide_task(
    competition: Competition, target: pl.Series, spellings: Sequence[str], examples: pl.DataFrame
) -> tuple[Metric, Task, np.ndarray]:
    """The metric, the task and the encoded labels. `examples` are the sample file's values."""
    where = f"The target {target.name}"
    if missing := target.null_count():
        raise UserError(
            f"{where} is empty in {missing:,} training rows, first in data row "
            f"{target.is_null().arg_true()[0] + 1:,}. Remove those rows, or set another target. "
            f"If NA or - is a class, set competition.types.{target.name}=id."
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
    if competition.task == "ranking" or (metric and metric.reads == "lists"):
        return _ranking(competition, target, metric or get_metric("ndcg"))
    kind = competition.task or _kind(values, metric, examples)
    metric = metric or get_metric(_usual_metric(kind, spellings or as_text(values), examples))
    if metric.kinds == ("regression",) and metric.reads == "labels":
        kind = "regression"
    if metric.name == "f1" and kind == "multiclass":
        metric = get_metric("macro_f1")
    if kind not in metric.kinds or (kind == "binary" and len(values) > 2):
        raise UserError(
            f"metric={metric.name} and a {kind} task do not fit {target.name}, which has "
            f"{len(values):,} distinct values ({listed(values.head(5))}). "
            "Set metric, task or target."
        )
    if kind == "regression" and metric.reads == "values":
        y = _amounts(target, metric)
        return metric, Task(kind, (), metric.loss, metric.scale).ranged(y), y
    if len(values) > min(MOST_CLASSES, len(target) / 2):
        raise UserError(
            f"{where} has {len(values):,} classes in {len(target):,} rows; the limit is "
            f"{MOST_CLASSES}, or half the rows. If it is an amount, set a metric such as rmse."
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


def _ranking(
    competition: Competition, target: pl.Series, metric: Metric
) -> tuple[Metric, Task, np.ndarray]:
    if metric.reads != "lists" or competition.task not in (None, "ranking"):
        raise UserError(
            f"metric={metric.name} does not fit task={competition.task}. Ranking goes with ndcg, "
            "ndcu and mrr. Set metric or task."
        )
    if not competition.cv.group:
        raise UserError("Ranking needs the column that names each row's list. Set cv.group=NAME.")
    y = _amounts(target, metric)
    if y.max() <= 0:
        raise UserError(f"No {target.name} is above 0, so no list has a useful row. Shift them.")
    grades = np.unique(y)
    grades = grades[np.unique(np.linspace(0, len(grades) - 1, MOST_GRADES).round().astype(int))]
    return metric, Task("regression", loss="l2", grades=tuple(grades.tolist())), y


def metric_of(competition: Competition) -> Metric | None:
    own = competition.metric
    if not isinstance(own, OwnMetric):
        return None if own is None else get_metric(own)
    metric = Metric(own.recipe.name, own.recipe, own.higher_is_better, own.reads, CLASSES)
    if own.reads in ("values", "lists") or (own.reads == "labels" and own.loss in ("l1", "l2")):
        return replace(metric, kinds=("regression",), loss=own.loss or "l2", scale=own.scale)
    return metric


def _kind(values: pl.Series, metric: Metric | None, examples: pl.DataFrame) -> Kind:
    if metric:
        is_class = metric.kinds != ("regression",)
    elif values.dtype == pl.String or len(values) in (2, examples.width):
        is_class = True
    else:
        numbers = (column.cast(pl.Float64, strict=False) for column in examples)
        shows_fractions = any((column != column.round()).any() for column in numbers)
        is_few = values.dtype.is_integer() and len(values) <= MOST_GUESSED_CLASSES
        is_class = is_few and not shows_fractions
    return "regression" if not is_class else "binary" if len(values) == 2 else "multiclass"


def _usual_metric(kind: Kind, classes: Sequence[str] | pl.Series, examples: pl.DataFrame) -> str:
    if kind == "regression":
        return "rmse"
    if examples.width == 1:
        # Whole zeros may stand for probabilities, but `False` and `cat` cannot.
        shown = examples.to_series().drop_nulls().head(1)
        words = shown.filter(shown.cast(pl.Float64, strict=False).is_null())
        if kind == "multiclass" or any(find_column(word, list(classes)) for word in words):
            return "accuracy"
    return "auc" if kind == "binary" else "logloss"


def _positive(classes: list[str], given: str | None) -> str:
    if given is None:
        return next((name for name in classes if name.lower() in YES_WORDS), classes[1])
    if (positive := find_column(given, classes)) is None:
        raise UserError(f"positive={given} is not a class. {suggestion(given, classes)}")
    return positive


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
