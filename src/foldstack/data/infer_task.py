"""Inferring the task, the metric and the positive class, where the YAML does not give them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldstack.config.competition import Competition, CustomMetric
from foldstack.core.labels import Kind, Task
from foldstack.data.column_lookup import find_column
from foldstack.data.tables.levels import to_text
from foldstack.errors import UserError, format_names, suggest
from foldstack.validation.metrics import CLASSES, Metric, get_metric

YES_WORDS = ("yes", "y", "true", "t", "positive", "pos", "是")
# Whole numbers with more distinct values than this are amounts, unless the metric says otherwise.
MAX_GUESSED_CLASSES = 10
MAX_CLASSES = 500
MAX_GRADES = 200


def infer_task(
    competition: Competition, target: pl.Series, spellings: Sequence[str], examples: pl.DataFrame
) -> tuple[Metric, Task, np.ndarray]:
    """Return the metric, the task and the encoded labels.

    `examples` are the values that the sample submission shows.
    """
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
    metric = resolve_metric(competition)
    if competition.task == "ranking" or (metric and metric.reads == "lists"):
        return _infer_ranking(competition, target, metric or get_metric("ndcg"))
    kind = competition.task or _infer_kind(values, metric, examples)
    metric = metric or get_metric(_choose_metric(kind, spellings or to_text(values), examples))
    if metric.kinds == ("regression",) and metric.reads == "labels":
        kind = "regression"
    if metric.name == "f1" and kind == "multiclass":
        metric = get_metric("macro_f1")
    if kind not in metric.kinds or (kind == "binary" and len(values) > 2):
        raise UserError(
            f"metric={metric.name} and a {kind} task do not fit {target.name}, which has "
            f"{len(values):,} distinct values ({format_names(values.head(5))}). "
            "Set metric, task or target."
        )
    if kind == "regression" and metric.reads == "values":
        y = _read_amounts(target, metric)
        return metric, Task(kind, (), metric.loss, metric.scale).fit_range(y), y
    if len(values) > min(MAX_CLASSES, len(target) / 2):
        raise UserError(
            f"{where} has {len(values):,} classes in {len(target):,} rows; the limit is "
            f"{MAX_CLASSES}, or half the rows. If it is an amount, set a metric such as rmse."
        )
    if kind == "regression" and target.dtype == pl.String:
        raise UserError(f"{metric.name} needs ordered classes. Write {target.name} as numbers.")
    kind = "binary" if kind == "multiclass" and len(values) == 2 else kind
    classes = list(spellings or to_text(values))
    if kind == "binary" and _choose_positive(classes, competition.positive) == classes[0]:
        values, classes = values.reverse(), classes[::-1]
    codes = target.replace_strict(values, range(len(values)), return_dtype=pl.Int64).to_numpy()
    y = codes.astype(np.float64) if kind == "regression" else codes
    return metric, Task(kind, tuple(classes), metric.loss), y


def _infer_ranking(
    competition: Competition, target: pl.Series, metric: Metric
) -> tuple[Metric, Task, np.ndarray]:
    if metric.reads != "lists" or competition.task not in (None, "ranking"):
        raise UserError(
            f"metric={metric.name} does not fit task={competition.task}. Ranking goes with ndcg, "
            "ndcu and mrr. Set metric or task."
        )
    if not competition.cv.group:
        raise UserError("Ranking needs the column that names each row's list. Set cv.group=NAME.")
    y = _read_amounts(target, metric)
    if y.max() <= 0:
        raise UserError(f"No {target.name} is above 0, so no list has a useful row. Shift them.")
    grades = np.unique(y)
    grades = grades[np.unique(np.linspace(0, len(grades) - 1, MAX_GRADES).round().astype(int))]
    return metric, Task("regression", loss="l2", grades=tuple(grades.tolist())), y


def resolve_metric(competition: Competition) -> Metric | None:
    spec = competition.metric
    if not isinstance(spec, CustomMetric):
        return None if spec is None else get_metric(spec)
    metric = Metric(spec.recipe.name, spec.recipe, spec.higher_is_better, spec.reads, CLASSES)
    if spec.reads in ("values", "lists") or (spec.reads == "labels" and spec.loss in ("l1", "l2")):
        return replace(metric, kinds=("regression",), loss=spec.loss or "l2", scale=spec.scale)
    return metric


def _infer_kind(values: pl.Series, metric: Metric | None, examples: pl.DataFrame) -> Kind:
    if metric:
        is_class = metric.kinds != ("regression",)
    elif values.dtype == pl.String or len(values) in (2, examples.width):
        is_class = True
    else:
        numbers = (column.cast(pl.Float64, strict=False) for column in examples)
        shows_fractions = any((column != column.round()).any() for column in numbers)
        is_few = values.dtype.is_integer() and len(values) <= MAX_GUESSED_CLASSES
        is_class = is_few and not shows_fractions
    return "regression" if not is_class else "binary" if len(values) == 2 else "multiclass"


def _choose_metric(kind: Kind, classes: Sequence[str] | pl.Series, examples: pl.DataFrame) -> str:
    if kind == "regression":
        return "rmse"
    if examples.width == 1:
        # Whole zeros may stand for probabilities, but `False` and `cat` cannot.
        example = examples.to_series().drop_nulls().head(1)
        words = example.filter(example.cast(pl.Float64, strict=False).is_null())
        if kind == "multiclass" or any(find_column(word, list(classes)) for word in words):
            return "accuracy"
    return "auc" if kind == "binary" else "logloss"


def _choose_positive(classes: list[str], given: str | None) -> str:
    if given is None:
        return next((name for name in classes if name.lower() in YES_WORDS), classes[1])
    if (positive := find_column(given, classes)) is None:
        raise UserError(f"positive={given} is not a class. {suggest(given, classes)}")
    return positive


def _read_amounts(target: pl.Series, metric: Metric) -> np.ndarray:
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
