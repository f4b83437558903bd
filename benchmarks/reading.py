"""Time and peak memory of reading and typing each format, beside pandas.

    python -m benchmarks.reading [--megabytes 500] [--only csv,wide] [--repeats 3]

Each read runs in a fresh process, after its imports. Memory is the rise in peak resident size,
which includes the pages of a mapped file. Prints a Markdown table.
"""

import argparse
import gzip
import resource
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measuring import MB_PER_RSS_UNIT, in_new_process

BYTES_PER_ROW = 117
SMALL_ROWS = 7_000
# Format -> the file's name, and its rows as a share of the large CSV's.
FORMATS = {
    "csv": ("table.csv", 1),
    "times": ("times.csv", 1 / 4),
    "numbers": ("numbers.csv", 1 / 2),
    "narrow": ("narrow.csv", 8),
    "wide": ("wide.csv", 1 / 1000),
    "semicolons": ("semicolons.csv", 1 / 4),
    "gzip": ("table.csv.gz", 1 / 4),
    "zip": ("table.zip", 1 / 4),
    "parquet": ("table.parquet", 1),
    "excel": ("table.xlsx", 1 / 100),
}


def table(kind: str, rows: int) -> Any:
    """Loan-like rows. `narrow` is a status history; `numbers` and `wide` hold floats alone.

    `times` has times of day as an American spreadsheet saves them.
    """
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)

    def levels(*names: str) -> pl.Series:
        return pl.Series(names).gather(rng.integers(len(names), size=rows))

    def amounts(blank: float) -> pl.Series:
        values = rng.lognormal(8, 2, rows).round(2)
        return pl.Series(np.where(rng.random(rows) < blank, np.nan, values), nan_to_null=True)

    if kind == "numbers":
        return pl.DataFrame(rng.normal(size=(rows, 32)).round(4))
    if kind == "wide":
        return pl.DataFrame(rng.normal(size=(rows, 5_000)).round(3))
    columns = {
        "id": np.arange(rows) + 100_000,
        "month": rng.integers(-96, 0, rows),
        "status": levels("C", "X", "0", "1", "2"),
    }
    if kind != "narrow":
        columns |= {
            "product": levels("Cash loans", "Revolving loans", "Car, used"),
            "opened": pl.Series(rng.integers(15_000, 20_000, rows)).cast(pl.Date),
            "score": rng.random(rows),
            **{f"days_{n}": rng.integers(-3_000, 0, rows) for n in range(3)},
            **{f"flag_{n}": rng.integers(2, size=rows) for n in range(3)},
            **{f"amount_{n}": amounts(n / 10) for n in range(6)},
        }
    if kind == "times":
        moments = pl.from_epoch(pl.Series(rng.integers(15 * 10**8, 16 * 10**8, rows)))
        columns["opened"] = moments.dt.to_string("%-m/%-d/%Y %-H:%M")
    return pl.DataFrame(columns)


def write(kind: str, rows: int, path: Path) -> int:
    frame = table(kind, rows)
    if kind == "parquet":
        frame.write_parquet(path)
    elif kind == "excel":
        frame.write_excel(path)
    elif kind == "semicolons":
        frame.write_csv(path, separator=";", decimal_comma=True)
    elif kind == "gzip":
        path.write_bytes(gzip.compress(frame.write_csv().encode(), compresslevel=1))
    elif kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("table.csv", frame.write_csv())
    else:
        frame.write_csv(path)
    return frame.width


def foldstack_reader(kind: str) -> Callable[[Path], Any]:
    import numpy  # noqa: F401  # loaded on demand otherwise, and imports are not timed

    from foldstack.data.tables.options import ReadOptions
    from foldstack.data.tables.reading import read_table
    from foldstack.data.tables.sources import Source

    return lambda path: read_table(Source(path), ReadOptions())[0]


def pandas_reader(kind: str, dates: bool = False) -> Callable[[Path], Any] | None:
    """None if there is nothing to measure.

    By default pandas leaves dates as text. Asked for `dates`, it parses on one thread only.
    """
    from importlib.util import find_spec

    import pandas as pd

    if dates and kind in ("numbers", "narrow", "wide", "parquet", "excel"):
        return None
    if kind == "excel":
        engines = {"python_calamine": "calamine", "openpyxl": "openpyxl"}
        engine = next((name for module, name in engines.items() if find_spec(module)), None)
        return (lambda path: pd.read_excel(path, engine=engine)) if engine else None
    if kind == "parquet":
        return pd.read_parquet
    options: dict[str, Any] = {"sep": ";", "decimal": ","} if kind == "semicolons" else {}
    return partial(pd.read_csv, parse_dates=["opened"] if dates else None, **options)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MB_PER_RSS_UNIT


def measure(reader: Callable, kind: str, path: Path, rows: int) -> tuple[float, float] | None:
    read = reader(kind)
    if read is None:
        return None
    before, start = peak_megabytes(), time.perf_counter()
    frame = read(path)
    seconds = time.perf_counter() - start
    if len(frame) != rows:
        raise RuntimeError(f"{path.name}: read {len(frame)} rows of {rows}")
    return seconds, peak_megabytes() - before


def table_row(kind: str, rows: int, path: Path, repeats: int) -> str:
    width = in_new_process(write, kind, rows, path)
    cells = [kind, f"{rows:,} x {width:,}", f"{path.stat().st_size / 1e6:,.1f}"]
    for reader in (foldstack_reader, pandas_reader, partial(pandas_reader, dates=True)):
        runs = [in_new_process(measure, reader, kind, path, rows) for _ in range(repeats)]
        cells.append("{:.3f} s, {:,.0f} MB".format(*min(runs)) if runs[0] else "-")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=500, help="size of the largest CSV")
    parser.add_argument("--only", default=",".join(FORMATS), help="formats, with commas between")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")
    arguments = parser.parse_args()
    kinds = arguments.only.split(",")
    if unknown := set(kinds) - set(FORMATS):
        parser.error(f"no format {', '.join(unknown)}; choose from {', '.join(FORMATS)}")
    print("| format | rows x columns | file MB | foldstack | pandas | pandas, parsing dates |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for kind in kinds:
            name, share = FORMATS[kind]
            large = max(10, int(arguments.megabytes * 1e6 / BYTES_PER_ROW * share))
            small = [SMALL_ROWS] if large // 10 > SMALL_ROWS else []
            for rows in (*small, large // 10, large):
                print(table_row(kind, rows, folder / name, arguments.repeats), flush=True)
            (folder / name).unlink()


if __name__ == "__main__":
    main()
