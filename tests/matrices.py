"""Matrices, labels and workspaces for tests below the pipeline."""

import inspect
import pkgutil
from importlib import import_module

import numpy as np

from foldstack import fold_steps
from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Store, digest
from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, StoredMatrix
from foldstack.core.term_counts import TermCounts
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
    "tabm": "foldstack.learners.tabm.TabM",
}


def sample(task="binary", rows=600, seed=0):
    """The label depends on x, z and city. `shop` has many levels, and rows have details."""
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
    # Each row has two terms: one of four for its city, and one of eight at random.
    terms = np.column_stack([city, 4 + random.integers(8, size=rows)]).ravel()
    counts = TermCounts(2 * np.arange(rows + 1), terms, np.ones(2 * rows, np.uint8), 12)
    text = Matrix(np.empty((rows, 0), np.float32), (), np.arange(rows), terms={"terms": counts})
    return Matrix(values, columns, details={"loans": details, "words": words, "text": text}), labels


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


# What a step gets for each argument that has no default. They suit `sample` and `toy.table`.
STEP_ARGUMENTS = {
    "columns": ["x", "z"],
    "groups": ["city"],
    "formulas": [["x", "over", "z"]],
    "digits": [["x", -1]],
    "details": "loans",
    "time": "shop",
    "transformer": "sklearn.cross_decomposition.PLSRegression",
}
STEP_ARGUMENTS_BY_CLASS = {
    "Correlation": {"keep": 2},
    "Forecast": {"series": ["city"], "unit": "week"},
    "GroupStatistics": {"columns": ["x"]},
    "NullImportance": {"shuffles": 2},
    "TargetEncoding": {"columns": ["city", "shop", ["city", "shop"]]},
    "WordEncoding": {"details": "words"},
}


def find_shipped_steps():
    """A recipe for each public class in the package that is a fold step or a sampler."""
    names = [f"{fold_steps.__name__}.{m.name}" for m in pkgutil.iter_modules(fold_steps.__path__)]
    classes = [
        kind
        for module in names
        for name, kind in inspect.getmembers(import_module(module), inspect.isclass)
        if kind.__module__ == module and not name.startswith("_")
    ]
    recipes = {}
    for kind in classes:
        is_contract = kind.__name__ in ("FoldStep", "Columnwise", "Selector")
        if (hasattr(kind, "transform") or hasattr(kind, "resample")) and not is_contract:
            parameters = inspect.signature(kind).parameters.values()
            arguments = {p.name: STEP_ARGUMENTS[p.name] for p in parameters if p.default is p.empty}
            arguments |= STEP_ARGUMENTS_BY_CLASS.get(kind.__name__, {})
            recipes[kind.__name__] = Recipe(f"{kind.__module__}.{kind.__name__}", arguments)
    return recipes
