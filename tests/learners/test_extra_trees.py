import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from foldstack.core.matrix import View
from foldstack.learners.contract import Context, Job
from foldstack.learners.extra_trees import ExtraTrees
from foldstack.learners.scaled_view import Scaling
from matrices import sample


@pytest.mark.parametrize("task", ["binary", "multiclass", "l2"])
def test_the_stored_arrays_predict_what_the_librarys_forest_does(task):
    matrix, labels = sample(task)
    train, new = View(matrix, np.arange(400)), View(matrix, np.arange(400, 600))
    params = {"n_estimators": 30, "max_features": 0.5}
    learner = ExtraTrees(params)
    model = learner.fit(Job(train, labels.take(train.rows), Context(400)))[0]
    predicted, scale = learner.predict(model, new, labels.task, 1), Scaling.fit(train).apply
    if task == "l2":
        forest = ExtraTreesRegressor(**params, random_state=0).fit(scale(train), labels.y[:400])
        np.testing.assert_allclose(predicted[:, 0], forest.predict(scale(new)), rtol=1e-6)
    else:
        forest = ExtraTreesClassifier(**params, criterion="entropy", random_state=0)
        expected = forest.fit(scale(train), labels.y[:400]).predict_proba(scale(new))
        np.testing.assert_allclose(predicted, expected[:, -labels.task.outputs :], atol=0.009)
        assert predicted.min() > 0
