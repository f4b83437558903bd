"""A user's learner need not have a base class."""

import numpy as np
import pytest

import toy
from foldstack.learners.discovery import fill_defaults
from foldstack.learners.linear import Linear
from foldstack.training.cross_validate import cross_validate
from matrices import dataset, model, sample, workspace

MODULE = """
import numpy as np

from foldstack.learners.contract import Curve, checked_params


class Descent:
    def __init__(self, params=None):
        self.rate = checked_params("Descent", params or {}, {"rate": "rate"}, ()).get("rate", 2.0)

    def fit(self, job):
        x, curve = np.nan_to_num(job.rows.dense()), Curve(3, job.context)
        path = [np.zeros(job.shape.width)]
        for _ in range(job.rounds or 60):
            job.context.check_clock()
            error = 1 / (1 + np.exp(-x @ path[-1])) - job.labels.y
            path.append(path[-1] - self.rate * error @ x / len(x))
            if job.watched:
                rows, labels = job.watched
                predicted = self.predict(path, rows, labels.task, 1)[:, 0]
                if curve.is_done_after(float(np.mean((predicted - labels.y) ** 2))):
                    break
        return path, curve.losses

    def predict(self, model, rows, task, threads):
        return 1 / (1 + np.exp(-np.nan_to_num(rows.dense()) @ model[-1]))[:, None]

    def trim(self, model, rounds):
        return model[: rounds + 1]

    def stretched(self, rounds, factor):
        return 7

    def importance(self, model, width):
        return np.abs(model[-1])

    def save(self, model):
        return {"path": np.array(model)}

    def load(self, parts):
        return parts["path"]

    def finds_gpu(self):
        return True

    def memory(self, shape):
        return 10**15 if self.rate == 9 else 1000

    def seconds(self, shape):
        return 0.01


class Failing:
    def fit(self, job):
        from lightgbm.basic import LightGBMError

        raise LightGBMError("No usable column.")
"""


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "plain.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)


def test_each_method_of_a_plain_class_is_used(tmp_path):
    toy.write(tmp_path / "data")
    models = {
        "descent": {"_target_": "plain.Descent"},
        "huge": {"_target_": "plain.Descent", "params": {"rate": 9}},
    }
    keys = {"preset": "quick", "device": "cuda", "time_budget": 10**6}
    result = toy.run(tmp_path, "cv.folds=3", models=models, **keys)
    scores = result.scores["models"]["descent"]
    assert (scores["rounds"], scores["device"]) == ([7, 7, 7], "cuda")
    assert result.score > 0.85
    assert "huge needs about" in result.scores["failed"]["huge"]
    assert toy.run(tmp_path, step="predict", test="test.csv").submission.equals(result.submission)


def test_a_boosters_error_in_a_plain_class_leaves_only_that_model_out(tmp_path):
    matrix, labels = sample()
    models, failures = [model("plain.Failing", labels), model("linear", labels)], {}
    data = dataset(matrix, labels, tmp_path)
    (result,) = cross_validate(models, data, workspace(tmp_path), failures)
    assert np.isfinite(result.oof).all()
    assert failures == {"plain.Failing": "No usable column."}


def test_a_subclass_does_not_inherit_a_search_space():
    class Mine(Linear):
        pass

    assert list(Linear().search_space) == ["C"]
    assert fill_defaults(Mine()).search_space == {}
