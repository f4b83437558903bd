"""A run's scores as the terminal shows them."""

from collections.abc import Mapping, Sequence
from statistics import stdev
from typing import Any

from foldstack.runs.scores import RunScores
from foldstack.system.terminal import Terminal

METHOD_NAMES = {
    "mean": "plain mean",
    "blend": "greedy blend",
    "meta": "meta-learner",
    "single": "best single model",
    "second_level": "second level",
}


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


def print_scores(found: RunScores, terminal: Terminal) -> None:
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
