"""One row through a loaded run, beside LGBMClassifier.predict_proba with 300 trees on that row.

    python -m benchmarks.latency FOLDER TABLE ... [--output_dir DIR]

FOLDER holds tables with two classes, as benchmarks/tables.py describes. Each entrant predicts the
same one-row pandas frames in turn, whose text is categorical. The times are medians.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import foldstack
from benchmarks.measuring import print_table
from benchmarks.tables import Table, find_tables

ROWS, ROUNDS = 100, 3


def compare(table: Table, output_dir: str) -> Iterator[str]:
    train, test = (pd.read_parquet(table.folder / f"data/{n}.parquet") for n in ("train", "test"))
    (target,) = set(train) - set(test)
    rows = pd.concat([train.drop(columns=target), test]).drop(columns="row_id")
    texts = rows.columns.difference(rows.select_dtypes(["number", "bool"]).columns)
    rows = rows.astype(dict.fromkeys(texts, "category"))
    # LightGBM refuses some signs in a column's name.
    plain = rows.set_axis([f"x{number}" for number in range(rows.shape[1])], axis=1)
    booster = LGBMClassifier(n_estimators=300, verbose=-1).fit(plain[: len(train)], train[target])
    with contextlib.redirect_stdout(io.StringIO()):
        runs = [
            foldstack.run(**table.keys, step=s, output_dir=output_dir) for s in ("all", "scorecard")
        ]
    entrants = [(booster, plain), *((foldstack.load(run.folder), rows) for run in runs)]
    seconds = np.empty((ROUNDS, len(entrants), ROWS))
    for repeat, number, place in np.ndindex(seconds.shape):
        model, frame = entrants[number]
        row = frame.iloc[[len(train) + place]]
        start = time.perf_counter()
        model.predict_proba(row)
        seconds[repeat, number, place] = time.perf_counter() - start
    reference, *ours = np.median(seconds, axis=(0, 2))
    yield f"{rows.shape[1] - len(texts)} and {len(texts)}"
    yield str(sum(weight > 0 for weight in runs[0].scores["stack"]["weights"].values()))
    yield f"{reference * 1e3:.2f} ms"
    yield from (f"{each * 1e3:.2f} ms, {each / reference:.2f} times" for each in ours)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--output_dir", help="keeps the trained models for another time")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    header = ["table", "numbers and categories", "models", "LightGBM", "default stack", "scorecard"]
    with tempfile.TemporaryDirectory() as scratch:
        tables, folder = find_tables(given.folder, given.tables), given.output_dir or scratch
        print_table(header, ([table.name, *compare(table, folder)] for table in tables))


if __name__ == "__main__":
    main()
