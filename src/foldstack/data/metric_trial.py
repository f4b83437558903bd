"""Finding out what a user's metric reads, and which way is better, by trying it."""

import math
import warnings

import numpy as np
import polars as pl

from foldstack.config.competition import Competition, CustomMetric, Reads
from foldstack.data.infer_task import infer_kind
from foldstack.errors import UserError

TRIAL_ROWS = 2000


def settle_metric(competition: Competition, target: pl.Series) -> Competition:
    """Fill in a custom metric's `reads` and `higher_is_better`, where they were left out."""
    spec = competition.metric
    if not isinstance(spec, CustomMetric) or spec.is_settled:
        return competition
    values = target.unique().sort()
    kind = competition.task or infer_kind(values, None, pl.DataFrame())
    choices: list[Reads] = ["probabilities", "labels"]
    if kind in ("regression", "ranking"):
        choices = ["values" if kind == "regression" else "lists"]
    reason = "it scores good and poor predictions alike"
    for reads in [spec.reads] if spec.reads else choices:
        try:
            gain = _measure_gain(spec, reads, target, len(values))
        except UserError:
            raise
        except Exception as error:
            reason = f"it raised {error!r}"
            continue
        if gain and not math.isnan(gain):
            is_higher = gain > 0 if spec.higher_is_better is None else spec.higher_is_better
            settled = spec.model_copy(update={"reads": reads, "higher_is_better": is_higher})
            return competition.model_copy(update={"metric": settled})
    raise UserError(
        f"Cannot tell what the metric {spec.recipe.name} reads and which way is better: {reason}. "
        "It is called with (y_true, y_pred). Correct it, or set its reads and higher_is_better."
    )


def _measure_gain(spec: CustomMetric, reads: Reads, target: pl.Series, classes: int) -> float:
    """Return the score of nearly right predictions, less that of other rows' predictions."""
    if reads in ("values", "lists"):
        y = good = target.cast(pl.Float64).gather_every(len(target) // TRIAL_ROWS + 1).to_numpy()
        poor = np.random.default_rng(0).permutation(y)
    else:
        y = good = np.arange(TRIAL_ROWS) % classes
        if reads == "probabilities":
            good = 0.9 * np.eye(classes)[y] + 0.1 / classes
            good = good[:, 1] if classes == 2 else good
        poor = np.roll(good, 1, axis=0)
    function, groups = spec.recipe.bind(), [np.arange(len(y)) // 10] if reads == "lists" else []
    with warnings.catch_warnings(action="ignore"):
        return float(function(y, good, *groups)) - float(function(y, poor, *groups))
