"""SHAP contributions for the report, from the learners that can compute them."""

from typing import Any

import numpy as np

from foldstack.core.matrix import View
from foldstack.core.sampling import sample_rows
from foldstack.training.predictions import Predictions
from foldstack.training.user_code import blame

FEATURES_SHOWN, FEATURES_DRAWN = 15, 6
MIN_ROWS, MAX_ROWS = 24, 400


def can_explain(result: Predictions) -> bool:
    return result.fitted.model.create_learner().contribution_budget > 0


def compute_contributions(result: Predictions, threads: int) -> tuple[View, np.ndarray]:
    """Return some rows that the first split's model never saw, and their SHAP values."""
    split, member = next(iter(result.validated.items()))
    learner, saved = result.fitted.model.create_learner(), member.fit.state
    size = sum(len(value) for value in saved.values() if isinstance(value, bytes)) or 1
    count = int(np.clip(learner.contribution_budget / size, MIN_ROWS, MAX_ROWS))
    rows = result.view(split).take(sample_rows(len(split.valid), count))
    shape = len(rows), result.fitted.model.task.outputs, len(rows.columns) + 1
    with blame("learner", learner):
        return rows, learner.contributions(learner.load(saved), rows, threads).reshape(shape)


def explain(result: Predictions, threads: int) -> dict[str, Any]:
    """Return the largest mean contributions, and for numbers their points against the values."""
    task = result.fitted.model.task
    rows, values = compute_contributions(result, threads)
    values, dense = values[:, :, :-1] * task.unit, rows.dense().astype(np.float64)
    sizes = np.abs(values).mean(axis=0)
    largest = np.argsort(-sizes.mean(axis=0))[:FEATURES_SHOWN]
    order, drawn = [index for index in largest if sizes[:, index].any()], []
    for index in order:
        column, feature = rows.columns[index], dense[:, index]
        if not column.levels and np.isfinite(feature).sum() > 1:
            low, high = np.nanquantile(feature, [0.01, 0.99], method="nearest")
            kept, output = (feature >= low) & (feature <= high), int(sizes[:, index].argmax())
            points = (feature[kept] + column.offset).tolist(), values[kept, output, index].tolist()
            towards = task.classes[output] if task.outputs > 1 else None
            drawn.append({"name": column.name, "towards": towards, "points": list(points)})
    units = {"binary": "log-odds", "multiclass": "logits", "regression": "the target's units"}
    scaled = "target" if task.log_unit == 1 else f"target / {task.log_unit:g}"
    scales = {"log": f"log(1 + {scaled})", "rank": "the target's rank, from 0 to 1"}
    unit = scales.get(task.scale) or units["binary" if task.loss == "cross_entropy" else task.kind]
    return {
        "model": result.name,
        "rows": len(rows),
        "unit": "the ranker's score" if task.is_ranking else unit,
        "sizes": [(rows.columns[index].name, float(sizes[:, index].mean())) for index in order],
        "drawn": drawn[:FEATURES_DRAWN],
    }
