from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from foldstack.cache.store import Store, digest
from foldstack.config.competition import Validation
from foldstack.core.labels import Labels, Task
from foldstack.validation.folds import read_folds
from foldstack.validation.metrics import LIST_METRICS, METRICS, get_metric
from foldstack.validation.schemes import build_fold_table
from foldstack.validation.scoring import Scorer
from foldstack.validation.thresholds import apply_thresholds, fit_thresholds

BINARY, THREE = Task("binary", ("a", "b")), Task("multiclass", ("a", "b", "c"))
GRADES, AMOUNT = Task("regression", tuple("1234")), Task("regression")


def gini(y, predicted, sample_weight):
    return 2 * reference.roc_auc_score(y, predicted, sample_weight=sample_weight) - 1


def ks(y, predicted, sample_weight):
    if sample_weight is not None:
        y, predicted = (np.repeat(values, sample_weight.astype(int)) for values in (y, predicted))
    return stats.ks_2samp(predicted[y == 0], predicted[y == 1], method="asymp").statistic


def rmspe(y, predicted, sample_weight=None):
    return reference.root_mean_squared_error(y / y, predicted / y, sample_weight=sample_weight)


def smape(y, predicted, sample_weight):
    errors = [abs(a - b) / ((abs(a) + abs(b)) / 2) for a, b in zip(y, predicted, strict=True)]
    return 100 * np.average(errors, weights=sample_weight)


def repeat_rows(function):
    """SciPy takes no weights, so a row is repeated as many times as it weighs."""

    def score(y, predicted, sample_weight):
        times = 1 if sample_weight is None else sample_weight.astype(int)
        return function(np.repeat(y, times), np.repeat(predicted, times)).statistic

    return score


def map_at_2(y, predicted, sample_weight):
    lists = [sorted(range(3), key=lambda code: -row[code])[:2] for row in predicted]
    pairs = zip(y, lists, strict=True)
    precisions = [1 / (listed.index(true) + 1) if true in listed else 0 for true, listed in pairs]
    return np.average(precisions, weights=sample_weight)


def pinball_at_90(y, predicted, sample_weight):
    losses = np.where(y > predicted, 0.9 * (y - predicted), 0.1 * (predicted - y))
    return np.average(losses, weights=sample_weight)


REFERENCES = [
    ("auc", BINARY, reference.roc_auc_score),
    ("auc", THREE, partial(reference.roc_auc_score, multi_class="ovr")),
    ("gini", BINARY, gini),
    ("ks", BINARY, ks),
    ("average_precision", BINARY, reference.average_precision_score),
    ("logloss", BINARY, reference.log_loss),
    ("logloss", THREE, reference.log_loss),
    ("accuracy", THREE, reference.accuracy_score),
    ("error_rate", THREE, reference.zero_one_loss),
    ("f1", BINARY, reference.f1_score),
    ("macro_f1", THREE, partial(reference.f1_score, average="macro")),
    ("mcc", BINARY, reference.matthews_corrcoef),
    ("mcc", THREE, reference.matthews_corrcoef),
    ("quadratic_kappa", GRADES, partial(reference.cohen_kappa_score, weights="quadratic")),
    ("r2", AMOUNT, reference.r2_score),
    ("rmse", AMOUNT, reference.root_mean_squared_error),
    ("mae", AMOUNT, reference.mean_absolute_error),
    ("mape", AMOUNT, reference.mean_absolute_percentage_error),
    ("rmsle", AMOUNT, reference.root_mean_squared_log_error),
    ("smape", AMOUNT, smape),
    ("rmspe", AMOUNT, rmspe),
    ("brier", BINARY, reference.brier_score_loss),
    ("brier", THREE, lambda y, p, **kw: 3 * reference.mean_squared_error(np.eye(3)[y], p, **kw)),
    ("map@2", THREE, map_at_2),
    ("balanced_accuracy", BINARY, reference.balanced_accuracy_score),
    ("balanced_accuracy", THREE, reference.balanced_accuracy_score),
    ("micro_f1", THREE, partial(reference.f1_score, average="micro")),
    ("weighted_f1", THREE, partial(reference.f1_score, average="weighted")),
    ("mse", AMOUNT, reference.mean_squared_error),
    ("mcrmse", AMOUNT, reference.root_mean_squared_error),
    ("msle", AMOUNT, reference.mean_squared_log_error),
    ("wmae", AMOUNT, reference.mean_absolute_error),
    ("medae", AMOUNT, reference.median_absolute_error),
    ("pinball@0.9", AMOUNT, pinball_at_90),
    ("pearson", AMOUNT, repeat_rows(stats.pearsonr)),
    ("spearman", AMOUNT, repeat_rows(stats.spearmanr)),
]


def test_every_metric_has_a_reference():
    names = {*METRICS, "map@2", "pinball@0.9"} - set(LIST_METRICS)
    assert {name for name, _, _ in REFERENCES} == names


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "task", "expected"), REFERENCES)
def test_a_metric_agrees_with_its_reference_on_tied_values(name, task, expected, weighted):
    random, metric, classes = np.random.default_rng(0), get_metric(name), len(task.classes)
    y = random.integers(classes, size=300) if classes else random.integers(1, 50, 300) * 1.0
    if metric.reads == "probabilities":
        counts = random.integers(1, 4, (300, classes)) + np.eye(classes)[y]
        predicted = counts / counts.sum(axis=1, keepdims=True)
        predicted = predicted[:, 1] if task is BINARY else predicted
    else:
        predicted = np.where(random.random(300) < 0.4, y, random.permutation(y))
    weight = random.integers(4, size=300) * 1.0 if weighted else None
    actual = metric.load_score_function()(Labels(task, y, weight), predicted)
    assert actual == pytest.approx(expected(y, predicted, sample_weight=weight), rel=1e-9)


def test_log_loss_of_a_soft_label_is_that_of_a_weighted_row_of_each_class():
    shares, predicted, weight = np.random.default_rng(0).random((3, 50))
    labels = Labels(Task("regression", loss="cross_entropy"), shares, weight)
    both = np.r_[weight * (1 - shares), weight * shares]
    expected = reference.log_loss(np.repeat([0, 1], 50), np.tile(predicted, 2), sample_weight=both)
    assert METRICS["logloss"].load_score_function()(labels, predicted) == pytest.approx(expected)


def test_smape_takes_zero_for_zero_as_no_error():
    labels = Labels(AMOUNT, np.array([0.0, 0.0]))
    assert METRICS["smape"].load_score_function()(labels, np.array([0, 0.1])) == 100


@pytest.mark.parametrize("weighted", [False, True])
def test_the_threshold_is_about_as_good_as_any(weighted):
    random = np.random.default_rng(0)
    probability = random.beta(1, 15, 3000)
    y, weight = (random.random(3000) < probability) * 1, random.random(3000) if weighted else None
    precision, recall, _ = reference.precision_recall_curve(y, probability, sample_weight=weight)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    cuts = fit_thresholds(METRICS["f1"], Labels(BINARY, y, weight), probability[:, None])
    actual = reference.f1_score(
        y, apply_thresholds(probability[:, None], cuts), sample_weight=weight
    )
    assert actual > best - 0.01


def test_cuts_undo_the_shrinking_of_ordered_classes():
    y = np.arange(400) % 4
    shrunk = (1.2 + y / 5 + np.random.default_rng(0).random(400) / 10)[:, None]
    cuts = fit_thresholds(METRICS["quadratic_kappa"], Labels(GRADES, y * 1.0), shrunk)
    assert apply_thresholds(shrunk, cuts).tolist() == y.tolist()


class Given:
    def __init__(self, values):
        self.oof, self.key = values[:, None], digest(values)


def five_folds(labels):
    return read_folds(
        build_fold_table(Validation(scheme="kfold", holdout=0.2), labels), labels, False
    )


def test_a_folds_labels_do_not_choose_its_threshold(tmp_path):
    random = np.random.default_rng(0)
    probability = random.random(200)
    labels = Labels(BINARY, (random.random(200) < probability) * 1)
    folds = five_folds(labels)

    def predict(y):
        scorer = Scorer(METRICS["f1"], Labels(BINARY, y), folds, Store(tmp_path))
        return scorer.scores(Given(probability)).scored

    in_fold = folds.number[folds.covered] == 0
    before, after = (
        predict(labels.y),
        predict(np.where(folds.number == 0, probability < 0.4, labels.y)),
    )
    assert (before[in_fold] == after[in_fold]).all()
    assert (before[~in_fold] != after[~in_fold]).any()
    assert (predict(np.where(folds.number < 0, probability < 0.4, labels.y)) == before).all()


def test_the_pooled_score_and_the_folds_scores_are_both_given(tmp_path):
    """Each fold is ranked perfectly, on a scale of its own."""
    labels = Labels(BINARY, np.arange(200) % 2)
    folds = five_folds(labels)
    predicted = (folds.number + 1 + labels.y / 2) / 10
    scores = Scorer(METRICS["auc"], labels, folds, Store(tmp_path)).scores(Given(predicted))
    rows = folds.covered
    assert scores.folds == [1] * 5
    assert scores.oof == pytest.approx(reference.roc_auc_score(labels.y[rows], predicted[rows]))
    assert scores.oof < 0.7
