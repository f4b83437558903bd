"""CPU seconds of seeds, stack.runs=all, post-processing, the leaderboard and hill climbing.

    python -m benchmarks.stacking [--rows 10000,100000] [--models 100] [--metrics auc,f1,map@3,mae]

Commands run on generated rows, on one thread and in this process, after one that warms it up. Hill
climbing is timed by itself, cross-fitted over generated predictions. Prints a Markdown table.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

import foldstack
from benchmarks.measuring import print_table
from benchmarks.predicting import write_rows
from foldstack.cache.store import Store
from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.stacking.stack import define_combiner, store_stack_inputs
from foldstack.training.cross_validate import cross_validate
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import Scheduler
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import read_folds
from foldstack.validation.metrics import Metric, get_metric
from foldstack.validation.schemes import build_fold_table
from foldstack.validation.scoring import Scorer

CLASSES, MEMORY = 7, 10**10


def time_call(call: Callable[[], object]) -> float:
    start = time.process_time()
    with redirect_stdout(io.StringIO()):
        call()
    return time.process_time() - start


def time_commands(rows: int, folder: Path) -> Iterator[tuple[str, float]]:
    write_rows(folder / "train.csv", rows, True)
    write_rows(folder / "test.csv", rows // 2, False)
    usual = {"data_dir": folder, "output_dir": folder / "out", "threads": 1}
    trees = ["model=lightgbm", "model.params.n_estimators=50"]
    commands = {
        "one seed": trees,
        "`seeds=3`, after one": [*trees, "seeds=3"],
        "`seeds=3`, cached": [*trees, "seeds=3"],
        "`stack.clip`, cached models": [*trees, "seeds=3", "stack.clip=[0.05,0.95]"],
        "`stack.runs=all`": ["step=stack", "stack.runs=all"],
        "`step=leaderboard`": ["step=leaderboard"],
    }
    for title, words in commands.items():
        yield title, time_call(partial(foldstack.run, "custom", *words, **usual))


def generate_predictions(rows: int, models: int, metric: Metric) -> tuple[Labels, list[np.ndarray]]:
    """Give each model the signal with an error of its own size, part of which all models share."""
    random, outputs = np.random.default_rng(0), CLASSES if metric.top else 1
    signal, shared = random.normal(size=(2, rows, outputs))
    sizes = random.uniform(0.2, 1, models)
    raw = (signal + 0.5 * shared + size * random.normal(size=signal.shape) for size in sizes)
    if metric.reads == "values":
        y = signal[:, 0] + random.normal(size=rows)
        return Labels(Task("regression", loss=metric.loss), y), list(raw)
    if metric.top:
        y = (signal + random.gumbel(size=signal.shape)).argmax(axis=1)
        task = Task("multiclass", tuple(map(str, range(CLASSES))))
        return Labels(task, y), [softmax(each, axis=1).astype(np.float32) for each in raw]
    y = (random.random(rows) < expit(signal[:, 0])).astype(np.int64)
    return Labels(Task("binary", ("0", "1")), y), [expit(each).astype(np.float32) for each in raw]


def time_climb(rows: int, models: int, metric: Metric, folder: Path) -> float:
    labels, predictions = generate_predictions(rows, models, metric)
    folds = read_folds(build_fold_table(Validation(scheme="kfold"), labels), labels, False)
    store = Store(folder / metric.name)
    scorer, workspace = (
        Scorer(metric, labels, folds, store),
        Workspace(store, store, Scheduler(1, MEMORY)),
    )
    data = Dataset(
        store_stack_inputs("oof", lambda: predictions, store), labels, scorer.inner_folds
    )
    return time_call(partial(cross_validate, [define_combiner("hill", scorer)], data, workspace))


def time_all(rows: int, models: int, metrics: Sequence[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = dict(time_commands(rows, Path(scratch)))
        for name in metrics:
            title = f"hill climbing on {name}, {models} models"
            seconds[title] = time_climb(rows, models, get_metric(name), Path(scratch))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", default="10000,100000")
    parser.add_argument("--models", type=int, default=100)
    parser.add_argument("--metrics", default="auc,f1,map@3,mae")
    options = parser.parse_args()
    sizes, metrics = list(map(int, options.rows.split(","))), options.metrics.split(",")
    time_all(500, 2, metrics)
    timed = [time_all(rows, options.models, metrics) for rows in sizes]
    print_table(
        ["work", *(f"{rows:,} rows" for rows in sizes), "ratio"],
        (
            [title, *(f"{each[title]:.2f} s" for each in timed), f"{timed[-1][title] / first:.1f}"]
            for title, first in timed[0].items()
        ),
    )


if __name__ == "__main__":
    main()
