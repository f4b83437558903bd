"""Every learner and combiner aims at what the metric rewards."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.metrics import balanced_accuracy_score, mean_absolute_percentage_error

import foldstack
import toy
from foldstack import UserError
from foldstack.core.labels import Task

ROWS, TEST_ROWS = 1000, 400
TABLE = toy.table(ROWS).select("id", "x", "z")
X, LUCK = TABLE["x"].to_numpy(), np.random.default_rng(1).normal(size=ROWS)
SLOW = pytest.mark.slow
MODELS = [
    ["model=linear"],
    pytest.param(["model=lightgbm", "model.hurry=4"], marks=SLOW),
    pytest.param(["model=xgboost", "model.hurry=4"], marks=SLOW),
    pytest.param(["model=catboost", "model.hurry=4"], marks=SLOW),
    pytest.param(["model=mlp"], marks=SLOW),
    pytest.param(["model=ridge"], marks=SLOW),
]
METHODS = ["meta", "blend", "single", "second_level"]


@pytest.fixture
def run(tmp_path):
    def run_on(target, *overrides, **keys):
        toy.write(tmp_path / "data", TABLE.with_columns(target=target), TEST_ROWS)
        usual = {"data_dir": tmp_path / "data", "output_dir": tmp_path / "out", "threads": 1}
        return foldstack.run("custom", "cv.folds=3", *overrides, **usual | keys)

    return run_on


def submitted(result):
    return result.submission["target"].to_numpy()


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model[0])
def test_a_model_under_pinball_loss_predicts_the_quantile(run, model):
    result = run(2 * X + LUCK, *model, "stack.method=mean", metric="pinball@0.85")
    assert np.mean(submitted(result) - 2 * X[-TEST_ROWS:]) == pytest.approx(1.04, abs=0.3)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model[0])
def test_a_model_of_soft_labels_predicts_their_mean(run, model):
    probability = special.expit(X - 1)
    shares = np.random.default_rng(0).binomial(16, probability) / 16
    predicted = submitted(run(shares, *model, metric="logloss"))
    assert 0 < predicted.min() < predicted.max() < 1
    assert np.abs(predicted - probability[-TEST_ROWS:]).mean() < 0.04


@SLOW
@pytest.mark.parametrize("method", METHODS)
def test_a_combiner_passes_over_a_model_of_the_mean_for_one_of_the_quantile(run, method):
    overrides = "preset=quick", "+preset.linear.loss=l2", f"stack.method={method}"
    result = run(2 * X + LUCK, *overrides, metric="pinball@0.15")
    assert np.mean(submitted(result) - 2 * X[-TEST_ROWS:]) == pytest.approx(-1.04, abs=0.22)


@SLOW
@pytest.mark.parametrize("method", METHODS)
def test_a_combiner_of_soft_labels_keeps_their_probabilities(run, method):
    shares = special.expit(3 * X + TABLE["z"].to_numpy())
    result = run(shares, "preset=quick", f"stack.method={method}", metric="logloss", also="brier")
    assert np.abs(submitted(result) - shares[-TEST_ROWS:]).mean() < 0.03


def test_spearman_is_not_led_by_a_few_huge_values(run):
    target = np.exp(X + np.where(LUCK > 2, 12, 0))
    predicted = submitted(run(target, "model=linear", metric="spearman"))
    assert stats.spearmanr(predicted, X[-TEST_ROWS:]).statistic > 0.98
    assert np.median(predicted) == pytest.approx(np.median(target), rel=0.3)


def test_mape_aims_below_the_median_of_a_noisy_target(run):
    """For lognormal noise of spread 1, the best prediction is the median over e."""
    target = np.exp(5 + X + LUCK)
    predicted, truth = submitted(run(target, "model=linear", metric="mape")), target[-TEST_ROWS:]
    best = mean_absolute_percentage_error(truth, np.exp(4 + X[-TEST_ROWS:]))
    assert mean_absolute_percentage_error(truth, predicted) < 1.05 * best


@pytest.mark.parametrize("metric", ["smape", "mape"])
def test_a_relative_error_is_as_small_for_a_tiny_target(run, metric):
    target = np.exp(X + LUCK / 10) * 1e-5
    predicted = submitted(run(target, "model=linear", metric=metric))
    assert np.median(np.abs(predicted / target[-TEST_ROWS:] - 1)) < 0.1


def test_smape_predicts_exactly_zero_where_nothing_sells(run):
    sales = np.where(X < -0.5, 0, np.exp(2 + X + LUCK / 5).round())
    predicted = submitted(run(sales, "preset=quick", metric="smape"))
    assert (predicted[X[-TEST_ROWS:] < -0.7] == 0).mean() > 0.9


def test_balanced_accuracy_finds_the_rare_classes(run):
    classes = np.digitize(X + LUCK / 2, [1.0, 1.8])
    predicted = submitted(run(classes, "model=linear", metric="balanced_accuracy")).astype(int)
    assert balanced_accuracy_score(classes[-TEST_ROWS:], predicted) > 0.68


def test_weighted_mae_needs_its_weights(run):
    with pytest.raises(UserError, match="weight=NAME"):
        run(X, metric="WMAE")


@pytest.mark.parametrize(
    ("target", "bounds"),
    [
        (X, (None, None)),
        (np.exp(X) * 7, (0, None)),
        (-np.exp(X) * 7, (None, 0)),
        (special.expit(2 * X), (0, 1)),
        (special.expit(2 * X) * 100, (0, 100)),
        (np.tanh(X), (-1, 1)),
        (special.expit(X) / 2, (0, None)),
        ((6 + X).round(), ((6 + X).round().min(), (6 + X).round().max())),
    ],
)
def test_the_bounds_are_those_that_the_target_shows(target, bounds):
    assert Task("regression", loss="l2").fit_range(target).bounds == bounds


@SLOW
@pytest.mark.parametrize("metric", ["spearman", "smape", "pinball@0.2", "logloss"])
def test_a_saved_run_predicts_as_it_did_in_training(run, tmp_path, metric):
    result = run(special.expit(3 * X + LUCK).round(2), "preset=quick", metric=metric)
    again = toy.run(tmp_path, step="predict", run=result.folder.name, test="test.csv")
    assert again.submission.equals(result.submission)


def test_rmspe_leaves_out_zeros_and_aims_below_the_median(run):
    spread, is_open = 0.4, np.arange(ROWS) % 4 > 0
    result = run(np.exp(5 + X + spread * LUCK) * is_open, "model=linear", metric="rmspe")
    scored = result.oof.filter(result.oof["target"] != 0)
    errors = (1 - scored["stack"] / scored["target"]).to_numpy()
    assert result.score == pytest.approx(np.sqrt(np.mean(errors**2)))
    # Under log-normal noise, the best prediction is this share of the median.
    shares = submitted(result) / np.exp(5 + X[-TEST_ROWS:])
    assert np.median(shares) == pytest.approx(np.exp(-1.5 * spread**2), abs=0.07)
