"""step=submit: send a run's submission to Kaggle."""

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.data import kaggle_service
from foldstack.errors import UserError
from foldstack.reports.summary import format_score
from foldstack.runs.folders import SUBMISSION


def run(command: Command) -> StepResult:
    saved = command.find_run(command.settings.run, trained=False)
    name, scores, file = saved.name, saved.scores, saved.path / SUBMISSION
    if scores["demo"]:
        raise UserError(f"The run {name} is on generated data. Train on the real files first.")
    if not file.exists():
        raise UserError(f"The run {name} had no test file. Make a submission with step=predict.")
    summary = f"{name}: OOF {scores['metric']} {format_score(scores['stack']['oof'])}"
    slug = command.settings.competition.kaggle or saved.config["competition"].get("kaggle")
    answer = kaggle_service.submit(slug, file, command.settings.message or summary)
    command.terminal.say("Submitted", f"{file}: {answer}")
    return Result(saved.path, scores)
