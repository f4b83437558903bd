"""step=features: build and cache the features, and train nothing."""

import polars as pl

from foldstack.commands.command import Command
from foldstack.commands.result import Result, StepResult
from foldstack.commands.stages import build_features, load_data


def run(command: Command) -> StepResult:
    columns = build_features(command, load_data(command)).train.columns
    table = pl.DataFrame(
        {"feature": [c.name for c in columns], "block": [c.source for c in columns]}
    )
    command.terminal.say("Wrote", str(command.folders.features))
    return Result(command.folders.features, table=table)
