"""Turning a run's predictions into what Python code expects: classes, amounts or probabilities."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from foldstack.config.competition import ROWS
from foldstack.runs.saved import SavedRun
from foldstack.runs.scores import RunScores
from foldstack.runs.several_targets import SavedTargets
from foldstack.validation.thresholds import apply_thresholds


def type_classes(run: SavedRun) -> np.ndarray:
    """Return the classes as truth values or numbers, if the training file had those."""
    plan, classes = run.branches[0].plan, run.stack.model.task.classes
    entry = plan.schemas[ROWS].get(str(plan.competition.target), {})
    if "boolean" in entry:
        return np.array([name.lower() == "true" for name in classes])
    if kind := {"integer": int, "number": float}.get(entry.get("type", "")):
        with suppress(ValueError):  # A class may have a unit, as 36 months has.
            if len(set(numbers := list(map(kind, classes)))) == len(classes):
                return np.array(numbers)
    return np.array(classes, dtype=object)


def to_probabilities(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    if values.shape[1] == 1:
        return np.concatenate([1 - values, values], axis=1)
    return np.asarray(values / values.sum(axis=1, keepdims=True))


def decide(values: np.ndarray, run: SavedRun, scores: RunScores, classes: np.ndarray) -> np.ndarray:
    """Return amounts, or classes by the run's thresholds, or else the likeliest classes."""
    thresholds = run.thresholds or ([scores["threshold"]["at"]] if "threshold" in scores else None)
    if thresholds:
        return np.asarray(classes[apply_thresholds(values, thresholds)])
    if run.stack.model.task.kind == "regression":
        return values[:, 0]
    return np.asarray(classes[to_probabilities(values).argmax(axis=1)])


def join_targets(columns: Mapping[str, np.ndarray], targets: SavedTargets | None) -> np.ndarray:
    """Return a lone target's column, or several as rows by targets."""
    first = next(iter(columns.values()))
    if targets is None:
        return first
    constants = {
        target: np.full(len(first), value, object if isinstance(value, str) else float)
        for target, value in targets.constants.items()
    }
    return np.column_stack([{**columns, **constants}[target] for target in targets.outputs])
