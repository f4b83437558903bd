"""The command that repeats a run, as it must be typed in a shell."""

import shlex

from foldstack.command import Command
from foldstack.composing import CONF
from foldstack.runs.folders import CONFIG


def repeating_command(command: Command) -> dict[str, str]:
    """The `line`, and `where` to run it. An unnamed run can only point beside its page."""
    script, name = CONF.parent / "run.py", command.settings.run
    program = ["python", str(script)] if script.exists() else ["foldstack"]
    config = command.folder("submissions").resolve() / name / CONFIG if name else CONFIG
    words = [*program, f"config={config}", f"output_dir={command.output_dir.resolve()}"]
    return {"line": shlex.join(words), "where": "" if name else "In the folder of this page:"}
