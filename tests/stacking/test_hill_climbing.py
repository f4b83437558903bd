from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, mean_absolute_percentage_error, roc_auc_score

import toy
from foldstack.core.labels import Labels
from foldstack.runs.imports import ImportedPredictions
from foldstack.stacking import hill_climbing
from foldstack.stacking.stack import stack_models
from foldstack.validation.metrics import METRICS
from foldstack.validation.scoring import Scorer
from matrices import TASKS, dataset, sample, workspace

ROWS = 2000


def climb(labels, predictions, metric, folder, folds=None):
    inputs = [ImportedPredictions(n, p[:, None], p[:5, None]) for n, p in predictions.items()]
    folds, space = folds or dataset(sample(rows=ROWS)[0], labels, folder).folds, workspace(folder)
    scorer = Scorer(METRICS[metric], labels, folds, space.features)
    return stack_models(inputs, scorer, True, space, method="hill"), scorer


def rival_classifiers():
    """`shifted` orders the rows best, but its probabilities are so high that log loss shuns it."""
    random = np.random.default_rng(0)
    signal, blur, noise = random.normal(size=(3, ROWS))
    y = (random.random(ROWS) < expit(2 * signal - 2)).astype(int)
    raw = {"calibrated": signal + blur - 1.6, "shifted": signal + 3, "noise": noise}
    return Labels(TASKS["binary"], y), {n: expit(r).astype(np.float32) for n, r in raw.items()}


@pytest.mark.parametrize("is_sampled", [False, True])
def test_it_reaches_the_best_auc_of_a_grid_where_log_loss_misleads(
    is_sampled, tmp_path, monkeypatch
):
    if is_sampled:
        monkeypatch.setattr(hill_climbing, "MAX_SCREENING_VALUES", ROWS // 3)
    labels, predictions = rival_classifiers()
    stack, scorer = climb(labels, predictions, "auc", tmp_path)
    first, second, _ = predictions.values()
    best = max(roc_auc_score(labels.y, w * first + (1 - w) * second) for w in np.linspace(0, 1, 21))
    weights = stack.weights()
    blend = sum(weights[name] * values for name, values in predictions.items())
    assert roc_auc_score(labels.y, blend) > best - 0.001
    np.testing.assert_allclose(stack.chosen.test[:, 0], blend[:5], rtol=1e-5)
    assert min(weights.values()) >= 0
    assert scorer.scores(stack.chosen).oof > scorer.scores(stack.candidates["blend"]).oof + 0.02


def test_it_climbs_a_metric_on_labels_past_the_greedy_blend(tmp_path):
    labels, predictions = rival_classifiers()
    stack, _ = climb(labels, predictions, "f1", tmp_path)

    def best_f1(method):
        blend = sum(w * predictions[name] for name, w in stack.weights(method).items())
        return max(f1_score(labels.y, blend > t) for t in np.quantile(blend, [0.7, 0.75, 0.8]))

    assert best_f1("hill") > best_f1("blend") + 0.03


def test_a_folds_labels_do_not_reach_its_climbed_values(tmp_path):
    labels, predictions = rival_classifiers()
    before, scorer = climb(labels, predictions, "auc", tmp_path)
    held, y = scorer.folds.scored[0].valid, labels.y.copy()
    y[held] = predictions["noise"][held] > 0.5
    after, _ = climb(replace(labels, y=y), predictions, "auc", tmp_path, scorer.folds)
    np.testing.assert_array_equal(after.chosen.oof[held], before.chosen.oof[held])
    assert after.weights() != before.weights()


def test_the_metric_sees_the_targets_own_values_and_weights(tmp_path):
    y = 1e-3 * np.random.default_rng(0).lognormal(size=ROWS)
    labels = Labels(replace(TASKS["l1"], loss="mape").fit_range(y), y)
    predictions = {"low": np.full(ROWS, 1e-5), "high": np.full(ROWS, 2e-3)}
    stack, _ = climb(labels, predictions, "mape", tmp_path)
    grid = [mean_absolute_percentage_error(y, np.full(ROWS, v)) for v in np.linspace(0, 2e-3, 41)]
    found = mean_absolute_percentage_error(y, np.full(ROWS, stack.chosen.test[0, 0]))
    assert found < min(grid) + 0.005


@pytest.mark.slow
def test_the_users_metric_is_climbed_and_the_saved_run_predicts(tmp_path):
    toy.write(tmp_path / "data", toy.table(kind="regression"))
    code = tmp_path / "mine.py"
    (tmp_path / "c.yaml").write_text(
        "metric: {_target_: mine.score, higher_is_better: true, reads: values}"
    )
    linear = {"_target_": "foldstack.learners.linear.Linear"}
    models = {"free": linear, "flat": linear | {"params": {"C": 1e-6}}}
    keys = {"competition": tmp_path / "c.yaml", "threads": 1}
    for sign, winner in (("", "free"), ("-", "flat")):
        code.write_text(f"def score(y, predicted): return {sign}predicted.std()")
        result = toy.run(tmp_path, "stack.method=hill", models=models, model=None, **keys)
        assert result.scores["stack"]["weights"][winner] == 1
    code.unlink()
    assert toy.run(tmp_path, step="predict", **keys).submission.equals(result.submission)
