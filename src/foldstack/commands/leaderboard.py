"""step=leaderboard: list the saved runs, best first."""

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.reports.summary import format_score
from foldstack.runs.folders import list_runs
from foldstack.runs.history import rank_runs


def run(command: Command) -> StepResult:
    table = rank_runs(list_runs(command.output_dir, command.settings.competition.name))
    rows = [
        [name, f"{metric} {format_score(oof)}{' (generated data)' if demo else ''}", folds, differs]
        for name, metric, oof, demo, folds, differs in table.rows()
    ]
    command.terminal.table(["run", "OOF", "folds", "differs from the best in"], rows)
    return Result(table=table)
