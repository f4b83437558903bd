"""step=demo_data: write a competition's generated stand-in files."""

from pathlib import Path

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.data import stand_in


def run(command: Command) -> StepResult:
    demo, competition = command.settings.demo, command.settings.competition
    if demo.dir is None:
        folder = stand_in.generate_cached(competition, demo.scale, command.output_dir)
    else:
        folder = stand_in.require_empty(Path(demo.dir).expanduser(), "demo.dir")
        stand_in.generate(competition, demo.scale, folder)
    command.terminal.say("Wrote", str(folder))
    command.terminal.note(stand_in.LABEL)
    return Result(folder)
