"""The lines that open and close a job in the terminal."""

from foldstack.commands.command import Command
from foldstack.commands.result import StepResult
from foldstack.commands.target_command import TargetCommand
from foldstack.config.competition import CustomMetric
from foldstack.data import stand_in
from foldstack.data.loading import CompetitionData
from foldstack.errors import format_names
from foldstack.features.side_tables import note_reading
from foldstack.reports.summary import print_scores
from foldstack.reports.target_scores import print_targets
from foldstack.runs.checksums import CHECKSUMS
from foldstack.system.resources import format_bytes
from foldstack.system.terminal import Terminal

MAX_COLUMNS_NAMED = 8


def print_data(data: CompetitionData, terminal: Terminal, is_card: bool = False) -> None:
    """Print what was found and inferred."""
    competition, task, say = data.competition, data.labels.task, terminal.say
    files = [f"train {competition.train} ({len(data.labels):,} rows)"]
    files += [f"test {competition.test} ({len(data.test.order):,} rows)"] if data.test else []
    files += [f"sample {competition.sample}"] if competition.sample else []
    say("Files", ", ".join(files) + ("" if data.test else "; no test file, so OOF results only"))
    note_reading(str(competition.train), data.train, terminal)
    if data.test:
        note_reading(str(competition.test), data.test.table, terminal)
    kind = f"{len(task.classes)} classes" if len(task.classes) > 2 else task.kind
    kind = f"ranking within each {competition.cv.group}" if task.is_ranking else kind
    kind += f", positive class {competition.positive}" if competition.positive else ""
    ids = format_names(competition.id or ()) or "none"
    say("Task", f"target {competition.target} ({kind}), metric {data.metric.name}, id {ids}")
    if isinstance(given := data.folder.competition.metric, CustomMetric) and not given.is_settled:
        better = "higher" if data.metric.higher_is_better else "lower"
        say("Metric", f"on trial, it reads {data.metric.reads}, and {better} is better")
    by_type: dict[str, list[str]] = {}
    for name, column in data.train.schema.items():
        if name not in competition.not_features:
            by_type.setdefault(column["type"].replace("integer", "number"), []).append(name)
    counts = [
        f"{len(names)} {kind}"
        + (
            f" ({format_names(names)})"
            if kind != "number" and len(names) <= MAX_COLUMNS_NAMED
            else ""
        )
        for kind, names in by_type.items()
    ]
    say("Columns", ", ".join(counts))
    folds, cv = data.folds, competition.cv
    text = f"{len(folds.scored)} {cv.description}"
    if len(folds.covered) < len(data.labels):
        text += f", validating {len(folds.covered) / len(data.labels):.0%} of the rows"
    text += f"; {len(folds.holdout.valid):,} rows held out" if folds.holdout else ""
    is_refit = folds.predicting != folds.scored and not is_card  # A card has its own rule.
    say("Folds", text + ("; test rows are predicted by a refit on all rows" if is_refit else ""))
    if cv.reason:
        decline = "stratified" if task.classes else "kfold"
        say("Why", f"{cv.reason}; cv={decline} would shuffle the rows instead")
    elif data.test and data.folder.competition.cv.is_undecided:
        say("Why", "nothing shows the test rows to be later, or from new groups")


def print_result(command: Command, result: StepResult) -> StepResult:
    """Print the table of scores, the files written and the time taken."""
    if isinstance(command, TargetCommand):
        return result  # The targets' results are printed together.
    (print_targets if "targets" in result.scores else print_scores)(result.scores, command.terminal)
    assert result.folder is not None
    is_run = "stack" in result.scores
    files = sorted(path for path in result.folder.iterdir() if path.is_file()) if is_run else []
    for path in [file for file in files if file.name != CHECKSUMS] or [result.folder]:
        command.terminal.say("Wrote", str(path))
    memory = format_bytes(result.scores["peak_memory"])
    command.terminal.say("Done", f"in {command.stopwatch.elapsed:.1f} s, with a peak of {memory}")
    note_if_generated(command)
    return result


def note_if_generated(command: Command) -> None:
    if command.location.is_generated:
        advice = stand_in.explain_real_files(command.settings.competition)
        command.terminal.note(f"{stand_in.LABEL} {advice}")
