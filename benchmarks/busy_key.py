"""The cost of one key that has a tenth of the rows and of the children, under a cut-off.

    python -m benchmarks.busy_key [--rows 30000 120000 480000] [--memory 1GB] [--share 0.1]

The rows are generated, with twice as many children. Their cut-offs are days or seconds.
The children are plain, or have a closing date and two dated items each.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table

DAYS = 700
SECONDS = {"days": 86_400, "seconds": 1}
COMPETITION = """
target: target
cutoff: at
tables:
  orders: {file: orders.csv, key: customer, time: at, windows: [30, 365]}
"""
ITEMS = "  items: {file: items.csv, parent: orders, key: order, time: shipped}\n"


def write_files(folder: Path, rows: int, unit: str, has_items: bool, share: float) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)

    def draw(count: int) -> pl.DataFrame:
        who = np.where(random.random(count) < share, 0, random.integers(rows, size=count))
        times = random.integers(DAYS * 86_400 // SECONDS[unit], size=count) * SECONDS[unit]
        at = pl.from_epoch(pl.Series(times + 18_000 * 86_400))
        return pl.DataFrame({"customer": who, "at": at, "amount": random.random(count)})

    train = draw(rows).with_columns(target=random.integers(2, size=rows)).with_row_index("id")
    train.write_csv(folder / "train.csv")
    orders = draw(2 * rows)
    if has_items:
        later = pl.col("at") + pl.duration(days=pl.int_range(pl.len()) % 9)
        orders = orders.with_columns(closed=later).with_row_index("order")
        items = orders[random.integers(2 * rows, size=4 * rows)]
        items.select("order", "amount", shipped=later).write_csv(folder / "items.csv")
    orders.write_csv(folder / "orders.csv")
    (folder / "shop.yaml").write_text(COMPETITION + ITEMS * has_items)


def list_rows(given: argparse.Namespace) -> Iterator[list[str]]:
    for has_items, unit, rows in product((False, True), SECONDS, given.rows):
        with tempfile.TemporaryDirectory() as name:
            in_new_process(write_files, folder := Path(name), rows, unit, has_items, given.share)
            keys = {"competition": folder / "shop.yaml", "data_dir": folder, "step": "features"}
            keys |= {"output_dir": folder / "out", "memory": given.memory}
            seconds, megabytes = measured(foldstack_command(keys))
        kind = "with items" if has_items else "plain"
        yield [kind, unit, f"{rows:,}", f"{seconds:.1f}", f"{megabytes:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[30_000, 120_000, 480_000])
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--share", type=float, default=0.1, help="the busy key's")
    header = ["children", "cut-offs", "rows", "seconds", "peak MB"]
    print_table(header, list_rows(parser.parse_args()))


if __name__ == "__main__":
    main()
