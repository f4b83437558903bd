"""Outliers and missing values, treated according to a fold's training rows."""

import numpy as np

from foldstack.core.column_statistics import compute_moments, compute_quantiles, drop_missing
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.errors import UserError
from foldstack.fold_steps.checks import check_choice, check_positive
from foldstack.fold_steps.columns import Columnwise, Names, match_columns
from foldstack.fold_steps.contract import Features, State
from foldstack.learners.contract import Context

DEFAULT_FACTORS = {"box": 1.5, "sigma": 3.0}


class Fences:
    """The limits beyond which a value is an outlier.

    They lie `factor` interquartile ranges beyond the quartiles (`box`), or deviations from the mean
    (`sigma`). A flag, or a column of no spread, has none, since clipping would make it constant.
    """

    def __init__(self, step: object, rule: str, factor: float | None) -> None:
        self.rule = check_choice(step, "rule", rule, list(DEFAULT_FACTORS))
        factor = DEFAULT_FACTORS[rule] if factor is None else factor
        self.factor = check_positive(step, "factor", factor)

    def fit(self, values: np.ndarray) -> np.ndarray:
        values = drop_missing(values)
        if self.rule == "box":
            low, high = compute_quantiles(values, [0.25, 0.75])
            spread = high - low
        else:
            low, spread = compute_moments(values)
            high = low
        if spread == 0 or not ((values > values.min()) & (values < values.max())).any():
            return np.array([-np.inf, np.inf])
        return np.array([low - self.factor * spread, high + self.factor * spread])


def _is_outside(values: np.ndarray, fences: np.ndarray) -> np.ndarray:
    low, high = _to_float32(fences)
    return np.asarray((values < low) | (values > high))


def _to_float32(fences: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return fences.astype(np.float32)


class Outliers(Columnwise):
    """Outliers clipped to their fences, or left as they are and flagged in NAME_is_outlier."""

    def __init__(
        self,
        columns: Names = None,
        rule: str = "box",
        action: str = "clip",
        factor: float | None = None,
    ) -> None:
        if action == "drop":
            raise UserError(f"To drop outliers' rows, set _target_ to {__name__}.DropOutliers.")
        self.columns, self.fences = columns, Fences(self, rule, factor)
        self.replaces = check_choice(self, "action", action, ["clip", "flag"]) == "clip"

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        return self.fences.fit(values)

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        if self.replaces:
            return {column.name: np.clip(values, *_to_float32(learned))}
        has_fences = np.isfinite(learned).all()
        return {f"{column.name}_is_outlier": _is_outside(values, learned)} if has_fences else {}


class DropOutliers:
    """A sampler that drops training rows with outliers; all other rows are still predicted."""

    takes_patterns = True

    def __init__(
        self, columns: Names = None, rule: str = "box", factor: float | None = None
    ) -> None:
        self.columns, self.fences = columns, Fences(self, rule, factor)

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        outside = np.zeros(len(rows), dtype=bool)
        for values in rows.read_columns(match_columns(rows, self.columns, "numbers")):
            outside |= _is_outside(values, self.fences.fit(values))
        kept = np.flatnonzero(~outside)
        remedy = "Name fewer columns, raise its factor, or clip them with Outliers."
        if 2 * len(kept) < len(rows):
            raise UserError(f"DropOutliers would drop {outside.mean():.0%} of the rows. {remedy}")
        if labels.task.kind != "regression" and len(lost := np.setdiff1d(labels.y, labels.y[kept])):
            name = labels.task.classes[lost[0]]
            raise UserError(f"DropOutliers would drop every row of the class {name}. {remedy}")
        return rows.take(kept), labels.take(kept)


class Impute(Columnwise):
    """Missing values filled in, a category's with its mode, and with `flag` also marked."""

    kind = "all"

    def __init__(self, columns: Names = None, method: str = "median", flag: bool = False) -> None:
        self.columns, self.flag = columns, flag
        self.method = check_choice(self, "method", method, ["mean", "median", "mode"])

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        state, features = super().fit(rows, labels, context)
        return {**state, "levels": {n: rows.get_column(n).levels for n in state["names"]}}, features

    def fit_column(self, column: Column, values: np.ndarray) -> np.ndarray:
        valid = drop_missing(values)
        if len(valid) == 0:
            fill = 0.0
        elif column.levels or self.method == "mode":
            distinct, counts = np.unique(valid, return_counts=True)
            fill = distinct[np.argmax(counts)]
        elif self.method == "mean":
            fill = valid.mean(dtype=float)
        else:
            fill = compute_quantiles(valid, [0.5])[0]
        return np.array([fill, self.flag and len(valid) < len(values)], dtype=float)

    def transform_column(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        (fill, is_flagged), missing = learned, np.isnan(values)
        values[missing] = fill
        flags = {f"{column.name}_is_missing": missing} if is_flagged else {}
        return {column.name: values} | flags
