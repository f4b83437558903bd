"""step=record: save a run's public score, as the user gives it or as Kaggle does."""

from collections.abc import Sequence
from dataclasses import replace

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.data import kaggle_service
from foldstack.errors import UserError
from foldstack.reports.summary import format_oof, format_score
from foldstack.runs.folders import SUBMISSION, RunFolder
from foldstack.runs.public_scores import PublicScore, read_public_score, write_public_score


def run(command: Command) -> StepResult:
    name, score, catalogue = command.settings.run, command.settings.public_score, command.catalogue
    if score is None:
        _fetch_pending(command)
        return Result()
    saved = catalogue.find_run(name, trained=False)
    if not (saved.path / SUBMISSION).exists():
        raise UserError(f"The run {saved.name} has no submission to be scored. Name another run.")
    try:
        earlier = read_public_score(saved)
    except UserError:
        earlier = PublicScore()
    write_public_score(saved, replace(earlier, score=score, pending=None))
    _print_score(command, saved, score, earlier.score)
    return Result(saved.path, saved.scores)


def fetch_score(command: Command, saved: RunFolder, waits: Sequence[float] = ()) -> str | None:
    """Record the score of a run's pending submission, or return Kaggle's reason for giving none."""
    earlier = read_public_score(saved)
    assert earlier.pending is not None
    verdict = kaggle_service.fetch_verdict(earlier.kaggle, earlier.pending, waits)
    if verdict is None:
        command.terminal.note(f"Kaggle has not scored {saved.name} yet. Try step=record later.")
        return None
    score = earlier.score if verdict.score is None else verdict.score
    write_public_score(saved, replace(earlier, score=score, pending=None))
    if verdict.score is not None:
        _print_score(command, saved, verdict.score, earlier.score)
    elif verdict.error is None:
        command.terminal.note(f"Kaggle shows no public score for {saved.name}.")
    return verdict.error and f"Kaggle could not score {saved.name}: {verdict.error}"


def _fetch_pending(command: Command) -> None:
    name, catalogue = command.settings.run, command.catalogue
    runs = [catalogue.find_run(name, trained=False)] if name else catalogue.list_runs(trained=False)
    if not (pending := [saved for saved in runs if read_public_score(saved).pending]):
        raise UserError(
            "No submission from step=submit awaits its score. To record one by hand, add "
            f"{'' if name else 'run=NAME '}public_score=SCORE."
        )
    if errors := list(filter(None, [fetch_score(command, saved) for saved in pending])):
        raise UserError(" ".join(errors))


def _print_score(command: Command, saved: RunFolder, score: float, earlier: float | None) -> None:
    replaced = "" if earlier in (None, score) else f", in place of {earlier}"
    text = f"{saved.name}: public {format_score(score)}{replaced}; OOF {format_oof(saved.scores)}"
    command.terminal.say("Recorded", text)
