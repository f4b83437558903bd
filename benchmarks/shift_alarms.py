"""How often step=scorecard raises an alarm on real rows with random dates, and on a planted shift.

    python -m benchmarks.shift_alarms TABLES_FOLDER TABLE... [--runs 100]

The folder is laid out as in benchmarks/tables.py. Dates are drawn from two years. The planted shift
moves to the last three months a third of the rows that the card scores lowest.
"""

import argparse
import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import foldstack
from benchmarks.measuring import print_table
from benchmarks.tables import Table, find_tables

FIRST_DAY, DAYS, SHIFTED_DAYS = np.datetime64("2023-01-01"), 730, 90


def measure(table: Table, runs: int) -> list[object]:
    rows, random = pl.read_parquet(table.folder / "data/train.parquet"), np.random.default_rng(0)
    keys = {key: table.task[key] for key in ("id", "target", "positive")}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):

        def build(days: np.ndarray) -> Any:
            dated = rows.with_columns(applied=pl.Series(FIRST_DAY + days))
            return foldstack.run("custom", step="scorecard", train=dated, output_dir=folder, **keys)

        results = [build(random.integers(DAYS, size=rows.height)) for _ in range(runs)]
        points, days = results[0].oof["points"].to_numpy(), random.integers(DAYS, size=rows.height)
        is_moved = (points < np.median(points)) & (random.random(rows.height) < 1 / 3)
        planted = build(np.where(is_moved, DAYS - 1 - days % SHIFTED_DAYS, days))
    raised = sum(bool(result.scores["scorecard"]["alarms"]) for result in results)
    is_found = bool(planted.scores["scorecard"]["alarms"])
    return [table.name, rows.height, f"{raised} of {runs}", "found" if is_found else "missed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--runs", type=int, default=100)
    given = parser.parse_args()
    rows = [measure(table, given.runs) for table in find_tables(given.folder, given.tables)]
    print_table(["table", "rows", "runs with an alarm", "planted shift"], rows)


if __name__ == "__main__":
    main()
