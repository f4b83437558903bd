"""What a report draws from one set of OOF predictions, as plain lists that the store can keep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldstack.core.labels import Labels
from foldstack.features.findings import stability_index
from foldstack.reports.bands import bands
from foldstack.validation import ranking_metrics
from foldstack.validation.metrics import auc, average_precision, roc_curve
from foldstack.validation.thresholds import confusion_table

CURVE_POINTS, DOTS, BINS = 120, 1200, 30
CLASSES_IN_MATRIX, CLASSES_IN_CURVES = 16, 10
SHARES_FLAGGED = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
FEWEST_FLAGGED, PLACES_SHOWN = 20, 10
MOST_ROWS = 200_000


def diagnose(labels: Labels, predicted: np.ndarray, called: np.ndarray | None) -> dict[str, Any]:
    """`called` are the classes that the metric was given, if it reads classes."""
    task, predicted = labels.task, predicted.astype(np.float64)
    if task.ranks:
        return _lists(labels, predicted[:, 0])
    if task.kind == "binary":
        return _binary(labels, predicted[:, 0]) if np.ptp(labels.y) else {}
    if task.kind == "multiclass":
        return _many_classes(labels, predicted, predicted.argmax(1) if called is None else called)
    ordinal = {} if called is None else _confusion(labels, called)
    return _regression(labels, predicted[:, 0]) | ordinal


def sample_rows(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _weights(labels: Labels) -> np.ndarray:
    return np.ones(len(labels)) if labels.weight is None else labels.weight


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def _curves(y: np.ndarray, values: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    false, true = roc_curve(y, values, weight)
    cuts, rate = np.r_[values.max(), np.unique(values)[::-1]], np.average(y, weights=weight)
    along = np.searchsorted(false + true, np.linspace(0, 2, CURVE_POINTS))
    widest = int(np.argmax(np.abs(true - false)))
    at = np.unique(np.minimum([*along, widest], len(true) - 1))
    flagged = rate * true + (1 - rate) * false
    top = np.arange(1, 11) / 10
    return {
        "rate": float(rate),
        "false": false[at].tolist(),
        "true": true[at].tolist(),
        "cuts": cuts[at].tolist(),
        "precision": _ratio(rate * true, flagged)[at].tolist(),
        "ks": float(abs(true - false)[widest]),
        "ks_at": float(cuts[widest : widest + 2].mean()),
        "top": top.tolist(),
        "caught": np.interp(top, flagged, true).tolist(),
        "lift": (np.diff(np.interp(top, flagged, true), prepend=0) * 10).tolist(),
    }


def _calibration(truth: np.ndarray, values: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    """Mean prediction and mean outcome in each tenth of the predictions."""
    tenths = bands(pl.Series(values), 10)
    size, guessed, seen = (np.bincount(tenths.codes, weight * v) for v in (1, values, truth))
    return {
        "predicted": _ratio(guessed, size).tolist(),
        "observed": _ratio(seen, size).tolist(),
        "means": [float(part.sum() / size.sum()) for part in (guessed, seen)],
        "error": float(np.abs(guessed - seen).sum() / size.sum()),
    }


def _binary(labels: Labels, values: np.ndarray) -> dict[str, Any]:
    weight = _weights(labels)
    curves = _curves(labels.y, values, weight)
    shares = np.array([share for share in SHARES_FLAGGED if share * len(values) >= FEWEST_FLAGGED])
    widest = float(f"{curves['ks_at']:.3g}")
    cuts = sorted({0.5, widest, *(float(f"{c:.2g}") for c in np.quantile(values, 1 - shares))})
    rows = confusion_table(labels, values, cuts)
    return {
        "binary": curves | {"average_precision": average_precision(labels.y, values, weight)},
        "calibration": _calibration(labels.y, values, weight),
        "by_threshold": rows,
        "at_half": rows[cuts.index(0.5)],
        "at_ks": rows[cuts.index(widest)],
    }


def _confusion(labels: Labels, called: np.ndarray) -> dict[str, Any]:
    """Of the commonest classes. `shares` are of each true class's rows, whatever their call."""
    y, weight, count = labels.y.astype(np.int64), _weights(labels), len(labels.task.classes)
    sizes = np.bincount(y, weight, count)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:CLASSES_IN_MATRIX])
    counts = np.array([np.bincount(called[y == k], weight[y == k], count)[shown] for k in shown])
    right = counts.diagonal()
    found = {
        "names": [labels.task.classes[code] for code in shown],
        "counts": counts.tolist(),
        "shares": _ratio(counts, sizes[shown, None]).tolist(),
        "rows": np.bincount(y, minlength=count)[shown].tolist(),
        "recall": _ratio(right, sizes[shown]).tolist(),
        "precision": _ratio(right, np.bincount(called, weight, count)[shown]).tolist(),
        "accuracy": float(np.average(y == called, weights=weight)),
    }
    return {"confusion": found}


def _many_classes(labels: Labels, predicted: np.ndarray, called: np.ndarray) -> dict[str, Any]:
    weight, each = _weights(labels), {}
    sizes = np.bincount(labels.y, weight)
    for code in np.sort(np.argsort(-sizes, kind="stable")[:CLASSES_IN_CURVES]):
        if 0 < sizes[code] < sizes.sum():
            own = (labels.y == code, predicted[:, code], weight)
            each[labels.task.classes[code]] = _curves(*own) | {"auc": auc(*own)}
    sureness = _calibration(labels.y == predicted.argmax(1), predicted.max(1), weight)
    return {"classes": each, "calibration": sureness} | _confusion(labels, called)


def _regression(labels: Labels, values: np.ndarray) -> dict[str, Any]:
    weight, errors = _weights(labels), labels.y - values
    dots = sample_rows(len(values), DOTS)
    worst = np.sort(weight * errors**2)[::-1]
    found = {
        "predicted": values[dots].tolist(),
        "actual": labels.y[dots].tolist(),
        "errors": errors[dots].tolist(),
        "spread": overlaid({"residual": errors}),
        "median": float(np.median(np.abs(errors))),
        "ninetieth": float(np.quantile(np.abs(errors), 0.9)),
        "worst_share": float(worst[: max(len(worst) // 100, 1)].sum() / (worst.sum() or 1)),
    }
    return {"residuals": found, "calibration": _calibration(labels.y, values, weight)}


def _lists(labels: Labels, values: np.ndarray) -> dict[str, Any]:
    """Of the lists that hold something useful. Rows with equal predictions share their places."""
    assert labels.group is not None
    ranked = ranking_metrics.Ranked(values, labels.group)
    y, lengths = labels.y[ranked.order], np.bincount(ranked.list)
    best = np.maximum.reduceat(y, ranked.first)
    if not (counted := best > 0).any():
        return {}
    is_best = y == best[ranked.list]

    def within(top: int) -> tuple[float, float]:
        """The share of lists with a best row this high, and that in a random order."""
        found = np.maximum.reduceat(
            ranked.worth(lambda place: place <= top) * is_best, ranked.first
        )
        others = lengths - np.bincount(ranked.list, is_best)
        missed = np.prod([(others - k).clip(0) / (lengths - k).clip(1) for k in range(top)], axis=0)
        return ranked.mean(found, counted, labels.weight), ranked.mean(
            1 - missed, counted, labels.weight
        )

    tops = range(1, min(lengths.max(), PLACES_SHOWN) + 1)
    shares = np.diff([(0, 0), *map(within, tops), (1, 1)], axis=0)
    places = [*map(str, tops), *(["lower"] if lengths.max() > PLACES_SHOWN else [])]
    own = (labels.y, values, labels.group, labels.weight)
    found = {name: getattr(ranking_metrics, name)(*own) for name in ("ndcg", "ndcu", "mrr")}
    found |= dict(zip(("shares", "chance"), shares[: len(places)].T.tolist(), strict=True))
    return {"lists": found | {"lists": int(counted.sum()), "places": places}}


def overlaid(samples: dict[str, np.ndarray], tail: float = 0.005) -> dict[str, Any]:
    """Each sample's share of rows in the same bins, which leave out a `tail` at either end."""
    known = {name: values[np.isfinite(values)] for name, values in samples.items()}
    known = {name: values for name, values in known.items() if len(values)}
    low, high = np.quantile(np.concatenate(list(known.values())), [tail, 1 - tail])
    if all((values == values.round()).all() for values in known.values()) and abs(high) < 2**50:
        step = max(np.ceil((high - low) / BINS), 1)
        edges = np.arange(np.floor(low) - 0.5, np.ceil(high) + step, step)
    else:
        margin = 0 if high - low > 1e-9 * abs(high) else abs(high) / 100 or 0.01
        edges = np.linspace(low - margin, high + margin, BINS + 1)
    shares = {name: (np.histogram(v, edges)[0] / len(v)).tolist() for name, v in known.items()}
    return {"edges": edges.tolist(), "shares": shares}


def against_test(oof: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    """With many classes, of the probability of the likeliest."""
    both = {"OOF": oof, "test": test}
    tops = {n: v[sample_rows(len(v), MOST_ROWS)].max(1).astype(np.float64) for n, v in both.items()}
    return {
        **overlaid(tops),
        "psi": stability_index(*map(pl.Series, tops.values())),
        "means": {name: values.mean(0, np.float64).tolist() for name, values in both.items()},
    }


def correlations(predictions: Sequence[np.ndarray], covered: np.ndarray) -> list[list[float]]:
    """Between models. With many classes, over all of them, each about its own mean."""
    rows = covered[sample_rows(len(covered), MOST_ROWS // predictions[0].shape[1])]
    each = (values[rows].astype(np.float64) for values in predictions)
    centred = np.array([(values - values.mean(0)).ravel() for values in each])
    lengths = np.linalg.norm(centred, axis=1)
    return list(_ratio(centred @ centred.T, np.outer(lengths, lengths)).tolist())
