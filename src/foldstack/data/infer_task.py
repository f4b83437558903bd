"""Inferring the task, the metric and the positive class, where the YAML does not give them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.config.competition import Competition, CustomMetric
from foldstack.core.labels import RELATIVE_LOSSES, Kind, Task
from foldstack.core.schema import ColumnSchema
from foldstack.core.target_range import find_small_size
from foldstack.data.classes import (
    choose_positive,
    explain_unknown_positive,
    find_class_by_figure,
    strip_zeros,
)
from foldstack.data.column_lookup import find_column, require_column
from foldstack.data.label_lists import count_listed_classes
from foldstack.data.tables.levels import to_text
from foldstack.errors import UserError, format_names
from foldstack.validation.metrics import CLASSES, Metric, get_metric

# Whole numbers with more distinct values than this are amounts, unless the metric says otherwise.
MAX_GUESSED_CLASSES = 10
MAX_CLASSES = 500
MAX_GRADES = 200
# These give the same score whichever of two classes is the positive one.
SYMMETRIC = {
    "auc", "gini", "ks", "logloss", "brier", "accuracy", "error_rate", "balanced_accuracy",
    "macro_f1", "micro_f1", "weighted_f1", "mcc",
}  # fmt: skip


class InferredTask(NamedTuple):
    """`typed` are the classes as the training file spells them. `positive` is None if unknown."""

    metric: Metric
    task: Task
    y: np.ndarray
    typed: tuple[str, ...] = ()
    positive: str | None = None


def infer_task(
    competition: Competition,
    target: pl.Series,
    column: ColumnSchema,
    read_typed: Callable[[], pl.Series],
    examples: pl.DataFrame,
) -> InferredTask:
    """Infer the task from the target's values and schema, and from those that the sample shows.

    `read_typed` reads the target again as text, which is needed only for some classes.
    """
    spellings = column.get("boolean", ())
    where = f"The target {target.name}"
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
    if metric and metric.name == "wmae" and not competition.weight:
        raise UserError("metric=wmae needs the column of weights. Set weight=NAME.")
    may_be_shares = competition.task == "regression" if competition.task else len(values) > 2
    is_shares = may_be_shares and target.dtype.is_numeric() and values.is_between(0, 1).all()
    if metric and metric.takes_shares and is_shares:
        y = target.cast(pl.Float64).to_numpy()
        return InferredTask(metric, Task("regression", loss="cross_entropy").fit_range(y), y)
    kind = competition.task or infer_kind(values, metric, examples)
    metric = metric or get_metric(_choose_metric(kind, spellings or to_text(values), examples))
    if metric.kinds == ("regression",) and metric.reads == "labels":
        kind = "regression"
    if metric.name == "f1" and kind == "multiclass":
        metric = get_metric("macro_f1")
    if metric.top and len(values) == 2:
        raise UserError(
            f"metric={metric.name} lists each row's likeliest classes, but {target.name} has only "
            f"two. To rank the rows of each list instead, set metric=mrr@{metric.top}, which is "
            "the same where a list has one right row, and cv.group to the list's column."
        )
    if kind not in metric.kinds or (kind == "binary" and len(values) > 2):
        raise UserError(
            f"metric={metric.name} and a {kind} task do not fit {target.name}, which has "
            f"{len(values):,} distinct values ({format_names(values.head(5))}). "
            "Set metric, task or target."
        )
    if kind == "regression" and metric.reads == "values":
        y = _read_amounts(target, metric)
        return InferredTask(metric, _fit_regression(metric, y), y)
    if is_shares and metric.reads == "probabilities":
        raise UserError(
            f"{where} holds shares between 0 and 1, but {metric.name} needs classes. Set "
            "metric=logloss or metric=rmse to predict the shares, or task=multiclass if they are "
            "classes."
        )
    if len(values) > min(MAX_CLASSES, len(target) / 2):
        raise UserError(
            f"{where} has {len(values):,} classes in {len(target):,} rows; the limit is "
            f"{MAX_CLASSES}, or half the rows. If it is an amount, set a metric such as rmse."
        )
    if kind == "regression" and target.dtype == pl.String:
        raise UserError(f"{metric.name} needs ordered classes. Write {target.name} as numbers.")
    kind = "binary" if kind == "multiclass" and len(values) == 2 else kind
    typed = list(spellings or to_text(values))
    codes = target.replace_strict(values, range(len(values)), return_dtype=pl.Int64).to_numpy()
    is_whole = target.dtype.is_integer() and column.keys() <= {"type", "yes_no"}
    is_plain = target.dtype == pl.String or is_whole
    if not (spellings or (is_plain and not metric.submits_labels)):
        typed, codes = _number_as_typed(target, read_typed())
    kind = "multiclass" if kind == "binary" and len(typed) > 2 else kind
    positive = None
    if kind == "binary":
        positive = choose_positive(
            typed, _get_positive(competition, target, typed), examples.columns
        )
        if positive is None and _depends_on_positive(competition, metric, examples):
            raise explain_unknown_positive(target.name, typed, bool(competition.targets))
        if positive == typed[0]:
            typed, codes = typed[::-1], 1 - codes
    task = Task(kind, tuple(map(strip_zeros, typed)), metric.loss)
    y = codes.astype(np.float64) if kind == "regression" else codes
    return InferredTask(metric, task, y, tuple(typed), positive and strip_zeros(positive))


def _get_positive(competition: Competition, target: pl.Series, typed: Sequence[str]) -> str | None:
    """Return what `positive` says of this target. One class serves the targets that have it."""
    if isinstance(given := competition.positive, dict):
        for name in given:
            require_column(
                name, "positive", competition.targets or [target.name], "The list of targets"
            )
        return next((given[name] for name in given if find_column(name, [target.name])), None)
    is_among_several = target.name in competition.targets
    return None if given and is_among_several and not find_class_by_figure(given, typed) else given


def _fit_regression(metric: Metric, y: np.ndarray) -> Task:
    task = Task("regression", (), metric.loss, metric.scale, quantile=metric.quantile).fit_range(y)
    if not metric.is_relative:
        return task
    small = find_small_size(y)
    return replace(
        task,
        # Far from zero, a relative error is an absolute one, and logarithms lose its digits.
        scale=task.scale if y.min() >= 0 and not task.offset else "plain",
        # log(1 + target) measures relative errors only where the target is above 1.
        log_unit=min(small, 1.0),
        # Anything but 0 for a true 0 is the largest relative error that there is.
        zero_below=small / 2 if (y == 0).any() and not task.has_relative_loss else 0.0,
    )


def _number_as_typed(target: pl.Series, texts: pl.Series) -> tuple[list[str], np.ndarray]:
    """Return the classes as the file spells them, in order of value, and each row's code.

    1.1 and 1.10 are two classes, as versions are, but 1 and 1.0 are one.
    """
    is_whole = target.dtype.is_numeric() and (target == target.round()).all()
    rows = pl.DataFrame({"value": target, "text": texts})
    key = pl.struct("value" if is_whole or target.dtype == pl.String else ["value", "text"])
    rows = rows.with_columns(code=key.rank("dense").cast(pl.Int64) - 1)
    typed = rows.unique("code", keep="first").sort("code")["text"]
    return typed.to_list(), rows["code"].to_numpy()


def _depends_on_positive(competition: Competition, metric: Metric, examples: pl.DataFrame) -> bool:
    names = [metric.name, *(get_metric(name).name for name in competition.also)]
    if competition.threshold.to_plain() or not SYMMETRIC.issuperset(names):
        return True
    return metric.reads != "labels" and examples.width != 2


def _infer_ranking(competition: Competition, target: pl.Series, metric: Metric) -> InferredTask:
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
    return InferredTask(metric, Task("regression", loss="l2", grades=tuple(grades.tolist())), y)


def resolve_metric(competition: Competition) -> Metric | None:
    spec = competition.metric
    if not isinstance(spec, CustomMetric):
        return None if spec is None else get_metric(spec)
    if spec.higher_is_better is None or spec.reads is None:
        raise UserError(
            f"With several targets, the metric {spec.recipe.name} needs its reads and "
            "higher_is_better. Set them beside its _target_."
        )
    metric = Metric(spec.recipe.name, spec.recipe, spec.higher_is_better, spec.reads, CLASSES)
    if spec.reads in ("values", "lists") or (spec.reads == "labels" and spec.loss in ("l1", "l2")):
        metric = replace(metric, kinds=("regression",), is_relative=spec.loss in RELATIVE_LOSSES)
        return replace(metric, loss=spec.loss or "l2", scale=spec.scale)
    return metric


def infer_kind(values: pl.Series, metric: Metric | None, examples: pl.DataFrame) -> Kind:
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
        if (top := count_listed_classes(examples.to_series(), list(classes))) > 1:
            return f"map@{top}"
        # Whole zeros may stand for probabilities, but `False` and `cat` cannot.
        example = examples.to_series().drop_nulls().head(1)
        words = example.filter(example.cast(pl.Float64, strict=False).is_null())
        if kind == "multiclass" or any(find_column(word, list(classes)) for word in words):
            return "accuracy"
    return "auc" if kind == "binary" else "logloss"


def _read_amounts(target: pl.Series, metric: Metric) -> np.ndarray:
    if target.dtype == pl.String:
        raise UserError(
            f"metric={metric.name} needs numbers, but {target.name} holds text such as "
            f"{target[0]}. Set metric or target."
        )
    y = target.cast(pl.Float64).to_numpy()
    if metric.scale == "log" and not metric.is_relative and y.min() < 0:
        raise UserError(f"{metric.name} is undefined where {target.name} is negative. Use rmse.")
    if metric.loss == "mape" and (y == 0).any():
        raise UserError(f"{metric.name} is undefined where {target.name} is 0. Use mae.")
    if metric.loss == "cross_entropy" and (y.min() < 0 or y.max() > 1):
        raise UserError(f"metric.loss=cross_entropy needs {target.name} within 0 and 1. Use l2.")
    return y
