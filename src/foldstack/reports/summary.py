"""A run's scores: as scores.json holds them, and as the terminal shows them."""

import time
from collections.abc import Mapping, Sequence
from statistics import stdev
from typing import Any

from foldstack.command import Command, Result
from foldstack.resources import in_units
from foldstack.scoring import Judge, Predicted
from foldstack.stacking.stack import Stack
from foldstack.terminal import Terminal
from foldstack.training.predictions import Predictions

MOST_UTILITIES_SHOWN = 12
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
        also = {"also": judge.other_scores(one)} if judge.also else {}
        return {"oof": entry["oof"], "folds": entry["folds"], **held, **also}

    def model(one: Predicted) -> dict[str, Any]:
        if not isinstance(one, Predictions):
            return {**figures(one), "seconds": 0.0, "cached": True, "hurried": False}
        cost = {"seconds": round(one.seconds, 2), "rounds": one.rounds, "cached": one.cached}
        cost["device"] = one.fitted.model.device
        hurried = one.fitted.model.hurry > 1 or bool(one.fitted.model.rounds)
        return figures(one) | cost | {"hurried": hurried}

    found = {
        "metric": judge.metric.name,
        "higher_is_better": judge.metric.higher_is_better,
        "rows": len(judge.labels),
        "rows_validated": len(judge.folds.covered),
        "models": {one.name: model(one) for one in inputs},
    }
    if tables := _step_tables(inputs):
        found["tables"] = tables
    if judge.threshold.table:
        named = {one.name: one for one in inputs} | ({"stack": stacked.chosen} if stacked else {})
        found["threshold_tables"] = {n: judge.threshold_table(one) for n, one in named.items()}
    if stacked is None:
        return found
    if 0 < len(judge.labels.task.grades) <= MOST_UTILITIES_SHOWN:
        found["by_utility"] = judge.by_utility(stacked.chosen)
    if judge.threshold.rules:
        found["threshold"] = judge.decisions(stacked.chosen)
    candidates = {
        method: {**figures(one), "weights": stacked.weights(method)}
        for method, one in stacked.candidates.items()
    }
    thresholds = judge.scores(stacked.chosen)["thresholds"]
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


def shown(score: float | None) -> str:
    if score is None:
        return "undefined"
    return f"{score:.5f}" if abs(score) < 10 else f"{score:,.2f}"


def spread(folds: Sequence[float | None]) -> str:
    known = [score for score in folds if score is not None]
    return f"{shown(sum(known) / len(known))} ± {shown(stdev(known))}" if len(known) > 1 else ""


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
        held = [shown(figures["holdout"])] if "holdout" in figures else []
        also = map(shown, figures.get("also", {}).values())
        return [name, shown(figures["oof"]), spread(figures["folds"]), *held, *also, *more]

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
    terminal.say("Done", f"in {seconds:.1f} s, with a peak of {in_units(found['peak_memory'])}")
