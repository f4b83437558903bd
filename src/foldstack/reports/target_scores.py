"""The table of several targets' scores, for the terminal and the report."""

from foldstack.reports import summary
from foldstack.runs.scores import RunScores
from foldstack.system.terminal import Terminal


def tabulate_targets(scores: RunScores) -> list[list[str]]:
    """Return a header, a row of OOF scores for each target, and a row of their means."""
    targets, has_stack = scores["targets"], "stack" in scores
    models = list(dict.fromkeys(n for each in targets.values() for n in each.get("models", ())))
    others = [*scores.get("stack", {}).get("also", ())]
    others += ["holdout"] if "holdout" in scores.get("stack", {}) else []

    def format_row(name: str, each: RunScores) -> list[str]:
        own, stack = each.get("models", {}), each.get("stack", {})
        cells = [summary.format_score(own[m]["oof"]) if m in own else "" for m in models]
        if not has_stack:
            return [name, *cells]
        figures = {"holdout": stack.get("holdout"), **stack.get("also", {})}
        method = summary.METHOD_NAMES.get(
            stack.get("method", ""), "constant" * ("constant" in each)
        )
        more = [summary.format_score(figures.get(other)) for other in others]
        return [name, *cells, summary.format_score(stack["oof"]), *more, method]

    header = [f"OOF {scores['metric']}", *models, *(["stack", *others, "by"] if has_stack else [])]
    rows = [format_row(name, each) for name, each in targets.items()]
    return [header, *rows, format_row(f"mean of {len(targets)}", scores)]


def print_targets(scores: RunScores, terminal: Terminal) -> None:
    header, *rows = tabulate_targets(scores)
    terminal.table(header, rows)
    for name, reason in scores["failed"].items():
        terminal.say("Failed", f"{name} is left out: {reason}")
    for target, each in scores["targets"].items():
        if "threshold" in each:
            terminal.say("Threshold", f"{target}: {each['threshold']['at']:.5g}")
