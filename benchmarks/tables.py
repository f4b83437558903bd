"""TabArena's tables, laid out as competitions.

Each is a folder with data/ (train, test and sample files), answers.csv with the column `truth`, and
task.json with its `metric` and, for two classes, the `positive` one.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import metrics


@dataclass(frozen=True)
class Table:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def task(self) -> dict[str, str]:
        return json.loads((self.folder / "task.json").read_text())

    @property
    def keys(self) -> dict[str, str]:
        """All that foldstack is told."""
        told = {key: self.task[key] for key in ("metric", "positive") if key in self.task}
        return {"competition": "custom", "data_dir": str(self.folder / "data"), **told}

    @cached_property
    def answers(self) -> np.ndarray:
        return pl.read_csv(self.folder / "answers.csv")["truth"].to_numpy()

    def measure_error(self, predicted: np.ndarray) -> float:
        """Return 1 - AUC, log loss or RMSE on the test rows, as scikit-learn computes them."""
        if self.task["metric"] == "auc":
            return 1 - float(metrics.roc_auc_score(self.answers, predicted.ravel()))
        if self.task["metric"] == "rmse":
            return float(metrics.root_mean_squared_error(self.answers, predicted.ravel()))
        shares = predicted / predicted.sum(axis=1, keepdims=True)
        return float(metrics.log_loss(self.answers, shares, labels=range(shares.shape[1])))


def find_tables(folder: Path, only: list[str] | None = None) -> list[Table]:
    """List the tables, the smallest first."""
    tables = [Table(task.parent.resolve()) for task in folder.glob("*/task.json")]
    return sorted((t for t in tables if not only or t.name in only), key=lambda t: len(t.answers))
