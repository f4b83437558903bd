"""foldstack's networks beside pytabkit's RealMLP and TabM, each with its defaults and five folds.

    python -m benchmarks.networks FOLDER [TABLE ...]

FOLDER holds the tables, as benchmarks/tables.py describes. pytabkit must be installed. The times
leave out importing the libraries, but foldstack's include its files and report.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytabkit

import foldstack
from benchmarks.measuring import print_table
from benchmarks.tables import Table, find_tables

FOLDS, THREADS = 5, 2


def predict_with_foldstack(model: str, table: Table) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        result = foldstack.run(**table.keys, model=model, threads=THREADS, output_dir=folder)
    return result.submission[:, 1:].to_numpy()


def predict_with_pytabkit(model: str, table: Table) -> np.ndarray:
    train, test = (pd.read_parquet(table.folder / f"data/{n}.parquet") for n in ("train", "test"))
    (target,), is_regression = set(train) - set(test), table.task["metric"] == "rmse"
    rows = pd.concat([train.drop(columns=target), test]).drop(columns="row_id")
    numbers = rows.select_dtypes("number").columns
    rows = rows.astype(dict.fromkeys(rows.columns.difference(numbers), "category"))
    rows = rows.fillna(train[numbers].median())
    options = {"n_cv": FOLDS, "n_threads": THREADS, "device": "cpu", "random_state": 0}
    if is_regression:
        learner = getattr(pytabkit, f"{model}_Regressor")(**options)
        return learner.fit(rows[: len(train)], train[target]).predict(rows[len(train) :])
    learner = getattr(pytabkit, f"{model}_Classifier")(**options, val_metric_name="cross_entropy")
    positive = table.task.get("positive")
    y = train[target] if positive is None else train[target].astype(str) == str(positive)
    predicted = learner.fit(rows[: len(train)], y.to_numpy()).predict_proba(rows[len(train) :])
    return predicted if positive is None else predicted[:, 1]


ENTRANTS: dict[str, Callable[[Table], np.ndarray]] = {
    "mlp": partial(predict_with_foldstack, "mlp"),
    "tabm": partial(predict_with_foldstack, "tabm"),
    "pytabkit's RealMLP": partial(predict_with_pytabkit, "RealMLP_TD"),
    "pytabkit's TabM": partial(predict_with_pytabkit, "TabM_D"),
}


def compare(table: Table) -> Iterator[str]:
    for predict in ENTRANTS.values():
        start = time.perf_counter()
        error = table.measure_error(predict(table))
        yield f"{error:.4g} in {time.perf_counter() - start:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*")
    given = parser.parse_args()
    tables = find_tables(given.folder, given.tables)
    print_table(["table", *ENTRANTS], ([table.name, *compare(table)] for table in tables))


if __name__ == "__main__":
    main()
