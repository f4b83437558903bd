"""The start of every step that reads a competition: its files found, read and announced."""

from dataclasses import dataclass

from foldstack.command import Command
from foldstack.contest import Contest, open_contest
from foldstack.preparing import announce
from foldstack.raw_files import Folder
from foldstack.runs import folders


@dataclass(frozen=True)
class Opened:
    """A command with its files found and read."""

    command: Command
    folder: Folder
    contest: Contest


def open_job(given: Command, may_exist: bool = False) -> Opened:
    """Unless it `may_exist`, the run's name must be free."""
    command = given.with_data()
    settings, workspace = command.settings, command.workspace
    if not may_exist:
        folders.check_name_is_free(command.folder("submissions"), settings.run)
    folder = command.files
    with command.stage("reading"):
        contest = open_contest(folder, workspace.models)
    announce(contest, command)
    return Opened(command, folder, contest)
