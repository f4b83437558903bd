"""`foldstack.run`: the command line's job as a Python call."""

import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from hydra import compose
from omegaconf import OmegaConf

from foldstack.cache import objects
from foldstack.cli.composition import (
    GROUPS,
    ROOT_CONFIG,
    WITHOUT_MODELS,
    Composer,
    initialise_hydra,
)
from foldstack.commands.dispatch import execute
from foldstack.commands.result import Result, RowOrigins, StepResult
from foldstack.config.overrides import escape_interpolations
from foldstack.core.pandas_frames import is_pandas, to_polars
from foldstack.data.files import MAIN_FRAMES
from foldstack.errors import format_names
from foldstack.python.given_objects import name_objects
from foldstack.python.result_frames import restore_frames
from foldstack.system.openmp import explain_missing_openmp
from foldstack.system.terminal import Terminal

# These keywords stand for sections of the competition.
SECTIONS = ("blocks", "fold_steps")
# Hydra has one state for the whole process.
_composing = threading.Lock()


def run(
    competition: str | Path | Mapping[str, Any] | None = None,
    *overrides: str,
    config_dir: str | Path | None = None,
    tables: Mapping[str, Any] | None = None,
    blocks: Mapping[str, Any] | None = None,
    fold_steps: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Result[Any]:
    """Run one step and return its scores and frames.

    `competition` is a name, the path of a YAML or of a saved run, or a YAML's content as a dict.
    `keys` are the command line's, as Python values; nested ones are dicts (`cv={"folds": 3}`) or
    `overrides` strings (`"model.params.num_leaves=15"`). An object may stand for any `_target_`.
    `train`, `test`, `sample` and the values of `tables` may be pandas or polars frames. Given
    pandas, the result's frames are pandas too, with the index of the rows that they are of.
    """
    given = {key: keys.pop(key) for key in MAIN_FRAMES if _is_frame(keys.get(key))}
    given |= tables or {}
    started, keys = time.time(), keys | {"blocks": blocks, "fold_steps": fold_steps}
    config = compose_config(
        competition, overrides, keys, any(map(is_pandas, given.values())), config_dir
    )
    frames = {name: to_polars(name, frame) for name, frame in given.items()}
    result, origins = run_config(config, frames, started, Terminal())
    return restore_frames(result, origins, given, frames)


def compose_config(
    competition: str | Path | Mapping[str, Any] | None,
    overrides: Sequence[str],
    keys: Mapping[str, Any],
    has_pandas: bool,
    config_dir: str | Path | None = None,
) -> dict[str, Any]:
    if isinstance(competition, Mapping):
        competition = {"name": "custom", **competition}
    keys = dict(name_objects({**keys, "competition": competition}, has_pandas))
    choices = [f"{g}={keys.pop(g)}" for g in GROUPS if isinstance(keys.get(g), str | Path)]
    choices += [f"step={keys.pop('step')}"] if keys.get("step") in WITHOUT_MODELS else []
    sections = {
        "competition": {key: keys.pop(key) for key in SECTIONS if keys.get(key) is not None}
    }
    values = {key: value for key, value in keys.items() if value is not None}

    composer = Composer(config_dir)
    with _composing, composer.activate(), initialise_hydra():
        typed = composer.translate([*choices, *overrides])
        config = compose(ROOT_CONFIG, typed, return_hydra_config=True)
        OmegaConf.set_struct(config, False)
        config.merge_with(escape_interpolations(values))
        if sections["competition"]:
            config.merge_with(escape_interpolations(sections))
        return composer.to_plain(config, dict(config.hydra.runtime.choices))


def run_config(
    config: Mapping[str, Any], frames: Mapping[str, pl.DataFrame], started: float,
    terminal: Terminal,
) -> tuple[StepResult, RowOrigins]:  # fmt: skip
    named = objects.find_objects(repr(config))
    if uncached := [name.rpartition(".")[2] for name in named if objects.UNCACHED in name]:
        terminal.say(
            "Objects",
            f"{format_names(uncached)}: in no module's file, so the run keeps no copy, and what "
            "depends on them is not cached",
        )
    origins = RowOrigins()
    with explain_missing_openmp():
        return execute(config, frames, started, terminal, origins), origins


def _is_frame(value: object) -> bool:
    return value is not None and not isinstance(value, str | Path | bool)
