"""step=download: fetch a Kaggle competition's files."""

from pathlib import Path

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.data import kaggle_service, stand_in


def run(command: Command) -> StepResult:
    competition = command.settings.competition
    folder = Path(competition.data_dir or stand_in.default_folder(competition)).expanduser()
    kaggle_service.download(competition.kaggle, stand_in.require_empty(folder, "data_dir"))
    command.terminal.say("Wrote", str(folder))
    return Result(folder)
