"""The kernel exp(-distance ** power), and learning its distance from leave-one-out errors.

A kernel ridge regression gives every row's leave-one-out prediction in closed form, and the
gradient of their loss too. So a few hundred rows at a time are enough to learn how much each input
should count, the power and the ridge penalty.
"""

from dataclasses import replace

import numpy as np

from foldstack.core.labels import Labels
from foldstack.learners import losses
from foldstack.learners.contract import Context, FitFailed

# This constant in the kernel lets a neighbourhood have a level of its own.
LEVEL_VARIANCE = 0.1
# With less, the rounding of single precision could spoil the factorisation.
MIN_PENALTY = 1e-3
MIN_POWER, MAX_POWER = 0.5, 2.0
MAX_EXPONENT = 30
BATCH_ROWS, MAX_POOL_ROWS = 400, 20_000
RATE = 0.1
MAX_OUTPUTS_EXPLAINED = 10


def measure_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Multiply in double precision, since a root magnifies the error of a distance near 0."""
    if first is second and len(first) <= BATCH_ROWS:
        first = first.astype(np.float64)
        products = first @ first.T  # NumPy computes only half of a symmetric product.
        halves = products.diagonal() / 2
        products -= halves
        products -= halves[:, None]
        return np.asarray(np.maximum(-2 * products.astype(np.float32), 1e-24))
    first, second = first.astype(np.float64), second.astype(np.float64)
    left = np.column_stack([first, np.square(first).sum(axis=1), np.ones(len(first))])
    right = np.column_stack([-2 * second, np.ones(len(second)), np.square(second).sum(axis=1)])
    squares = np.empty((len(left), len(right)), dtype=np.float32)
    for start in range(0, len(left), 256):
        np.maximum(left[start : start + 256] @ right.T, 1e-24, out=squares[start : start + 256])
    return squares


def compute_kernel(first: np.ndarray, second: np.ndarray, power: float) -> np.ndarray:
    from foldstack.learners.kernel_sums import to_kernel  # Importing numba takes a while.

    values = measure_squared_distances(first, second)
    to_kernel(values.reshape(-1), power, MAX_EXPONENT, LEVEL_VARIANCE)
    return values


def _raise_to(log_squares: np.ndarray, power: float) -> np.ndarray:
    return np.asarray(np.minimum(np.exp(log_squares * (power / 2)), MAX_EXPONENT))


def measure_slopes(points: np.ndarray, coefficients: np.ndarray, power: float) -> np.ndarray:
    """Return the mean squared slope of a fit along each axis, up to a factor."""
    sample = points[:: len(points) // 100 + 1]
    squares = measure_squared_distances(sample, points)
    exponents = _raise_to(np.log(squares), power)
    pulls = np.exp(-exponents) * exponents / squares * (squares > 1e-7)
    weighted = (pulls * output for output in coefficients.T[:MAX_OUTPUTS_EXPLAINED])
    slopes = [each.sum(axis=1, keepdims=True) * sample - each @ points for each in weighted]
    return np.asarray(np.square(slopes).mean(axis=(0, 1)))


def factorise(kernel: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of the penalised kernel, which is overwritten."""
    from scipy.linalg.lapack import spotrf

    np.fill_diagonal(kernel, 1 + LEVEL_VARIANCE + penalties)
    factor, failure = spotrf(kernel.T, lower=True, overwrite_a=True)
    if failure:
        raise FitFailed("its kernel is singular.")
    return np.asarray(factor)


def invert_factor(factor: np.ndarray) -> np.ndarray:
    from scipy.linalg.lapack import strtri

    return np.asarray(strtri(factor, lower=True, overwrite_c=True)[0])


class Problem:
    """Labels to fit. `targets` are their columns, less `level` and divided by `spread`."""

    def __init__(self, labels: Labels) -> None:
        self.labels, truth = replace(labels, task=labels.task.pointwise), labels.columns()
        has_weights = labels.weight is not None and labels.weight.any()
        self.weight = np.asarray(labels.weight) if has_weights else np.ones(len(labels))
        self.level = np.average(truth, axis=0, weights=self.weight)
        variance = np.average(np.square(truth - self.level).mean(axis=1), weights=self.weight)
        self.spread = float(np.sqrt(variance)) or 1.0
        self.targets = ((truth - self.level) / self.spread).astype(np.float32)

    def penalise(self, penalty: float, rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(penalty / np.maximum(self.weight[rows], 1e-6), MIN_PENALTY))


class Metric:
    """A kernel's parameters, in one vector that is learned by Adam.

    An input's scale is its own factor times its column's. The scaled inputs may then be rotated.
    """

    def __init__(
        self, inputs: np.ndarray, problem: Problem, sources: np.ndarray, rotates: bool
    ) -> None:
        self.inputs, self.problem, self.sources, self.rotates = inputs, problem, sources, rotates
        width, outputs = len(sources), problem.targets.shape[1]
        self.sizes = [width, sources.max(initial=0) + 1, width * width * rotates, 3, outputs]
        self.vector, self.rates = np.zeros((2, sum(self.sizes)))
        self.by_input, self.by_column, self.turn, self.shape, self.intercept = self._split(
            self.vector
        )
        paces: list[list[float]] = [[0.5], [1], [1 / np.sqrt(width or 1)], [1, 1, 0.5], [0.5]]
        for rates, pace in zip(self._split(self.rates), paces, strict=True):
            rates[:] = np.multiply(RATE, pace)
        sample = inputs[:: len(inputs) // MAX_POOL_ROWS + 1]
        self.unit = 1 / np.sqrt(2 * sample.var(axis=0).sum(dtype=np.float64) or 1)
        # The penalty, the power and the slope from a prediction to log odds start at plain values.
        self.shape[:] = np.log([0.3, 0.5, 0.65 / problem.spread])
        self.truth = problem.labels.columns()
        self.intercept[:] = losses.to_raw_scores(problem.labels.task, self.truth.mean(axis=0))

    def _split(self, vector: np.ndarray) -> list[np.ndarray]:
        return np.split(vector, np.cumsum(self.sizes[:-1]))

    @property
    def scales(self) -> np.ndarray:
        return np.asarray(self.unit * np.exp(self.by_input + self.by_column[self.sources]))

    @property
    def rotation(self) -> np.ndarray | None:
        width = len(self.sources)
        return np.eye(width) + self.turn.reshape(width, width) if self.rotates else None

    @property
    def penalty(self) -> float:
        return float(np.exp(self.shape[0]) + MIN_PENALTY)

    @property
    def power(self) -> float:
        return float(MIN_POWER + (MAX_POWER - MIN_POWER) / (1 + np.exp(-self.shape[1])))

    def learn(self, steps: int, shrinkage: float, context: Context) -> None:
        """Descend on batches of neighbouring rows, which are as dense as the rows of a real fit."""
        random, count = np.random.default_rng(context.seed), len(self.truth)
        pool = self.problem.labels.sample(MAX_POOL_ROWS, context.seed)
        inputs = self.inputs[pool]
        squares = np.square(inputs)
        momentum, power = np.zeros((2, len(self.vector)))
        for step in range(steps):
            context.check_clock()
            rows = pool
            if len(pool) > 3 * BATCH_ROWS:
                weights = np.square(self.scales).astype(np.float32)
                distances = squares @ weights - inputs @ (2 * weights * random.choice(inputs))
                rows = pool[np.argpartition(distances, 2 * BATCH_ROWS)[: 2 * BATCH_ROWS]]
            rows = random.permutation(np.sort(rows))[:BATCH_ROWS]
            gradient = self.differentiate(rows)
            gradient += shrinkage * len(rows) / count * self._differentiate_prior()
            momentum += 0.3 * (gradient - momentum)
            power += max(0.05, 1 / (step + 1)) * (np.square(gradient) - power)
            cooling = min(1, 2 * (1 - step / steps))
            self.vector -= cooling * self.rates * momentum / (np.sqrt(power) + 1e-6)

    def _differentiate_prior(self) -> np.ndarray:
        columns, rest = self.by_column - self.by_column.mean(), np.zeros(sum(self.sizes[3:]))
        return np.concatenate([4 * self.by_input, columns, 4 * len(self.sources) * self.turn, rest])

    def differentiate(self, rows: np.ndarray) -> np.ndarray:
        """Return the gradient of these rows' leave-one-out negative log likelihood."""
        gradient, power, rotation = np.zeros_like(self.vector), self.power, self.rotation
        by_input, by_column, by_turn, by_shape, by_intercept = self._split(gradient)
        rotation = None if rotation is None else rotation.astype(np.float32)
        scaled = self.inputs[rows] * self.scales.astype(np.float32)
        points = scaled if rotation is None else scaled @ rotation
        squares = measure_squared_distances(points, points)
        logs = np.log(squares)
        exponents = _raise_to(logs, power)
        kernel = np.exp(-exponents)
        penalties = self.problem.penalise(self.penalty, rows)
        root = invert_factor(factorise(kernel + LEVEL_VARIANCE, penalties))
        inverse, targets = root.T @ root, self.problem.targets[rows]
        diagonal, coefficients = inverse.diagonal()[:, None], inverse @ targets
        errors = coefficients / diagonal
        by_prediction, by_shape[2], by_intercept[:] = self._differentiate_loss(rows, errors)

        pull = (by_prediction / diagonal).astype(np.float32)
        pair = [inverse @ pull / 2, coefficients]
        by_kernel = np.hstack(pair) @ np.hstack(pair[::-1]).T
        by_kernel -= inverse * (pull * errors).sum(axis=1) @ inverse
        by_shape[0] = by_kernel.diagonal() @ penalties * (1 - MIN_PENALTY / self.penalty)
        by_log = -by_kernel * kernel * exponents
        np.fill_diagonal(by_log, 0)
        slope = (power - MIN_POWER) * (MAX_POWER - power) / (MAX_POWER - MIN_POWER)
        by_shape[1] = np.vdot(by_log, logs) / 2 * slope
        by_square = by_log / np.maximum(squares, 1e-7)
        by_point = 2 * power * (by_square.sum(axis=1, keepdims=True) * points - by_square @ points)
        if rotation is not None:
            by_turn[:] = (scaled.T @ by_point).ravel()
            by_point = by_point @ rotation.T
        by_input[:] = (by_point * scaled).sum(axis=0)
        by_column[:] = np.bincount(self.sources, by_input, len(by_column))
        return gradient

    def _differentiate_loss(
        self, rows: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray | float]:
        """Return the gradients in the predictions, and in a classifier's slope and intercept."""
        task, weight = self.problem.labels.task, self.problem.weight[rows, None]
        targets = self.problem.targets[rows]
        predicted = targets - errors
        if not task.predicts_probabilities:
            gradients = losses.compute_gradients(task, targets, predicted) * weight
            return gradients * len(rows) / (1e-9 + abs(np.vdot(gradients, errors))), 0, 0
        slope = np.exp(self.shape[2])
        probabilities = losses.activate(task, predicted * slope + self.intercept)
        gradients = (probabilities - self.truth[rows]) * weight
        return gradients * slope, np.vdot(gradients, predicted) * slope, gradients.sum(axis=0)
