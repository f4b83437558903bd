"""Outliers and missing values, judged by a fold's training rows."""

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.column_statistics import known, mean_and_deviation, quantiles
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, View
from foldstack.errors import UserError
from foldstack.fold_steps.choosing import Names, by_column, chosen, names_of, one_of, positive
from foldstack.fold_steps.columnwise import Columnwise
from foldstack.fold_steps.contract import Features
from foldstack.learners.contract import Context

USUAL_FACTORS = {"box": 1.5, "sigma": 3.0}


class Fences:
    """`box`: `factor` times the box's length beyond the quartiles. `sigma`: deviations from the
    mean. A flag, or a column whose box has no length, has no outliers: they would be all it says.
    """

    def __init__(self, step: object, rule: str, factor: float | None) -> None:
        self.rule = one_of(step, "rule", rule, list(USUAL_FACTORS))
        self.factor = USUAL_FACTORS[rule] if factor is None else positive(step, "factor", factor)

    def of(self, values: np.ndarray) -> np.ndarray:
        values = known(values)
        if self.rule == "box":
            low, high = quantiles(values, [0.25, 0.75])
            spread = high - low
        else:
            low, spread = mean_and_deviation(values)
            high = low
        if spread == 0 or not ((values > values.min()) & (values < values.max())).any():
            return np.array([-np.inf, np.inf])
        return np.array([low - self.factor * spread, high + self.factor * spread])


def _outside(values: np.ndarray, fences: np.ndarray) -> np.ndarray:
    low, high = _narrow(fences)
    return np.asarray((values < low) | (values > high))


def _narrow(fences: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return fences.astype(np.float32)


class Outliers(Columnwise):
    """`clip` moves an outlier to the fence; `flag` leaves it and adds NAME_is_outlier."""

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
        self.replaces = one_of(self, "action", action, ["clip", "flag"]) == "clip"

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        return self.fences.of(values)

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        if self.replaces:
            return {column.name: np.clip(values, *_narrow(learned))}
        has_fences = np.isfinite(learned).all()
        return {f"{column.name}_is_outlier": _outside(values, learned)} if has_fences else {}


class DropOutliers:
    """A sampler, so that only training rows are dropped: every other row is still predicted."""

    takes_patterns = True

    def __init__(
        self, columns: Names = None, rule: str = "box", factor: float | None = None
    ) -> None:
        self.columns, self.fences = columns, Fences(self, rule, factor)

    def resample(self, rows: View, labels: Labels, context: Context) -> tuple[View, Labels]:
        outside = np.zeros(len(rows), dtype=bool)
        for values in by_column(rows, names_of(chosen(rows, self.columns, "numbers"))):
            outside |= _outside(values, self.fences.of(values))
        kept = np.flatnonzero(~outside)
        remedy = "Name fewer columns, raise its factor, or clip them with Outliers."
        if 2 * len(kept) < len(rows):
            raise UserError(f"DropOutliers would drop {outside.mean():.0%} of the rows. {remedy}")
        if labels.task.kind != "regression" and len(lost := np.setdiff1d(labels.y, labels.y[kept])):
            name = labels.task.classes[lost[0]]
            raise UserError(f"DropOutliers would drop every row of the class {name}. {remedy}")
        return rows.take(kept), labels.take(kept)


class Impute(Columnwise):
    """A category always gets its mode. `flag` adds NAME_is_missing where training rows lack it."""

    def __init__(self, columns: Names = None, method: str = "median", flag: bool = False) -> None:
        self.columns, self.flag = columns, flag
        self.method = one_of(self, "method", method, ["mean", "median", "mode"])

    def targets(self, rows: View) -> list[Column]:
        return chosen(rows, self.columns, "all")

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        state, features = super().fit(rows, labels, context)
        return {**state, "levels": {c.name: c.levels for c in self.targets(rows)}}, features

    def learned(self, column: Column, values: np.ndarray) -> np.ndarray:
        there = known(values)
        if len(there) == 0:
            fill = 0.0
        elif column.levels or self.method == "mode":
            distinct, counts = np.unique(there, return_counts=True)
            fill = distinct[np.argmax(counts)]
        else:
            fill = there.mean(dtype=float) if self.method == "mean" else quantiles(there, [0.5])[0]
        return np.array([fill, self.flag and len(there) < len(values)], dtype=float)

    def made(self, column: Column, values: np.ndarray, learned: np.ndarray) -> Features:
        (fill, is_flagged), missing = learned, np.isnan(values)
        values[missing] = fill
        return {column.name: values} | (
            {f"{column.name}_is_missing": missing} if is_flagged else {}
        )
