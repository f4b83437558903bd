"""Each check here is also run on a planted leak, to show that it can fail."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from foldstack.cache.recipe import Recipe
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.grouping import find_groups, fit_groups
from foldstack.learners.contract import Context
from foldstack.training.cross_validate import cross_validate
from matrices import dataset, model, sample, workspace

PACKAGE = "foldstack.fold_steps"
STEPS = {
    "encoding": Recipe(
        f"{PACKAGE}.target_encoding.TargetEncoding", {"columns": ["shop", ["city", "shop"]]}
    ),
    "neighbours": Recipe(
        f"{PACKAGE}.neighbours.NeighbourLabels", {"columns": ["x", "z"], "count": 3}
    ),
    "rows": Recipe(f"{PACKAGE}.row_model.RowModel", {"details": "loans"}),
    "generated": Recipe(f"{PACKAGE}.generated.Generated"),
    "likeness": Recipe(f"{PACKAGE}.likeness.Likeness"),
    "words": Recipe(f"{PACKAGE}.word_encoding.WordEncoding", {"details": "words"}),
    "groups": Recipe(
        f"{PACKAGE}.group_statistics.GroupStatistics", {"groups": ["shop"], "columns": ["x"]}
    ),
}


def encoded_on_all_rows(matrix, labels):
    """The classic leak: a target encoding made once, before the folds."""
    codes = matrix.values[:, -1].astype(int)
    means = (np.bincount(codes, labels.y) / np.maximum(np.bincount(codes), 1))[codes]
    values = np.column_stack([matrix.values, means]).astype(np.float32)
    return replace(matrix, values=values, columns=(*matrix.columns, Column("leak", "raw")))


def as_it_is(matrix, labels):
    return matrix


def first_folds_features(matrix, labels, folds, folder):
    data = dataset(matrix, labels, folder, folds=folds)
    (result,) = cross_validate([model("linear", labels, STEPS)], data, workspace(folder))
    split = data.folds.scored[0]
    steps = result.validated[split].steps
    assert all(step["columns"] for step in steps)
    return np.hstack([matrix.values[split.valid], *(step["_valid"] for step in steps)])


@pytest.mark.parametrize(("prepare", "leaks"), [(as_it_is, False), (encoded_on_all_rows, True)])
def test_changing_a_folds_labels_leaves_its_features_alone(prepare, leaks, tmp_path):
    matrix, labels = sample()
    folds = dataset(matrix, labels, tmp_path).folds
    flipped = labels.y.copy()
    flipped[folds.scored[0].valid] ^= 1
    before, after = (
        first_folds_features(prepare(matrix, y), y, folds, tmp_path)
        for y in (labels, replace(labels, y=flipped))
    )
    assert np.array_equal(before, after, equal_nan=True) != leaks


@pytest.mark.parametrize(("prepare", "leaks"), [(as_it_is, False), (encoded_on_all_rows, True)])
def test_random_labels_score_at_chance(prepare, leaks, tmp_path):
    matrix, labels = sample(rows=3000)
    labels = replace(labels, y=np.random.default_rng(1).permutation(labels.y))
    data = dataset(prepare(matrix, labels), labels, tmp_path)
    models = [model(name, labels, STEPS) for name in ("lightgbm", "linear")]
    for result in cross_validate(models, data, workspace(tmp_path)):
        # Three standard errors of an AUC on this many rows.
        assert (abs(roc_auc_score(labels.y, result.oof) - 0.5) > 0.033) == leaks


class UncrossedEncoding:
    """A planted leak: each training row is encoded with its own label."""

    def fit(self, rows, labels, context):
        keys, _ = fit_groups(rows, ["shop"])
        codes = find_groups(rows, ["shop"], keys)
        return {}, {"leak": (np.bincount(codes, labels.y) / np.bincount(codes))[codes]}


@pytest.mark.parametrize("name", [*STEPS, "planted"])
def test_a_training_rows_features_do_not_know_its_own_label(name):
    matrix, labels = sample(rows=3000)
    labels = replace(labels, y=np.random.default_rng(2).permutation(labels.y))
    step = STEPS[name]() if name in STEPS else UncrossedEncoding()
    _, features = step.fit(View.of(matrix), labels, Context(len(labels)))
    scores = [roc_auc_score(labels.y, np.nan_to_num(values)) for values in features.values()]
    # Generated formulas are picked for fitting these labels, so allow five standard errors.
    assert (max(abs(score - 0.5) for score in scores) > 0.055) == (name == "planted")


class Scripted:
    """A learner whose validation loss is lowest at a round that its validation rows dictate."""

    def fit(self, job):
        best = job.watched[0]["best_round"][0] if job.watched else 0
        curve = [float((index + 1 - best) ** 2) for index in range(int(best) + 25)]
        return {"rounds": job.rounds or len(curve)}, curve

    def predict(self, fitted, rows, task, threads):
        return np.full((len(rows), 1), fitted["rounds"])

    def trim(self, fitted, rounds):
        return {"rounds": min(rounds, fitted["rounds"])}

    def stretched(self, rounds, factor):
        return round(rounds * factor)

    def importance(self, fitted, width):
        return np.ones(width)

    def memory(self, shape):
        return 0

    save = load = staticmethod(dict)


@pytest.mark.parametrize("own_best", [1, 50, 60])
def test_a_folds_number_of_rounds_comes_from_the_other_folds(own_best, tmp_path, monkeypatch):
    monkeypatch.setattr("foldstack.cache.recipe.load", lambda target: Scripted)
    matrix, labels = sample()
    folds = dataset(matrix, labels, tmp_path).folds
    best = np.array([own_best, 40, 44], dtype=np.float32)[folds.number, None]
    data = dataset(Matrix(best, (Column("best_round", "raw"),)), labels, tmp_path, folds=folds)
    (result,) = cross_validate([model("scripted.Scripted", labels)], data, workspace(tmp_path))
    assert set(result.oof[folds.scored[0].valid, 0]) == {42}
