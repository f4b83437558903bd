"""Time of finding, joining and pivoting side tables, at two sizes.

    python -m benchmarks.side_tables [--rows 20000] [--threads 2]

The generated folder has a look-up, a look-up on a composite key, and a child with ten rows for each
main row and 200 levels. Each time is that of step=features in a fresh process. "Listed" gives the
same tables in a YAML, so its difference from "found" is the cost of the search.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table

STORES, DAYS, LEVELS, EVENTS_PER_ROW = 50, 100, 200, 10
LISTED = """
tables:
  events: {file: events.csv, key: id, pivot: {kind: [volume]}}
  prices: {file: prices.csv, key: [store_id, day], lookup: true}
  stores: {file: stores.csv, key: store_id, lookup: true}
"""


def write_folder(folder: Path, rows: int) -> None:
    random, events = np.random.default_rng(0), rows * EVENTS_PER_ROW
    main = pl.DataFrame(
        {
            "id": random.permutation(rows),
            "store_id": random.integers(STORES, size=rows),
            "day": random.integers(DAYS, size=rows),
            "target": random.integers(2, size=rows),
        }
    )
    pairs = np.arange(STORES * DAYS)
    frames = {
        "train": main.head(rows * 3 // 4),
        "test": main.slice(rows * 3 // 4).drop("target"),
        "stores": {"store_id": np.arange(STORES), "area": random.random(STORES)},
        "prices": {
            "store_id": pairs // DAYS,
            "day": pairs % DAYS,
            "price": random.random(len(pairs)),
        },
        "events": {
            "id": random.integers(rows, size=events),
            "kind": "kind_" + pl.Series(random.integers(LEVELS, size=events)).cast(pl.String),
            "volume": random.integers(1, 30, size=events),
        },
    }
    folder.mkdir()
    for name, frame in frames.items():
        pl.DataFrame(frame).write_csv(folder / f"{name}.csv")


def measure_rows(scratch: Path, rows: int, threads: int) -> Iterator[list[str]]:
    folder, listed = scratch / str(rows), scratch / "listed.yaml"
    in_new_process(write_folder, folder, rows)
    listed.write_text(LISTED)
    usual = {"step": "features", "data_dir": folder, "threads": threads}
    usual |= {"output_dir": scratch / f"output_{rows}"}
    cases = {"listed": listed, "found": "custom", "found, cached": "custom"}
    for what, competition in cases.items():
        seconds, peak = measured(foldstack_command(usual | {"competition": competition}))
        yield [f"{rows:,}", what, f"{seconds:.2f}", f"{peak:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=20_000, help="main rows at the smaller size")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (options.rows, 10 * options.rows)
        rows = (row for size in sizes for row in measure_rows(Path(scratch), size, options.threads))
        print_table(["main rows", "tables", "seconds", "peak"], rows)


if __name__ == "__main__":
    main()
