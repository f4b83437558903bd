"""The fold loop beside the usual LGBMClassifier loop on pandas: 4 folds of 100 rounds at rate 0.1.

    python -m benchmarks.fold_loop [--narrow UCI_Credit_Card.csv] [--repeats 3]

The wide table is generated, and so is the narrow one unless a CSV is given, with its id first and
its target last. Both loops start from a pandas frame and use every core. Ours includes the
conversion to float32, choosing each fold's rounds, and storing every fold's model.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import print_table
from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Store
from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, StoredMatrix
from foldstack.system.resources import usable_memory, usable_threads
from foldstack.training.cross_validate import cross_validate
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import Scheduler
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import Folds, read_folds
from foldstack.validation.schemes import build_fold_table

FOLDS = 4
ROUNDS = {"n_estimators": 100, "learning_rate": 0.1}
# LGBMClassifier's own trees, grown to the end: what is left of the gain is the loop's alone.
SAME_TREES = {
    "num_leaves": 31, "feature_fraction": 1, "bagging_freq": 0, "min_data_in_leaf": 20,
    "lambda_l2": 0, "max_bin": 255, "early_stopping_round": 0,
}  # fmt: skip


def generate(rows: int, width: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Generate columns that are noisy views of a few causes, as aggregates of one history are."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(rows, max(width // 10, 8)))
    values = causes[:, np.arange(width) % causes.shape[1]] + random.normal(size=(rows, width))
    risk = causes[:, :6].sum(axis=1) / 2 + causes[:, 6] * causes[:, 7] / 2 - 2
    y = random.random(rows) < 1 / (1 + np.exp(-risk))
    return pd.DataFrame(values).add_prefix("x"), y.astype(int)


def usual(frame: pd.DataFrame, labels: Labels, folds: Folds) -> np.ndarray:
    oof = np.zeros(len(frame))
    for split in folds.scored:
        frames = tuple(frame.iloc[rows] for rows in (split.train, split.valid))
        answers = tuple(labels.y[rows] for rows in (split.train, split.valid))
        model = lightgbm.LGBMClassifier(**ROUNDS, n_jobs=usable_threads(), verbose=-1)
        model.fit(frames[0], answers[0], eval_X=frames, eval_y=answers, eval_metric="auc")
        oof[split.valid] = model.predict_proba(frames[1])[:, 1]
    return oof


def ours(params: dict, frame: pd.DataFrame, labels: Labels, folds: Folds) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        values = np.ascontiguousarray(frame.to_numpy(np.float32))
        matrix = Matrix(values, tuple(Column(name, "raw") for name in frame))
        data = Dataset(
            StoredMatrix(store.entry("matrix", build=matrix.to_artifacts)), labels, folds
        )
        learner = Recipe("foldstack.learners.lightgbm.LightGBM", {"params": ROUNDS | params})
        workspace = Workspace(store, store, Scheduler(usable_threads(), usable_memory()))
        (result,) = cross_validate([Model("lightgbm", learner, labels.task)], data, workspace)
        return result.oof[:, 0]


def rows_for(name: str, frame: pd.DataFrame, y: np.ndarray, repeats: int) -> Iterator[list[str]]:
    labels = Labels(Task("binary", ("0", "1")), y)
    folds = read_folds(
        build_fold_table(Validation(scheme="stratified", folds=FOLDS), labels), labels, refit=False
    )
    loops = {
        "LGBMClassifier": usual,
        "foldstack": partial(ours, {}),
        "foldstack, all 100 rounds": partial(ours, {"early_stopping_round": 0}),
        "foldstack, LGBMClassifier's trees": partial(ours, SAME_TREES),
    }
    baseline = None
    for loop, function in loops.items():
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            oof = function(frame, labels, folds)
            times.append(time.perf_counter() - start)
        seconds = statistics.median(times)
        baseline = baseline or seconds
        figures = [f"{seconds:.2f}", f"{baseline / seconds:.1f}", f"{roc_auc_score(y, oof):.4f}"]
        yield [f"{name}, {len(frame):,} x {frame.shape[1]}", loop, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--narrow", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    narrow = ("generated", *generate(30_000, 23))
    if given.narrow:
        table = pd.read_csv(given.narrow, index_col=0)
        narrow = (given.narrow.name, table.iloc[:, :-1], table.iloc[:, -1].to_numpy())
    tables = [(*narrow, given.repeats), ("generated", *generate(60_000, 600), 1)]
    rows = (row for table in tables for row in rows_for(*table))
    print_table(["table", "loop", "seconds", "times as fast", "OOF AUC"], rows)


if __name__ == "__main__":
    main()
