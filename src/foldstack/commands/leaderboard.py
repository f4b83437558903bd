"""step=leaderboard: list the saved runs of each data set, best first, and suggest final picks."""

from collections.abc import Mapping, Sequence

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.reports.summary import format_oof, format_score
from foldstack.runs.catalogue import describe_data, find_main_group
from foldstack.runs.final_picks import Pick, Submission, read_submission, suggest_picks
from foldstack.runs.folders import RunFolder
from foldstack.runs.history import rank_runs, tabulate_runs
from foldstack.runs.public_scores import read_public_score
from foldstack.system.terminal import Terminal

MAX_RUNS_CORRELATED = 8


def run(command: Command) -> StepResult:
    groups, tables = command.catalogue.group_by_data(command.catalogue.list_runs()), []
    public = _collect_public_scores(command.catalogue.list_runs(trained=False))
    for group in groups:
        if len(groups) > 1:
            command.terminal.say("Data", describe_data(group[-1]))
        tables.append(_show_runs(group, public, command.terminal))
    return Result(table=pl.concat(tables, how="vertical_relaxed"))


def _collect_public_scores(runs: Sequence[RunFolder]) -> dict[RunFolder, float]:
    """Give a run its own score, or else that of the latest file that step=predict made with it."""
    own = {run: score for run in runs if (score := read_public_score(run).score) is not None}
    by_origin = {run.scores.get("predicted_from"): score for run, score in own.items()}
    return {run: by_origin[run.name] for run in runs if run.name in by_origin} | own


def _show_runs(
    group: Sequence[RunFolder], public: Mapping[RunFolder, float], terminal: Terminal
) -> pl.DataFrame:
    ranked = rank_runs(group)
    runs, table = [run for rivals in ranked for run in rivals], tabulate_runs(ranked)
    columns = {"run": table["run"].to_list(), "OOF": [format_oof(run.scores) for run in runs]}
    if public.keys() & runs:
        columns["public"] = [format_score(public[run]) if run in public else "" for run in runs]
    columns |= {"folds": list(table["folds"]), "differs from the best in": list(table["differs"])}
    terminal.table(list(columns), zip(*columns.values(), strict=True))

    submissions = {run: read for run in runs if (read := read_submission(run))}
    picks, correlations = [], {}
    if rivals := _find_rivals(group, submissions):
        picks = suggest_picks(rivals, submissions, public)
        correlations = {r: s.correlate(submissions[rivals[0]]) for r, s in submissions.items()}
        _print_correlations(
            [*(pick.run for pick in picks), *rivals, *submissions], submissions, terminal
        )
        _print_picks(picks, rivals, ranked, terminal)
    places = {pick.run: place for place, pick in enumerate(picks, 1)}
    return table.with_columns(
        public=pl.Series([public.get(run) for run in runs], dtype=pl.Float64),
        correlation=pl.Series([correlations.get(run) for run in runs], dtype=pl.Float64),
        pick=pl.Series([places.get(run) for run in runs], dtype=pl.Int64),
    )


def _find_rivals(
    runs: Sequence[RunFolder], submissions: Mapping[RunFolder, Submission]
) -> list[RunFolder]:
    """Rank the most runs that were scored alike, among those that predict the latest test rows."""
    if not (tested := [run for run in runs if run in submissions]):
        return []
    current = [run for run in tested if submissions[run].ids_key == submissions[tested[-1]].ids_key]
    return rank_runs(find_main_group(current))[0]


def _print_correlations(
    runs: Sequence[RunFolder], submissions: Mapping[RunFolder, Submission], terminal: Terminal
) -> None:
    def format_cell(run: RunFolder, other: RunFolder) -> str:
        value = submissions[run].correlate(submissions[other])
        return "" if value is None else f"{value:.4f}"

    if len(shown := list(dict.fromkeys(runs))[:MAX_RUNS_CORRELATED]) > 1:
        rows = [
            [f"{number} {run.name}", *(format_cell(run, other) for other in shown[: number - 1])]
            for number, run in enumerate(shown, 1)
        ]
        terminal.table(["rank correlation of submissions", *map(str, range(1, len(shown)))], rows)


def _print_picks(
    picks: Sequence[Pick],
    rivals: Sequence[RunFolder],
    ranked: Sequence[Sequence[RunFolder]],
    terminal: Terminal,
) -> None:
    for place, pick in enumerate(picks, 1):
        terminal.say(f"Pick {place}", f"{pick.run.name} {pick.reason}.")
    if len(picks) == 1:
        terminal.say("Pick 2", "needs a different submission on the same folds. Train another run.")
    if picks[0].run.is_tuned:
        terminal.note("A sweep chose the first pick by its OOF score, which favours it.")
    if len(ranked) > 1:
        metric, folds = rivals[0].scores["metric"], rivals[0].scores["fingerprint"][:6]
        terminal.note(f"The picks compare {metric} on the folds {folds}, which most runs share.")
