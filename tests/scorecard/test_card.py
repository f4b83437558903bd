"""Selection, the regression, points and reasons; and the card as a learner and as fold steps."""

import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import toy
from foldstack import UserError
from foldstack.binning import selection
from foldstack.binning.options import Fitting
from foldstack.binning.sample import Feature, Outcomes
from foldstack.cache.store import Store
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.woe import WOE, IVSelection
from foldstack.learners.contract import Context, Job, OutOfTime
from foldstack.scorecard.card import fit_card
from foldstack.scorecard.learner import Scorecard
from foldstack.scorecard.reasons import rank_reasons
from matrices import sample

ROWS = 6000


def portfolio():
    """Risk follows a and b. `echo` is a near copy of a. `mix` looks risky only through a and b."""
    random = np.random.default_rng(0)
    a, b, extra, noise, jitter = random.normal(size=(5, ROWS))
    columns = {"a": a, "b": b, "echo": a + jitter / 5, "mix": a + b + 1.2 * extra, "noise": noise}
    bad = random.random(ROWS) < 1 / (1 + np.exp(2 - 1.2 * a - b + 0.4 * extra))
    return [Feature(name, values) for name, values in columns.items()], Outcomes(bad.astype("u1"))


def test_weak_features_near_copies_and_wrong_signs_are_dropped():
    card = fit_card(*portfolio(), Fitting())
    assert card.names == ["a", "b"]
    causes = {each.name: each.cause for each in card.dropped}
    assert causes == {"noise": "iv", "echo": "correlation", "mix": "sign"}
    for each in card.characteristics:
        assert (np.diff(each.column("points")[:-1]) < 0).all()


def test_the_user_may_limit_the_features_and_keep_one_but_not_with_reversed_points():
    assert fit_card(*portfolio(), Fitting(max_features=1)).names == ["a"]
    assert fit_card(*portfolio(), Fitting(max_features=1, keep="b")).names == ["b"]
    assert "mix" not in fit_card(*portfolio(), Fitting(keep="mix")).names


def test_the_coefficients_are_scikit_learns_with_the_same_penalty_and_weights():
    features, outcomes = portfolio()
    weight = np.random.default_rng(1).uniform(0.5, 1.5, ROWS)
    card = fit_card(features, replace(outcomes, weight=weight), Fitting(decimals=6))
    positions, kept = card.locate(features, ROWS), card.characteristics
    woe = np.column_stack(
        [each.column("woe")[at] for each, at in zip(kept, positions, strict=True)]
    )
    scale = np.sqrt([selection.RIDGE_PER_FREEDOM * each.freedom for each in kept])
    reference = LogisticRegression(tol=1e-10).fit(woe / scale, outcomes.bad, weight)
    np.testing.assert_allclose(
        [c.coefficient for c in kept], -reference.coef_[0] / scale, rtol=1e-4
    )
    expected = reference.predict_proba(woe / scale)[:, 1]
    np.testing.assert_allclose(
        card.scale.to_probability(card.score(positions)), expected, atol=1e-5
    )


def test_the_base_score_has_the_base_odds_and_pdo_doubles_them():
    scale = fit_card(*portfolio(), Fitting(base_score=500, base_odds=20, pdo=10)).scale
    bad = scale.to_probability(np.array([490, 500, 510]))
    np.testing.assert_allclose((1 - bad) / bad, [10, 20, 40])


def test_reasons_are_the_costliest_features_and_the_best_applicant_has_none():
    card = fit_card(*portfolio(), Fitting())
    rows = [Feature("a", np.array([3, 0, -9, -9.0])), Feature("b", np.array([0, 3, 3, -9.0]))]
    assert rank_reasons(card, card.locate(rows, 4), 4)[0].T.tolist() == [
        [0, 1],
        [1, 0],
        [1, -1],
        [-1, -1],
    ]


@pytest.mark.parametrize("rule", ["neutral", "worst"])
def test_a_blank_that_training_never_had_follows_the_rule_for_the_unseen(rule):
    points = fit_card(*portfolio(), Fitting(unseen=rule)).characteristics[0].column("points")
    assert points[-1] == (0 if rule == "neutral" else points[:-1].min())


def test_a_feature_that_separates_the_classes_gets_finite_points():
    x = np.arange(400.0)
    card = fit_card([Feature("x", x)], Outcomes((x >= 300).astype("u1")), Fitting())
    scores = card.score(card.locate([Feature("x", x)], 400))
    assert np.isfinite(scores).all()
    assert scores[:300].min() > scores[300:].max()


def job(task="binary"):
    matrix, labels = sample(task, 1500)
    train, valid = np.split(np.arange(1500), [1000])
    held = View(matrix, valid), labels.take(valid)
    return Job(View(matrix, train), labels.take(train), Context(1500)), *held


def test_the_learner_learns_and_predicts_the_same_once_saved_and_for_one_row(tmp_path):
    learner, (work, rows, labels) = Scorecard(), job()
    fitted, _ = learner.fit(work)
    predicted = learner.predict(fitted, rows, labels.task, 1)
    assert log_loss(labels.y, predicted) < 0.6 * np.log(2)
    importance = learner.importance(fitted, 5)
    assert importance[0] > 3 * importance[2] >= 0
    loaded = learner.load(Store(tmp_path).entry("model", build=lambda: learner.save(fitted)))
    np.testing.assert_array_equal(learner.predict(loaded, rows, labels.task, 3), predicted)
    assert learner.predict(loaded, rows.take(slice(5, 6)), labels.task, 1) == predicted[5]
    odd = np.array([[np.nan] * 5, [3e38, -3e38, 0, 4, 375]], dtype=np.float32)
    strange = learner.predict(loaded, View.of(Matrix(odd, rows.columns)), labels.task, 1)
    assert ((strange > 0) & (strange < 1)).all()

    weighted = replace(work.labels, weight=np.where(work.labels.y, 10.0, 1.0))
    heavier, _ = learner.fit(replace(work, labels=weighted))
    assert learner.predict(heavier, rows, labels.task, 1).mean() > predicted.mean() + 0.05
    with pytest.raises(OutOfTime):
        learner.fit(replace(work, context=Context(1500, deadline=time.time() - 1)))


def test_the_learner_takes_cuts_in_the_users_units_where_the_matrix_has_an_offset():
    work, _, _ = job()
    values = np.round(work.rows["x"][:, None] * 100)
    rows = View.of(Matrix(values, (Column("code", "raw", offset=1e9),)))
    fitted, _ = Scorecard({"cuts": {"code": [1e9 + 1]}}).fit(replace(work, rows=rows))
    assert fitted.card.characteristics[0].bins[0].rows == (values < 1).sum()


def test_the_learner_finds_a_cut_and_a_special_value_that_float32_cannot_hold():
    work, _, _ = job()
    values = np.resize(np.float32([0.5, 0.7, 0.9, 99_999_999]), (len(work.rows), 1))
    rows = View.of(Matrix(values, (Column("rate", "raw"),)))
    labels = replace(work.labels, y=work.labels.y * (values[:, 0] > 0.6))
    learner = Scorecard({"cuts": {"rate": [0.7]}, "special": {"rate": [99_999_999]}})
    card = learner.fit(replace(work, rows=rows, labels=labels))[0].card
    assert card.characteristics[0].column("rows").tolist() == [250, 500, 250, 0]


def test_cuts_may_name_a_column_that_an_earlier_step_dropped_in_this_fold():
    work, _, _ = job()
    selected = Matrix(np.empty((len(work.rows), 0), np.float32), (), dropped=["noise"])
    work = replace(work, rows=replace(work.rows, step_outputs=[selected]))
    params = {"cuts": {"noise": [0]}}
    assert "woe_noise" not in WOE(params=params).fit(work.rows, work.labels, work.context)[1]
    assert "x" in Scorecard(params | {"keep": "noise"}).fit(work)[0].card.names


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("multiclass", {}, "two classes.*has 3 classes"),
        ("l2", {}, "two classes.*is an amount"),
        ("binary", {"bin": 3}, "Did you mean bins"),
        ("binary", {"pdo": 0}, "pdo=0 is not valid"),
        ("binary", {"cuts": {"noice": [1]}}, "Did you mean noise"),
        ("binary", {"groups": {"city": [["Lyon"]]}}, "step=scorecard alone"),
    ],
)
def test_the_learner_refuses_other_tasks_and_bad_parameters(task, params, message):
    with pytest.raises(UserError, match=message):
        Scorecard(params).fit(job(task)[0])


def test_a_training_rows_woe_knows_nothing_of_its_own_label():
    work, valid, _ = job()
    # With groups, the inner folds do not depend on the labels.
    labels, step = replace(work.labels, group=np.arange(1000)), WOE()
    state, before = step.fit(work.rows, labels, work.context)
    held = labels.partition(5, 0) == 0
    flipped = replace(labels, y=np.where(held, 1 - labels.y, labels.y))
    _, after = step.fit(work.rows, flipped, work.context)
    for name in before:
        np.testing.assert_array_equal(before[name][held], after[name][held])
    assert (before["woe_x"][~held] != after["woe_x"][~held]).any()
    encoded = step.transform(valid, state, work.context)["woe_x"]
    assert roc_auc_score(job()[2].y, -encoded) > 0.8


def test_iv_selection_drops_the_weak_and_refuses_to_leave_nothing():
    work, _, _ = job()
    state, _ = IVSelection(params={"min_iv": 0.3}).fit(work.rows, work.labels, work.context)
    assert set(state["dropped"]) == {"noise", "city", "shop"}
    with pytest.raises(UserError, match="would leave none"):
        IVSelection(params={"min_iv": 99}).fit(work.rows, work.labels, work.context)


def test_the_card_and_a_model_on_selected_woe_join_a_stack_that_predicts_again(tmp_path):
    toy.write(tmp_path / "data", toy.table(900))
    steps = {
        "iv": {"_target_": "foldstack.fold_steps.woe.IVSelection", "params": {"min_iv": 0.1}},
        "woe": {"_target_": "foldstack.fold_steps.woe.WOE", "replace": True},
    }
    models = {
        "card": {"_target_": "foldstack.scorecard.learner.Scorecard", "params": {"cuts": {"z": 0}}},
        "woe": {"_target_": "foldstack.learners.linear.Linear", "fold_steps": steps},
    }
    keys = {"preset": "quick", "threads": 1}
    result = toy.run(tmp_path, "cv.folds=2", models=models, **keys)
    assert min(model["oof"] for model in result.scores["models"].values()) > 0.8
    assert toy.run(tmp_path, step="predict", **keys).submission.equals(result.submission)
