"""A run's scores: as scores.json holds them, and as the terminal shows them."""

import time
from collections.abc import Mapping, Sequence
from statistics import stdev
from typing import Any

from foldstack.command import Command, Result
from foldstack.resources import in_units
from foldstack.scoring import Judge, Predicted
from foldstack.stacking.stack import Stack
from foldstack.training.predictions import Predictions

METHOD_NAMES = {
    "mean": "plain mean",
    "blend": "greedy blend",
    "meta": "meta-learner",
    "single": "best single model",
    "second_level": "second level",
}


def scores(inputs: Sequence[Predicted], stacked: Stack | None, judge: Judge) -> dict[str, Any]:
    def figures(one: Predicted) -> dict[str, Any]:
        entry = judge.scores(one)
        held = {"holdout": entry["holdout"]} if judge.folds.holdout else {}
        return {"oof": entry["oof"], "folds": entry["folds"], **held}

    def model(one: Predicted) -> dict[str, Any]:
        if not isinstance(one, Predictions):
            return {**figures(one), "seconds": 0.0, "cached": True, "hurried": False}
        cost = {"seconds": round(one.seconds, 2), "rounds": one.rounds, "cached": one.cached}
        hurried = one.fitted.model.hurry > 1 or bool(one.fitted.model.rounds)
        return figures(one) | cost | {"hurried": hurried}

    found = {
        "metric": judge.metric.name,
        "higher_is_better": judge.metric.higher_is_better,
        "rows": len(judge.labels),
        "rows_validated": len(judge.folds.covered),
        "models": {one.name: model(one) for one in inputs},
    }
    if stacked is None:
        return found
    candidates = {
        method: {**figures(one), "weights": stacked.weights(method)}
        for method, one in stacked.candidates.items()
    }
    thresholds = judge.scores(stacked.chosen)["thresholds"]
    chosen = {"method": stacked.method, **candidates[stacked.method], "thresholds": thresholds}
    return {**found, "stack": {**chosen, "candidates": candidates}}


def shown(score: float | None) -> str:
    if score is None:
        return "undefined"
    return f"{score:.5f}" if abs(score) < 10 else f"{score:,.2f}"


def spread(folds: Sequence[float | None]) -> str:
    known = [score for score in folds if score is not None]
    return f"{shown(sum(known) / len(known))} ± {shown(stdev(known))}" if len(known) > 1 else ""


def close(result: Result, command: Command) -> None:
    """The closing table, and the paths written."""
    found, terminal = result.scores, command.terminal
    stack = found.get("stack", {})

    def row(name: str, figures: Mapping[str, Any], *more: str) -> list[str]:
        held = [shown(figures["holdout"])] if "holdout" in figures else []
        return [name, shown(figures["oof"]), spread(figures["folds"]), *held, *more]

    rows = []
    for name, model in found["models"].items():
        weight = f"{stack['weights'][name]:.2f}" if stack else ""
        cost = "cached" if model["cached"] else f"{model['seconds']:.1f} s"
        rows.append(row(name, model, weight, cost + (", hurried" if model["hurried"] else "")))
    for method, candidate in stack.get("candidates", {}).items():
        chosen = "chosen" if method == stack["method"] else ""
        rows.append(row(f"stack: {METHOD_NAMES[method]}", candidate, chosen, ""))
    held = ["holdout"] if "holdout" in next(iter(found["models"].values())) else []
    terminal.table(
        ["model", f"OOF {found['metric']}", "by fold", *held, "weight", "training"], rows
    )
    assert result.folder is not None
    files = sorted(path for path in result.folder.iterdir() if path.is_file()) if stack else []
    for path in files or [result.folder]:
        terminal.say("Wrote", str(path))
    seconds = time.time() - command.started
    terminal.say("Done", f"in {seconds:.1f} s, with a peak of {in_units(found['peak_memory'])}")
