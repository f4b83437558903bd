"""The other names that libraries and competition pages give to the metrics.

Only names of the very same metric belong here. Near names are often other metrics, as RMSPE and
RMSE are, so an unknown name is matched only where it is plainly a typing error.
"""

import re
from collections.abc import Iterable

SPELLINGS = {
    "auc": (
        "roc_auc", "auc_roc", "auroc", "roc_auc_ovr", "area_under_curve", "area_under_roc_curve",
        "area_under_receiver_operating_characteristic_curve", "mean_columnwise_auc",
        "mean_columnwise_roc_auc", "mcauc",
    ),
    "gini": ("normalized_gini", "gini_normalized"),
    "ks": ("kolmogorov_smirnov",),
    "average_precision": ("pr_auc", "auc_pr", "auprc", "area_under_precision_recall_curve"),
    "logloss": (
        "mlogloss", "multi_logloss", "binary_logloss", "multiclass_logloss", "multiclass_loss",
        "cross_entropy", "xentropy", "binary_cross_entropy", "categorical_cross_entropy",
        "mean_columnwise_logloss",
    ),
    "brier": ("brier_loss",),
    "accuracy": ("acc", "categorization_accuracy", "classification_accuracy"),
    "error_rate": (
        "error", "merror", "binary_error", "multi_error", "zero_one_loss", "classification_error",
        "misclassification_rate",
    ),
    "balanced_accuracy": ("macro_recall", "recall_macro"),
    "f1": ("f", "f_measure"),
    "macro_f1": ("f1_macro", "macro_f"),
    "micro_f1": ("f1_micro", "micro_f"),
    "weighted_f1": ("f1_weighted", "total_f1"),
    "mcc": ("matthews", "matthews_corrcoef"),
    "quadratic_kappa": ("qwk", "quadratic_weighted_kappa"),
    "map": ("mapk", "mean_average_precision"),
    "r2": ("r_squared", "coefficient_of_determination"),
    "rmse": ("root_mean_squared_error", "l2_root"),
    "mcrmse": ("mean_columnwise_rmse", "mean_columnwise_root_mean_squared_error"),
    "mse": ("mean_squared_error", "l2"),
    "rmsle": (
        "root_mean_squared_log_error", "mcrmsle", "mean_columnwise_root_mean_squared_log_error",
    ),
    "msle": ("mean_squared_log_error",),
    "mae": ("mean_absolute_error", "l1"),
    "wmae": ("weighted_mae", "weighted_mean_absolute_error"),
    "medae": ("median_absolute_error", "mdae"),
    "mape": ("mean_absolute_percentage_error",),
    "smape": ("symmetric_mape", "symmetric_mean_absolute_percentage_error"),
    "rmspe": ("root_mean_squared_percentage_error",),
    "pinball": ("pinball_loss", "mean_pinball_loss", "quantile", "quantile_loss"),
    "pearson": ("pearson_r",),
    "spearman": ("spearman_r", "spearman_rho", "spearman_rank", "mean_columnwise_spearman"),
    "ndcg": ("normalized_discounted_cumulative_gain",),
    "mrr": ("mean_reciprocal_rank",),
}  # fmt: skip
MIN_LONG_NAME = 7
FILLERS = {"neg", "the", "score", "correlation", "corr", "coefficient", "statistic", "s", "at"}
SYNONYMS = {"square": "squared", "logarithmic": "log", "normalised": "normalized"}
# As in map@3, map3, MAP at 3 and CatBoost's Quantile:alpha=0.9.
WITH_NUMBER = re.compile(r"(.+?)(?::alpha=|[@:=\s_]*)(\d*\.?\d+)")


def parse_metric_name(text: str, names: Iterable[str]) -> tuple[str | None, str]:
    """Return which of the names a text means, if any, and the number that follows it."""
    known = {_fold(each): name for name in names for each in (name, *SPELLINGS.get(name, ()))}
    if _fold(text) in known and "@" not in text:
        return known[_fold(text)], ""
    parts = WITH_NUMBER.fullmatch(text.strip())
    if parts:
        return known.get(_fold(parts[1])), parts[2]
    name, _, rest = text.partition("@")
    return known.get(_fold(name)), rest


def find_mistyped(text: str, names: Iterable[str]) -> str | None:
    """Find a name that the text has two letters of swapped, or a long one that it lacks one of."""

    def list_slips(name: str) -> list[str]:
        places = range(len(name))
        swaps = [name[:at] + name[at : at + 2][::-1] + name[at + 2 :] for at in places]
        gaps = [name[:at] + name[at + 1 :] for at in places if len(name) >= MIN_LONG_NAME]
        return swaps + gaps

    return next((name for name in names if _fold(text) in list_slips(_fold(name))), None)


def _fold(name: str) -> str:
    """Drop case, punctuation and the words that tell no two metrics apart."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z])", " ", name).lower())
    return "".join(SYNONYMS.get(word, word) for word in words if word not in FILLERS)
