import pytest

from foldstack.errors import UserError
from foldstack.validation.metric_names import SPELLINGS
from foldstack.validation.metrics import METRICS, get_metric

MEANINGS = {
    "logloss": ["mlogloss", "log_loss", "neg_log_loss", "LogLoss", "Multiclass Loss"],
    "auc": ["ROC-AUC", "roc_auc_score", "Area Under the Receiver Operating Characteristic Curve"],
    "rmsle": ["RootMeanSquaredLogarithmicError", "neg_root_mean_squared_log_error"],
    "rmse": ["RMSE", "Root Mean Square Error", "l2_root"],
    "mse": ["l2", "neg_mean_squared_error"],
    "medae": ["MedianAbsoluteError", "MedAE"],
    "brier": ["BrierScore", "brier_score_loss", "neg_brier_score"],
    "error_rate": ["merror", "binary_error", "Error Rate"],
    "f1": ["F1Score", "F-Score"],
    "r2": ["R2 Score", "R-squared"],
    "gini": ["Normalized Gini Coefficient"],
    "mcc": ["Matthews correlation coefficient"],
    "spearman": ["spearmanr", "Spearman's rank correlation"],
    "map@3": ["MAP@3", "map3", "map_at_3", "Mean Average Precision @ 3"],
    "pinball@0.9": ["pinball@.90", "quantile@0.9", "Quantile:alpha=0.9"],
    "ndcg@10": ["NDCG@10"],
}


@pytest.mark.parametrize("name", MEANINGS)
def test_the_usual_spellings_give_the_same_metric(name):
    assert {get_metric(text).name for text in [name, *MEANINGS[name]]} == {name}


def test_no_spelling_belongs_to_two_metrics():
    for name in METRICS:
        assert {get_metric(text).name for text in (name, *SPELLINGS.get(name, ()))} == {name}


@pytest.mark.parametrize(
    "text",
    ["rmsse", "mase", "wmape", "mspe", "kappa", "f2", "macro_f2", "precision", "auc_mu", "auc@5",
     "balanced_logloss", "median_absolute_percentage_error", "f@1", "ndcg@0"],
)  # fmt: skip
def test_another_metric_is_neither_taken_for_a_known_one_nor_offered_one(text):
    with pytest.raises(UserError, match=r"Choose from: .*smape.*metric\._target_"):
        get_metric(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("acuracy", "Did you mean accuracy"),
        ("rsme", "Did you mean rmse"),
        ("map", "as in map@3"),
        ("map@K", "as in map@3"),
        ("pinball", "as in pinball@0.9"),
        ("pinball@90", "between 0 and 1"),
    ],
)
def test_a_slip_is_told_its_remedy(text, message):
    with pytest.raises(UserError, match=message):
        get_metric(text)
