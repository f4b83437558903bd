"""Time and peak memory of step=predict, from the command line and from Python.

    python -m benchmarks.predicting [--rows 1,100000,1000000] [--model lightgbm] [--memory 1GB]

One run is trained on generated rows. Each file is then predicted in a fresh process, with no cache.
The command line's time includes starting up; Python's is that of a call after one to warm up, as in
a notebook. Memory is the process's peak. Prints a Markdown table.
"""

import argparse
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from benchmarks.measuring import foldstack_command, in_new_process, measured

TRAINING_ROWS, NUMBERS, TEXTS = 10_000, 20, 4


def write_rows(file: Path, rows: int, labelled: bool) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(rows)
    numbers = random.normal(size=(NUMBERS, rows)).round(4)
    levels = pl.Series([f"level {number}" for number in range(30)])
    columns = {"id": np.arange(rows), **{f"x{i}": values for i, values in enumerate(numbers)}}
    columns |= {f"c{i}": levels.gather(random.integers(30, size=rows)) for i in range(TEXTS)}
    if labelled:
        signal = numbers[0] + numbers[1] * numbers[2] + random.normal(size=rows)
        columns["target"] = (signal > 0).astype(int)
    pl.DataFrame(columns).write_csv(file)


def from_command_line(keys: dict[str, Any]) -> tuple[float, float]:
    return measured(foldstack_command(keys))


def from_python(keys: dict[str, Any], warm_up: Path) -> tuple[float, float]:
    os.environ["POLARS_MAX_THREADS"] = str(keys["threads"])
    import foldstack
    from foldstack.system.resources import peak_memory

    with redirect_stdout(io.StringIO()):
        foldstack.run(**keys | {"test": warm_up})
        start = time.perf_counter()
        foldstack.run(**keys)
    return time.perf_counter() - start, peak_memory() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", default="1,10000,100000,1000000")
    parser.add_argument("--model", default="lightgbm")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--memory", default=None)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        train, test, warm_up = (Path(scratch, f"{name}.csv") for name in ("train", "b", "warm"))
        out = Path(scratch, "out")
        in_new_process(write_rows, train, TRAINING_ROWS, True)
        in_new_process(write_rows, warm_up, 2, False)
        usual = {"competition": "custom", "output_dir": out, "threads": options.threads}
        from_command_line(usual | {"train": train, "target": "target", "model": options.model})
        keys = (
            usual
            | {"step": "predict", "test": test}
            | ({"memory": options.memory} if options.memory else {})
        )

        def cold(measure: Callable[..., tuple[float, float]], *arguments: object) -> str:
            for cache in ("features", "models"):
                shutil.rmtree(out / cache, ignore_errors=True)
            return "{:.2f} s | {:,.0f} MB".format(*measure(*arguments))

        print("| rows | file | command line | peak | Python | peak |\n|---|---|---|---|---|---|")
        for rows in map(int, options.rows.split(",")):
            in_new_process(write_rows, test, rows, False)
            both = cold(from_command_line, keys), cold(in_new_process, from_python, keys, warm_up)
            size = test.stat().st_size / 1e6
            print(f"| {rows:,} | {size:,.1f} MB | {' | '.join(both)} |", flush=True)


if __name__ == "__main__":
    main()
