"""The cost of one key that has a tenth of the rows and of the children, under a cut-off.

    python -m benchmarks.busy_key [--rows 30000 120000 480000] [--memory 1GB]

The rows are generated, with twice as many children. Their cut-offs are days or seconds.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table

DAYS, BUSY_SHARE = 700, 0.1
SECONDS = {"days": 86_400, "seconds": 1}
COMPETITION = """
target: target
cutoff: at
tables:
  orders: {file: orders.csv, key: customer, time: at, windows: [30, 365]}
"""


def write_files(folder: Path, rows: int, unit: str) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)

    def draw(count: int) -> pl.DataFrame:
        who = np.where(random.random(count) < BUSY_SHARE, 0, random.integers(rows, size=count))
        times = random.integers(DAYS * 86_400 // SECONDS[unit], size=count) * SECONDS[unit]
        at = pl.from_epoch(pl.Series(times + 18_000 * 86_400))
        return pl.DataFrame({"customer": who, "at": at, "amount": random.random(count)})

    train = draw(rows).with_columns(target=random.integers(2, size=rows)).with_row_index("id")
    train.write_csv(folder / "train.csv")
    draw(2 * rows).write_csv(folder / "orders.csv")
    (folder / "shop.yaml").write_text(COMPETITION)


def list_rows(given: argparse.Namespace) -> Iterator[list[str]]:
    for unit, rows in product(SECONDS, given.rows):
        with tempfile.TemporaryDirectory() as name:
            in_new_process(write_files, folder := Path(name), rows, unit)
            keys = {"competition": folder / "shop.yaml", "data_dir": folder, "step": "features"}
            keys |= {"output_dir": folder / "out", "memory": given.memory}
            seconds, megabytes = measured(foldstack_command(keys))
        yield [unit, f"{rows:,}", f"{seconds:.1f}", f"{megabytes:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[30_000, 120_000, 480_000])
    parser.add_argument("--memory", default="1GB")
    print_table(["cut-offs", "rows", "seconds", "peak MB"], list_rows(parser.parse_args()))


if __name__ == "__main__":
    main()
