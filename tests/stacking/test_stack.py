from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import ttest_rel

from foldstack.config.competition import Validation
from foldstack.core.labels import Labels
from foldstack.runs.imports import ImportedPredictions
from foldstack.stacking.stack import _choose_method, stack_models
from foldstack.training.cross_validate import cross_validate
from foldstack.validation.folds import read_folds
from foldstack.validation.metrics import METRICS
from foldstack.validation.schemes import build_fold_table
from foldstack.validation.scoring import Scorer
from matrices import TASKS, dataset, model, sample, workspace

ROWS = 3000


def halves(task):
    """Labels, and predictions from two independent halves of the signal and from pure noise."""
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, ROWS, TASKS[task].outputs))
    if task == "binary":
        y, link = (random.random(ROWS) < expit(first + second)[:, 0]).astype(int), expit
    elif task == "multiclass":
        y = (first + second + random.gumbel(size=first.shape)).argmax(axis=1)
        link = lambda raw: softmax(raw, axis=1)  # noqa: E731
    else:
        y, link = (
            1e5 + 1e4 * (first + second)[:, 0] + random.normal(size=ROWS),
            lambda raw: 1e5 + 1e4 * raw,
        )
    signals = {"first": first, "second": second, "noise": noise}
    predicted = {name: link(raw).astype(np.float32) for name, raw in signals.items()}
    return Labels(TASKS[task], y), [
        ImportedPredictions(name, each, each[:50]) for name, each in predicted.items()
    ]


def stacked(labels, inputs, metric, folder, folds=None):
    folds = folds or dataset(sample(rows=ROWS)[0], labels, folder).folds
    space = workspace(folder)
    scorer = Scorer(METRICS[metric], labels, folds, space.features)
    return stack_models(inputs, scorer, True, space), scorer


@pytest.mark.parametrize(
    ("task", "metric"),
    [("binary", "logloss"), ("multiclass", "logloss"), ("l2", "rmse"), ("l1", "mae")],
)
def test_the_meta_learner_recovers_the_true_weights_and_is_chosen(task, metric, tmp_path):
    result, scorer = stacked(*halves(task), metric, tmp_path)
    assert result.method == "meta"
    assert list(result.weights().values()) == pytest.approx([1, 1, 0], abs=0.13)
    blend = result.weights("blend")
    assert sum(blend.values()) == pytest.approx(1)
    assert min(blend["first"], blend["second"]) > 0.4
    loss = {name: scorer.scores(each).oof for name, each in result.candidates.items()}
    assert loss["meta"] < loss["blend"] < min(loss["mean"], loss["single"])


def test_the_plain_mean_is_the_mean(tmp_path):
    labels, inputs = halves("binary")
    mean = stacked(labels, inputs, "auc", tmp_path)[0].candidates["mean"]
    np.testing.assert_allclose(
        mean.test, np.mean([each.test for each in inputs], axis=0), rtol=1e-6
    )


@pytest.mark.parametrize("method", ["mean", "meta", "inverse", "blend", "single", "hill"])
def test_the_number_of_a_models_variants_does_not_change_its_weight(method, tmp_path):
    """A time budget chooses that number by the labels of all folds."""
    labels, inputs = halves("binary")
    names = [
        "first_version_2",
        "first_variant_1_version_2",
        *map("first_variant_{}".format, range(9)),
    ]
    copies = [replace(inputs[0], name=name) for name in names]
    scorer, space = stacked(labels, inputs, "auc", tmp_path)[1], workspace(tmp_path)
    few, many = (
        stack_models(each, scorer, True, space, method) for each in (inputs, inputs + copies)
    )
    np.testing.assert_allclose(many.chosen.oof, few.chosen.oof, atol=3e-4)
    assert many.weights()["second"] == pytest.approx(few.weights()["second"], abs=1e-3)


@pytest.mark.parametrize("method", ["blend", "single", "hill"])
def test_a_method_that_picks_models_cannot_pick_the_luckiest_variant(method, tmp_path):
    labels, (first, second, _) = halves("binary")
    inputs = [first, replace(second, name="first_variant_1"), second]
    scorer = stacked(labels, inputs, "auc", tmp_path)[1]
    weak = [replace(each, oof=0.5 + (each.oof - 0.5) / 100) for each in inputs]
    weights = stack_models(weak, scorer, True, workspace(tmp_path), method).weights()
    assert weights["first"] == pytest.approx(weights["first_variant_1"], abs=0.01)


def test_the_meta_learner_prefers_the_better_of_a_models_variants(tmp_path):
    labels, (first, second, noise) = halves("binary")
    inputs = [first, second, replace(noise, name="first_variant_1")]
    weights = stacked(labels, inputs, "auc", tmp_path)[0].weights("meta")
    assert list(weights.values()) == pytest.approx([1, 1, 0], abs=0.15)


def test_a_model_that_is_reliably_wrong_gets_no_negative_weight(tmp_path):
    labels, (first, second, _) = halves("binary")
    wrong = replace(second, oof=1 - second.oof)
    assert stacked(labels, [first, wrong], "auc", tmp_path)[0].weights("meta")["second"] == 0


def test_a_folds_labels_do_not_reach_its_stacked_values(tmp_path):
    labels, inputs = halves("binary")
    before, scorer = stacked(labels, inputs, "auc", tmp_path)
    held, y = scorer.folds.scored[0].valid, labels.y.copy()
    y[held] = inputs[2].oof[held, 0] > 0.5
    after, _ = stacked(replace(labels, y=y), inputs, "auc", tmp_path, scorer.folds)
    for method, candidate in before.candidates.items():
        np.testing.assert_array_equal(after.candidates[method].oof[held], candidate.oof[held])
    assert not np.array_equal(after.candidates["meta"].oof, before.candidates["meta"].oof)


def test_test_predictions_are_the_mean_of_the_fold_models(tmp_path):
    matrix, labels = sample()
    data = dataset(matrix, labels, tmp_path, test=matrix)
    (result,) = cross_validate([model("linear", labels)], data, workspace(tmp_path))
    by_fold = np.array([entry["values"] for entry in result.tested])
    np.testing.assert_allclose(result.test, by_fold.mean(axis=0), rtol=1e-6)
    np.testing.assert_array_equal(result.oof, by_fold[data.folds.number, np.arange(len(labels))])


def test_a_second_level_is_chosen_where_no_fixed_weights_will_do(tmp_path):
    """The truth is the larger of two models' values, which no linear stack can give."""
    values = np.random.default_rng(0).normal(size=(2, 900, 1)).astype(np.float32)
    inputs = [
        ImportedPredictions(name, each, each[:5]) for name, each in zip("ab", values, strict=True)
    ]
    space, matrix = workspace(tmp_path), sample(rows=900)[0]
    for truth, method in ((values.max(axis=0), "second_level"), (values.mean(axis=0), "meta")):
        labels = Labels(TASKS["l2"], truth[:, 0].astype(np.float64))
        scorer = Scorer(
            METRICS["rmse"], labels, dataset(matrix, labels, tmp_path).folds, space.features
        )
        assert stack_models(inputs, scorer, True, space, thorough=True).method == method


def test_on_labels_that_are_nearly_noise_no_method_is_picked_over_the_mean(tmp_path):
    labels, (first, second, noise) = halves("binary")
    lucky = np.random.default_rng(3).permutation(labels.y)
    lucky[::16] = first.oof[::16, 0] > 0.5
    result, scorer = stacked(replace(labels, y=lucky), [first, second, noise], "auc", tmp_path)
    scores = {name: scorer.scores(each).oof for name, each in result.candidates.items()}
    assert scores["single"] > scores["mean"] + 0.015
    assert result.method == "mean"


@pytest.mark.parametrize(("task", "metric"), [("multiclass", "accuracy"), ("l2", "rmse")])
def test_each_method_learns_a_forward_folds_weights_from_its_past(task, metric, tmp_path):
    labels, inputs = halves(task)
    labels = replace(labels, time=np.arange(ROWS) // 30)
    table = build_fold_table(Validation(scheme="time", folds=3), labels)
    folds, space = read_folds(table, labels, True), workspace(tmp_path)
    first, second, _ = folds.scored
    changed = replace(labels, y=np.where(labels.time < 50, labels.y, labels.y[::-1]))
    before, after = (
        stack_models(
            inputs, Scorer(METRICS[metric], each, folds, space.features), True, space, thorough=True
        )
        for each in (labels, changed)
    )
    assert before.method == after.method
    for method, candidate in before.candidates.items():
        for fold in (first, second):
            np.testing.assert_array_equal(
                after.candidates[method].oof[fold.valid], candidate.oof[fold.valid]
            )
    assert before.weights("meta") != after.weights("meta")
    median = np.median([each.oof[first.valid] for each in inputs], axis=0)
    median /= median.sum(axis=1, keepdims=True) if task == "multiclass" else 1
    np.testing.assert_allclose(before.chosen.oof[first.valid], median, rtol=1e-5)


@pytest.mark.parametrize("metric", ["auc", "logloss"])
def test_another_method_must_pass_a_paired_t_test_to_replace_the_first(metric):
    sign, random, wins = (1 if metric == "auc" else -1), np.random.default_rng(0), 0
    for _ in range(200):
        first = random.normal(0.8, 0.02, 5)
        second = first + sign * random.normal(0.002, 0.001, 5)
        scores = {
            name: SimpleNamespace(oof=folds.mean(), inner_folds=folds.tolist(), z_score=50)
            for name, folds in (("meta", first), ("blend", second))
        }
        is_clear = ttest_rel(sign * second, sign * first, alternative="greater").pvalue < 0.01
        assert _choose_method(scores, sign) == ("blend" if is_clear else "meta")
        wins += is_clear
    assert 20 < wins < 180
