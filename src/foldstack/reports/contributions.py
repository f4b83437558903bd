"""SHAP contributions, from each booster's own implementation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foldstack.core.matrix import View
from foldstack.learners.boosting import native_categories
from foldstack.reports.diagnostics import sample_rows
from foldstack.training.models import read_artifacts
from foldstack.training.predictions import Predictions

FEATURES_SHOWN, FEATURES_DRAWN = 15, 6
FEWEST_ROWS, MOST_ROWS = 24, 400


def _lightgbm(model: Any, rows: View, threads: int) -> np.ndarray:
    return np.asarray(model.predict(rows.dense(), pred_contrib=True, num_threads=threads))


def _xgboost(model: Any, rows: View, threads: int) -> np.ndarray:
    import xgboost

    native = set(native_categories(rows))
    types = ["c" if index in native else "q" for index in range(len(rows.columns))]
    data = xgboost.DMatrix(rows.dense(), feature_types=types, enable_categorical=True, nthread=1)
    model.set_param({"n_jobs": threads})
    return np.asarray(model.predict(data, pred_contribs=True))


def _catboost(model: Any, rows: View, threads: int) -> np.ndarray:
    import catboost

    pool = catboost.Pool(rows.dense(), thread_count=threads)
    return np.asarray(model.get_feature_importance(pool, "ShapValues", thread_count=threads))


# The work grows with rows times leaves, and a saved model's size tells its leaves. Each number is
# the rows times bytes that take about half a second.
EXPLAINERS: dict[str, tuple[Callable[[Any, View, int], np.ndarray], float]] = {
    "foldstack.learners.lightgbm.LightGBM": (_lightgbm, 1.8e8),
    "foldstack.learners.xgboost.XGBoost": (_xgboost, 2e8),
    "foldstack.learners.catboost.CatBoost": (_catboost, 3.5e7),
}


def can_explain(one: Predictions) -> bool:
    """LightGBM has no contributions for linear leaves."""
    learner = one.fitted.model.learner
    params = learner.arguments.get("params") or {}
    has_linear_leaves = params.get("linear_tree") or params.get("linear_trees")
    return learner.target in EXPLAINERS and not has_linear_leaves


def contributions(one: Predictions, threads: int) -> tuple[View, np.ndarray]:
    """Some rows that the first split's model never saw, and rows by outputs by features, with
    the base value last.
    """
    split, member = next(iter(one.validated.items()))
    learner, saved = one.fitted.model.learner, read_artifacts(member.model)
    size = sum(len(part) for part in saved.values() if isinstance(part, bytes))
    explainer, affordable = EXPLAINERS[learner.target]
    count = int(np.clip(affordable / size, FEWEST_ROWS, MOST_ROWS))
    rows = one.view(split).take(sample_rows(len(split.valid), count))
    values = explainer(learner().load(saved), rows, threads)
    return rows, values.reshape(len(rows), one.fitted.model.task.outputs, len(rows.columns) + 1)


def explain(one: Predictions, threads: int) -> dict[str, Any]:
    """The largest mean contributions, and how those of numbers go with their values."""
    task = one.fitted.model.task
    rows, values = contributions(one, threads)
    values, dense = values[:, :, :-1] * task.unit, rows.dense().astype(np.float64)
    sizes = np.abs(values).mean(axis=0)
    order = [at for at in np.argsort(-sizes.mean(axis=0))[:FEATURES_SHOWN] if sizes[:, at].any()]
    drawn = []
    for at in order:
        column, own, output = rows.columns[at], dense[:, at], int(sizes[:, at].argmax())
        if not column.levels and np.isfinite(own).sum() > 1:
            low, high = np.nanquantile(own, [0.01, 0.99], method="nearest")
            kept = (own >= low) & (own <= high)
            points = [(own[kept] + column.offset).tolist(), values[kept, output, at].tolist()]
            towards = task.classes[output] if task.outputs > 1 else None
            drawn.append({"name": column.name, "towards": towards, "points": points})
    units = {"binary": "log-odds", "multiclass": "logits", "regression": "the target's units"}
    unit = "log(1 + target)" if task.scale == "log" else units[task.kind]
    return {
        "model": one.name,
        "rows": len(rows),
        "unit": "the ranker's score" if task.ranks else unit,
        "sizes": [(rows.columns[at].name, float(sizes[:, at].mean())) for at in order],
        "drawn": drawn[:FEATURES_DRAWN],
    }
