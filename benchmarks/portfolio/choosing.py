"""Choosing models one at a time, by how much each lowers the stack's error for its time."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.portfolio.collecting import STEP_SECONDS, locate
from benchmarks.tables import Table
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.learners.contract import Context, Job
from foldstack.stacking.combiners import MetaLearner

# Every run costs this much before any model, in seconds of one core.
START_SECONDS = 4
# The stack's few weights are known well enough from this many rows.
MAX_STACKED_ROWS = 6_000


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the candidates did on one fold of one table."""

    table: Table
    labels: Labels
    oof: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    seconds: dict[str, float]
    # Models share a fold step, so its seconds count once.
    step_seconds: dict[str, float]
    steps: dict[str, set[str]]

    @classmethod
    def read(cls, store: Path, table: Table, models: Mapping[str, Any]) -> "Evidence":
        folder = locate(store, table)
        files = {file.stem: np.load(file) for file in folder.glob("*.npz") if file.stem in models}
        labels = _read_labels(table, pl.read_parquet(folder / "rows.parquet")["target"])
        kept = labels.sample(MAX_STACKED_ROWS, seed=0)
        oof = {name: file["oof"][kept] for name, file in files.items()}
        test = {name: file["test"] for name, file in files.items()}
        seconds = {name: float(file["seconds"]) for name, file in files.items()}
        step_seconds = json.loads((folder / STEP_SECONDS).read_text())
        steps = {name: set(models[name].get("fold_steps", ())) for name in files}
        return cls(table, labels.take(kept), oof, test, seconds, step_seconds, steps)

    def measure(self, models: Sequence[str]) -> tuple[float, float]:
        """Return the error and the seconds of the stack of those models that suit this table."""
        names = tuple(sorted(self.oof.keys() & set(models)))
        steps = {step for name in names for step in self.steps[name]}
        costs = [*map(self.seconds.__getitem__, names), *map(self.step_seconds.__getitem__, steps)]
        return _measure_stack(self, names), START_SECONDS + sum(costs)


def _read_labels(table: Table, target: pl.Series) -> Labels:
    if table.task["metric"] == "rmse":
        return Labels(Task("regression", loss="l2"), target.cast(float).to_numpy())
    if positive := table.task.get("positive"):
        is_positive = target.cast(str).str.to_lowercase() == positive.lower()
        return Labels(Task("binary", ("other", positive)), is_positive.cast(int).to_numpy())
    classes, codes = np.unique(target.to_numpy(), return_inverse=True)
    return Labels(Task("multiclass", tuple(classes)), codes)


def _as_view(predictions: list[np.ndarray]) -> View:
    values = np.hstack(predictions)
    return View.of(Matrix(values, tuple(Column(str(n), "models") for n in range(values.shape[1]))))


@cache
def _measure_stack(evidence: Evidence, names: tuple[str, ...]) -> float:
    oof, test = (_as_view([side[n] for n in names]) for side in (evidence.oof, evidence.test))
    model, _ = MetaLearner().fit(Job(oof, evidence.labels, Context(len(oof))))
    return evidence.table.measure_error(MetaLearner().predict(model, test, evidence.labels.task, 1))


def average_logs(evidence: Sequence[Evidence], models: Sequence[str]) -> np.ndarray:
    """Return the mean log error and the mean log seconds."""
    return np.log([each.measure(models) for each in evidence]).mean(axis=0)


def choose_models(evidence: Sequence[Evidence], first: str, count: int) -> list[str]:
    chosen, names = [first], sorted({name for each in evidence for name in each.oof})

    def measure_gain_for_time(name: str) -> float:
        error, seconds = average_logs(evidence, [*chosen, name]) - average_logs(evidence, chosen)
        return float(-error / seconds if error < 0 else -error * seconds)

    while len(chosen) < min(count, len(names)):
        chosen.append(max((n for n in names if n not in chosen), key=measure_gain_for_time))
    return chosen


def leave_each_table_out(evidence: Sequence[Evidence], first: str, count: int) -> np.ndarray:
    """Return the mean log error after each choice, each table's models being chosen without it."""
    errors = []
    for name in {each.table.name for each in evidence}:
        chosen = choose_models([e for e in evidence if e.table.name != name], first, count)
        for each in (e for e in evidence if e.table.name == name):
            errors.append([each.measure(chosen[: size + 1])[0] for size in range(len(chosen))])
    return np.log(errors).mean(axis=0)
