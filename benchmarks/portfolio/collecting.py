"""Training candidate models on each table, and keeping their predictions and costs."""

import io
import json
import shutil
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import foldstack
from benchmarks.tables import Table
from foldstack.cache.store import Store

STEP_SECONDS = "steps.json"


def locate(store: Path, table: Table) -> Path:
    return store / table.folder.parent.name / table.name


def collect(table: Table, models: Mapping[str, Any], store: Path, **keys: Any) -> None:
    """Train the models that the store lacks. Delete a model's files to have it trained again."""
    folder = locate(store, table)
    tried = {file.stem for file in folder.glob("*")}
    missing = {name: spec for name, spec in models.items() if name not in tried}
    if not missing:
        return
    folder.mkdir(parents=True, exist_ok=True)
    keys |= {"models": missing, "output_dir": str(folder / "cache"), "stack": {"method": "mean"}}
    with redirect_stdout(io.StringIO()):
        result = foldstack.run(**table.keys, **keys)
    test = pl.read_parquet(result.folder / "test_predictions.parquet")
    result.oof.drop(*result.scores["models"], "stack").write_parquet(folder / "rows.parquet")
    for name, figures in result.scores["models"].items():
        oof, tested = (f[name].to_numpy().reshape(len(f), -1) for f in (result.oof, test))
        np.savez(folder / f"{name}.npz", oof=oof, test=tested, seconds=figures["seconds"])
    shutil.rmtree(result.folder)
    for name in missing.keys() - result.scores["models"].keys():
        (folder / f"{name}.unsuited").touch()
    cache = Store(next(folder.glob("cache/features/*/")))
    seconds = {
        step: sum(entry["seconds"] for entry in cache.list_entries(f"step_{step}"))
        for spec in models.values()
        for step in spec.get("fold_steps", ())
    }
    (folder / STEP_SECONDS).write_text(json.dumps(seconds))
