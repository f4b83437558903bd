"""step=export: copy a run for serving, without its training rows, ids or labels."""

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.serving.predictor import Predictor


def run(command: Command) -> StepResult:
    settings = command.settings
    trained = command.catalogue.find_run(settings.run)
    path = command.output_dir / "exports" / trained.path.parent.name / trained.name
    folder = Predictor.open(trained).export(path, keep_rows=bool(settings.keep_rows))
    command.terminal.say("Wrote", str(folder))
    return Result(folder)
