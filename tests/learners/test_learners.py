"""One contract, which every learner keeps."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
import yaml
from scipy.optimize import approx_fprime
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from foldstack.cache.recipe import Recipe
from foldstack.cache.store import Store
from foldstack.core.matrix import Matrix, View
from foldstack.errors import UserError
from foldstack.learners import losses
from foldstack.learners.contract import Context, Job, OutOfTime, TimeLimit
from foldstack.learners.network import SCALE_PACE, Trainer, forward, split_layers
from foldstack.learners.scaled_view import Scaling
from foldstack.training.dry_run import dry_run_models
from matrices import LEARNERS, TASKS, dataset, model, sample, workspace
from toy import ROOT

# For each of scikit-learn's, the parameters that make it quick.
CLASSIC = {
    "svm": {},
    "decision_tree": {"max_depth": 5},
    "random_forest": {"n_estimators": 10, "max_features": 0.6},
    "extra_trees": {"n_estimators": 10},
    "knn": {"n_neighbors": 15},
    "adaboost": {"n_estimators": 15, "learning_rate": 1},
    "logistic_l1": {"C": 1},
    "logistic_l2": {"C": 1},
    "ridge": {},
    "lasso": {},
}
WITHOUT_ROUNDS = {
    "kernel_ridge": ("foldstack.learners.kernel_ridge.KernelRidge", {"steps": 20}),
    "forest": ("foldstack.learners.extra_trees.ExtraTrees", {"n_estimators": 25}),
}
ALL = [*LEARNERS, *WITHOUT_ROUNDS, *CLASSIC]
every_round_learner = pytest.mark.parametrize("name", LEARNERS)
every_learner = pytest.mark.parametrize("name", ALL)
BOOSTERS = ["lightgbm", "xgboost", "catboost"]


def create_learner(name, labels, **params):
    if name in WITHOUT_ROUNDS:
        target, quick = WITHOUT_ROUNDS[name]
        return model(target, labels, **quick | params).learner()
    if name not in CLASSIC:
        return model(name, labels, **params).learner()
    keys = yaml.safe_load((ROOT / f"conf/model/{name}.yaml").read_text())
    del keys["name"]
    keys["params"] |= CLASSIC[name] | params
    return Recipe(keys.pop("_target_"), keys)()


def suits(name, task):
    return not (TASKS[task].kind == "regression" and name.startswith("logistic"))


def suited(tasks):
    pairs = [(name, task) for name in ALL for task in tasks if suits(name, task)]
    return pytest.mark.parametrize(("name", "task"), pairs)


def fit(name, task="binary", rows=600, change=lambda job: job, **params):
    """The learner, its model and curve, and the rows and labels that it was not fitted on."""
    matrix, labels = sample(task, rows)
    train, valid = np.split(np.arange(rows), [rows * 2 // 3])
    params = {"learning_rate": 0.2, **params} if name in BOOSTERS else params
    learner, held = (
        create_learner(name, labels, **params),
        (View(matrix, valid), labels.take(valid)),
    )
    job = Job(View(matrix, train), labels.take(train), Context(rows), watched=held)
    return learner, *learner.fit(change(job)), *held


def for_rounds(rounds, **context):
    return lambda job: replace(
        job, rounds=rounds, watched=None, context=replace(job.context, **context)
    )


@suited(TASKS)
def test_it_learns_and_predicts_the_same_once_saved_and_for_one_row_alone(name, task, tmp_path):
    learner, fitted, _, rows, labels = fit(name, task)
    predicted = learner.predict(fitted, rows, labels.task, 1)
    assert predicted.shape == (len(rows), labels.task.outputs)
    if labels.task.kind == "regression":
        assert metrics.r2_score(labels.y, predicted) > (0.7 if name in CLASSIC else 0.8)
    elif name in CLASSIC:
        # A tree may be certain and wrong, which log loss would not forgive.
        truth = labels.columns()
        assert np.square(predicted - truth).mean() < 0.65 * truth.var(axis=0).mean()
    else:
        assert metrics.log_loss(labels.y, predicted) < 0.6 * np.log(len(labels.task.classes))
    importance = learner.importance(fitted, len(rows.columns))
    assert importance.min() >= 0
    assert importance[0] > (1 if task == "l1" else 3) * importance[2]

    loaded = learner.load(Store(tmp_path).entry("model", build=lambda: learner.save(fitted)))
    np.testing.assert_array_equal(learner.predict(loaded, rows, labels.task, 1), predicted)
    alone = learner.predict(loaded, rows.take(slice(5, 6)), labels.task, 1)
    np.testing.assert_allclose(alone, predicted[5:6], rtol=1e-9)


@every_round_learner
@pytest.mark.parametrize("task", ["binary", "l2"])
def test_a_trimmed_model_is_the_shorter_fit_and_has_the_loss_on_the_curve(name, task):
    learner, fitted, curve, rows, labels = fit(name, task)
    # The linear model's loss is flat at the end of its path, where rounding decides the best round.
    assert name == "linear" or len(curve) > np.argmin(curve) + 1
    trimmed = learner.load(learner.save(learner.trim(learner.load(learner.save(fitted)), 3)))
    predicted = learner.predict(trimmed, rows, labels.task, 1)
    short = fit(name, task, change=for_rounds(3))[1]
    np.testing.assert_allclose(predicted, learner.predict(short, rows, labels.task, 1), rtol=1e-6)
    if task == "binary":
        assert metrics.log_loss(labels.y, predicted) == pytest.approx(curve[2], rel=1e-4)


@suited(["multiclass", "l1"])
@pytest.mark.slow
def test_threads_change_nothing(name, task):
    def predicted(threads):
        size = 6000 if name in LEARNERS else 600
        learner, fitted, _, _, labels = fit(name, task, size, for_rounds(8, threads=threads))
        rows = View(sample(task, size)[0], np.arange(3000) % size)
        return learner.predict(fitted, rows, labels.task, threads)

    np.testing.assert_array_equal(predicted(1), predicted(3))


@every_learner
@pytest.mark.slow
def test_weights_count(name):
    def favouring_positives(job):
        weighted = replace(job.labels, weight=np.where(job.labels.y, 10.0, 1.0))
        return replace(for_rounds(12)(job), labels=weighted.prepare_for_learner(weighted.task))

    means = []
    for change in (for_rounds(12), favouring_positives):
        learner, fitted, _, rows, labels = fit(name, change=change)
        means.append(learner.predict(fitted, rows, labels.task, 1).mean())
    assert means[1] > means[0] + 0.05


@every_learner
@pytest.mark.parametrize(
    ("task", "present"), [("multiclass", [0, 2]), ("multiclass", [1]), ("binary", [1])], ids=str
)
def test_a_class_absent_from_training_keeps_its_column(name, task, present, capfd):
    def without_the_others(job):
        kept = np.flatnonzero(np.isin(job.labels.y, present))
        return replace(job, rows=job.rows.take(kept), labels=job.labels.take(kept), rounds=100)

    learner, fitted, _, rows, labels = fit(name, task, change=without_the_others)
    fitted = learner.load(learner.save(fitted))
    predicted = learner.predict(fitted, rows, labels.task, 1)
    assert predicted.shape == (len(rows), labels.task.outputs)
    predicted = np.hstack([1 - predicted, predicted]) if task == "binary" else predicted
    np.testing.assert_allclose(predicted.sum(axis=1), 1, rtol=1e-5)
    assert predicted[:, present].sum(axis=1).mean() > 0.9
    if learner.contribution_budget:
        size = len(rows) * labels.task.outputs * (len(rows.columns) + 1)
        assert learner.contributions(fitted, rows, 1).size == size
    assert capfd.readouterr().err == ""


@every_learner
def test_unseen_levels_and_missing_or_huge_values_get_a_probability(name):
    learner, fitted, _, rows, labels = fit(name)
    odd = np.array([[np.nan] * 5, [3e38, -3e38, 0, 4, 150]], dtype=np.float32)
    predicted = learner.predict(fitted, View.of(Matrix(odd, rows.columns)), labels.task, 1)
    assert ((predicted >= 0) & (predicted <= 1)).all()


@every_learner
def test_a_passed_deadline_stops_the_fit(name):
    with pytest.raises(OutOfTime):
        fit(name, change=for_rounds(50, deadline=time.time() - 1))


@every_round_learner
def test_an_early_stopping_fit_past_its_time_limit_keeps_its_first_rounds(name):
    def late(job):
        return replace(job, context=replace(job.context, time_limit=TimeLimit(time.time() - 1)))

    slowly = {"learning_rate": 0.02} if name in BOOSTERS else {}
    rounds = {"lightgbm": 20, "xgboost": 20}.get(name, 1)
    assert len(fit(name, change=late, **slowly)[2]) == rounds


def test_lightgbm_starts_no_thread_beyond_those_it_is_given():
    def threads_started():
        before = psutil.Process().num_threads()
        fit("lightgbm", rows=6000)
        return psutil.Process().num_threads() - before

    # OpenMP keeps a pool for each calling thread, so a new one shows what this fit asked for.
    with ThreadPoolExecutor(1) as pool:
        fit("lightgbm")
        assert pool.submit(threads_started).result() <= 0


@every_learner
def test_fitting_writes_no_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(name, change=for_rounds(2))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("lightgbm", {"num_leafs": 8}, "Did you mean num_lea"),
        ("xgboost", {"max_dept": 3}, "Did you mean max_depth"),
        ("catboost", {"deph": 3}, "Did you mean depth"),
        ("linear", {"c": 1}, "has no parameter c"),
        ("lightgbm", {"n_jobs": 8}, "sets LightGBM's n_jobs itself"),
        ("lightgbm", {"num_leaves": -1}, "cannot be fitted.*num_leaves"),
        ("lightgbm", {"learning_rate": "fast"}, "cannot be fitted"),
        ("xgboost", {"subsample": 7}, "cannot be fitted.*subsample"),
        ("catboost", {"depth": 99}, "cannot be fitted.*depth"),
        ("mlp", {"layers": [3]}, "has no parameter layers"),
        ("mlp", {"hidden": "wide"}, "cannot be fitted"),
        ("linear", {"C": 0}, "must be above 0"),
    ],
)
def test_a_bad_parameter_is_refused_in_the_dry_run(name, params, message, tmp_path):
    matrix, labels = sample()
    data = dataset(matrix, labels, tmp_path)
    with pytest.raises(UserError, match=message):
        dry_run_models([model(name, labels, **params)], data, workspace(tmp_path))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("lightgbm", {"subsample": 0.5}),
        ("lightgbm", {"min_child_samples": 90}),
        ("lightgbm", {"max_bin": 7}),
        ("lightgbm", {"n_estimators": 4}),
        ("lightgbm", {"boosting": "goss"}),
        ("xgboost", {"lambda": 300}),
        ("xgboost", {"max_bin": 7}),
        ("xgboost", {"n_estimators": 4}),
        ("catboost", {"max_depth": 2}),
        ("mlp", {"bins": 4}),
        ("mlp", {"dropout": 0}),
        ("mlp", {"weight_decay": 5}),
        ("catboost", {"n_estimators": 4}),
        ("catboost", {"bootstrap_type": "Bayesian"}),
    ],
)
def test_a_parameter_overrides_the_default_under_any_of_its_names(name, params):
    assert fit(name, **params)[2] != fit(name)[2]


def test_the_linear_model_with_a_fixed_penalty_is_scikit_learns():
    learner, fitted, _, rows, labels = fit("linear", C=0.1)
    matrix, all_labels = sample()
    scaling = Scaling.from_artifacts(fitted)
    reference = LogisticRegression(C=0.1, tol=1e-8).fit(
        scaling.apply(View(matrix, np.arange(400))), all_labels.y[:400]
    )
    expected = reference.predict_proba(scaling.apply(rows))[:, 1:]
    np.testing.assert_allclose(learner.predict(fitted, rows, labels.task, 1), expected, atol=2e-3)


@pytest.mark.parametrize("task", ["binary", "multiclass", "l1"])
def test_the_mlps_gradient_is_that_of_its_loss(task, monkeypatch):
    matrix, labels = sample(task, 40)
    labels = replace(labels, y=labels.y / 1000) if task == "l1" else labels
    inputs, sizes = matrix.values[:, :2], [2, 5, 4, labels.task.outputs]
    params = {"batch_size": 40, "dropout": 0, "input_dropout": 0}
    trainer = Trainer(sizes, params, labels.task, seed=0, device="cpu")
    monkeypatch.setattr(trainer, "_update", lambda: None)
    trainer.weights[:] = np.random.default_rng(0).normal(0, 0.3, len(trainer.weights))
    trainer.scales[:] = 0.02
    trainer.step(inputs, labels.columns().astype(np.float32), np.ones((40, 1), np.float32))

    def loss(weights):
        trainer.average = weights
        raw = forward(split_layers(trainer.average_weights(), sizes), inputs)
        return 40 * losses.average_loss(labels, losses.activate(labels.task, raw))

    expected = approx_fprime(trainer.weights.astype(np.float64), loss, 1e-7)
    expected[-2:] /= SCALE_PACE
    np.testing.assert_allclose(trainer.gradient, expected, atol=1e-3)
