import os
from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import toy
from foldstack import UserError
from foldstack.core.matrix import View
from foldstack.learners.contract import Context, Job, Shape
from foldstack.learners.scaled_view import Scaling
from foldstack.learners.sklearn import Estimator
from matrices import TASKS, sample


def job(task="binary"):
    matrix, labels = sample(task, 300)
    return Job(View.of(matrix), labels, Context(300))


def predictions(learner, given):
    saved = learner.save(learner.fit(given)[0])
    return learner.predict(learner.load(saved), given.rows, given.labels.task, 1)


class Stump(DecisionTreeClassifier):
    pass


def test_trees_get_the_raw_values_and_a_kernel_the_scaled_view():
    given = job()
    raw, scaled, y = given.rows.dense(), Scaling.fit(given.rows).apply(given.rows), given.labels.y
    forest = Estimator("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 5})
    expected = RandomForestClassifier(5, random_state=0).fit(raw, y).predict_proba(raw)
    np.testing.assert_array_equal(predictions(forest, given), expected[:, 1:])
    kernel = predictions(Estimator("sklearn.svm.SVC", calibrate=False), given)[:, 0]
    margins = SVC().fit(scaled, y).decision_function(scaled)
    np.testing.assert_allclose(np.log(kernel / (1 - kernel)), margins, atol=1e-5)


def test_the_grid_search_is_scikit_learns_and_a_parameter_fixes_its_value():
    given, grid = job(), {"max_depth": [1, 3, 9], "min_samples_leaf": [1, 30]}
    folds = PredefinedSplit(given.labels.partition(3, 0))
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), grid, cv=folds)
    search.fit(given.rows.dense(), given.labels.y)
    fit, _ = Estimator(DecisionTreeClassifier, grid=grid, scoring="accuracy").fit(given)
    assert fit.grid_scores["score"] == pytest.approx(search.cv_results_["mean_test_score"])
    assert fit.estimator.get_params() == search.best_estimator_.get_params()
    fit, _ = Estimator(DecisionTreeClassifier, {"max_depth": 2}, grid).fit(given)
    assert fit.estimator.max_depth == 2


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("sklearn.linear_model.LogisticRegression", {"solver": "liblinear"}),
        ("sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis", {"reg_param": 0.1}),
        ("sklearn.svm.LinearSVC", {}),
        ("sklearn.linear_model.SGDClassifier", {}),
        ("sklearn.ensemble.HistGradientBoostingClassifier", {"max_iter": 9}),
        ("sklearn.ensemble.GradientBoostingClassifier", {"n_estimators": 20}),
        (
            "sklearn.ensemble.BaggingClassifier",
            {"estimator": {"_target_": "sklearn.svm.SVC"}, "estimator__C": 2, "n_estimators": 2},
        ),
        (Stump, {"max_depth": 3}),
    ],
)
def test_any_estimator_learns_with_weights_and_loads_again(kind, params):
    given = job()
    given = replace(given, labels=replace(given.labels, weight=np.linspace(0.5, 1.5, 300)))
    predicted = predictions(Estimator(kind, params), given)[:, 0]
    assert ((predicted > 0.5) == given.labels.y).mean() > 0.78


def test_a_saved_estimator_that_holds_other_code_is_refused_unless_trusted():
    learner = Estimator("sklearn.svm.SVC", calibrate=False)
    saved = learner.save(learner.fit(job())[0])
    saved |= {"estimator.skops": skops.io.dumps(FunctionTransformer(os.path.basename))}
    with pytest.raises(UserError, match=r"holds \w+path.basename"):
        learner.load(saved)
    trusting = Estimator("sklearn.svm.SVC", trusted=[f"{os.path.__name__}.basename"])
    assert trusting.load(saved).estimator.func is os.path.basename


def test_an_svm_expects_hours_on_many_rows_but_not_on_a_few():
    learner = Estimator(["sklearn.svm.SVC", "sklearn.svm.SVR"])
    few, many = (learner.seconds(Shape(TASKS["binary"], rows, 30)) for rows in (20_000, 250_000))
    assert few < 300 < 3600 < many


@pytest.mark.parametrize(
    ("kind", "overrides", "message"),
    [
        ("binary", ["model=svm", "model.estimator=sklearn.svm.SVR"], "SVR cannot predict classes"),
        ("regression", ["model=logistic_l1"], "cannot predict an amount"),
        ("binary", ["model=svm", "model.params.gama=1"], "Did you mean gamma"),
        ("binary", ["model=svm", "model.params.C=-1"], "cannot be fitted.*'C' parameter"),
        ("binary", ["model=knn", "model.grid.p=2"], "must list the values"),
        ("binary", ["model=knn", "model.scoring=acuracy"], "not a valid scoring"),
        ("binary", ["model=knn", "model.estimator=mine.Model"], "not in scikit-learn"),
    ],
)
def test_a_mistaken_model_is_refused(tmp_path, kind, overrides, message):
    toy.write(tmp_path / "data", toy.table(150, kind), test_rows=0)
    with pytest.raises(UserError, match=message):
        toy.run(tmp_path, *overrides[1:], model=overrides[0].partition("=")[2])
