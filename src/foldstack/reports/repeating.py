"""The command that repeats a run, as it must be typed in a shell."""

from foldstack.command import Command
from foldstack.installation import program, shell_line
from foldstack.runs.folders import CONFIG


def repeating_command(command: Command) -> str:
    config = command.folder("submissions").resolve() / str(command.settings.run) / CONFIG
    words = [f"config={config}", f"output_dir={command.output_dir.resolve()}"]
    return f"{program(anywhere=True)} {shell_line(words)}"
