"""The content of a run's scores.json."""

from collections.abc import Sequence
from typing import Any, TypedDict

from foldstack.stacking.stack import Stack
from foldstack.training.predictions import Predictions
from foldstack.validation.scoring import Predicted, Scorer

MAX_UTILITIES_SHOWN = 12


class Figures(TypedDict, total=False):
    """The scores of one set of predictions: pooled, by fold, held out and by other metrics."""

    oof: float | None
    folds: list[float | None]
    holdout: float | None
    also: dict[str, float | None]


class ModelScores(Figures, total=False):
    seconds: float
    rounds: list[int | None]
    cached: bool
    device: str
    hurried: bool
    seeds: int


class MethodScores(Figures, total=False):
    weights: dict[str, float]


class StackScores(MethodScores, total=False):
    method: str
    thresholds: list[float] | None
    candidates: dict[str, MethodScores]


class DataSet(TypedDict):
    """Where a run's training rows came from, and a digest of their ids and labels."""

    folder: str | None
    train: str | None
    target: str | None
    rows: str | None


class RunScores(TypedDict, total=False):
    """The keys that several steps share. A step may add keys that only it reads."""

    competition: str
    demo: bool
    fingerprint: str
    data: DataSet
    metric: str
    higher_is_better: bool
    rows: int
    rows_validated: int
    models: dict[str, ModelScores]
    stack: StackScores
    targets: dict[str, "RunScores"]
    constant: float | str
    tables: dict[str, Any]
    threshold: dict[str, Any]
    threshold_tables: dict[str, Any]
    by_utility: list[dict[str, float]]
    scorecard: dict[str, Any]
    sweep: dict[str, Any]
    notes: list[str]
    inputs: dict[str, str]
    tuned: bool
    failed: dict[str, str]
    converged: bool
    predicted_from: str
    trained_oof: float | None
    new_rows: dict[str, Any]
    stages: dict[str, dict[str, float]]
    seconds: float
    peak_memory: int
    created: str


def collect_scores(inputs: Sequence[Predicted], stack: Stack | None, scorer: Scorer) -> RunScores:
    """Score each model and, if there is a stack, each of its methods."""
    scores: RunScores = {
        "metric": scorer.metric.name,
        "higher_is_better": scorer.metric.higher_is_better,
        "rows": len(scorer.labels),
        "rows_validated": len(scorer.folds.covered),
        "models": {model.name: _score_model(model, scorer) for model in inputs},
    }
    if tables := _collect_step_tables(inputs):
        scores["tables"] = tables
    if scorer.threshold.table:
        named = {model.name: model for model in inputs} | ({"stack": stack.chosen} if stack else {})
        scores["threshold_tables"] = {n: scorer.tabulate_thresholds(p) for n, p in named.items()}
    if stack is None:
        return scores
    if 0 < len(scorer.labels.task.grades) <= MAX_UTILITIES_SHOWN:
        scores["by_utility"] = scorer.by_utility(stack.chosen)
    if scorer.threshold.rules:
        scores["threshold"] = scorer.decisions(stack.chosen)
    candidates: dict[str, MethodScores] = {
        method: {**collect_figures(predicted, scorer), "weights": stack.weights(method)}
        for method, predicted in stack.candidates.items()
    }
    scores["stack"] = {
        "method": stack.method,
        **candidates[stack.submitted],
        "thresholds": scorer.scores(stack.chosen).thresholds,
        "candidates": candidates,
    }
    return scores


def collect_figures(predicted: Predicted, scorer: Scorer) -> Figures:
    scores = scorer.scores(predicted)
    figures: Figures = {"oof": scores.oof, "folds": scores.folds}
    if scorer.folds.holdout:
        figures["holdout"] = scores.holdout
    if scorer.also:
        figures["also"] = scorer.score_other_metrics(predicted)
    return figures


def _score_model(predicted: Predicted, scorer: Scorer) -> ModelScores:
    figures = collect_figures(predicted, scorer)
    if not isinstance(predicted, Predictions):
        return {**figures, "seconds": 0.0, "cached": True, "hurried": False}
    model = predicted.fitted.model
    seeds: ModelScores = {"seeds": model.seeds} if model.seeds > 1 else {}
    return {
        **figures,
        **seeds,
        "seconds": round(predicted.seconds, 2),
        "rounds": predicted.rounds,
        "cached": predicted.cached,
        "device": model.device,
        "hurried": model.hurry > 1 or bool(model.rounds),
    }


def _collect_step_tables(inputs: Sequence[Predicted]) -> dict[str, Any]:
    """Collect the small tables that fold steps and learners offer, from the first fold."""
    tables: dict[str, Any] = {}
    for model in inputs:
        if isinstance(model, Predictions):
            split, fold = next(iter(model.validated.items()))
            entries = dict(zip(model.fitted.model.steps, fold.steps, strict=True))
            entries[model.name] = fold.model
            tables |= {
                f"{n}, {split.name}": e["shown"] for n, e in entries.items() if e.get("shown")
            }
    return tables


def is_tuned(scores: RunScores) -> bool:
    """Return whether a sweep chose the run's parameters by its OOF score, which flatters it."""
    return "sweep" in scores or scores.get("tuned", False)
