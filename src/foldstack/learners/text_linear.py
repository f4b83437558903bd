"""A linear model of the TF-IDF of free text, beside the other features."""

from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Task
from foldstack.core.matrix import View
from foldstack.learners import losses
from foldstack.learners.contract import FitFailed, Job, Shape
from foldstack.learners.linear import Linear
from foldstack.learners.scaled_view import MAX_LEVELS, MIN_ROWS_PER_LEVEL, Scaling
from foldstack.learners.search_space import log_range
from foldstack.learners.term_weights import (
    MAX_COEFFICIENTS,
    apply_term_weights,
    favour_telling_terms,
    fit_term_weights,
)

BYTES_PER_TERM, BYTES_PER_COEFFICIENT = 32, 300
# A flag for a category's level counts for about as much as a rare word in a short text.
FLAG_VALUE, MAX_FLAGS = np.float32(0.3), 5_000


class TextLinear(Linear):
    """A linear model whose inputs are each text's weighted terms and the scaled matrix."""

    search_space = {"C": log_range(0.03, 100.0)}
    inverse_penalties = 0.05 * 2.5 ** np.arange(10)
    iterations_per_round = 8

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        rows = job.rows
        weights = fit_term_weights(rows, job.labels.task.outputs)
        if not weights:
            raise FitFailed("its rows have no free text, or a sampler made them without it.")
        if job.labels.task.kind == "binary":
            weights = [favour_telling_terms(each, rows, job.labels.y) for each in weights]
        scaling = Scaling.fit(rows)
        # One penalty serves all the inputs, so scaled rows are made about as long as a text's.
        shrink = max(len(scaling.source_columns), 1) ** -0.5
        model = {**scaling.to_artifacts(), "shrink": shrink, "terms": weights}
        model["levels"] = _choose_levels(rows)
        eval_inputs = _build_inputs(model, job.watched[0]) if job.watched else None
        path, curve = self.fit_path(job, _build_inputs(model, rows), eval_inputs)
        return {**model, "path": (path if job.watched else path[-1:]).astype(np.float32)}, curve

    def trim(self, model: Artifacts, rounds: int) -> Artifacts:
        return {**model, "path": model["path"][:rounds][-1:]}

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        solution = model["path"][-1].astype(np.float64)
        return losses.activate(task, _build_inputs(model, rows) @ solution[:-1] + solution[-1])

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        sources = Scaling.from_artifacts(model).source_columns
        return np.bincount(sources, np.square(model["path"][-1][: len(sources)]).sum(axis=1), width)

    def load(self, artifacts: Artifacts) -> Artifacts:
        return dict(artifacts)

    def memory(self, shape: Shape) -> int:
        terms = int(shape.rows * shape.terms)
        coefficients = min(terms * shape.task.outputs // 10, MAX_COEFFICIENTS)
        sparse = BYTES_PER_TERM * (terms + shape.rows * shape.width)
        return super().memory(shape) + sparse + BYTES_PER_COEFFICIENT * coefficients

    def seconds(self, shape: Shape) -> float:
        return super().seconds(shape) + shape.rows * shape.terms * 5e-7 * shape.task.outputs


def _choose_levels(rows: View) -> dict[str, np.ndarray]:
    """List the codes that recur in each category with too many levels for the scaled matrix."""
    levels = {}
    for name in (column.name for column in rows.columns if column.levels > MAX_LEVELS):
        codes, counts = np.unique(rows[name][~np.isnan(rows[name])], return_counts=True)
        levels[name] = codes[counts >= MIN_ROWS_PER_LEVEL][:MAX_FLAGS]
    return levels


def _flag_levels(values: np.ndarray, codes: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    flagged = np.flatnonzero(np.isin(values, codes)).astype(np.int32)
    cells = flagged, np.searchsorted(codes, values[flagged]).astype(np.int32)
    return csr_array((np.full(len(flagged), FLAG_VALUE), cells), (len(values), len(codes)))


def _build_inputs(model: Artifacts, rows: View) -> Any:
    from scipy.sparse import csr_array, hstack

    scaled = csr_array(Scaling.from_artifacts(model).apply(rows) * np.float32(model["shrink"]))
    flags = [_flag_levels(rows[name], codes) for name, codes in model["levels"].items()]
    return hstack([scaled, *flags, apply_term_weights(model["terms"], rows)], format="csr")
