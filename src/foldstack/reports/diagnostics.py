"""The numbers behind a report's charts of OOF predictions, as JSON that the cache can keep."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import polars as pl

from foldstack.core.labels import Labels
from foldstack.core.sampling import sample_rows
from foldstack.features.findings import measure_psi
from foldstack.reports.bins import bin_column
from foldstack.validation import ranking_metrics
from foldstack.validation.metrics import auc, average_precision, roc_curve
from foldstack.validation.thresholds import tabulate_outcomes

CURVE_POINTS, SCATTER_POINTS, HISTOGRAM_BINS = 120, 1200, 30
CLASSES_IN_MATRIX, CLASSES_IN_CURVES, RANKS_SHOWN = 16, 10, 10
SHARES_FLAGGED = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
MIN_FLAGGED, MAX_ROWS = 20, 200_000

Histogram = tuple[list[float], dict[str, list[float]]]
"""The bins' edges, and each sample's share of rows in the bins."""


class Curves(TypedDict):
    base_rate: float
    fpr: list[float]
    tpr: list[float]
    thresholds: list[float]
    precision: list[float]
    ks: float
    ks_threshold: float
    cumulative_gain: list[float]
    lift: list[float]


class Calibration(TypedDict):
    predicted: list[float]
    observed: list[float]
    means: list[float]
    error: float


class Confusion(TypedDict):
    names: list[str]
    counts: list[list[float]]
    shares: list[list[float]]
    rows: list[int]
    recall: list[float]
    precision: list[float]
    accuracy: float


class Residuals(TypedDict):
    predicted: list[float]
    actual: list[float]
    errors: list[float]
    histogram: Histogram
    median_error: float
    p90_error: float
    worst_share: float


class BestItemRanks(TypedDict):
    """The share of lists with their best item at each rank, as predicted and by chance."""

    ranks: list[str]
    shares: list[float]
    chance: list[float]
    metrics: dict[str, float]


class Diagnostics(TypedDict, total=False):
    binary: Curves
    average_precision: float
    by_threshold: list[dict[str, float | None]]
    at_half_and_ks: list[dict[str, float | None]]
    by_class: dict[str, Curves]
    class_auc: dict[str, float]
    calibration: Calibration
    confusion: Confusion
    residuals: Residuals
    lists: BestItemRanks


class PredictionShift(TypedDict):
    histogram: Histogram
    psi: float
    means: dict[str, list[float]]
    rows: int


def diagnose(labels: Labels, predicted: np.ndarray, classes: np.ndarray | None) -> Diagnostics:
    """Compute what suits the task. `classes` are the predicted labels, if the metric reads any."""
    task, predicted = labels.task, predicted.astype(np.float64)
    weight = np.ones(len(labels)) if labels.weight is None else labels.weight
    if task.is_ranking:
        return _diagnose_ranking(labels, predicted[:, 0])
    if task.kind == "binary":
        return _diagnose_binary(labels, predicted[:, 0], weight) if np.ptp(labels.y) else {}
    if task.kind == "multiclass":
        result = _diagnose_multiclass(labels, predicted, weight)
        classes = predicted.argmax(1) if classes is None else classes
    else:
        result = _diagnose_regression(labels.y, predicted[:, 0], weight)
    if classes is not None:
        result["confusion"] = _compute_confusion(labels, classes, weight)
    return result


def select_largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest sizes, in rising order of index."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def _compute_curves(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> Curves:
    fpr, tpr = roc_curve(y, values, weight)
    thresholds, rate = np.r_[values.max(), np.unique(values)[::-1]], np.average(y, weights=weight)
    along = np.searchsorted(fpr + tpr, np.linspace(0, 2, CURVE_POINTS))
    widest = int(np.argmax(np.abs(tpr - fpr)))
    shown = np.unique(np.minimum([*along, widest], len(tpr) - 1))
    flagged = rate * tpr + (1 - rate) * fpr
    gain_by_decile = np.interp(np.arange(1, 11) / 10, flagged, tpr)
    return Curves(
        base_rate=float(rate),
        fpr=fpr[shown].tolist(),
        tpr=tpr[shown].tolist(),
        thresholds=thresholds[shown].tolist(),
        precision=_divide(rate * tpr, flagged)[shown].tolist(),
        ks=float(abs(tpr - fpr)[widest]),
        ks_threshold=float(thresholds[widest : widest + 2].mean()),
        cumulative_gain=gain_by_decile.tolist(),
        lift=(np.diff(gain_by_decile, prepend=0) * 10).tolist(),
    )


def _compute_calibration(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> Calibration:
    deciles = bin_column(pl.Series(values), 10)
    size, predicted, observed = (np.bincount(deciles.codes, weight * v) for v in (1, values, y))
    return Calibration(
        predicted=_divide(predicted, size).tolist(),
        observed=_divide(observed, size).tolist(),
        means=[float(sums.sum() / size.sum()) for sums in (predicted, observed)],
        error=float(np.abs(predicted - observed).sum() / size.sum()),
    )


def _compute_confusion(labels: Labels, classes: np.ndarray, weight: np.ndarray) -> Confusion:
    """Count the commonest classes. `shares` are of all the rows of each true class."""
    y, count = labels.y.astype(np.int64), len(labels.task.classes)
    sizes = np.bincount(y, weight, count)
    shown = select_largest(sizes, CLASSES_IN_MATRIX)
    counts = np.array([np.bincount(classes[y == k], weight[y == k], count)[shown] for k in shown])
    return Confusion(
        names=[labels.task.classes[code] for code in shown],
        counts=counts.tolist(),
        shares=_divide(counts, sizes[shown, None]).tolist(),
        rows=np.bincount(y, minlength=count)[shown].tolist(),
        recall=_divide(counts.diagonal(), sizes[shown]).tolist(),
        precision=_divide(counts.diagonal(), np.bincount(classes, weight, count)[shown]).tolist(),
        accuracy=float(np.average(y == classes, weights=weight)),
    )


def _diagnose_binary(labels: Labels, values: np.ndarray, weight: np.ndarray) -> Diagnostics:
    curves = _compute_curves(labels.y, values, weight)
    shares = np.array([share for share in SHARES_FLAGGED if share * len(values) >= MIN_FLAGGED])
    at_ks = float(f"{curves['ks_threshold']:.3g}")
    thresholds = sorted({0.5, at_ks, *(float(f"{q:.2g}") for q in np.quantile(values, 1 - shares))})
    rows = tabulate_outcomes(labels, values, thresholds)
    return Diagnostics(
        binary=curves,
        average_precision=average_precision(labels.y, values, weight),
        calibration=_compute_calibration(labels.y, values, weight),
        by_threshold=rows,
        at_half_and_ks=[rows[thresholds.index(threshold)] for threshold in (0.5, at_ks)],
    )


def _diagnose_multiclass(labels: Labels, predicted: np.ndarray, weight: np.ndarray) -> Diagnostics:
    sizes, curves, aucs = np.bincount(labels.y, weight), {}, {}
    for code in select_largest(sizes, CLASSES_IN_CURVES):
        if 0 < sizes[code] < sizes.sum():
            name, binary = labels.task.classes[code], (labels.y == code, predicted[:, code], weight)
            curves[name], aucs[name] = _compute_curves(*binary), auc(*binary)
    calibration = _compute_calibration(labels.y == predicted.argmax(1), predicted.max(1), weight)
    return Diagnostics(by_class=curves, class_auc=aucs, calibration=calibration)


def _diagnose_regression(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> Diagnostics:
    errors, shown = y - values, sample_rows(len(values), SCATTER_POINTS)
    worst = np.sort(weight * errors**2)[::-1]
    residuals = Residuals(
        predicted=values[shown].tolist(),
        actual=y[shown].tolist(),
        errors=errors[shown].tolist(),
        histogram=compute_histogram({"residual": errors}),
        median_error=float(np.median(np.abs(errors))),
        p90_error=float(np.quantile(np.abs(errors), 0.9)),
        worst_share=float(worst[: max(len(worst) // 100, 1)].sum() / (worst.sum() or 1)),
    )
    return Diagnostics(residuals=residuals, calibration=_compute_calibration(y, values, weight))


def _diagnose_ranking(labels: Labels, values: np.ndarray) -> Diagnostics:
    """Use only the lists with a relevant item. Rows with equal predictions share their ranks."""
    assert labels.group is not None
    ranked = ranking_metrics.Ranked(values, labels.group)
    y, lengths = labels.y[ranked.order], np.bincount(ranked.list)
    best = np.maximum.reduceat(y, ranked.first)
    if not (counted := best > 0).any():
        return {}
    is_best = y == best[ranked.list]
    others = lengths - np.bincount(ranked.list, is_best)

    def compute_hit_rates(top: int) -> list[float]:
        in_top = ranked.weigh_places(lambda rank: rank <= top)
        hits = np.maximum.reduceat(in_top * is_best, ranked.first)
        missed = np.prod([(others - k).clip(0) / (lengths - k).clip(1) for k in range(top)], axis=0)
        return [ranked.mean(rate, counted, labels.weight) for rate in (hits, 1 - missed)]

    tops = range(1, min(lengths.max(), RANKS_SHOWN) + 1)
    ranks = [*map(str, tops), *(["lower"] if lengths.max() > RANKS_SHOWN else [])]
    by_rank = np.diff([(0, 0), *map(compute_hit_rates, tops), (1, 1)], axis=0)
    shares, chance = by_rank[: len(ranks)].T.tolist()
    metrics: dict[str, float] = {"lists": int(counted.sum())}
    for metric in (ranking_metrics.ndcg, ranking_metrics.ndcu, ranking_metrics.mrr):
        metrics[metric.__name__.upper()] = metric(labels.y, values, labels.group, labels.weight)
    return {"lists": BestItemRanks(ranks=ranks, shares=shares, chance=chance, metrics=metrics)}


def compute_histogram(samples: dict[str, np.ndarray]) -> Histogram:
    """Put the samples into the same bins, which cover the middle 99% of their values."""
    known = {name: values[np.isfinite(values)] for name, values in samples.items()}
    known = {name: values for name, values in known.items() if len(values)}
    low, high = np.quantile(np.concatenate(list(known.values())), [0.005, 0.995])
    if all((values == values.round()).all() for values in known.values()) and abs(high) < 2**50:
        step = max(np.ceil((high - low) / HISTOGRAM_BINS), 1)
        edges = np.arange(np.floor(low) - 0.5, np.ceil(high) + step, step)
    else:
        margin = 0 if high - low > 1e-9 * abs(high) else abs(high) / 100 or 0.01
        edges = np.linspace(low - margin, high + margin, HISTOGRAM_BINS + 1)
    shares = {name: (np.histogram(v, edges)[0] / len(v)).tolist() for name, v in known.items()}
    return edges.tolist(), shares


def measure_shift(oof: np.ndarray, test: np.ndarray) -> PredictionShift:
    """Compare OOF and test predictions. With many classes, use each row's largest probability."""
    both = {"OOF": oof, "test": test}
    tops = {n: v[sample_rows(len(v), MAX_ROWS)].max(1).astype(np.float64) for n, v in both.items()}
    psi = measure_psi(*map(pl.Series, tops.values()))
    means = {name: values.mean(0, np.float64).tolist() for name, values in both.items()}
    return PredictionShift(histogram=compute_histogram(tops), psi=psi, means=means, rows=len(test))


def correlate_models(predictions: Sequence[np.ndarray], covered: np.ndarray) -> list[list[float]]:
    """Correlate the models' predictions. With many classes, centre each class and pool them."""
    rows = covered[sample_rows(len(covered), MAX_ROWS // predictions[0].shape[1])]
    samples = (values[rows].astype(np.float64) for values in predictions)
    centred = np.array([(values - values.mean(0)).ravel() for values in samples])
    lengths = np.linalg.norm(centred, axis=1)
    return list(_divide(centred @ centred.T, np.outer(lengths, lengths)).tolist())
