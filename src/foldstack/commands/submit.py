"""step=submit: send a run's submission to Kaggle, and record the public score that it gets."""

from dataclasses import replace

from foldstack.commands.command import Command
from foldstack.commands.record import fetch_score
from foldstack.commands.result import Result, StepResult
from foldstack.data import kaggle_service
from foldstack.errors import UserError
from foldstack.reports.summary import format_oof
from foldstack.runs.checksums import read_checked
from foldstack.runs.folders import SUBMISSION
from foldstack.runs.public_scores import read_public_score, write_public_score

# Kaggle is asked for the score again after each of these pauses.
WAIT_SECONDS = (2, 3, 5, 10, 10)


def run(command: Command) -> StepResult:
    saved = command.catalogue.find_run(command.settings.run, trained=False)
    name, scores, file = saved.name, saved.scores, saved.path / SUBMISSION
    if scores["demo"]:
        raise UserError(f"The run {name} is on generated data. Train on the real files first.")
    if not file.exists():
        raise UserError(f"The run {name} had no test file. Make a submission with step=predict.")
    read_checked(saved.path, SUBMISSION)
    origin = f", predicted by {scores['predicted_from']}" if "predicted_from" in scores else ""
    summary = f"{name}{origin}: OOF {format_oof(scores)}"
    slug = command.settings.competition.kaggle or saved.config["competition"].get("kaggle")
    earlier = read_public_score(saved)
    number, answer = kaggle_service.submit(slug, file, command.settings.message or summary)
    command.terminal.say("Submitted", f"{file}: {answer}")
    # The file is sent, and a command that failed now would have the user send it again.
    try:
        write_public_score(saved, replace(earlier, kaggle=slug, pending=number))
        refusal = fetch_score(command, saved, WAIT_SECONDS)
    except (UserError, OSError) as error:
        refusal = None
        command.terminal.note(f"The public score is not recorded; use step=record later. {error}")
    if refusal:
        raise UserError(refusal)
    return Result(saved.path, scores)
