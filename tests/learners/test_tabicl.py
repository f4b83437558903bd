"""TabICL's real package, with a tiny untrained checkpoint. So no test here is about accuracy."""

from importlib.util import find_spec

import numpy as np
import pytest
import yaml

import toy
from foldstack import UserError
from foldstack.core.matrix import View
from foldstack.learners import tabicl as adapter
from foldstack.learners.contract import Context, Job
from matrices import sample
from tiny_tabicl import write_checkpoints

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("tabicl"), reason="no tabicl")]
LINEAR = {"_target_": "foldstack.learners.linear.Linear"}


@pytest.fixture
def weights(tmp_path):
    return write_checkpoints(tmp_path / "weights")


@pytest.mark.parametrize("task", ["binary", "multiclass", "l2"])
def test_it_predicts_what_the_package_predicts(task, weights):
    import tabicl

    matrix, labels = sample(task, 150)
    train, new = View(matrix, np.arange(100)), View(matrix, np.arange(100, 150))
    learner, labels = adapter.TabICL({"weights": str(weights)}), labels.take(np.arange(100))
    ours = learner.predict(learner.fit(Job(train, labels, Context(100)))[0], new, labels.task, 1)
    kind = "Regressor" if task == "l2" else "Classifier"
    file = weights / adapter.CHECKPOINT.format(kind.lower())
    theirs = getattr(tabicl, f"TabICL{kind}")(4, model_path=file, random_state=0, device="cpu")
    theirs.fit(train.dense(), labels.y)
    expected = (theirs.predict if task == "l2" else theirs.predict_proba)(new.dense())
    assert np.ptp(ours[:, 0]) > 1e-4
    np.testing.assert_allclose(ours, expected.reshape(50, -1)[:, -ours.shape[1] :], atol=1e-4)


def test_a_run_predicts_again_only_with_the_weights_that_it_had(weights, tmp_path):
    toy.write(tmp_path / "data")
    keys = "cv.folds=2", f"model.params.weights={weights}"
    first = toy.run(tmp_path, *keys, model="tabicl")
    assert toy.run(tmp_path, step="predict", test="test.csv").submission.equals(first.submission)
    write_checkpoints(weights, seed=1)
    toy.write(tmp_path / "new", toy.table(seed=1))
    with pytest.raises(UserError, match="have changed since the run was trained"):
        toy.run(tmp_path, step="predict", test=tmp_path / "new/test.csv")
    assert not toy.run(tmp_path, *keys, model="tabicl").submission.equals(first.submission)


def test_it_joins_a_budget_where_its_oof_score_decides_its_weight(weights, tmp_path):
    toy.write(tmp_path / "data")
    shipped = yaml.safe_load((toy.ROOT / "conf/preset/standard.yaml").read_text())["tabicl"]
    models = {"linear": LINEAR, "tabicl": shipped | {"params": {"weights": str(weights)}}}
    keys = {"models": models, "preset": "quick", "cv": {"folds": 2}, "metric": "logloss"}
    assert list(toy.run(tmp_path, **keys).scores["models"]) == ["linear"]
    stack = toy.run(tmp_path, time_budget=600, **keys).scores["stack"]
    assert stack["weights"]["tabicl"] < 0.2 < 0.8 < stack["weights"]["linear"]


def test_missing_weights_leave_it_out_and_name_the_remedy(tmp_path):
    toy.write(tmp_path / "data")
    missing = {"_target_": "foldstack.learners.tabicl.TabICL", "params": {"weights": str(tmp_path)}}
    result = toy.run(tmp_path, models={"linear": LINEAR, "tabicl": missing}, preset="quick")
    assert "Download it from jingang/TabICL" in result.scores["failed"]["tabicl"]
