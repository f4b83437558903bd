from dataclasses import replace

import numpy as np
import pytest

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Store
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix
from foldstack.errors import UserError
from foldstack.training import dry_run
from foldstack.training.cross_validate import cross_validate
from foldstack.training.models import Model
from foldstack.training.shipped import is_shipped
from matrices import LEARNERS, dataset, model, sample, workspace

ESTIMATOR = "foldstack.learners.sklearn.Estimator"
FLAGS = {"flags": Recipe("foldstack.fold_steps.encoding.OneHot", {"most": 400})}


def make_estimator(labels, estimator, steps, **params):
    arguments = {"estimator": f"sklearn.{estimator}Classifier", "params": params}
    return Model("model", Recipe(ESTIMATOR, arguments), labels.task, steps)


def make_clustered(labels, count):
    params = {"n_clusters": count, "init": "random", "max_iter": 1, "n_init": 1}
    arguments = {"transformer": "sklearn.cluster.KMeans", "params": params}
    step = Recipe("foldstack.fold_steps.sklearn.Transformer", arguments)
    return model("linear", labels, {"clusters": step}, C=1e-4, max_iter=1)


def test_what_only_the_real_rows_and_columns_allow_is_not_refused(tmp_path):
    matrix, labels = sample(rows=1500)
    data = dataset(matrix, labels, tmp_path)
    # A sample has fewer of the shops than a fold has, and so gets fewer flags.
    widths = [3 + 4 + len(np.unique(matrix.values[s.train, -1])) for s in data.folds.scored]
    models = [
        make_estimator(labels, "neighbors.KNeighbors", {}, n_neighbors=500),
        model("lightgbm", labels, monotone_constraints=[1, -1, 0, 0, 0]),
        make_estimator(labels, "tree.DecisionTree", FLAGS, monotonic_cst=[0] * widths[0]),
        model("lightgbm", labels, FLAGS, monotone_constraints=[0] * widths[1]),
        make_clustered(labels, 450),
    ]
    dry_run.dry_run_models(models, data, workspace(tmp_path))
    assert len(workspace(tmp_path).features.list_entries("dry_runs")) == len(models)


def test_what_a_whole_fold_cannot_fit_is_refused(tmp_path):
    matrix, labels = sample(rows=1500)
    data = dataset(matrix, labels, tmp_path)
    with pytest.raises(UserError, match=r"n_clusters=1200.*params"):
        dry_run.dry_run_models([make_clustered(labels, 1200)], data, workspace(tmp_path))
    short = make_estimator(labels, "tree.DecisionTree", {}, monotonic_cst=[1])
    with pytest.raises(UserError, match=r"cannot be fitted.*monotonic_cst"):
        dry_run.dry_run_models([short], data, workspace(tmp_path))


def test_a_library_that_fails_on_the_data_and_not_on_its_params_is_only_left_out(tmp_path):
    _, labels = sample()
    constant = Matrix(np.ones((len(labels), 1), np.float32), (Column("one", "raw"),))
    data, failures = dataset(constant, labels, tmp_path), {}
    models = [model("catboost", labels, depth=3)]
    dry_run.dry_run_models(models, data, workspace(tmp_path))
    assert cross_validate(models, data, workspace(tmp_path), failures) == []
    assert "constant" in failures["catboost"]


def test_a_sample_has_every_class_and_only_whole_lists():
    rows = np.arange(10_000)
    rare = Labels(Task("multiclass", ("a", "b", "c")), np.digitize(rows, [1, 3]))
    assert np.bincount(rare.y[dry_run._sample(rows, rare, 400)]).tolist() == [1, 2, 397]
    ranking = Task("regression", grades=(0.0, 1.0))
    lists = replace(rare, task=ranking, y=rows % 2.0, group=rows // 20)
    assert set(np.bincount(lists.group[dry_run._sample(rows, lists, 400)])) == {0, 20}


def test_only_shipped_parameters_go_without_a_dry_run():
    assert is_shipped(Recipe(LEARNERS["lightgbm"], {"params": {}}))
    assert is_shipped(
        Recipe(LEARNERS["lightgbm"], {"params": {"num_leaves": 20, "learning_rate": 0.12}})
    )
    assert not is_shipped(Recipe(LEARNERS["lightgbm"], {"params": {"num_leaves": 21}}))
    assert not is_shipped(Recipe("mine.Learner"))


def test_a_misspelt_name_is_refused_without_any_data(tmp_path):
    with pytest.raises(UserError, match="Did you mean num_lea"):
        dry_run.check_parameters([model("lightgbm", sample()[1], num_leafs=8)], Store(tmp_path))
