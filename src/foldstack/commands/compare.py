"""step=compare: say whether one run's OOF score is better than another's by more than noise."""

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.config.competition import Competition
from foldstack.data import stand_in
from foldstack.data.infer_task import resolve_metric
from foldstack.errors import UserError
from foldstack.reports.summary import format_oof
from foldstack.runs.history import compare_runs, describe_differences
from foldstack.runs.mean_scores import compare_means


def run(command: Command) -> StepResult:
    settings, say = command.settings, command.terminal.say
    first = command.catalogue.find_run(settings.run)
    catalogue = command.catalogue
    others = [r for r in catalogue.list_runs() if r != first and catalogue.is_same_data(r, first)]
    if not (others or settings.against):
        raise UserError(
            f"{first.name} is its data's only run, so there is none to compare. Train another."
        )
    second = command.catalogue.find_run(settings.against or others[-1].name)
    metric = resolve_metric(Competition.model_validate(first.config["competition"]))
    assert metric is not None
    has_targets = "targets" in first.scores or "targets" in second.scores
    comparison = (compare_means if has_targets else compare_runs)(first, second, metric)
    difference = comparison.difference
    low, high = difference - comparison.margin, difference + comparison.margin
    verdict = "That is within noise."
    if low > 0 or high < 0:
        verdict = f"{(first if metric.sign * difference > 0 else second).name} is better."
    for each in (first, second):
        say("Run", f"{each.name}: OOF {format_oof(each.scores)}")
    say("Differs", describe_differences(first, second) or "in nothing")
    say("Difference", f"{difference:+.5g} (95% interval {low:+.5g} to {high:+.5g}). {verdict}")
    if first.is_tuned != second.is_tuned:
        command.terminal.note("A sweep chose one of these runs on these rows, which favours it.")
    if first.scores["demo"]:
        command.terminal.note(stand_in.LABEL)
    figures = {"difference": difference, "low": low, "high": high}
    return Result(table=pl.DataFrame([{"run": first.name, "against": second.name, **figures}]))
