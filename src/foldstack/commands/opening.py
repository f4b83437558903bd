"""The start of every step that reads a competition: its files found, read and announced."""

from dataclasses import dataclass

from foldstack.commands.command import Command
from foldstack.commands.preparing import announce
from foldstack.data.files import DataFolder
from foldstack.data.loading import CompetitionData, load_data
from foldstack.runs import folders


@dataclass(frozen=True)
class Opened:
    """A command with its files found and read."""

    command: Command
    folder: DataFolder
    contest: CompetitionData


def open_job(given: Command, may_exist: bool = False) -> Opened:
    """Unless it `may_exist`, the run's name must be free."""
    command = given.with_data()
    settings, workspace = command.settings, command.workspace
    if not may_exist:
        folders.check_name_is_free(command.folder("submissions"), settings.run)
    folder = command.files
    with command.stage("reading"):
        contest = load_data(folder, workspace.models)
    announce(contest, command)
    return Opened(command, folder, contest)
