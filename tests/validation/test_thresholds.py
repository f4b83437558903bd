"""Thresholds for a wanted recall, precision or cost, and scores beside the competition's."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.model_selection import train_test_split

import toy
from foldstack import UserError
from foldstack.core.labels import Labels, Task
from foldstack.validation.metrics import METRICS
from foldstack.validation.thresholds import apply_thresholds, find_threshold, fit_thresholds
from matrices import TASKS


@pytest.mark.parametrize("seed", range(5))
def test_each_rule_agrees_with_trying_every_cut(seed):
    random = np.random.default_rng(seed)
    values = random.random(200).round(2)
    y = (random.random(200) < values).astype(int)
    every = [values >= cut for cut in (*np.unique(values), 2)]

    def predict(rule, wanted):
        return values > find_threshold(rule, wanted, Labels(TASKS["binary"], y), values)

    def cost(yes):
        return 3 * np.sum(y[~yes]) + np.sum(1 - y[yes])

    assert predict("recall", 0.8).sum() == min(
        c.sum() for c in every if y[c].sum() >= 0.8 * y.sum()
    )
    most = max(y[c].sum() for c in every[:-1] if y[c].mean() >= 0.75)
    assert y[predict("precision", 0.75)].sum() == most
    assert y[predict("precision", 0.75)].mean() >= 0.75
    assert cost(predict("cost", 3)) == min(map(cost, every))


def test_the_threshold_is_saved_and_decides_new_rows(tmp_path):
    toy.write(tmp_path / "data")
    result = toy.run(tmp_path, "threshold.recall=0.9", "threshold.table=[0.3]", "also=logloss")
    y, oof, at = result.oof["target"], result.oof["stack"], result.scores["threshold"]["at"]
    assert 0.9 <= metrics.recall_score(y, oof > at) < 0.92
    (row,) = result.scores["threshold_tables"]["stack"]
    counts = metrics.confusion_matrix(y, oof > 0.3).ravel().tolist()
    assert [row[name] for name in ("tn", "fp", "fn", "tp")] == counts
    assert result.scores["stack"]["also"]["logloss"] == pytest.approx(metrics.log_loss(y, oof))
    for run in (result, toy.run(tmp_path, step="predict")):
        decisions = pl.read_csv(run.folder / "decisions.csv")["decision"]
        assert decisions.to_list() == (result.submission["target"] > at).cast(int).to_list()


def test_held_out_labels_have_no_say_in_their_threshold(tmp_path):
    rows, counts = toy.table().with_columns(week=pl.col("id")), []
    flipped = pl.when(pl.col("id") >= 320).then(1 - pl.col("target")).otherwise("target")
    for frame in (rows, rows.with_columns(target=flipped)):
        toy.write(tmp_path / "data", frame, test_rows=0)
        cv = ("cv=kfold", "cv.time=week", "cv.holdout=0.2")
        counts.append(toy.run(tmp_path, "threshold.cost=4", *cv).scores["threshold"]["holdout"])
    assert (counts[0]["tp"], counts[0]["fp"]) == (counts[1]["fp"], counts[1]["tp"])


@pytest.mark.parametrize("stratify", [True, False])
def test_a_holdout_is_scikit_learns_split(tmp_path, stratify):
    toy.write(tmp_path / "data", rows := toy.table(), test_rows=0)
    cv = {"scheme": "holdout", "share": 0.3, "seed": 1, "stratify": stratify}
    validated = toy.run(tmp_path, cv=cv).oof["fold"].is_not_null().arg_true()
    strata = rows["target"] if stratify else None
    _, expected = train_test_split(range(400), test_size=0.3, random_state=1, stratify=strata)
    assert validated.to_list() == sorted(expected)


@pytest.mark.parametrize(
    ("kind", "overrides", "message"),
    [
        ("regression", ["threshold.at=0.5"], "needs a binary target"),
        ("regression", ["also=auc"], "auc cannot score"),
        ("binary", ["threshold.at=0.5", "threshold.cost=2"], "Keep one"),
    ],
)
def test_a_rule_or_metric_that_cannot_apply_is_refused(tmp_path, kind, overrides, message):
    toy.write(tmp_path / "data", toy.table(kind=kind))
    with pytest.raises(UserError, match=message):
        toy.run(tmp_path, *overrides)


@pytest.mark.parametrize("bias", [[0, -3], [0, -1, -3]])
@pytest.mark.parametrize("is_reweighted", [False, True])
def test_balanced_accuracy_divides_by_the_classes_shares(bias, is_reweighted):
    """That is the best rule, and a model with class weights has applied it already."""
    random, count = np.random.default_rng(0), len(bias)
    truth = softmax(random.normal(size=(5000, count)) + bias, axis=1)
    y = (truth.cumsum(axis=1) < random.random((5000, 1))).sum(axis=1)
    balanced = softmax(np.log(truth / truth.mean(axis=0)), axis=1)
    task = Task("binary" if count == 2 else "multiclass", tuple("abc"[:count]))
    predicted = (balanced if is_reweighted else truth)[:, -task.outputs :]
    thresholds = fit_thresholds(METRICS["balanced_accuracy"], Labels(task, y), predicted)
    assert np.mean(apply_thresholds(predicted, thresholds) == balanced.argmax(axis=1)) > 0.97
