"""step=stack with stack.runs: stack the models of earlier runs, and train none."""

from foldstack.commands.command import Command
from foldstack.commands.printing import print_result
from foldstack.commands.result import StepResult
from foldstack.commands.stages import Models, fit_stack, import_predictions, load_data
from foldstack.commands.write_run import write_run
from foldstack.runs.imports import import_run


def run(command: Command) -> StepResult:
    data = load_data(command)
    from_files, source = import_predictions(command, data), command.open_source(data.competition)
    names = dict.fromkeys(command.settings.stack.runs)
    runs = [import_run(command.find_run(name), data, source) for name in names]
    from_runs = [model for models, _ in runs for model in models]
    branches = [branch for _, branches in runs for branch in branches]
    models = Models(data, [], [*from_runs, *from_files], branches)
    return print_result(command, write_run(command, models, fit_stack(command, models)))
