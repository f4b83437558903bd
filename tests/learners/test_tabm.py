import numpy as np
import pytest
from scipy.optimize import approx_fprime

from foldstack.learners import batch_ensemble, losses
from foldstack.learners.batch_ensemble import EnsembleTrainer, Layout
from foldstack.learners.member_products import multiply_members
from foldstack.learners.optimiser import Eigenbasis
from matrices import TASKS, sample

ROWS, MEMBERS = 12, 3
PARAMS = {"batch_size": ROWS, "dropout": 0, "frequency_scale": 0.3}


def predict_plainly(layout, flat, row, member, task):
    """One member's prediction for one row, written as the papers define it."""
    w = layout.split(flat)
    waves = np.cos(row[: layout.embedded, None] * w["frequencies"][..., 0] + w["phases"][..., 0])
    values = np.append(row, [e @ wave for e, wave in zip(w["embedding"], waves, strict=True)])
    values = values * w["relevance"][:, 0, 0] * w["signs"][:, member, 0]
    for n in range(len(layout.hidden)):
        values = w[f"matrix {n}"] @ values * w[f"scale {n}"][:, member, 0]
        values = values + w[f"bias {n}"][:, member, 0]
        values = values / (1 + np.exp(-batch_ensemble.GELU_SLOPE * values))
    raw = w["head"][member] @ values + w["intercept"][member, :, 0]
    return losses.activate(task, raw[None])[0]


@pytest.fixture(params=["binary", "multiclass"])
def network(request):
    matrix, labels = sample(request.param, ROWS)
    task = TASKS[request.param]
    layout = Layout(2, 1, 3, 2, [4, 3], MEMBERS, task.outputs)
    trainer = EnsembleTrainer(layout, PARAMS, task, 0, np.zeros(task.outputs))
    trainer.weights[:] = np.random.default_rng(0).normal(0, 0.7, layout.count)
    return trainer, matrix.values[:, :2], labels


def test_the_gradient_is_that_of_each_members_loss_on_its_own_rows(network, monkeypatch):
    trainer, inputs, labels = network
    monkeypatch.setattr(trainer, "_update", lambda: None)
    trainer.step(inputs, labels.columns().astype(np.float32), np.ones((ROWS, 1), np.float32))

    def loss(flat):
        pairs = zip(inputs, np.arange(ROWS) * MEMBERS // ROWS, strict=True)
        predicted = [predict_plainly(trainer.layout, flat, *pair, labels.task) for pair in pairs]
        return ROWS * losses.average_loss(labels, np.array(predicted))

    expected = approx_fprime(trainer.weights.astype(np.float64), loss, 1e-7)
    np.testing.assert_allclose(trainer.gradient, expected, atol=1e-3)


def test_a_prediction_is_the_mean_of_the_members(network):
    trainer, inputs, labels = network
    known = trainer.layout, trainer.weights
    expected = [
        [predict_plainly(*known, r, m, labels.task) for r in inputs] for m in range(MEMBERS)
    ]
    predicted = batch_ensemble.predict(
        known[0], batch_ensemble.load_weights(*known), inputs, labels.task
    )
    np.testing.assert_allclose(predicted, np.mean(expected, axis=0), atol=1e-5)


def test_a_gradient_is_its_singular_values_in_its_own_eigenbasis():
    gradient = np.random.default_rng(0).normal(size=16).astype(np.float32)
    basis, rotated = Eigenbasis(slice(0, 16), (4, 4)), gradient.copy()
    basis.observe(gradient, step=1)
    basis.rotate(rotated)
    singular = np.linalg.svd(gradient.reshape(4, 4))[1][::-1]
    np.testing.assert_allclose(np.abs(rotated).reshape(4, 4), np.diag(singular), atol=1e-4)
    basis.rotate(rotated, back=True)
    np.testing.assert_allclose(rotated, gradient, atol=1e-5)


@pytest.mark.parametrize(("members", "inputs", "units"), [(1, 0, 1), (3, 17, 4), (9, 290, 128)])
def test_products_are_right_and_the_same_alone_as_in_a_batch(members, inputs, units):
    random = np.random.default_rng(0)
    values = random.normal(size=(37, members, inputs)).astype(np.float32)
    matrix = random.normal(size=(units, inputs)).astype(np.float32)
    products = multiply_members(values, matrix)
    np.testing.assert_allclose(products, values.astype(float) @ matrix.T, atol=1e-4)
    alone = [multiply_members(row[None], matrix)[0] for row in values]
    np.testing.assert_array_equal(products, alone)
