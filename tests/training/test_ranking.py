"""Ranking as a task: its learners, and a custom competition."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime

import matrices
import toy
from foldstack import UserError
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.learners.contract import Context, Job
from foldstack.learners.lists import Pairs

TASK = Task("regression", loss="l2", grades=(-0.4, 0.0, 1.0))


def test_pairs_are_those_with_an_order_and_their_gradient_is_right():
    random = np.random.default_rng(0)
    y, group, raw = (
        random.choice(TASK.grades, 40),
        random.integers(6, size=40),
        random.normal(size=40),
    )
    pairs = Pairs.of(Labels(TASK, y, group=group))
    expected = np.argwhere((group[:, None] == group) & (y[:, None] > y))
    assert sorted(zip(pairs.above, pairs.below, strict=True)) == list(map(tuple, expected))
    slope = approx_fprime(raw, lambda scores: pairs.loss_and_gradient(scores[:, None])[0])
    assert pairs.loss_and_gradient(raw[:, None])[1][:, 0] == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "linear"])
def test_a_rejection_ranks_below_what_was_only_shown(name):
    random = np.random.default_rng(0)
    y = random.choice(TASK.grades, 1500, p=[0.15, 0.7, 0.15])
    signs = np.column_stack([y > 0, y < 0]) + random.normal(0, 0.25, (1500, 2))
    rows = View.of(Matrix(signs.astype(np.float32), (Column("liked", ""), Column("refused", ""))))
    labels = Labels(TASK, y, np.ones(1500), random.integers(150, size=1500))
    learner, job = matrices.model(name, labels).learner(), Job(rows, labels, Context(1500), 40)
    model, curve = learner.fit(replace(job, watched=(rows, labels)))
    assert min(curve) < curve[0]
    predicted = learner.predict(learner.load(learner.save(model)), rows, TASK, 1)[:, 0]
    rejected, shown, booked = (predicted[y == utility] for utility in TASK.grades)
    assert np.mean(rejected < np.median(shown)) > 0.9
    assert np.mean(booked > np.median(shown)) > 0.9


def searches(rows=1200):
    """Shuffled lists of six, in which the row with the highest signal is chosen."""
    table = toy.table(rows, "regression").with_columns(search=pl.col("id") // 6, day=pl.col("id"))
    chosen = (pl.col("target") == pl.max("target").over("search")).cast(int)
    table = table.with_columns(target=chosen)
    return pl.concat([table[:-120].sample(fraction=1, shuffle=True, seed=0), table[-120:]])


def test_custom_ranks_each_search_on_forward_folds_that_keep_it_whole(tmp_path):
    toy.write(tmp_path / "data", rows := searches(), test_rows=120)
    words = ("metric=mrr", "cv.group=search", "cv.time=day", "cv.folds=2", "also=ndcg@3")
    result = toy.run(tmp_path, *words, preset="quick", threads=1)
    folds = (
        result.oof.with_columns(rows["search"][:-120]).group_by("search").agg(pl.n_unique("fold"))
    )
    assert folds["fold"].max() == 1
    assert result.submission.columns == ["search", "id", "target", "rank"]
    ranks = result.submission["rank"].filter(rows["target"][-120:] == 1)
    assert (1 / ranks).mean() > 0.65 < result.score
    assert all(sorted(r) == [1, 2, 3, 4, 5, 6] for r in result.submission["rank"].reshape((20, 6)))
    assert result.scores["by_utility"][0]["discounted"] > 0.7
    again = toy.run(tmp_path, step="predict", test=rows.tail(6)).submission
    assert again["rank"].equals(result.submission["rank"].tail(6))
    toy.run(tmp_path, *words, "include=noise")
    assert toy.run(tmp_path, step="compare").table["high"].item() < 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["metric=ndcg"], "Set cv.group"),
        (["task=ranking", "metric=auc", "cv.group=search"], "does not fit"),
        (["task=ranking", "cv.group=day"], "no order to learn"),
    ],
)
def test_what_cannot_be_ranked_is_refused(tmp_path, words, message):
    toy.write(tmp_path / "data", searches(300), test_rows=120)
    with pytest.raises(UserError, match=message):
        toy.run(tmp_path, *words)
