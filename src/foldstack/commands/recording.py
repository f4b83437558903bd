"""What a run records of the command that made it: its settings, and what it cost."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from foldstack.commands.command import Command
from foldstack.commands.target_command import TargetCommand
from foldstack.config.competition import Competition
from foldstack.data.location import in_folder
from foldstack.runs.scores import RunScores
from foldstack.runs.writer import write_run_folder
from foldstack.system.resources import peak_memory

# These belong to one machine or one run, so repeating the run must not inherit them.
UNRECORDED_KEYS = ("output_dir", "run", "threads", "memory", "cluster", "sweep")


def record_scores(command: Command, **figures: Any) -> RunScores:
    """Make scores.json from a step's figures, adding what they are of and what they cost."""
    scores = {
        "competition": command.settings.competition.name,
        "demo": command.location.is_generated,
        **figures,
        "stages": command.stopwatch.stages,
        "seconds": round(command.stopwatch.elapsed, 2),
        "peak_memory": peak_memory(),
    }
    return cast(RunScores, scores)


def record_competition(command: Command, competition: Competition) -> Competition:
    """Leave out the folder of a stand-in, which is generated again when it is needed."""
    return in_folder(competition, None) if command.location.is_temporary else competition


def record_run(
    command: Command,
    competition: Competition,
    scores: RunScores,
    write_files: Callable[[Path], None],
    **decided: Any,
) -> Path:
    """Write a run's folder. Its config.yaml has no models unless they are among `decided`."""
    if isinstance(command, TargetCommand):
        if command.page_folder:
            write_files(command.page_folder)
            return command.page_folder
        competition = command.widen(competition)
    changes = {"competition": record_competition(command, competition), "models": {}, **decided}
    settings = command.settings.model_copy(update=changes).to_plain()
    config = {key: value for key, value in settings.items() if key not in UNRECORDED_KEYS}
    # Even at its default, since a thorough run would otherwise repeat the folds.
    config["competition"].setdefault("cv", {})["repeats"] = competition.cv.repeats
    return write_run_folder(command.folders.runs, command.settings.run, scores, config, write_files)
