"""Scoring one set of OOF predictions: pooled, by fold, and on the untouched holdout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store
from foldstack.config.competition import Threshold
from foldstack.core.labels import Labels
from foldstack.validation import ranking_metrics
from foldstack.validation.folds import Folds
from foldstack.validation.metrics import Metric, roc_curve
from foldstack.validation.thresholds import (
    apply_thresholds,
    count_outcomes,
    draw_labels,
    find_threshold,
    fit_thresholds,
    tabulate_outcomes,
)

MAX_FOLDS_SCORED = 50
ROC_POINTS = 120


class Predicted(Protocol):
    """Predictions for the training rows (NaN where there is none) and the test rows."""

    @property
    def name(self) -> str: ...
    @property
    def key(self) -> str: ...
    @property
    def test_key(self) -> str: ...
    @property
    def oof(self) -> np.ndarray: ...
    @property
    def test(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Scores:
    """One set of predictions, scored. A score is None where the metric is undefined.

    `inner_folds` are the scores on the folds that the stack is cross-fitted on. `z_score` says how
    far the predictions are from chance. `thresholds` turn new predictions into labels, and
    `scored` is what the metric was given for each validated row.
    """

    key: str
    oof: float | None
    folds: list[float | None]
    inner_folds: list[float | None]
    holdout: float | None
    z_score: float
    thresholds: list[float] | None
    roc: list[list[float]] | None
    scored: np.ndarray


@dataclass(frozen=True)
class Scorer:
    metric: Metric
    labels: Labels
    folds: Folds
    store: Store
    also: tuple[Metric, ...] = ()
    threshold: Threshold = field(default_factory=Threshold)

    @cached_property
    def inner_folds(self) -> Folds:
        return self.folds.split_for_stacking(self.labels)

    def scores(self, predicted: Predicted) -> Scores:
        entry = self._make_entry("scores", predicted, self._compute_scores)
        return Scores(entry.key, **entry)

    def score_other_metrics(self, predicted: Predicted) -> dict[str, float | None]:
        return {m.name: replace(self, metric=m).scores(predicted).oof for m in self.also}

    def by_utility(self, predicted: Predicted) -> list[dict[str, float]]:
        def build(oof: np.ndarray) -> Artifacts:
            labels = self.labels.take(rows := self.folds.covered)
            assert labels.group is not None
            lists = labels.y, oof[rows, 0], labels.group
            return {"rows": ranking_metrics.by_utility(*lists, labels.task.grades)}

        return list(self._make_entry("utilities", predicted, build)["rows"])

    def tabulate_thresholds(self, predicted: Predicted) -> list[dict[str, float | None]]:
        def build(oof: np.ndarray) -> Artifacts:
            labels = self.labels.take(rows := self.folds.covered)
            return {"rows": tabulate_outcomes(labels, oof[rows], self.threshold.table)}

        return list(self._make_entry("threshold_tables", predicted, build)["rows"])

    def decisions(self, predicted: Predicted) -> dict[str, Any]:
        """Return the threshold for new rows, and confusion counts by cross-fitted thresholds."""

        def build(oof: np.ndarray) -> Artifacts:
            classes, (at,) = self._classify(oof)
            sets = {"oof": self.folds.covered}
            sets |= {"holdout": self.folds.holdout.valid} if self.folds.holdout else {}
            counts = {n: count_outcomes(self.labels.take(r), classes[r]) for n, r in sets.items()}
            ((rule, wanted),) = self.threshold.rules.items()
            return {"rule": rule, "wanted": wanted, "at": at, **counts}

        return dict(self._make_entry("decisions", predicted, build))

    def _make_entry(
        self, namespace: str, predicted: Predicted, build: Callable[[np.ndarray], Artifacts]
    ) -> Entry:
        inputs = (predicted.key, self.metric.key, self.labels.key, self.folds.fingerprint)
        settings = (self.threshold.to_plain(), code_key(__name__))
        return self.store.entry(namespace, *inputs, *settings, build=lambda: build(predicted.oof))

    def _classify(self, oof: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """Return each row's class by the other folds' thresholds, and all the rows' thresholds."""
        classes = np.zeros(len(oof), dtype=np.int64)
        for split in self.inner_folds.validating:
            labels, predicted = self.labels.take(split.train), oof[split.train]
            if self.inner_folds.is_forward and len(np.unique(labels.y)) < 2:
                # With no past to learn from, a fold takes its own predictions at their word.
                predicted = oof[split.valid]
                labels = draw_labels(self.labels.take(split.valid), predicted)
            thresholds = self.fit_thresholds(labels, predicted)
            classes[split.valid] = apply_thresholds(oof[split.valid], thresholds)
        rows = self.inner_folds.predicting[0].train
        return classes, self.fit_thresholds(self.labels.take(rows), oof[rows])

    def _compute_scores(self, oof: np.ndarray) -> Artifacts:
        labels, covered, holdout = self.labels, self.folds.covered, self.folds.holdout
        scored, thresholds = self._classify(oof) if self.metric.reads == "labels" else (oof, None)
        score_function = self.metric.load_score_function()

        def score(rows: np.ndarray) -> float | None:
            try:
                value = score_function(labels.take(rows), scored[rows])
            except (ValueError, ZeroDivisionError):
                # A user's function may refuse a fold that lacks a class, but not the whole.
                if rows is covered:
                    raise
                return None
            return value if math.isfinite(value) else None

        numbers = np.unique(self.folds.number[covered])
        numbers = numbers if len(numbers) <= MAX_FOLDS_SCORED else numbers[:0]
        return {
            "oof": score(covered),
            "folds": [score(np.flatnonzero(self.folds.number == number)) for number in numbers],
            "inner_folds": [score(split.valid) for split in self.inner_folds.scored],
            "z_score": _compute_z_score(labels.take(covered), oof[covered]),
            "holdout": score(holdout.valid) if holdout else None,
            "thresholds": thresholds,
            "roc": _sample_roc(labels.take(covered), oof[covered]),
            "scored": scored[covered],
        }

    def fit_thresholds(self, labels: Labels, predicted: np.ndarray) -> list[float]:
        for rule, wanted in self.threshold.rules.items():
            return [find_threshold(rule, wanted, labels, predicted[:, 0])]
        return fit_thresholds(self.metric, labels, predicted)


def _compute_z_score(labels: Labels, predicted: np.ndarray) -> float:
    """Return the correlation of predictions and labels, in standard errors on random labels."""
    truth, guess = (values - values.mean(axis=0) for values in (labels.columns(), predicted))
    spread = np.linalg.norm(truth) * np.linalg.norm(guess)
    return float(np.vdot(truth, guess) / spread * math.sqrt(len(labels))) if spread else 0.0


def _sample_roc(labels: Labels, predicted: np.ndarray) -> list[list[float]] | None:
    if labels.task.kind != "binary" or len(np.unique(labels.y)) < 2:
        return None
    points = np.column_stack(roc_curve(labels.y, predicted[:, 0], labels.weight))
    along = np.searchsorted(points.sum(axis=1), np.linspace(0, 2, ROC_POINTS))
    return list(points[np.unique(np.minimum(along, len(points) - 1))].round(4).tolist())
