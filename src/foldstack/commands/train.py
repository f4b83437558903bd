"""step=train: train and score the models, but stack nothing and write no run."""

from foldstack.commands.command import Command
from foldstack.commands.printing import print_result
from foldstack.commands.result import StepResult
from foldstack.commands.stages import build_features, check_models, load_data, train_models
from foldstack.commands.write_run import score_models
from foldstack.errors import UserError


def run(command: Command) -> StepResult:
    if command.settings.stack.runs:
        raise UserError("stack.runs stacks earlier runs, and trains nothing. Set step=stack.")
    data = load_data(command)
    check_models(command, data)
    models = train_models(command, build_features(command, data))
    return print_result(command, score_models(command, models, stack=None))
