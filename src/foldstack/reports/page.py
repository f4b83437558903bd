"""report.html. What is costly is kept in the store, so that a cached run only fills the page."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from foldstack.cache.source_code import code_key
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column
from foldstack.data.loading import CompetitionData
from foldstack.data.patterns import matches_column
from foldstack.reports import contributions, diagnostics, evidence
from foldstack.reports.rendering import render
from foldstack.reports.summary import METHOD_NAMES, format_score, spread
from foldstack.reports.verdicts import verdicts
from foldstack.runs.row_source import ReportSection
from foldstack.runs.scores import RunScores
from foldstack.stacking.stack import Stack
from foldstack.system.resources import format_bytes
from foldstack.training.predictions import Predictions
from foldstack.validation.intervals import gain_margin
from foldstack.validation.scoring import Predicted

FEATURES_SHOWN, MODELS_DRAWN, MODELS_COMPARED = 30, 5, 12
SEGMENT_COLUMNS, SEGMENT_ROWS = 25, 100_000
LEARNING_CURVES, LEARNING_POINTS, MOST_SCOUTS = 6, 80, 5
SECONDS_FOR_EXTRAS = 1.5


def render_report(
    report: "Report", section: ReportSection | None, utility_names: dict[float, str], repeat: str
) -> str:
    """Fill report.html. `repeat` is the command that repeats the run."""
    scores, stacked, scorer = report.scores, report.stacked, report.scorer
    by_source: dict[str, float] = defaultdict(float)
    for column, share in report.importance:
        by_source[column.source] += share
    parts = {
        "scores": scores,
        "stack": scores["stack"],
        "task": scorer.labels.task,
        "best": report.best.name,
        "gain": report.gain(),
        "oof": report.diagnosed(),
        "test": report.against_test(),
        "agreement": report.agreement(),
        "features": [(c.name, share) for c, share in report.importance[:FEATURES_SHOWN]],
        "sources": sorted(by_source.items(), key=lambda item: -item[1]),
        "segments": report.segments(),
        "shap": report.explained(),
        "section": section,
        "actions": utility_names,
    }
    drawn = {one.name: one for one in report.heaviest[:MODELS_DRAWN]}
    drawn |= {"stack": stacked.chosen} if len(drawn) > 1 else {}
    entries = {name: scorer.scores(one) for name, one in drawn.items()}
    return render(
        "reports/report.html",
        **parts,
        demo=scores["demo"],
        verdicts=verdicts(parts, scorer),
        weighted=scorer.labels.weight is not None,
        by_fold={name: (range(len(e.folds)), e.folds) for name, e in entries.items()},
        roc={name: np.transpose(e.roc) for name, e in entries.items() if e.roc},
        learning=report.learning_curves(),
        left_out=report.left_out,
        repeat=repeat,
        method_names=METHOD_NAMES,
        shown=format_score,
        spread=spread,
        in_units=format_bytes,
    )


def stack_importance(own: Sequence[Predictions], stacked: Stack) -> list[tuple[Column, float]]:
    """The models' own shares, weighted as in the stack, largest first."""
    weights = stacked.weights()
    shares: dict[Column, float] = defaultdict(float)
    for one in own:
        for column, share in one.importance().items() if weights[one.name] else ():
            shares[column] += share * weights[one.name]
    total = sum(shares.values())
    return sorted(((c, s / total) for c, s in shares.items() if total), key=lambda x: -x[1])


@dataclass
class Report:
    scores: RunScores
    own: Sequence[Predictions]
    stacked: Stack
    contest: CompetitionData
    threads: int
    deadline: float | None

    def __post_init__(self) -> None:
        self.scorer = self.contest.scorer
        self.left_out: list[str] = []
        self.chosen, self.covered = self.stacked.chosen, self.scorer.folds.covered

    def _merit(self, one: Predicted) -> float:
        score = self.scores["models"][one.name]["oof"]
        return -np.inf if score is None else float(self.scorer.metric.sign * score)

    @cached_property
    def best(self) -> Predicted:
        return max(self.stacked.inputs, key=self._merit)

    @cached_property
    def heaviest(self) -> list[Predicted]:
        weights = self.stacked.weights()
        return sorted(self.stacked.inputs, key=lambda one: (-weights[one.name], -self._merit(one)))

    @cached_property
    def trained(self) -> list[Predictions]:
        by_name = {one.name: one for one in self.own}
        return [by_name[one.name] for one in self.heaviest if one.name in by_name]

    @cached_property
    def labels(self) -> Labels:
        return self.scorer.labels.take(self.covered)

    @cached_property
    def importance(self) -> list[tuple[Column, float]]:
        return stack_importance(self.own, self.stacked)

    def _kept(self, module: str, *inputs: object, build: Callable[[], Any], extra: str = "") -> Any:
        """An `extra` gives way to a time budget that is nearly spent."""
        # This file alone: a key for all that it imports would cost a cached run a quarter second.
        code = code_key(module), Path(__file__).read_text(encoding="utf-8")
        entry = self.scorer.store.entry("reports", code, *inputs, build=lambda: {"found": build()})
        is_late = self.deadline is not None and time.time() + SECONDS_FOR_EXTRAS > self.deadline
        if extra and is_late and not entry.exists():
            self.left_out.append(extra)
            return None
        return entry["found"]

    def gain(self) -> dict[str, float | None] | None:
        """Of the stack over the best model, positive where the stack is better."""
        stack, best = self.scorer.scores(self.chosen), self.scorer.scores(self.best)
        if len(self.stacked.inputs) == 1 or stack.oof is None or best.oof is None:
            return None

        def build() -> float | None:
            metric = self.scorer.metric
            return gain_margin(metric, self.labels, stack.scored, best.scored)

        margin = self._kept(gain_margin.__module__, "gain", stack.key, best.key, build=build)
        return {"size": self.scorer.metric.sign * (stack.oof - best.oof), "margin": margin}

    def diagnosed(self) -> Any:
        scores = self.scorer.scores(self.chosen)

        def build() -> dict[str, Any]:
            called = scores.scored if self.scorer.metric.reads == "labels" else None
            return diagnostics.diagnose(self.labels, self.chosen.oof[self.covered], called)

        return self._kept(diagnostics.__name__, "oof", scores.key, build=build)

    def against_test(self) -> Any:
        def build() -> dict[str, Any]:
            return diagnostics.against_test(self.chosen.oof[self.covered], self.chosen.test)

        if self.contest.test is None:
            return None
        keys = self.chosen.key, self.chosen.test_key
        found = self._kept(diagnostics.__name__, "test", keys, build=build)
        return found | {"rows": len(self.contest.test.order)}

    def agreement(self) -> dict[str, Any] | None:
        models = self.heaviest[:MODELS_COMPARED]

        def build() -> list[list[float]]:
            return diagnostics.correlations([one.oof for one in models], self.covered)

        if len(models) == 1:
            return None
        keys = [one.key for one in models], self.scorer.folds.fingerprint
        values = np.array(self._kept(diagnostics.__name__, "models", keys, build=build))
        least = np.nan_to_num(values, nan=1).min()
        shades = 0.15 + 0.85 * (values - least) / (1 - least or 1)
        return {"names": [one.name for one in models], "values": values, "shades": shades}

    def segments(self) -> Any:
        """By the training file's own columns, which mean more to a reader than features do."""
        competition, table = self.contest.competition, self.contest.train
        names = [column.name for column, _ in self.importance] or list(table.schema)
        names = [
            name
            for name in dict.fromkeys(names)
            if name in table.schema
            and name not in competition.not_features
            and not matches_column(competition.exclude, name)
        ][:SEGMENT_COLUMNS]
        scores = self.scorer.scores(self.chosen)

        def build() -> dict[str, Any]:
            some = diagnostics.sample_rows(len(self.covered), SEGMENT_ROWS)
            if self.labels.task.ranks:
                some = evidence.whole_lists(self.labels, SEGMENT_ROWS)
            rows = self.covered[some]
            found = evidence.weakest_segments(
                self.scorer.metric,
                self.labels.take(some),
                scores.scored[some],
                self.chosen.oof[rows],
                table.select(names)[rows],
            )
            return {"weakest": found, "rows": len(rows), "columns": len(names)}

        inputs = ("segments", scores.key, table.key, names)
        extra = "the weakest segments"
        return self._kept(evidence.__name__, *inputs, build=build, extra=extra) if names else None

    def explained(self) -> Any:
        """For the booster with the most weight."""
        one = next(filter(contributions.can_explain, self.trained), None)
        if one is None:
            return None

        def build() -> dict[str, Any]:
            return contributions.explain(one, self.threads)

        inputs = ("shap", one.name, one.key)
        return self._kept(contributions.__name__, *inputs, build=build, extra="SHAP contributions")

    def learning_curves(self) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        for one in self.trained:
            if len(found) < LEARNING_CURVES and (curves := [c for c in one.curves if len(c)]):
                thinned = {str(at): _thinned(c) for at, c in enumerate(curves[:MOST_SCOUTS])}
                rounds = [count for count in one.rounds if count]
                found.append({"name": one.name, "curves": thinned, "rounds": rounds})
        return found


def _thinned(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    at = np.unique(np.linspace(0, len(curve) - 1, LEARNING_POINTS).astype(int))
    return at + 1, curve[at]
