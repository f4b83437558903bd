"""Small generated competitions, and the ways that tests run them."""

import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import foldstack

ROOT = Path(__file__).parent.parent
CITIES = ["Lyon", "Porto", "Graz", "Turku"]
MONTH = pl.col("step")
DATE = pl.lit(date(2010, 1, 1)).dt.offset_by(pl.format("{}mo", MONTH))


def table(rows=400, kind="binary", seed=0):
    """Columns id, x, z, noise, city and target. The target depends on x, z and city."""
    random = np.random.default_rng(seed)
    x, z, noise, luck = random.normal(size=(4, rows)).round(4)
    city = random.integers(len(CITIES), size=rows)
    signal = 1.5 * x - z + (city == 1) + luck
    target = {
        "binary": (signal > 0.5).astype(int),
        "multiclass": np.array(["low", "middle", "top"])[np.digitize(signal, [-0.8, 1.0])],
        "regression": (20 + signal).round(3),
    }[kind]
    columns = {"id": np.arange(rows), "x": x, "z": z, "noise": noise}
    return pl.DataFrame({**columns, "city": np.array(CITIES)[city], "target": target})


def add_text(frame):
    """Add a column of free text, which repeats x and the city."""
    return frame.with_columns(note=pl.format("seen in {} at {}", "city", pl.col("x").round(2)))


def panel(months=72, **times):
    """Six shops' sales of three items. Each grows, and has a season and a price."""
    step, series = np.divmod(np.arange(months * 18), 18)
    random = np.random.default_rng(0)
    price, luck = random.integers(5, 9, len(step)), random.normal(size=len(step))
    target = 50 + 5 * series + step + 9 * np.sin(step * np.pi / 6) - 2 * price + luck
    columns = {"shop": series // 3, "item": np.array(["tea", "jam", "oat"])[series % 3]}
    frame = pl.DataFrame({**columns, "step": step, "price": price, "target": target.round(2)})
    return frame.with_columns(**times or {"date": DATE}).drop("step").with_row_index("id")


def write(folder, frame=None, test_rows=100):
    """train.csv, and test.csv with the frame's last rows."""
    frame = table() if frame is None else frame
    folder.mkdir(parents=True, exist_ok=True)
    frame.head(frame.height - test_rows).write_csv(folder / "train.csv")
    if test_rows:
        frame.tail(test_rows).drop("target").write_csv(folder / "test.csv")
    return folder


def run(folder, *overrides, competition="custom", **keys):
    """In this process, on `folder`/data, into `folder`/out, with the quickest model by default."""
    usual = {"data_dir": folder / "data", "output_dir": folder / "out"}
    if not {"model", "preset"} & keys.keys():
        usual["model"] = "linear"
    return foldstack.run(competition, *overrides, **usual | keys)


def command(*arguments):
    return [sys.executable, str(ROOT / "run.py"), *map(str, arguments)]


def cli(folder, *arguments):
    """The command line, in a new process whose working folder is `folder`."""
    return subprocess.run(
        command(*arguments), cwd=folder, capture_output=True, encoding="utf-8", check=False
    )
