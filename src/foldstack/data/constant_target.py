"""A target that is too rare to learn from, and so gets one prediction for every row."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldstack.core.labels import Labels
from foldstack.data.classes import find_class_by_figure
from foldstack.data.loading import CompetitionData
from foldstack.data.shared_rows import SharedRows
from foldstack.errors import UserError, format_names


@dataclass(frozen=True)
class ConstantTarget:
    """`value` is what a submission says. `y` and `oof` have NaN where a row has none."""

    value: float | str
    y: np.ndarray
    oof: np.ndarray
    score: float | None
    holdout: float | None


def fit_constant(target: str, shared: SharedRows, like: CompetitionData) -> ConstantTarget:
    """Predict the rate, mean or commonest label, reading the labels `like` another target's."""
    task, metric, weight = like.labels.task, like.metric, shared.labels.weight
    y = _encode(target, shared, like)

    def guess(rows: np.ndarray) -> float:
        known = y[rows][~np.isnan(y[rows])]
        if metric.reads == "labels":
            return float(np.bincount(known.astype(np.int64), minlength=1).argmax())
        if task.kind == "binary":  # Half an event keeps the log loss of an unseen one finite.
            return float((known.sum() + 0.5) / (len(known) + 1))
        return float(known.mean()) if len(known) else 0.0

    def score(rows: np.ndarray, oof: np.ndarray) -> float | None:
        if not len(rows := rows[~np.isnan(y[rows])]):
            return None
        truth = y[rows].astype(like.labels.y.dtype)
        labels = Labels(task, truth, None if weight is None else weight[rows])
        scored = oof[rows].astype(np.int64) if metric.reads == "labels" else oof[rows]
        try:
            value = metric.load_score_function()(labels, scored)
        except (ValueError, ZeroDivisionError):  # A user's function may refuse a lone class.
            return None
        return value if math.isfinite(value) else None

    folds, oof = shared.folds, np.full(len(y), np.nan)
    for split in reversed(folds.validating):
        oof[split.valid] = guess(split.train)
    overall = guess(np.arange(len(y)))
    value: float | str = overall
    if metric.reads == "labels":
        value = (like.submission_format.labels or task.classes)[int(overall)]
    elif len({score(folds.covered, np.full(len(y), level)) for level in (0.1, 0.6)}) == 1:
        # The metric reads only the order, in which the fold with the event would come last.
        oof[~np.isnan(oof)] = overall
    held = score(folds.holdout.valid, oof) if folds.holdout else None
    return ConstantTarget(
        value, y, np.where(np.isnan(y), np.nan, oof), score(folds.covered, oof), held
    )


def _encode(target: str, shared: SharedRows, like: CompetitionData) -> np.ndarray:
    values, classes = shared.files.values[target], like.labels.task.classes
    if not classes and values.dtype.is_numeric():
        return values.cast(pl.Float64).to_numpy()
    texts = shared.files.train.read_texts([target]).to_series()
    texts = texts.set(values.is_null(), None)
    found = {text: find_class_by_figure(text, classes) for text in texts.drop_nulls().unique()}
    if None in found.values():
        raise UserError(
            f"The target {target} varies too little to learn from, and its values "
            f"({format_names(sorted(found))}) are unlike those of {like.competition.target}. "
            "List the others in target, and set sample=false."
        )
    codes = {text: classes.index(str(name)) for text, name in found.items()}
    return texts.replace_strict(codes, return_dtype=pl.Float64).to_numpy()
