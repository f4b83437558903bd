from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.kernel_ridge import KernelRidge as Reference

from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.learners import losses
from foldstack.learners.contract import Context, Job
from foldstack.learners.kernel_ridge import KernelRidge
from foldstack.learners.kernels import LEVEL_VARIANCE, Metric, Problem
from matrices import TASKS, sample


def leave_each_out(points, targets, power, penalties):
    kernel = np.exp(-(cdist(points, points) ** power)) + LEVEL_VARIANCE
    predicted = []
    for row in range(len(points)):
        rest = np.delete(np.arange(len(points)), row)
        fit = Reference(alpha=1, kernel="precomputed")
        fit.fit(kernel[np.ix_(rest, rest)], targets[rest], 1 / penalties[rest])
        predicted.append(fit.predict(kernel[[row]][:, rest])[0])
    return np.array(predicted)


@pytest.mark.parametrize("task", ["multiclass", "l2"])
def test_the_gradient_is_that_of_the_loss_of_refitting_without_each_row(task):
    (matrix, labels), random, rows = sample(task, 10), np.random.default_rng(0), np.arange(10)
    weight = random.uniform(0.5, 2, 10)
    problem = Problem(replace(labels, weight=weight))
    targets = problem.targets
    metric = Metric(matrix.values[:, :2], problem, np.array([0, 0]), rotates=True)
    metric.vector[:] = random.normal(0, 0.3, len(metric.vector))
    gradient = metric.differentiate(rows)

    def loss(vector):
        metric.vector[:] = vector
        points = metric.inputs * metric.scales @ metric.rotation
        penalties = metric.penalty / weight
        predicted = leave_each_out(points, targets.astype(float), metric.power, penalties)
        if task == "l2":
            return 5 * np.log(weight @ np.square(predicted - targets)[:, 0])
        shares = losses.activate(labels.task, predicted * np.exp(vector[-4]) + vector[-3:])
        return -weight @ np.log(shares[rows, labels.y])

    np.testing.assert_allclose(gradient, approx_fprime(metric.vector.copy(), loss), atol=2e-3)


def fit_surface(task=TASKS["l2"], noise=0.05, **params):
    """A smooth function of two columns among eight. Returns the truth and its prediction."""
    random = np.random.default_rng(0)
    values = random.normal(size=(1500, 8)).astype(np.float32)
    y = np.sin(2 * values[:, 0] + values[:, 1]) + noise * random.normal(size=1500)
    matrix = Matrix(values, tuple(Column(str(n), "raw") for n in range(8)))
    job = Job(View(matrix, np.arange(1000)), Labels(task, y[:1000]), Context(1000))
    learner = KernelRidge({"bins": 0, "steps": 30} | params)
    model = learner.fit(job)[0]
    return y[1000:], learner.predict(model, View(matrix, np.arange(1000, 1500)), task, 1)[:, 0]


def test_learning_the_distance_leaves_out_the_columns_that_do_not_matter():
    unlearned, learned = (metrics.mean_squared_error(*fit_surface(steps=n)) for n in (0, 30))
    assert learned < unlearned / 10


def test_cells_predict_nearly_as_one_exact_fit_does():
    exact, by_cell = fit_surface()[1], fit_surface(neighbours=200)[1]
    assert 0 < metrics.root_mean_squared_error(exact, by_cell) < 0.08


def test_a_quantile_has_its_share_of_the_rows_below_it():
    truth, predicted = fit_surface(replace(TASKS["l1"], quantile=0.9), noise=0.5)
    assert np.mean(truth < predicted) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("power", [0.5, 1.3, 2.0])
def test_the_compiled_kernel_is_as_exact_as_single_precision(power):
    from foldstack.learners.kernel_sums import to_kernel

    squares = np.geomspace(1e-24, 1e9, 100_000).astype(np.float32)
    expected = np.exp(-np.minimum(squares.astype(float) ** (power / 2), 30)) + LEVEL_VARIANCE
    to_kernel(squares, power, 30, LEVEL_VARIANCE)
    np.testing.assert_allclose(squares, expected, rtol=0, atol=2e-7)
