"""step=all, the default: from a competition's files to a stacked submission and its report."""

from foldstack.commands.command import Command
from foldstack.commands.printing import print_result
from foldstack.commands.result import StepResult
from foldstack.commands.stages import (
    build_features,
    check_models,
    fit_stack,
    load_data,
    train_models,
)
from foldstack.commands.write_run import write_run


def run(command: Command) -> StepResult:
    data = load_data(command)
    check_models(command, data)
    features = build_features(command, data)
    models = train_models(command, features)
    stack = fit_stack(command, models)
    result = write_run(command, models, stack)
    return print_result(command, result)
