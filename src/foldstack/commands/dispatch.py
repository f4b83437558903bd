"""Running the step that the settings ask for, which is `run` in the file of the step's name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from foldstack.cache.cleaning import cache_in_use, remove_damaged
from foldstack.cache.source_code import allow_imports_from
from foldstack.cache.spill import keep_within
from foldstack.cache.store import DamagedCache
from foldstack.commands.command import Command
from foldstack.commands.result import RowOrigins, StepResult
from foldstack.commands.settings import Settings, read_settings
from foldstack.errors import UserError
from foldstack.sweeps.location import move_old_studies
from foldstack.system.faults import explain_faults
from foldstack.system.heartbeat import start_heartbeat
from foldstack.system.resources import memory_in_use
from foldstack.system.stopwatch import Stopwatch
from foldstack.system.terminal import Terminal

READING_LABELS = ("all", "features", "train", "stack", "eda", "scorecard")
# These store nothing, so they work on a full disk or in a read-only output_dir.
WITHOUT_CACHE = ("leaderboard", "compare", "download", "submit", "record", "clean", "export")
SPILLED_FROM_SHARE, PREDICTING_BYTES = 0.4, 600_000_000


def execute(
    config: Mapping[str, Any],
    frames: Mapping[str, pl.DataFrame],
    started: float,
    terminal: Terminal | None = None,
    origins: RowOrigins | None = None,
) -> StepResult:
    settings, clock = read_settings(config), Stopwatch(started)
    command = Command(
        settings, frames, clock, terminal or Terminal(), origins=origins or RowOrigins()
    )
    competition, cleanup = settings.competition, command.cleanup
    step = import_module(f"{__package__}.{_choose_step(settings)}")
    written, uses_cache = (command.output_dir, "output_dir"), settings.step not in WITHOUT_CACHE
    if settings.step == "demo_data" and settings.demo.dir is not None:
        written, uses_cache = (Path(settings.demo.dir).expanduser(), "demo.dir"), False
    with explain_faults(*written), cleanup, allow_imports_from(competition.code_dir):
        cleanup.callback(command.terminal.close)
        say = partial(command.terminal.say, "Progress")
        cleanup.enter_context(start_heartbeat(f"running step={settings.step}", say))
        cleanup.enter_context(keep_within(command.memory, written[0], _choose_spill_limit(command)))
        if uses_cache:
            cleanup.enter_context(cache_in_use(command.output_dir, competition.name))
            move_old_studies(command.output_dir, command.terminal)
        if settings.step not in READING_LABELS:
            return _run_mending_cache(step.run, command)
        from foldstack.commands.targets import run_for_targets  # It loads the whole main job.

        return _run_mending_cache(partial(run_for_targets, step.run), command)


def _choose_spill_limit(command: Command) -> int:
    """Leave room for the work on what is read. Predicting gains little from holding any of it."""
    limit = int(command.memory * SPILLED_FROM_SHARE)
    if command.settings.step != "predict":
        return limit
    return min(limit, memory_in_use() + PREDICTING_BYTES)


def _run_mending_cache(run: Callable[[Command], StepResult], command: Command) -> StepResult:
    """Run a step, and run it again without the cache's damaged entries if it meets one."""
    met: set[Path] = set()
    while True:
        try:
            # Each copy of the command opens the cache afresh.
            return run(replace(command))
        except DamagedCache as damage:
            if damage.path in met:
                raise UserError(
                    f"{damage.path} is missing or damaged, although it was just written. Check "
                    "that disk and what else writes to it, or set output_dir to another folder."
                ) from None
            met.add(damage.path)
            command.terminal.close()
            command.terminal.note(f"{damage.path} was damaged. Starting again to rebuild it.")
        remove_damaged(command.output_dir, command.settings.competition.name)


def _choose_step(settings: Settings) -> str:
    if settings.sweep and settings.step in ("train", "stack"):
        raise UserError("A sweep trains and stacks by itself. Leave out step, or sweep.")
    if settings.step in ("all", "stack"):
        return "sweep" if settings.sweep else "stack" if settings.stack.runs else "all"
    return settings.step
