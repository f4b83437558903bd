"""Metrics of amounts that scikit-learn lacks, or does not leave as NaN where they are undefined.

The commonest are here too, since importing it takes longer than a comparison or a small sweep.
"""

import numpy as np

Weights = np.ndarray | None


def mae(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return float(np.average(np.abs(y - predicted), weights=sample_weight))


def mse(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return float(np.average((y - predicted) ** 2, weights=sample_weight))


def rmse(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return float(np.sqrt(mse(y, predicted, sample_weight)))


def msle(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return mse(np.log1p(y), np.log1p(np.maximum(predicted, 0)), sample_weight)


def rmsle(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    return float(np.sqrt(msle(y, predicted, sample_weight)))


def smape(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the symmetric MAPE in percent, as Kaggle does; 0 for a true 0 is no error."""
    size = np.abs(y) + np.abs(predicted)
    errors = np.abs(y - predicted) / np.where(size > 0, size, 1)
    return float(200 * np.average(errors, weights=sample_weight))


def rmspe(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the root of the mean squared relative error, over the rows whose target is not 0."""
    weight = (y != 0) * (1.0 if sample_weight is None else sample_weight)
    errors = (y - predicted) / np.where(y != 0, y, 1)
    return float(np.sqrt(np.average(errors**2, weights=weight))) if weight.any() else np.nan


def r2(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    spread = np.average((y - np.average(y, weights=sample_weight)) ** 2, weights=sample_weight)
    error = np.average((y - predicted) ** 2, weights=sample_weight)
    return float(1 - error / spread) if spread else np.nan


def pearson(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    if not (np.ptp(y) and np.ptp(predicted)):
        return np.nan
    (truth, both), (_, guess) = np.cov(y, predicted, aweights=sample_weight, ddof=0)
    return float(both / np.sqrt(truth * guess)) if truth * guess else np.nan


def spearman(y: np.ndarray, predicted: np.ndarray, sample_weight: Weights = None) -> float:
    """Return the correlation of the ranks, where a row of weight 2 counts as two rows."""
    return pearson(_rank(y, sample_weight), _rank(predicted, sample_weight), sample_weight)


def _rank(values: np.ndarray, weight: Weights) -> np.ndarray:
    level = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(level, weight)
    return (np.cumsum(sizes) - sizes / 2)[level]
