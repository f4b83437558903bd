"""Matrices, labels and workspaces for tests below the pipeline."""

import numpy as np

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Store, digest
from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, StoredMatrix
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset
from foldstack.training.scheduler import Scheduler
from foldstack.training.workspace import Workspace
from foldstack.validation.folds import read_folds
from foldstack.validation.schemes import build_fold_table

TASKS = {
    "binary": Task("binary", ("0", "1")),
    "multiclass": Task("multiclass", ("a", "b", "c")),
    "l2": Task("regression", loss="l2"),
    "l1": Task("regression", loss="l1"),
}
LEARNERS = {
    "lightgbm": "foldstack.learners.lightgbm.LightGBM",
    "xgboost": "foldstack.learners.xgboost.XGBoost",
    "catboost": "foldstack.learners.catboost.CatBoost",
    "linear": "foldstack.learners.linear.Linear",
    "mlp": "foldstack.learners.mlp.MLP",
}


def sample(task="binary", rows=600, seed=0):
    """The label depends on x, z and city. `shop` has many levels, and rows have loans and words."""
    random = np.random.default_rng(seed)
    x, z, noise, luck = random.normal(size=(4, rows))
    city, shop = random.integers(4, size=rows), random.integers(rows // 4, size=rows)
    signal = 1.5 * x - z + (city == 1) + luck / 2
    noise[::7] = np.nan
    columns = (
        *(Column(name, "raw") for name in ("x", "z", "noise")),
        Column("city", "raw", 4),
        Column("shop", "raw", rows // 4),
    )
    owner = np.repeat(np.arange(rows), random.integers(5, size=rows))
    # `mark` is the same for one owner's loans and for nobody else's, so it can give a label away.
    loans = np.column_stack([signal[owner] + random.normal(size=len(owner)), luck[owner] * 1e3 % 1])
    details = Matrix(loans.astype(np.float32), (Column("late", ""), Column("mark", "")), owner)
    codes = random.integers(rows, size=(len(owner), 1)).astype(np.float32)
    words = Matrix(codes, (Column("word", "", rows),), owner)
    values = np.column_stack([x, z, noise, city, shop]).astype(np.float32)
    y = {"binary": (signal > 0.5).astype(int), "multiclass": np.digitize(signal, [-0.8, 1.0])}
    labels = Labels(TASKS[task], y.get(task, 1000 + 100 * signal))
    return Matrix(values, columns, details={"loans": details, "words": words}), labels


def workspace(folder, threads=1, memory=10**11):
    return Workspace(
        Store(folder / "features"), Store(folder / "models"), Scheduler(threads, memory)
    )


def stored(matrix, folder):
    def entry(part):
        return Store(folder / "features").entry(
            "matrices", digest(part.values), build=part.to_artifacts
        )

    return StoredMatrix(entry(matrix), {name: entry(part) for name, part in matrix.details.items()})


def dataset(matrix, labels, folder, test=None, folds=None, scheme="kfold"):
    folds = folds or read_folds(
        build_fold_table(Validation(scheme=scheme, folds=3), labels), labels, refit=False
    )
    return Dataset(stored(matrix, folder), labels, folds, test and stored(test, folder))


def model(learner, labels, steps=None, **params):
    recipe = Recipe(LEARNERS.get(learner, learner), {"params": params} if params else {})
    return Model(learner, recipe, labels.task, steps or {})
