"""step=clean: delete a competition's cache."""

import polars as pl

from foldstack.cache.cleaning import clean
from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.sweeps.location import move_old_studies
from foldstack.system.resources import format_bytes


def run(command: Command) -> StepResult:
    freed = clean(command.output_dir, command.settings.competition.name)
    move_old_studies(command.output_dir, command.terminal)
    command.terminal.say("Freed", f"{format_bytes(freed)} of cache. Saved runs are untouched.")
    return Result(table=pl.DataFrame({"bytes_freed": [freed]}))
