"""The command that repeats a run, as it must be typed in a shell."""

import shlex

from foldstack.command import Command
from foldstack.composing import CONF
from foldstack.runs.folders import CONFIG


def repeating_command(command: Command) -> str:
    script, name = CONF.parent / "run.py", str(command.settings.run)
    program = ["python", str(script)] if script.exists() else ["foldstack"]
    config = command.folder("submissions").resolve() / name / CONFIG
    words = [*program, f"config={config}", f"output_dir={command.output_dir.resolve()}"]
    return shlex.join(words)
