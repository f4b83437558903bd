"""Deciding, once every target is stacked, whether to scale their predictions to a row's total."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.commands.write_run import TargetResult
from foldstack.core.labels import Labels, Task
from foldstack.data.loading import CompetitionData
from foldstack.stacking import totals
from foldstack.stacking.totals import Factors, Total
from foldstack.validation.mean_metric import MeanMetric


def choose_total(
    results: Sequence[TargetResult], first: CompetitionData
) -> tuple[Total, Factors] | None:
    """Return the line and its factors if they clearly improve the mean OOF score.

    The targets must have the same rows. The user's post-processing has the last word, and forward
    folds may not be changed by a choice that later labels made.
    """
    metric, folds, covered = first.metric, first.scorer.inner_folds, first.folds.covered
    is_final = any(result.run.postprocessor for result in results) or first.folds.is_forward
    if len(results) < 2 or is_final or metric.submits_labels:
        return None
    oof = _gather_stacks([result.oof for result in results])
    if np.nanmin(oof) < 0:
        return None

    def build() -> Artifacts:
        y = np.full(oof.shape, np.nan)
        y[covered] = np.column_stack([result.run.outcome["y"] for result in results])
        labels = Labels(Task("regression"), y, first.labels.weight, first.labels.group)
        factors = totals.cross_fit_factors(labels, oof, folds)
        columns = zip(oof.T, (result.run.stack.model.task for result in results), strict=True)
        scaled = np.hstack([totals.scale_predictions(c[:, None], factors, t) for c, t in columns])
        labels, mean_metric = labels.take(covered), MeanMetric(**vars(metric))
        if not totals.is_clear_gain(mean_metric, labels, oof[covered], scaled[covered]):
            return {"total": None}
        total = totals.fit_total(labels, oof[covered])
        return {"total": vars(total), "factors": factors}

    keys = [result.run.outcome.key for result in results]
    entry = first.folder.store.entry("totals", keys, code_key(totals.__name__), build=build)
    if entry["total"] is None:
        return None
    total, tests = Total(**entry["total"]), [result.test for result in results]
    in_test = total.compute_factors(_gather_stacks(tests)) if first.test else np.empty(0)
    return total, Factors(entry["factors"], in_test)


def _gather_stacks(tables: Sequence[pl.DataFrame | None]) -> np.ndarray:
    return np.column_stack([cast(pl.DataFrame, table)["stack"].to_numpy() for table in tables])
