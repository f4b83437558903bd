"""step=leaderboard: list the saved runs of each data set, best first."""

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.reports.summary import format_oof
from foldstack.runs.catalogue import describe_data
from foldstack.runs.history import rank_runs, tabulate_runs


def run(command: Command) -> StepResult:
    groups, tables = command.catalogue.group_by_data(command.catalogue.list_runs()), []
    for group in groups:
        ranked = rank_runs(group)
        tables.append(table := tabulate_runs(ranked))
        if len(groups) > 1:
            command.terminal.say("Data", describe_data(group[-1]))
        scores = (format_oof(each.scores) for rivals in ranked for each in rivals)
        rows = zip(table["run"], scores, table["folds"], table["differs"], strict=True)
        command.terminal.table(["run", "OOF", "folds", "differs from the best in"], rows)
    return Result(table=pl.concat(tables, how="vertical_relaxed"))
