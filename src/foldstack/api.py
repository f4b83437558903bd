"""`foldstack.run`: the command line's job as a Python call."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from hydra import compose
from omegaconf import OmegaConf

from foldstack.cli.composition import GROUPS, ROOT_CONFIG, Composer, initialise_hydra
from foldstack.commands.dispatch import execute
from foldstack.commands.result import Result
from foldstack.config.overrides import escape_interpolations
from foldstack.errors import UserError
from foldstack.system.openmp import explain_missing_openmp


def run(
    competition: str | Path | Mapping[str, Any] | None = None,
    *overrides: str,
    config_dir: str | Path | None = None,
    tables: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Result[Any]:
    """Run one step and return its scores and frames.

    `competition` is a name, the path of a YAML or of a saved run, or a YAML's content as a dict.
    `keys` are the command line's, as Python values; nested ones are dicts (`cv={"folds": 3}`) or
    `overrides` strings (`"model.params.num_leaves=15"`). `train`, `test`, `sample` and the values
    of `tables` may be pandas or polars frames. Given pandas, the result's frames are pandas too.
    """
    started = time.time()
    given = {
        key: keys.pop(key)
        for key in ("train", "test", "sample", "extra_train")
        if _is_frame(keys.get(key))
    }
    given |= tables or {}
    if isinstance(competition, Mapping):
        competition = {"name": "custom", **competition}
    keys["competition"] = competition
    choices = [f"{g}={keys.pop(g)}" for g in GROUPS if isinstance(keys.get(g), str | Path)]
    values = escape_interpolations({key: value for key, value in keys.items() if value is not None})

    composer = Composer(config_dir)
    with composer.activate(), initialise_hydra():
        typed = composer.translate([*choices, *overrides])
        config = compose(ROOT_CONFIG, typed, return_hydra_config=True)
        OmegaConf.set_struct(config, False)
        config.merge_with(values)
        plain = composer.to_plain(config, dict(config.hydra.runtime.choices))

    frames = {name: _to_polars(name, frame) for name, frame in given.items()}
    with explain_missing_openmp():
        result = execute(plain, frames, started)
    if all(isinstance(frame, pl.DataFrame | pl.LazyFrame) for frame in given.values()):
        return result
    outputs = {name: getattr(result, name) for name in ("oof", "submission", "table")}
    return replace(result, **{key: f.to_pandas() for key, f in outputs.items() if f is not None})


def _is_frame(value: object) -> bool:
    return value is not None and not isinstance(value, str | Path | bool)


def _to_polars(name: str, frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"{name} is a {type(frame).__name__}. Give a pandas or polars DataFrame.")
    if any(frame.index.names):
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    if frame.columns.has_duplicates:
        raise UserError(f"{name} has two columns with the same name. Rename one of them.")
    return pl.from_pandas(pd.DataFrame({str(name): _to_plain(c) for name, c in frame.items()}))


def _to_plain(column: Any) -> Any:
    """Convert the pandas types that polars lacks."""
    import pandas as pd

    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return column.astype(dtype).dt.to_timestamp()
    # Arrow refuses a column that mixes numbers and text; as text, it is typed as a file's would be.
    is_text = dtype == "object" or isinstance(dtype, pd.IntervalDtype)
    return column.astype("string") if is_text else column
