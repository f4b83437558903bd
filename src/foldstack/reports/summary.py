"""A run's scores: as scores.json holds them, and as the terminal shows them."""

import time
from collections.abc import Mapping, Sequence
from statistics import stdev
from typing import Any

from foldstack.commands.command import Command, Result
from foldstack.stacking.stack import Stack
from foldstack.system.resources import format_bytes
from foldstack.system.terminal import Terminal
from foldstack.training.predictions import Predictions
from foldstack.validation.scoring import Predicted, Scorer

MOST_UTILITIES_SHOWN = 12
METHOD_NAMES = {
    "mean": "plain mean",
    "blend": "greedy blend",
    "meta": "meta-learner",
    "single": "best single model",
    "second_level": "second level",
}


def scores(inputs: Sequence[Predicted], stacked: Stack | None, scorer: Scorer) -> dict[str, Any]:
    def figures(one: Predicted) -> dict[str, Any]:
        entry = scorer.scores(one)
        held = {"holdout": entry.holdout} if scorer.folds.holdout else {}
        also = {"also": scorer.other_scores(one)} if scorer.also else {}
        return {"oof": entry.oof, "folds": entry.folds, **held, **also}

    def model(one: Predicted) -> dict[str, Any]:
        if not isinstance(one, Predictions):
            return {**figures(one), "seconds": 0.0, "cached": True, "hurried": False}
        cost = {"seconds": round(one.seconds, 2), "rounds": one.rounds, "cached": one.cached}
        cost["device"] = one.fitted.model.device
        hurried = one.fitted.model.hurry > 1 or bool(one.fitted.model.rounds)
        return figures(one) | cost | {"hurried": hurried}

    found = {
        "metric": scorer.metric.name,
        "higher_is_better": scorer.metric.higher_is_better,
        "rows": len(scorer.labels),
        "rows_validated": len(scorer.folds.covered),
        "models": {one.name: model(one) for one in inputs},
    }
    if tables := _step_tables(inputs):
        found["tables"] = tables
    if scorer.threshold.table:
        named = {one.name: one for one in inputs} | ({"stack": stacked.chosen} if stacked else {})
        found["threshold_tables"] = {n: scorer.threshold_table(one) for n, one in named.items()}
    if stacked is None:
        return found
    if 0 < len(scorer.labels.task.grades) <= MOST_UTILITIES_SHOWN:
        found["by_utility"] = scorer.by_utility(stacked.chosen)
    if scorer.threshold.rules:
        found["threshold"] = scorer.decisions(stacked.chosen)
    candidates = {
        method: {**figures(one), "weights": stacked.weights(method)}
        for method, one in stacked.candidates.items()
    }
    thresholds = scorer.scores(stacked.chosen).thresholds
    chosen = {"method": stacked.method, **candidates[stacked.method], "thresholds": thresholds}
    return {**found, "stack": {**chosen, "candidates": candidates}}


def _step_tables(inputs: Sequence[Predicted]) -> dict[str, Any]:
    """What fold steps and learners have to show, from the first fold."""
    tables: dict[str, Any] = {}
    for one in inputs:
        if isinstance(one, Predictions):
            split, member = next(iter(one.validated.items()))
            entries = dict(zip(one.fitted.model.steps, member.steps, strict=True))
            entries[one.name] = member.model
            tables |= {
                f"{n}, {split.name}": e["shown"] for n, e in entries.items() if e.get("shown")
            }
    return tables


def format_score(score: float | None) -> str:
    if score is None:
        return "undefined"
    return f"{score:.5f}" if abs(score) < 10 else f"{score:,.2f}"


def spread(folds: Sequence[float | None]) -> str:
    known = [score for score in folds if score is not None]
    return (
        f"{format_score(sum(known) / len(known))} ± {format_score(stdev(known))}"
        if len(known) > 1
        else ""
    )


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)


def _other_tables(found: Mapping[str, Any], terminal: Terminal) -> None:
    for title, table in found.get("tables", {}).items():
        terminal.say("Table", title)
        terminal.table(
            list(table), [list(map(_cell, r)) for r in zip(*table.values(), strict=True)]
        )
    for name, rows in found.get("threshold_tables", {}).items():
        terminal.say("Thresholds", name)
        terminal.table(list(rows[0]), [list(map(_cell, row.values())) for row in rows])


def close(result: Result, command: Command) -> None:
    """The closing table, and the paths written."""
    found, terminal = result.scores, command.terminal
    stack = found.get("stack", {})

    def row(name: str, figures: Mapping[str, Any], *more: str) -> list[str]:
        held = [format_score(figures["holdout"])] if "holdout" in figures else []
        also = map(format_score, figures.get("also", {}).values())
        return [name, format_score(figures["oof"]), spread(figures["folds"]), *held, *also, *more]

    rows = []
    for name, model in found["models"].items():
        weight = f"{stack['weights'][name]:.2f}" if stack else ""
        cost = "cached" if model["cached"] else f"{model['seconds']:.1f} s"
        rows.append(row(name, model, weight, cost + (", hurried" if model["hurried"] else "")))
    for method, candidate in stack.get("candidates", {}).items():
        chosen = "chosen" if method == stack["method"] else ""
        rows.append(row(f"stack: {METHOD_NAMES[method]}", candidate, chosen, ""))
    first = next(iter(found["models"].values()))
    more = [*(["holdout"] if "holdout" in first else []), *first.get("also", ())]
    _other_tables(found, terminal)
    terminal.table(
        ["model", f"OOF {found['metric']}", "by fold", *more, "weight", "training"], rows
    )
    if decided := found.get("threshold"):
        terminal.say(
            "Threshold", f"{decided['at']:.5g}, by threshold.{decided['rule']}={decided['wanted']}"
        )
        parts = [name for name in ("oof", "holdout") if name in decided]
        counts = [[name, *map(_cell, decided[name].values())] for name in parts]
        terminal.table(["rows", *decided["oof"]], counts)
    assert result.folder is not None
    files = sorted(path for path in result.folder.iterdir() if path.is_file()) if stack else []
    for path in files or [result.folder]:
        terminal.say("Wrote", str(path))
    seconds = time.time() - command.started
    terminal.say("Done", f"in {seconds:.1f} s, with a peak of {format_bytes(found['peak_memory'])}")
