"""A run's scores as the terminal shows them."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import stdev
from typing import Any

from foldstack.runs.scores import Figures, RunScores, is_tuned
from foldstack.stacking.stack import POSTPROCESSED
from foldstack.system.terminal import Terminal
from foldstack.training.variants import read_variant_name

METHOD_NAMES = {
    "mean": "plain mean",
    "blend": "greedy blend",
    "meta": "meta-learner",
    "single": "best single model",
    "hill": "hill climb",
    "inverse": "inverse loss",
    "second_level": "second level",
    POSTPROCESSED: "post-processed",
}
TUNED = "A sweep chose these parameters by this OOF score, so the score is flattered."


def format_score(score: float | None) -> str:
    if score is None:
        return "undefined"
    if 0 < abs(score) < 1e-4:
        return f"{score:.3e}"
    return f"{score:.5f}" if abs(score) < 10 else f"{score:,.2f}"


def format_oof(scores: RunScores) -> str:
    """Quote a run's OOF score, with all that a reader must know before comparing it."""
    oof = scores["stack"]["oof"] if "stack" in scores else scores.get("trained_oof")
    marks = ["generated data"] * scores["demo"] + ["flattered by tuning"] * is_tuned(scores)
    return f"{scores['metric']} {format_score(oof)}" + (f" ({', '.join(marks)})" if marks else "")


def format_fold_scores(folds: Sequence[float | None]) -> str:
    """Return the mean and standard deviation of the folds' scores, if there are several."""
    if len(known := [score for score in folds if score is not None]) < 2:
        return ""
    return f"{format_score(sum(known) / len(known))} ± {format_score(stdev(known))}"


def _print_table(header: Iterable[str], rows: Iterable[Iterable[Any]], terminal: Terminal) -> None:
    def format_cell(value: object) -> str:
        return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)

    terminal.table(list(header), [list(map(format_cell, row)) for row in rows])


def _format_row(name: str, scores: Figures) -> list[str]:
    others = [scores["holdout"]] if "holdout" in scores else []
    others += scores.get("also", {}).values()
    by_fold = format_fold_scores(scores["folds"])
    return [name, format_score(scores["oof"]), by_fold, *map(format_score, others)]


def _format_models(scores: RunScores) -> Iterator[list[str]]:
    """Give each model a row, and all of its variants one more, since there may be a hundred."""
    models, weights = scores["models"], scores.get("stack", {}).get("weights")
    variants: dict[str, list[str]] = {}
    for name in models:
        parent, number = read_variant_name(name, models)
        variants.setdefault(parent, []).extend([name] * bool(number))

    def format_costs(names: Sequence[str]) -> list[str]:
        weight = f"{sum(weights[name] for name in names):.2f}" if weights else ""
        seconds = [models[name]["seconds"] for name in names if not models[name]["cached"]]
        return [weight, f"{sum(seconds):.1f} s" if seconds else "cached"]

    for name, others in variants.items():
        model, row = models[name], [*_format_row(name, models[name]), *format_costs([name])]
        row[-1] += f", {model['seeds']} seeds" if "seeds" in model else ""
        row[-1] += ", hurried" * model["hurried"]
        yield row
        if others:
            title = f"  and {len(others)} variant{'s' * (len(others) > 1)}"
            yield [title, *[""] * (len(row) - 3), *format_costs(others)]


def print_scores(scores: RunScores, terminal: Terminal) -> None:
    for title, table in scores.get("tables", {}).items():
        terminal.say("Table", title)
        _print_table(table, zip(*table.values(), strict=True), terminal)
    for name, counts in scores.get("threshold_tables", {}).items():
        terminal.say("Thresholds", name)
        _print_table(counts[0], (row.values() for row in counts), terminal)
    stack, rows = scores.get("stack", {}), list(_format_models(scores))
    rows += [[name, "failed"] for name in scores.get("failed", ())]
    for method, candidate in stack.get("candidates", {}).items():
        chosen = {stack["method"]: "chosen", POSTPROCESSED: "submitted"}.get(method, "")
        rows.append([*_format_row(f"stack: {METHOD_NAMES[method]}", candidate), chosen, ""])
    first = next(iter(scores["models"].values()))
    others = [*(["holdout"] if "holdout" in first else []), *first.get("also", ())]
    header = ["model", f"OOF {scores['metric']}", "fold mean ± std", *others, "weight", "training"]
    terminal.table(header, rows)
    for name, reason in scores.get("failed", {}).items():
        terminal.say("Failed", f"{name} is left out: {reason}")
    if scores.get("converged"):
        terminal.say("Budget", "has converged: no further model is likely to improve the stack")
    if POSTPROCESSED in stack.get("candidates", ()):
        before, after = stack["candidates"][stack["method"]]["oof"], stack["oof"]
        sign = 1 if scores["higher_is_better"] else -1
        if before is not None and after is not None and sign * after < sign * before:
            terminal.note("Post-processing made the OOF score worse. It is submitted as you asked.")
    if is_tuned(scores):
        terminal.note(TUNED)
    if threshold := scores.get("threshold"):
        rule = f"threshold.{threshold['rule']}={threshold['wanted']}"
        terminal.say("Threshold", f"{threshold['at']:.5g}, by {rule}")
        counts = [[n, *threshold[n].values()] for n in ("oof", "holdout") if n in threshold]
        _print_table(["rows", *threshold["oof"]], counts, terminal)
