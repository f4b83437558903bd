"""Telling one target from several, before a step that reads the labels."""

from collections.abc import Callable

from foldstack.commands.command import Command
from foldstack.commands.result import StepResult
from foldstack.data.target_columns import find_target_files
from foldstack.errors import UserError, format_names


def run_for_targets(step: Callable[[Command], StepResult], command: Command) -> StepResult:
    """Run a step as it is if there is one target, and otherwise on each of them."""
    if command.settings.stack.runs and command.settings.step in ("all", "stack"):
        from foldstack.commands.stack import use_settings_of_runs

        command = use_settings_of_runs(command)
    given = command.settings.competition
    if given.target or given.logs or not (files := find_target_files(command.open_folder())):
        return step(command)
    if keys := files.as_classes():
        command.terminal.note(
            f"Each row has a 1 in one of {format_names(files.outputs)}, so they are the classes of "
            "one target. To predict each by itself, set task=binary."
        )
        return step(command.with_settings(competition=given.model_copy(update=keys)))
    if given.monotone:
        raise UserError("monotone cannot be promised with several targets. Do without one of them.")
    # A run of one target should not wait for these imports.
    from foldstack.commands.several_targets import run_several

    return run_several(step, command, files)
