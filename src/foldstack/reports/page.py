"""A run's report.html. Costly results are cached, so that a cached run only fills the page."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from foldstack.cache.source_code import code_key
from foldstack.core.matrix import Column
from foldstack.data.loading import CompetitionData
from foldstack.data.patterns import matches_column
from foldstack.reports import charts, contributions, diagnostics, findings, segments, summary
from foldstack.reports.rendering import render
from foldstack.runs.row_source import ReportSection
from foldstack.runs.scores import ModelScores, RunScores
from foldstack.stacking.stack import Stack
from foldstack.system.resources import format_bytes
from foldstack.training.predictions import Predictions
from foldstack.training.variants import name_family, read_variant_name
from foldstack.validation.intervals import estimate_gain_margin
from foldstack.validation.scoring import Predicted

FEATURES_SHOWN, MODELS_DRAWN, MODELS_COMPARED, SEGMENT_COLUMNS = 30, 5, 12, 25
LEARNING_CHARTS, CURVES_PER_CHART, CURVE_POINTS = 6, 5, 80
SECONDS_FOR_EXTRAS = 1.5
MIN_VARIANT_WEIGHT = 0.02

T = TypeVar("T")


class Correlations(NamedTuple):
    names: list[str]
    matrix: np.ndarray
    shades: np.ndarray


def render_report(
    report: "Report", section: ReportSection | None, utility_names: dict[float, str], repeat: str
) -> str:
    """Fill report.html. `repeat` is the command that repeats the run."""
    scores, scorer = report.scores, report.scorer
    features = [(column.name, share) for column, share in report.importance[:FEATURES_SHOWN]]
    by_source: dict[str, float] = defaultdict(float)
    for column, share in report.importance:
        by_source[column.source] += share
    opening = [*findings.describe_score(scores), *report.describe_gain()]
    oof, shift, correlations = report.diagnose(), report.measure_shift(), report.correlate_models()
    weakest, shap = report.find_weakest_segments(), report.compute_shap()
    opening += [
        *findings.describe_threshold(scores),
        *findings.describe_errors(oof, scorer.labels.task),
        *(section.findings if section else ()),
        *findings.describe_importance(features),
        *findings.describe_segments(weakest, scores["metric"]),
        *findings.describe_shift(shift),
    ]
    drawn = {model.name: scorer.scores(model) for model in report.by_weight[:MODELS_DRAWN]}
    drawn |= {"stack": report.stack_scores} if len(drawn) > 1 else {}
    return render(
        "reports/report.html",
        demo=scores["demo"],
        report=report,
        findings=opening,
        models=_select_listed_models(scores),
        weights=_add_up_by_family(scores["stack"]["weights"]),
        by_fold={name: (range(len(model.folds)), model.folds) for name, model in drawn.items()},
        roc={name: np.transpose(model.roc) for name, model in drawn.items() if model.roc},
        correlations=correlations,
        oof=oof,
        utility_names=utility_names,
        segments=weakest,
        section=section,
        features=features,
        sources=sorted(by_source.items(), key=lambda item: -item[1]),
        shap=shap,
        learning=list(islice(report.iterate_learning_curves(), LEARNING_CHARTS)),
        shift=shift,
        repeat=repeat,
        summary=summary,
        format_bytes=format_bytes,
    )


def _select_listed_models(scores: RunScores) -> dict[str, ModelScores]:
    """Leave out the variants with little weight, of which a long budget trains hundreds."""
    models, weights = scores["models"], scores["stack"]["weights"]
    return {
        name: figures
        for name, figures in models.items()
        if weights[name] >= MIN_VARIANT_WEIGHT or not read_variant_name(name, models)[1]
    }


def _add_up_by_family(weights: dict[str, float]) -> list[tuple[str, float]]:
    """Return each model's weight together with its variants', largest first."""
    totals: dict[str, float] = defaultdict(float)
    for name, weight in weights.items():
        totals[name_family(name)] += weight
    return sorted(totals.items(), key=lambda item: -item[1])


def compute_stack_importance(
    trained: Sequence[Predictions], stack: Stack
) -> list[tuple[Column, float]]:
    """Return each feature's share of the importance, weighted as in the stack, largest first."""
    weights = stack.weights()
    shares: dict[Column, float] = defaultdict(float)
    for model in trained:
        for column, share in model.importance().items() if weights[model.name] else ():
            shares[column] += share * weights[model.name]
    total = sum(shares.values())
    return sorted(((c, s / total) for c, s in shares.items() if total), key=lambda x: -x[1])


@dataclass
class Report:
    """What a run's report is computed from. `trained` are the models that this run fitted."""

    scores: RunScores
    trained: Sequence[Predictions]
    stack: Stack
    data: CompetitionData
    threads: int
    deadline: float | None

    def __post_init__(self) -> None:
        self.scorer, self.chosen = self.data.scorer, self.stack.chosen
        self.covered, self.stack_scores = self.scorer.folds.covered, self.scorer.scores(self.chosen)
        self.labels = self.scorer.labels.take(self.covered)
        self.importance = compute_stack_importance(self.trained, self.stack)
        weights, trained = self.stack.weights(), {model.name: model for model in self.trained}
        self.by_score = sorted(self.stack.inputs, key=self._compute_loss)
        self.by_weight = sorted(self.by_score, key=lambda model: -weights[model.name])
        self.trained_by_weight = [trained[m.name] for m in self.by_weight if m.name in trained]
        self.skipped: list[str] = []

    def _compute_loss(self, model: Predicted) -> float:
        score = self.scores["models"][model.name]["oof"]
        return np.inf if score is None else -self.scorer.metric.sign * score

    def _cache(self, module: str, inputs: object, build: Callable[[], T], extra: str = "") -> T:
        """Return a cached result. One named as an `extra` is None if time is nearly up."""
        # The key holds this file alone, as hashing its imports would slow a cached run by 0.25 s.
        code = code_key(module), Path(__file__).read_text(encoding="utf-8")
        entry = self.scorer.store.entry("reports", code, inputs, build=lambda: {"value": build()})
        is_late = self.deadline is not None and time.time() + SECONDS_FOR_EXTRAS > self.deadline
        if extra and is_late and not entry.exists():
            self.skipped.append(extra)
            return cast(T, None)
        return cast(T, entry["value"])

    def describe_gain(self) -> findings.Findings:
        metric, stack, name = self.scorer.metric, self.stack_scores, self.by_score[0].name
        best = self.scorer.scores(self.by_score[0])
        if len(self.by_score) > 1 and stack.oof is not None and best.oof is not None:
            build = partial(estimate_gain_margin, metric, self.labels, stack.scored, best.scored)
            inputs = "gain", stack.key, best.key
            margin = self._cache(estimate_gain_margin.__module__, inputs, build)
            gain = metric.sign * (stack.oof - best.oof)
            yield from findings.describe_gain(name, best.oof, gain, margin)

    def diagnose(self) -> diagnostics.Diagnostics:
        def build() -> diagnostics.Diagnostics:
            classes = self.stack_scores.scored if self.scorer.metric.reads == "labels" else None
            return diagnostics.diagnose(self.labels, self.chosen.oof[self.covered], classes)

        return self._cache(diagnostics.__name__, ("oof", self.stack_scores.key), build)

    def measure_shift(self) -> diagnostics.PredictionShift | None:
        def build() -> diagnostics.PredictionShift:
            return diagnostics.measure_shift(self.chosen.oof[self.covered], self.chosen.test)

        if self.data.test is None:
            return None
        inputs = "test", self.chosen.key, self.chosen.test_key
        return self._cache(diagnostics.__name__, inputs, build)

    def correlate_models(self) -> Correlations | None:
        def build() -> list[list[float]]:
            return diagnostics.correlate_models([model.oof for model in models], self.covered)

        if len(models := self.by_weight[:MODELS_COMPARED]) == 1:
            return None
        inputs = "models", [model.key for model in models], self.scorer.folds.fingerprint
        values = np.array(self._cache(diagnostics.__name__, inputs, build))
        lowest = np.nan_to_num(values, nan=1).min()
        shades = 0.15 + 0.85 * (values - lowest) / (1 - lowest or 1)
        return Correlations([model.name for model in models], values, shades)

    def find_weakest_segments(self) -> segments.WeakestSegments | None:
        """Segment by the training file's columns, which mean more to a reader than features do."""
        competition, table = self.data.competition, self.data.train
        names = [column.name for column, _ in self.importance] or list(table.schema)
        usable = set(table.schema) - set(competition.not_features)
        names = [n for n in names if n in usable and not matches_column(competition.exclude, n)]
        if not (names := list(dict.fromkeys(names))[:SEGMENT_COLUMNS]):
            return None

        def build() -> segments.WeakestSegments:
            sample = segments.sample_for_segments(self.labels)
            labels, scored = self.labels.take(sample), self.stack_scores.scored[sample]
            rows = self.covered[sample]
            oof, frame = self.chosen.oof[rows], table.select(names)[rows]
            return segments.find_weakest(self.scorer.metric, labels, scored, oof, frame)

        inputs = "segments", self.stack_scores.key, table.key, names
        return self._cache(segments.__name__, inputs, build, extra="the weakest segments")

    def compute_shap(self) -> dict[str, Any] | None:
        """Explain the model with the most weight among those that can be explained."""
        if (model := next(filter(contributions.can_explain, self.trained_by_weight), None)) is None:
            return None
        inputs, build = (model.name, model.key), partial(contributions.explain, model, self.threads)
        return self._cache(contributions.__name__, inputs, build, extra="SHAP values")

    def iterate_learning_curves(self) -> Iterator[tuple[Predictions, charts.Points]]:
        for model in self.trained_by_weight:
            if curves := [curve for curve in model.curves if len(curve)][:CURVES_PER_CHART]:
                yield model, {str(fold): _subsample(curve) for fold, curve in enumerate(curves)}


def _subsample(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shown = np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).astype(int))
    return shown + 1, curve[shown]
