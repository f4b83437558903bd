"""step=submit: send a run's submission to Kaggle."""

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.data import kaggle_service
from foldstack.errors import UserError
from foldstack.reports.summary import format_oof
from foldstack.runs.checksums import read_checked
from foldstack.runs.folders import SUBMISSION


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
    answer = kaggle_service.submit(slug, file, command.settings.message or summary)
    command.terminal.say("Submitted", f"{file}: {answer}")
    return Result(saved.path, scores)
