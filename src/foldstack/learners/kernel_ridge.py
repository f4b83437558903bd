"""Kernel ridge regression on a learned distance, which is a smooth nearest-neighbour model.

An exact fit costs the cube of the rows. So a large table is cut into cells, and each cell's rows
are predicted by a fit on the rows in and around it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.config.sweep import Dimension
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import ROWS_PER_COPY, View
from foldstack.learners import kernels, losses
from foldstack.learners.contract import Job, Learner, Shape, checked_params
from foldstack.learners.kernels import (
    Metric,
    Problem,
    compute_kernel,
    measure_squared_distances,
)
from foldstack.learners.loaded_state import FEW_ROWS, derive
from foldstack.learners.scaled_view import Scaling, limit_bins
from foldstack.learners.search_space import log_range

PARAMS = ("bins", "steps", "shrinkage", "neighbours")
MAX_ROTATED_INPUTS = 200
# A cell's fit has this many times the rows that the cell itself has, on average.
OVERLAP = 4
CALIBRATION_ROWS = 4_000
MAX_COORDINATE = 1_000


class KernelRidge(Learner):
    """A fit on up to `neighbours` rows at a time, whose distance is learned in `steps` steps.

    `shrinkage` draws the columns towards equal weights. Leave-one-out predictions turn the fit into
    probabilities or quantiles.
    """

    keeps_rows = True
    search_space = {
        "bins": Dimension(choices=(0, 4, 8, 16)),
        "steps": log_range(40, 400),
        "shrinkage": log_range(0.1, 20.0),
    }

    def __init__(self, params: Mapping[str, Any] | None = None) -> None:
        self.params = checked_params("Kernel ridge", params or {}, {n: n for n in PARAMS}, ())

    def resolve_params(self, shape: Shape) -> dict[str, Any]:
        steps = round(min(200, 40 + shape.rows / 50))
        # An amount says more than a class does, and so its columns' weights need less shrinking.
        shrinkage = min(4.0, (4_000 if shape.task.predicts_probabilities else 2_000) / shape.rows)
        defaults = {"bins": 8, "steps": steps, "shrinkage": shrinkage, "neighbours": 2_000}
        params: dict[str, Any] = defaults | self.params
        params["bins"] = limit_bins(params["bins"], shape.width)
        params["steps"] = round(params["steps"] / shape.hurry)
        params["neighbours"] = round(params["neighbours"] / shape.hurry**0.5)
        return params

    def fit(self, job: Job) -> tuple[Artifacts, list[float]]:
        return self.fit_with(self.learn_distance(job), job, job.labels.task.loss != "l2"), []

    def learn_distance(self, job: Job) -> Artifacts:
        params = self.resolve_params(job.shape)
        scaling = Scaling.fit(job.rows, params["bins"])
        problem, sources = Problem(job.labels), scaling.source_columns
        rotates = len(sources) <= MAX_ROTATED_INPUTS
        metric = Metric(scaling.apply(job.rows), problem, sources, rotates)
        metric.learn(params["steps"], params["shrinkage"], job.context)
        learned = {
            name: getattr(metric, name) for name in ("scales", "rotation", "power", "penalty")
        }
        return {**scaling.to_artifacts(), **learned}

    def fit_with(self, distance: Artifacts, job: Job, calibrates: bool) -> Artifacts:
        """Fit each cell. Unless it `calibrates`, the model gives means of the labels' columns."""
        neighbours, problem = self.resolve_params(job.shape)["neighbours"], Problem(job.labels)
        points = np.concatenate(list(_place(distance, job.rows)))
        centres, cell = _find_cells(points, neighbours, job.context.seed)
        members, coefficients = _surround_cells(points, centres, cell, neighbours), []
        left_out = np.full(problem.targets.shape, np.nan)
        for index, rows in enumerate(members):
            job.context.check_clock()
            needs_more = calibrates and np.isfinite(left_out[:, 0]).sum() < CALIBRATION_ROWS
            solution, predicted = _solve(points[rows], rows, problem, distance, needs_more)
            if predicted is not None:
                left_out[rows[cell[rows] == index]] = predicted[cell[rows] == index]
            coefficients.append(solution)
        link = [problem.spread, *problem.level.tolist()]
        link = _calibrate(left_out, problem.labels) if calibrates else link
        fits = {"members": np.array(members, np.int32), "coefficients": np.array(coefficients)}
        return {**distance, **fits, "points": points, "centres": centres, "link": link}

    def predict(self, model: Artifacts, rows: View, task: Task, threads: int) -> np.ndarray:
        return losses.activate(task, self.compute_raw_scores(model, rows))

    def compute_raw_scores(self, model: Artifacts, rows: View) -> np.ndarray:
        slope, *intercepts = model["link"]
        sums = np.concatenate([_sum_kernels(model, points) for points in _place(model, rows)])
        return np.asarray(sums * slope + intercepts)

    def importance(self, model: Artifacts, width: int) -> np.ndarray:
        """Return each column's mean squared slope times its variance, on a sample of the rows."""
        sizes = np.zeros(model["points"].shape[1])
        cells = zip(model["members"][:4], model["coefficients"], strict=False)
        for rows, coefficients in cells:
            points = model["points"][rows].astype(np.float32)
            sizes += kernels.measure_slopes(points, coefficients, model["power"]) * points.var(
                axis=0
            )
        return np.bincount(Scaling.from_artifacts(model).source_columns, sizes, width)

    def memory(self, shape: Shape) -> int:
        params = self.resolve_params(shape)
        inputs, fitted = shape.width * (1.3 + params["bins"]), _count_fitted(shape.rows, params)
        sampled = min(shape.rows, kernels.MAX_POOL_ROWS)
        return int(inputs * (8 * shape.rows + 8 * sampled + 40 * fitted) + 5 * fitted**2 + 2e7)

    def seconds(self, shape: Shape) -> float:
        params = self.resolve_params(shape)
        inputs, fitted = shape.width * (1.3 + params["bins"]), _count_fitted(shape.rows, params)
        fits = 1 if fitted == shape.rows else OVERLAP * shape.rows / fitted
        pairs = (fits * fitted + shape.rows) * fitted * (3e-9 + inputs * 3.5e-11)
        return float(params["steps"] * (4e-3 + inputs * 2e-5) + pairs + fits * fitted**3 * 4e-12)


def _count_fitted(rows: int, params: Mapping[str, Any]) -> int:
    return rows if _is_one_cell(rows, params["neighbours"]) else int(params["neighbours"])


def _is_one_cell(rows: int, neighbours: int) -> bool:
    """Up to this size, one exact fit costs no more than the overlapping ones would."""
    return rows <= neighbours * OVERLAP**0.5


def _place(distance: Artifacts, rows: View) -> Iterator[np.ndarray]:
    """Yield the points in half precision, so that a row's place does not depend on its batch."""
    for inputs in Scaling.from_artifacts(distance).apply_in_pieces(rows):
        scaled = inputs * distance["scales"]
        turned = scaled if distance["rotation"] is None else scaled @ distance["rotation"]
        yield turned.clip(-MAX_COORDINATE, MAX_COORDINATE).astype(np.float16)


def _find_nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    parts = (
        points[start : start + ROWS_PER_COPY] for start in range(0, len(points) or 1, ROWS_PER_COPY)
    )
    return np.concatenate([measure_squared_distances(p, centres).argmin(axis=1) for p in parts])


def _find_cells(points: np.ndarray, neighbours: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres that a few steps of k-means find, and each point's nearest."""
    count = 1 if _is_one_cell(len(points), neighbours) else OVERLAP * len(points) // neighbours
    sample = np.random.default_rng(seed).permutation(points)[: 100 * count].astype(np.float32)
    centres = sample[:count]
    for _ in range(4):
        cell = _find_nearest(sample, centres)
        centres = np.array([sample[cell == index].mean(axis=0) for index in np.unique(cell)])
    return centres, _find_nearest(points, centres)


def _surround_cells(
    points: np.ndarray, centres: np.ndarray, cell: np.ndarray, neighbours: int
) -> list[np.ndarray]:
    """Return the rows of each cell's fit: its own, and those that most nearly belong to it."""
    if _is_one_cell(len(points), neighbours):
        return [np.arange(len(points))]
    points = points.astype(np.float32)
    lengths = np.square(centres).sum(axis=1)
    own = lengths[cell] - 2 * np.einsum("ij,ij->i", points, centres[cell])
    members = []
    for index, centre in enumerate(centres):
        farther = lengths[index] - 2 * (points @ centre) - own
        members.append(np.sort(np.argpartition(farther, neighbours)[:neighbours]))
    return members


def _solve(
    points: np.ndarray, rows: np.ndarray, problem: Problem, distance: Artifacts,
    leaves_one_out: bool,
) -> tuple[np.ndarray, np.ndarray | None]:  # fmt: skip
    """Return the rows' coefficients, and if asked, their leave-one-out predictions."""
    from scipy.linalg.lapack import spotrs

    targets, penalties = problem.targets[rows], problem.penalise(distance["penalty"], rows)
    factor = kernels.factorise(compute_kernel(points, points, distance["power"]), penalties)
    solution = np.ascontiguousarray(spotrs(factor, targets, lower=True)[0])
    if not leaves_one_out:
        return solution, None
    root = kernels.invert_factor(factor)
    return solution, targets - solution / np.einsum("ij,ij->j", root, root)[:, None]


def _calibrate(left_out: np.ndarray, labels: Labels) -> list[float]:
    """Fit a slope and intercepts under the task's loss.

    The slope is never negative, since on noise a row's prediction leans against its own label.
    """
    from scipy.optimize import minimize

    known = np.flatnonzero(np.isfinite(left_out[:, 0]))
    centre, spread = losses.fit_target_scale(labels)
    labels, predicted = losses.rescale(labels.take(known), centre, spread), left_out[known]
    if labels.weight is not None and not labels.weight.any():
        labels = replace(labels, weight=None)
    loss, penalty = losses.build_objective(labels), 0.1 / len(known)

    def penalise(link: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_row = loss(predicted * link[0] + link[1:])
        gradient = np.append(np.vdot(by_row, predicted), by_row.sum(axis=0))
        return value + penalty * (link @ link) / 2, gradient + penalty * link

    bounds = [(0, None)] + [(None, None)] * labels.task.outputs
    link = minimize(penalise, np.zeros(len(bounds)), jac=True, bounds=bounds).x * spread
    return [float(link[0]), *(link[1:] + centre).tolist()]


def _sum_kernels(model: Artifacts, points: np.ndarray) -> np.ndarray:
    from foldstack.learners.kernel_sums import measure_to_members, sum_kernels  # It needs numba.

    centres, coefficients = model["centres"], model["coefficients"]
    cell = _find_nearest(points, centres) if len(centres) > 1 else np.zeros(len(points), int)
    raw = np.empty((len(points), coefficients.shape[-1]))
    shape = model["power"], kernels.MAX_EXPONENT, kernels.LEVEL_VARIANCE
    for index in set(cell.tolist()):
        members, inside = model["members"][index], np.flatnonzero(cell == index)
        weights = np.array(coefficients[index].T, float, order="C")
        if len(points) <= FEW_ROWS:
            few = points[inside].astype(float)
            squares = measure_to_members(few, derive(model, _widen), members)
            raw[inside] = sum_kernels(squares, weights, *shape)
            continue
        fitted = model["points"][members]
        for rows in np.array_split(inside, len(inside) // 1000 + 1):
            squares = measure_squared_distances(points[rows], fitted)
            raw[rows] = sum_kernels(squares, weights, *shape)
    return raw


def _widen(model: Artifacts) -> np.ndarray:
    """Return the points in single precision, since processors are slow to convert from half."""
    return np.array(model["points"], dtype=np.float32, order="C")
