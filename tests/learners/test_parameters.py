"""Each parameter of a booster works as its library says, or is refused by name."""

import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn import metrics

from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Matrix, View
from foldstack.errors import UserError
from foldstack.learners import binned
from foldstack.learners.contract import Context, Job
from foldstack.learners.thread_gate import ThreadGate
from foldstack.training.cross_validate import cross_validate
from foldstack.validation.ranking_metrics import ndcg
from matrices import dataset, model, sample, workspace

VALUES = yaml.safe_load(Path(__file__).with_name("parameter_values.yaml").read_text())
QUICK = {"learning_rate": 0.3, "n_estimators": 40}
ROWS = 900
every_booster = pytest.mark.parametrize("name", VALUES)


@pytest.fixture(autouse=True, scope="module")
def forget_binned_rows():
    yield
    binned.forget()


@cache
def build_job(task):
    matrix, labels = sample({"amount": "l2", "ranking": "multiclass"}.get(task, task), ROWS)
    if task == "amount":
        labels = replace(labels, y=labels.y / 100)
    elif task == "ranking":
        ranking = Task("regression", loss="l2", grades=(0.0, 1.0, 2.0))
        labels = Labels(ranking, labels.y * 1.0, group=np.arange(ROWS) // 10)
    train, valid = np.split(np.arange(ROWS), [600])
    eval_set = View(matrix, valid), labels.take(valid)
    # With a key, all fits share what binned rows they can, as those of a sweep do.
    return Job(
        View(matrix, train), labels.take(train), Context(ROWS), None, eval_set, rows_key=task
    )


def create(name, params):
    return model(name, build_job("binary").labels, **QUICK | params).learner()


def train(name, params, job):
    """Train as a fold does, and return the curve and the saved model's predictions."""
    learner, rows, task = create(name, params), job.watched[0], job.labels.task
    fitted, curve = learner.fit(job)
    rounds = learner.stretched(int(np.argmin(curve)) + 1, 1)
    if learner.can_trim():
        fitted = learner.trim(learner.load(learner.save(fitted)), rounds)
    else:
        fitted, _ = learner.fit(replace(job, rounds=rounds, watched=None))
    fitted = learner.load(learner.save(fitted))
    return curve, rounds, fitted, learner.predict(fitted, rows, task, 1)


@cache
def train_once(name, params_text, task):
    return train(name, yaml.safe_load(params_text), build_job(task))


def measure_skill(labels, predicted):
    """Return the share of the way from chance to perfection."""
    if labels.task.is_ranking:
        chance = ndcg(labels.y, np.zeros(len(labels)), labels.group)
        return (ndcg(labels.y, predicted[:, 0], labels.group) - chance) / (1 - chance)
    return metrics.r2_score(labels.columns(), predicted, multioutput="variance_weighted")


def check_works(name, params, task):
    job, learner = build_job(task), create(name, params)
    (rows, labels), (curve, rounds, fitted, predicted) = job.watched, train(name, params, job)
    assert predicted.shape == (len(rows), labels.task.outputs)
    if labels.task.kind != "regression":
        assert 0 <= predicted.min() <= predicted.max() <= 1
    if task == "multiclass":
        np.testing.assert_allclose(predicted.sum(axis=1), 1, rtol=1e-5)
    by_default = train_once(name, "{}", task)[-1]
    assert measure_skill(labels, predicted) > 0.75 * measure_skill(labels, by_default)

    direct, _ = learner.fit(replace(job, rounds=rounds, watched=None, rows_key=None))
    np.testing.assert_allclose(predicted, learner.predict(direct, rows, labels.task, 1), atol=1e-6)
    importance = learner.importance(fitted, len(rows.columns))
    assert importance[0] > importance[2] >= 0
    if learner.contribution_budget:
        contributions = learner.contributions(fitted, rows.take(slice(3)), 1)
        assert contributions.size == 3 * labels.task.outputs * (len(rows.columns) + 1)
    return curve, predicted


def list_xgboost_names():
    """List the wrapper's arguments, and the settings that the native library's parts report."""
    import xgboost

    def walk(config):
        for key, value in config.items() if isinstance(config, dict) else enumerate(config):
            yield from [key] if isinstance(value, str) else walk(value) if value else ()

    objectives = "rank:ndcg reg:quantileerror reg:tweedie reg:pseudohubererror survival:aft"
    settings = [{"objective": each, "quantile_alpha": 0.5} for each in objectives.split()]
    settings += [{"booster": "dart"}, {"tree_method": "exact"}, {"booster": "gblinear"}]
    settings += [{"booster": "gblinear", "updater": "coord_descent"}]
    rows, names = (
        xgboost.DMatrix(np.eye(2), [0, 1]),
        {*inspect.signature(xgboost.XGBModel).parameters},
    )
    for each in settings:
        config = xgboost.Booster(each | {"verbosity": 0}, [rows]).save_config()
        names.update(walk(json.loads(config)["learner"]))
    # These report its state, and are in no documentation.
    state = "name num_trees num_feature num_target updater_seq debug_synchronize max_row_perbatch"
    return names - set(state.split())


def list_library_names(name):
    if name == "lightgbm":
        from lightgbm.basic import _ConfigAliases

        return set(_ConfigAliases._get_all_param_aliases())
    if name == "catboost":
        from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor

        kinds = (CatBoostClassifier, CatBoostRegressor, CatBoostRanker)
        return {each for kind in kinds for each in inspect.signature(kind).parameters}
    return list_xgboost_names()


@every_booster
def test_each_name_in_the_library_has_a_value_to_try(name):
    main_names = create(name, {}).main_names()
    groups = VALUES[name]["groups"]
    tried = {
        each for group in groups for key in ("changes", "keeps") for each in group.get(key, ())
    }
    expected = {main_names[each] for each in list_library_names(name)}
    # LightGBM 4.6 lacks one of the later names.
    assert (tried | set(VALUES[name]["refused"])) ^ expected <= {"gpu_device_id_list"}


@every_booster
def test_what_cannot_work_is_refused_by_name(name):
    for key, value in VALUES[name]["refused"].items():
        with pytest.raises(UserError, match=rf"cannot take {key}=.*: \w|sets \w+'s {key} itself"):
            create(name, {key: value}).fit(build_job("binary"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "group", "kind", "key"),
    [
        pytest.param(name, group, kind, key, id=f"{name}-{key}")
        for name, values in VALUES.items()
        for group in values["groups"]
        for kind in ("changes", "keeps")
        for key in group.get(kind, ())
    ],
)
def test_a_parameter_works_and_has_its_effect(name, group, kind, key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task, beside = group.get("task", "binary"), group.get("beside", {})
    curve_without, *_, predicted_without = train_once(name, yaml.dump(beside), task)
    curve, predicted = check_works(name, beside | {key: group[kind][key]}, task)
    is_same = np.array_equal(curve, curve_without) and np.array_equal(predicted, predicted_without)
    assert is_same == (kind == "keeps")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "params"),
    [
        (name, task, params)
        for name, values in VALUES.items()
        for task, variants in values["variants"].items()
        for params in variants
    ],
    ids=str,
)
def test_another_objective_metric_or_method_works(name, task, params):
    check_works(name, params, task)


@pytest.mark.parametrize(
    ("name", "task", "params"),
    [
        ("lightgbm", "binary", {"boosting": "dart", "metric": "None", "force_row_wise": True}),
        ("xgboost", "binary", {"booster": "dart", "rate_drop": 0.2, "tree_method": "approx"}),
        ("catboost", "binary", {"custom_metric": "F1", "verbose": 0, "bagging_temperature": 1}),
        ("catboost", "amount", {"loss_function": "Poisson", "model_shrink_rate": 0.01}),
    ],
    ids=str,
)
def test_our_defaults_and_shortcuts_give_way_to_the_users_parameters(name, task, params):
    check_works(name, params, task)


@pytest.mark.parametrize(
    ("name", "task", "params", "message"),
    [
        ("lightgbm", "binary", {"objective": "regression"}, "objective=regression.*binary task"),
        ("lightgbm", "binary", {"objective": "cross_entropy_lambda"}, "objective=cross"),
        ("lightgbm", "binary", {"metric": "f1"}, "no metric f1"),
        ("lightgbm", "binary", {"eta": 0}, "eta=0.*above 0"),
        ("lightgbm", "binary", {"monotone_constraints": {"cty": 1}}, "Did you mean city"),
        ("lightgbm", "amount", {"metric": ["l2", "auc"]}, "metric=.*scores classes"),
        ("xgboost", "binary", {"objective": "binary:logitraw"}, "objective=binary:logitraw"),
        ("xgboost", "binary", {"objective": "binary:hinge"}, "objective=binary:hinge"),
        ("xgboost", "multiclass", {"objective": "multi:softmax"}, "multi:softprob"),
        ("xgboost", "amount", {"objective": "survival:cox"}, "objective=survival:cox"),
        ("xgboost", "amount", {"quantile_alpha": [0.1, 0.9]}, "quantile_alpha must be one"),
        ("catboost", "amount", {"objective": "RMSEWithUncertainty"}, "objective=RMSEWith"),
        ("catboost", "multiclass", {"class_weights": {"a": 2}}, "class_weights.*a, b, c"),
    ],
    ids=str,
)
def test_a_value_that_does_not_suit_the_task_is_refused(name, task, params, message):
    with pytest.raises(UserError, match=message):
        create(name, params).fit(replace(build_job(task), rounds=1, watched=None))


@every_booster
@pytest.mark.parametrize("off", [0, -1])
def test_without_early_stopping_a_model_keeps_all_its_rounds(name, off):
    params = {"early_stopping_rounds": off, "learning_rate": 1}
    curve, rounds, *_ = train(name, params, build_job("binary"))
    assert np.argmin(curve) + 1 < rounds
    assert rounds == len(curve) == QUICK["n_estimators"]


def test_each_fold_of_dart_is_a_fit_of_exactly_its_rounds(tmp_path):
    matrix, labels = sample()
    dart = model("lightgbm", labels, boosting="dart", learning_rate=0.9, n_estimators=60)
    (result,) = cross_validate([dart], dataset(matrix, labels, tmp_path), workspace(tmp_path))
    assert any(m.fit.rounds < 60 for m in result.validated.values())
    for split, member in result.validated.items():
        rows, learner = View(matrix, split.train), dart.learner()
        job = Job(rows, labels.take(split.train), Context(len(labels)), member.fit.rounds)
        direct = learner.predict(learner.fit(job)[0], View(matrix, split.valid), labels.task, 1)
        np.testing.assert_allclose(member.fit.valid_predictions, direct, rtol=1e-6)


@every_booster
def test_a_hurry_raises_only_the_default_rate(name):
    job = build_job("binary")
    hurried = replace(job, context=replace(job.context, hurry=4))
    assert create(name, {"eta": 0.01}).resolve_params(hurried)["learning_rate"] == 0.01
    learner = model(name, job.labels).learner()
    slow, fast = (learner.resolve_params(each)["learning_rate"] for each in (job, hurried))
    assert fast == pytest.approx(4 * slow)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("lightgbm", {"is_unbalance": True}),
        ("lightgbm", {"scale_pos_weight": 20}),
        ("lightgbm", {"neg_bagging_fraction": 0.2}),
        ("xgboost", {"scale_pos_weight": 20, "base_score": 0.05}),
        ("catboost", {"scale_pos_weight": 20}),
    ],
    ids=str,
)
def test_class_weights_do_not_stop_a_fit_in_its_first_rounds(name, params):
    def make_rare(rows, labels):
        chosen = np.random.default_rng(0).random(len(labels)) < 0.15
        return rows, replace(labels, y=labels.y * chosen)

    job = build_job("binary")
    rows, labels = make_rare(job.rows, job.labels)
    job = Job(rows, labels, job.context, watched=make_rare(*job.watched))
    _, rounds, _, predicted = train(name, params | {"learning_rate": 0.1}, job)
    assert rounds > 5
    assert predicted.mean() > 2 * labels.y.mean()


@every_booster
def test_a_constraint_by_name_finds_its_column_after_another_is_dropped(name):
    job = build_job("binary")
    dropping = [Matrix(np.empty((len(job.rows), 0), np.float32), (), dropped=("x",))]
    rows = View(job.rows.matrix, job.rows.rows, dropping)
    learner = create(name, {"monotone_constraints": {"x": 1, "noise": 1}})
    fitted, _ = learner.fit(Job(rows, job.labels, job.context, 20))
    values = np.tile(rows.dense()[:20], (30, 1))
    values[:, 1] = np.repeat(np.linspace(-3, 3, 30), 20)
    predicted = learner.predict(fitted, View.of(Matrix(values, rows.columns)), job.labels.task, 1)
    steps = np.diff(predicted.reshape(30, 20), axis=0)
    assert steps.min() >= -1e-9
    assert steps.max() > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("lightgbm", {"force_row_wise": True}),
        ("lightgbm", {"boosting": "goss"}),
        ("lightgbm", {"boosting": "dart"}),
        ("lightgbm", {"linear_tree": True}),
        ("lightgbm", {"use_quantized_grad": True}),
        ("lightgbm", {"is_enable_sparse": True, "enable_bundle": True}),
        ("xgboost", {"booster": "gblinear"}),
        ("catboost", {"langevin": True}),
        ("catboost", {"bootstrap_type": "MVS"}),
        ("catboost", {"boosting_type": "Ordered"}),
    ],
    ids=str,
)
def test_threads_change_nothing_under_another_method(name, params):
    matrix, labels = sample("l2", 20_000)
    learner, rows = create(name, params), View.of(matrix)
    fits = (learner.fit(Job(rows, labels, Context(len(rows), threads=n), 8))[0] for n in (1, 3))
    np.testing.assert_array_equal(*(learner.predict(fit, rows, labels.task, 1) for fit in fits))


def test_a_call_waits_only_for_calls_on_another_number_of_threads():
    gate, order = ThreadGate(), []

    def enter(threads):
        with gate.hold(threads):
            order.append(threads)

    with ThreadPoolExecutor(2) as pool, gate.hold(2):
        pool.submit(enter, 1)
        pool.submit(enter, 2).result()
        order.append("released")
    assert order == [2, "released", 1]


def test_lightgbm_ranks_a_list_that_is_longer_than_it_takes():
    matrix, classes = sample("multiclass", 10_100)
    group = (np.arange(len(matrix)) >= 10_050).astype(int)
    labels = Labels(build_job("ranking").labels.task, classes.y * 1.0, group=group)
    rows, learner = View.of(matrix), create("lightgbm", {})
    fitted, curve = learner.fit(Job(rows, labels, Context(len(rows)), 5, (rows, labels)))
    assert len(curve) == 5
    assert measure_skill(labels, learner.predict(fitted, rows, labels.task, 1)) > 0.5
