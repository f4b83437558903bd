"""Fold steps that learn from other rows than the fold's own, against polars."""

import numpy as np
import polars as pl
import pytest

import foldstack
import toy
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.linear import Linear

STEPS = "foldstack.fold_steps"
FRAME = toy.table(120).with_columns(pl.col("z").round(0), part=pl.col("id") % 2, day="id")
TRAIN, TEST = FRAME.head(80), FRAME.tail(40).drop("target", "part")
EXTRA = toy.table(60, seed=1).with_columns(pl.col("z").round(0))


@pytest.fixture
def seen(monkeypatch):
    """The features that the learner is given, in each fit and each prediction, by the rows' x."""
    frames = {"fit": [], "predict": []}
    fit, predict = Linear.fit, Linear.predict

    def record(kind, rows):
        frames[kind].append(pl.DataFrame(rows.dense(), [column.name for column in rows.columns]))

    monkeypatch.setattr(Linear, "fit", lambda self, job: record("fit", job.rows) or fit(self, job))
    monkeypatch.setattr(
        Linear,
        "predict",
        lambda self, model, rows, *more: (
            record("predict", rows) or predict(self, model, rows, *more)
        ),
    )
    return frames


def run(folder, steps, **keys):
    usual = {"train": TRAIN, "test": TEST, "target": "target", "cv": {"column": "part"}}
    usual |= {"model": "linear", "output_dir": folder, "threads": 1}
    return foldstack.run({"fold_steps": steps}, **usual | keys)


def check_by_x(frames, name, expected):
    """Check a feature in frames whose rows are all among those `expected`."""
    reference = expected.select(pl.col("x").cast(pl.Float32), expected=name).unique("x")
    joined = pl.concat(frames).join(reference, on="x", how="left")
    np.testing.assert_allclose(joined[name], joined["expected"], rtol=1e-5, atol=1e-6)


def test_statistics_with_the_test_rows_are_those_of_both_files_and_stay_so(tmp_path, seen):
    steps = {
        "flags": {"_target_": f"{STEPS}.encoding.OneHot", "columns": ["z"]},
        "counts": {
            "_target_": f"{STEPS}.encoding.Count",
            "columns": ["city", "flags.z_is_0"],
            "with_test": True,
        },
        "means": {
            "_target_": f"{STEPS}.group_statistics.GroupStatistics",
            "groups": ["city"],
            "columns": ["noise"],
            "with_test": True,
        },
    }
    trained = run(tmp_path, steps)
    few = run(tmp_path, {}, step="predict", test=TEST.head(3))
    assert few.submission.equals(trained.submission.head(3))
    expected = FRAME.with_columns(
        city_count=pl.len().over("city"),
        z_is_0_count=pl.len().over(pl.col("z") == 0),
        mean_noise_by_city=pl.col("noise").mean().over("city"),
    )
    for name in ("city_count", "z_is_0_count", "mean_noise_by_city"):
        check_by_x(
            [frame.select("x", name) for frame in seen["fit"] + seen["predict"]], name, expected
        )


@pytest.mark.slow
def test_a_forward_fold_counts_nothing_after_its_validation_rows(tmp_path, seen):
    steps = {"counts": {"_target_": f"{STEPS}.encoding.Count", "with_test": True}}
    result = run(tmp_path, steps, cv={"time": "day", "folds": 2}, step="train")
    first_size = result.oof["fold"].eq(0).arg_true().min()
    last = result.oof["fold"].eq(0).arg_true().max()
    expected = FRAME.head(last + 1).with_columns(city_count=pl.len().over("city"))
    check_by_x([frame for frame in seen["fit"] if len(frame) == first_size], "city_count", expected)


def test_priors_are_the_extra_rows_smoothed_means_and_add_no_rows(tmp_path, seen):
    run(tmp_path, {}, extra_train=EXTRA, extra={"use": "priors"}, step="train")
    name, overall = "extra_mean_label_by_city", EXTRA["target"].mean()
    means = EXTRA.group_by("city").agg(
        ((pl.col("target").sum() + 10 * overall) / (pl.len() + 10)).alias(name)
    )
    check_by_x(seen["fit"] + seen["predict"], name, FRAME.join(means, on="city"))
    assert set(map(len, seen["fit"])) == {40}


@pytest.mark.slow
def test_an_extra_row_that_is_trained_on_has_no_prior_from_its_own_label(tmp_path, seen):
    """Each x is unique, so a prior that had the row's label would give that label away."""
    run(tmp_path, {}, extra_train=EXTRA, extra={"use": "both"}, step="train")
    priors = seen["fit"][0]["extra_mean_label_by_x"].tail(EXTRA.height)
    assert np.corrcoef(priors, EXTRA["target"])[0, 1] < 0.3


@pytest.mark.slow
def test_fold_steps_learn_from_extra_rows_but_from_no_pseudo_label(tmp_path, seen, monkeypatch):
    run(tmp_path, {}, run="first")
    sizes, fit = [], TargetEncoding.fit
    monkeypatch.setattr(
        TargetEncoding,
        "fit",
        lambda self, rows, *more: sizes.append(len(rows)) or fit(self, rows, *more),
    )
    steps = {"means": {"_target_": f"{STEPS}.target_encoding.TargetEncoding", "columns": ["city"]}}
    run(tmp_path, steps, extra_train=EXTRA, pseudo_labels="first", step="train")
    assert sizes == [100, 100]
    for trained_on in seen["fit"][-2:]:
        assert any(map(trained_on[100:].unique(maintain_order=True).equals, seen["predict"]))
