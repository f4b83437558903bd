from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from scipy.stats import ks_2samp
from sklearn.utils.class_weight import compute_sample_weight

import matrices
from foldstack import UserError
from foldstack.cache.recipe import Recipe
from foldstack.core.labels import Labels
from foldstack.fold_steps.cleaning import DropOutliers
from foldstack.fold_steps.sampling import ClassWeights, OverSample, Smote, UnderSample
from foldstack.learners.contract import Context, Job
from foldstack.learners.lineage import split_by_parents
from foldstack.learners.sklearn import Estimator
from foldstack.training import resampling
from foldstack.training.cross_validate import cross_validate

Y = np.repeat([0, 1, 2], [300, 60, 20])


@pytest.fixture
def resampled(view):
    def run(sampler, frame=None, y=Y, task="multiclass"):
        frame = pd.DataFrame({"row": range(len(y))}) if frame is None else frame
        rows, labels = sampler.resample(view(frame), Labels(matrices.TASKS[task], y), Context(0))
        return pd.DataFrame(rows.dense(), columns=list(frame)), labels

    return run


def test_class_weights_are_scikit_learns(resampled):
    np.testing.assert_allclose(
        resampled(ClassWeights())[1].weight, compute_sample_weight("balanced", Y)
    )
    weight = resampled(ClassWeights({"c": 4}))[1].weight
    np.testing.assert_allclose(weight / weight[0], compute_sample_weight({0: 1, 1: 1, 2: 4}, Y))


@pytest.mark.parametrize(
    ("sampler", "sizes", "distinct"),
    [
        (UnderSample(), [20, 20, 20], 60),
        (UnderSample(0.2), [100, 60, 20], 180),
        (OverSample(), [300, 300, 300], 380),
        (OverSample(0.1), [300, 60, 30], 380),
        (OverSample(0.01), [300, 60, 20], 380),
    ],
)
def test_drawn_rows_keep_their_labels_and_reach_the_ratio(resampled, sampler, sizes, distinct):
    rows, labels = resampled(sampler)
    assert np.bincount(labels.y).tolist() == sizes
    assert rows["row"].nunique() == distinct
    np.testing.assert_array_equal(Y[rows["row"].astype(int)], labels.y)


def test_smotes_rows_lie_as_imbalanced_learns_do(resampled):
    y = np.repeat([0, 1], [5000, 12])
    frame = pd.DataFrame({"x": np.random.default_rng(0).uniform(size=len(y))})
    added = resampled(Smote(neighbours=11), frame, y, "binary")[0]["x"][len(y) :]
    expected = SMOTE(k_neighbors=11, random_state=0).fit_resample(frame, y)[0]["x"][len(y) :]
    assert len(added) == len(expected)
    assert ks_2samp(added, expected).statistic < 0.03


def test_smote_stays_among_neighbours_and_invents_no_category(resampled):
    random, y = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 40, 1])
    side = np.arange(len(y)) % 2
    frame = pd.DataFrame({"x": 10 * side + random.random(len(y)), "city": 3 * side})
    frame["gaps"] = np.where(random.random(len(y)) < 0.5, np.nan, y)
    rows, labels = resampled(Smote(), frame, y)
    np.testing.assert_array_equal(rows[: len(y)], frame.astype(np.float32))
    new = rows[len(y) :][labels.y[len(y) :] == 1]
    assert new["x"].nunique() > 250
    np.testing.assert_array_equal(new["x"] // 10 * 3, new["city"])
    assert (new["x"] % 10 <= 1).all()
    assert set(new["gaps"].fillna(-1)) == {-1, 1}


def test_outliers_rows_are_dropped_unless_a_class_or_half_the_rows_would_go(resampled):
    frame = pd.DataFrame({"x": [*range(18), np.nan, 99]})
    rows, labels = resampled(DropOutliers(), frame, np.arange(20.0), "l2")
    assert labels.y.tolist() == list(range(19))
    assert rows["x"].max() == 17
    with pytest.raises(UserError, match="every row of the class 1"):
        resampled(DropOutliers(), frame, np.arange(20) // 19, "binary")
    with pytest.raises(UserError, match="would drop 85%"):
        resampled(DropOutliers(rule="sigma", factor=0.05), frame, np.arange(20.0), "l2")


@pytest.mark.parametrize("name", ["ClassWeights", "UnderSample", "OverSample", "Smote"])
def test_every_row_is_predicted_with_the_true_class_share(name, tmp_path):
    matrix, labels = matrices.sample("l2", rows=1500)
    labels = Labels(matrices.TASKS["binary"], (labels.y > 1250).astype(int))
    data, means = matrices.dataset(matrix, labels, tmp_path), []
    for arguments in ({}, {"corrects": False}):
        samplers = {"balance": Recipe(f"foldstack.fold_steps.sampling.{name}", arguments)}
        model = replace(matrices.model("linear", labels, C=1), samplers=samplers)
        means.append(cross_validate([model], data, matrices.workspace(tmp_path))[0].oof.mean())
    assert means[0] == pytest.approx(labels.y.mean(), abs=0.03)
    assert means[1] > labels.y.mean() + 0.05


@pytest.mark.parametrize("samplers", [[OverSample()], [Smote()], [Smote(0.5), UnderSample()]])
def test_no_inner_training_row_has_a_share_of_a_held_out_row(view, samplers):
    """Each real row has a column of its own, which shows in whatever is made from it."""
    y = np.repeat([0, 1], [60, 12])
    rows = view(pd.DataFrame(np.eye(len(y))).add_prefix("row"))
    given = Job(rows, Labels(matrices.TASKS["binary"], y), Context(0), samplers=tuple(samplers))
    job, _ = resampling.resample_job(given)
    for train, held in split_by_parents(job.rows, job.labels, 3, 0):
        values = job.rows.dense()
        assert (values[held].max(axis=1) == 1).all()
        assert not (values[train] @ values[held].T).any()
        assert 0.3 < job.labels.y[held].mean() < 0.7


@pytest.mark.parametrize("sampler", [OverSample(), Smote(), ClassWeights()])
def test_repeated_rows_do_not_make_a_grid_or_a_calibration_trust_noise(view, sampler):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 8))).add_prefix("x")
    labels = Labels(matrices.TASKS["binary"], (np.arange(300) % 10 == 0).astype(int))
    job, _ = resampling.resample_job(
        Job(view(noise[:300]), labels, Context(0), samplers=(sampler,))
    )
    kind = "sklearn.neighbors.KNeighborsClassifier"
    assert Estimator(kind, grid={"n_neighbors": [1, 99]}).fit(job)[0].estimator.n_neighbors == 99
    learner = Estimator(kind, {"n_neighbors": 1}, calibrate=True)
    model = learner.load(learner.save(learner.fit(job)[0]))
    assert np.median(learner.predict(model, view(noise[300:]), labels.task, 1)) > 0.4


def test_a_sampler_refuses_a_regression_and_an_unknown_class(resampled):
    with pytest.raises(UserError, match="this is a regression"):
        resampled(Smote(), y=np.arange(9.0), task="l2")
    with pytest.raises(UserError, match="names d, which is no class"):
        resampled(ClassWeights({"d": 2}))
