"""The command that repeats a run, as it must be typed in a shell."""

from foldstack.commands.command import Command
from foldstack.runs.folders import CONFIG
from foldstack.system.installation import program, shell_line


def repeating_command(command: Command) -> str:
    config = command.folder("submissions").resolve() / str(command.settings.run) / CONFIG
    words = [f"config={config}", f"output_dir={command.output_dir.resolve()}"]
    return f"{program(anywhere=True)} {shell_line(words)}"
