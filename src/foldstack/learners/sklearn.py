"""Any scikit-learn estimator as a learner, with the view that it needs and an inner grid search."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foldstack.cache import objects
from foldstack.cache.store import Artifacts
from foldstack.config.sweep import Dimension
from foldstack.core.column_statistics import compute_quantiles
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import View
from foldstack.errors import UserError, suggest
from foldstack.learners import estimator_costs, estimators, losses, skops_files
from foldstack.learners.contract import Context, FitFailed, Job, Learner, Shape, checked_params
from foldstack.learners.lineage import ResampledView, split_by_parents
from foldstack.learners.scaled_view import Scaling
from foldstack.learners.search_space import Space, linear_range, log_range

Kind = str | type | Mapping[str, Any]
Splits = list[tuple[np.ndarray, np.ndarray]]
VIEWS = ("raw", "scaled")
CALIBRATION_FOLDS = 3
ROWS_PER_PREDICTION = 2048
# Where an estimator reports no importance, this many predictions are spent on measuring it.
PERMUTED_PREDICTIONS = 2000
FOREST_SPACE = {"min_samples_leaf": log_range(1, 100), "max_features": linear_range(0.1, 1.0)}
WEIGHTINGS = Dimension(choices=("uniform", "distance"))
SPACES_BY_PREFIX: dict[str, Space] = {
    "LogisticRegression": {"C": log_range(1e-3, 100.0)},
    "SV": {"C": log_range(0.03, 30.0), "gamma": log_range(1e-3, 1.0)},
    "DecisionTree": {"max_depth": linear_range(2, 16), "min_samples_leaf": log_range(1, 200)},
    "RandomForest": FOREST_SPACE,
    "ExtraTrees": FOREST_SPACE,
    "KNeighbors": {"n_neighbors": log_range(3, 150), "weights": WEIGHTINGS},
    "AdaBoost": {"n_estimators": log_range(30, 300), "learning_rate": log_range(0.03, 1.5)},
    "Ridge": {"alpha": log_range(0.01, 1e4)},
    "Lasso": {"alpha": log_range(1e-5, 1.0)},
}


@dataclass(frozen=True)
class Fit:
    """A fitted estimator, whose `view` is a saved Scaling or the `fill` for missing values.

    A regression's estimator predicts in units of `spread` from `centre`.
    """

    estimator: Any
    view: Artifacts
    centre: float
    spread: float
    importance: np.ndarray | None = None
    grid_scores: Mapping[str, list[Any]] | None = None


class Estimator(Learner):
    """A learner for an `estimator` class, or for a classifier and a regressor.

    Inner folds of the training rows choose among the values in `grid` that `params` leaves open.
    `calibrate` fits a sigmoid to held-out scores; by default, only in place of margins.
    """

    libraries = ("sklearn",)

    def __init__(
        self,
        estimator: Kind | Sequence[Kind],
        params: Mapping[str, Any] | None = None,
        grid: Mapping[str, Sequence[Any] | None] | None = None,
        scoring: str | None = None,
        grid_folds: int = 3,
        view: str | None = None,
        calibrate: bool | None = None,
        trusted: Sequence[str] = (),
    ) -> None:
        kinds: Sequence[Any] = estimator if isinstance(estimator, list | tuple) else [estimator]
        self.specs = [kind if isinstance(kind, Mapping) else {"_target_": kind} for kind in kinds]
        if not self.specs or not all("_target_" in spec for spec in self.specs):
            raise UserError("A model's estimator must name a class, such as sklearn.svm.SVC.")
        self.kinds = [spec["_target_"] for spec in self.specs]
        # A worker elsewhere gets this learner, but not the objects that names stand for.
        known = objects.find_objects(repr(self.kinds))
        self.specs = [
            {**s, "_target_": known.get(s["_target_"], s["_target_"])} for s in self.specs
        ]
        self.keeps_rows = estimators.keeps_rows([self.kinds, self.specs, params])
        first = self.kinds[0]
        self.name = str(getattr(first, "__name__", first)).rpartition(".")[2]
        spaces = (space for start, space in SPACES_BY_PREFIX.items() if self.name.startswith(start))
        self.search_space = next(spaces, {})
        self.params, self.scoring, self.grid_folds = dict(params or {}), scoring, grid_folds
        grid = grid or {}
        self.grid = {k: v for k, v in grid.items() if v is not None and k not in self.params}
        self.view, self.calibrate, self.trusted = view, calibrate, trusted
        if view not in (None, *VIEWS):
            raise UserError(f"There is no view {view}. {suggest(str(view), VIEWS)}")
        if not isinstance(grid_folds, int) or grid_folds < 2:
            raise UserError(f"grid_folds must be 2 or more, not {grid_folds}.")
        for name, values in self.grid.items():
            if not isinstance(values, list | tuple) or not values:
                raise UserError(f"grid.{name} must list the values to try, as in [{values}].")

    def fit(self, job: Job) -> tuple[Fit, list[float]]:
        job.context.check_clock()
        estimator, context = self._configure(job), job.context
        is_raw = self.view == "raw" if self.view else estimators.is_tree_based(estimator)
        view = _fit_fill(job.rows, estimator) if is_raw else Scaling.fit(job.rows).to_artifacts()
        # SVR's margin and Lasso's penalty are in the target's units.
        centre, spread = (0.0, 1.0) if is_raw else losses.fit_target_scale(job.labels)
        rows, labels = estimators.resample_by_weight(estimator, job)
        inputs, labels = _transform(view, rows), losses.rescale(labels, centre, spread)
        try:
            with estimators.limit_to_one_thread():
                best, grid_scores = self._search_grid(estimator, rows, inputs, labels, context)
                estimator = estimators.clone_with(estimator, best)
                estimator = self._calibrate(estimator, rows, labels, context)
                if labels.task.is_pinball:
                    centre += spread * _find_quantile_shift(
                        estimator, rows, inputs, labels, context
                    )
                fit = Fit(estimators.fit(estimator, inputs, labels, context), view, centre, spread)
                importance = _measure_importance(fit, job.rows, labels.task)
        except ValueError as error:
            raise FitFailed(str(error).strip().partition("\n")[0]) from error
        return replace(fit, importance=importance, grid_scores=grid_scores), []

    def _configure(self, job: Job) -> Any:
        estimator = estimators.choose_for_task(estimators.build(self.specs), job.labels.task)
        top_level = {name: value for name, value in self.params.items() if "__" not in name}
        names = {name: name for name in estimator.get_params(deep=False)}
        checked_params(type(estimator).__name__, top_level, names, ["n_jobs"])
        estimator = estimators.clone_with(estimator, top_level)
        names = {name: name for name in estimator.get_params()}
        checked_params(type(estimator).__name__, self.params | self.grid, names, ["n_jobs"])
        nested = {name: value for name, value in self.params.items() if "__" in name}
        return estimators.clone_with(
            estimator, estimators.fill_seeds(estimator, job.context) | nested
        )

    def _search_grid(
        self, estimator: Any, rows: View, inputs: np.ndarray, labels: Labels, context: Context
    ) -> tuple[Artifacts, Artifacts | None]:
        """Return the best point of the grid, and a table of all of them."""
        from sklearn.model_selection import ParameterGrid

        points = list(ParameterGrid(self.grid))
        if len(points) == 1 or estimators.has_one_class(labels):
            return points[0], None
        splits = split_by_parents(rows, labels, self.grid_folds, context.seed)
        trials = (estimators.clone_with(estimator, point) for point in points)
        scores = [self._score(trial, splits, inputs, labels, context) for trial in trials]
        best = points[int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))]
        tried = {name: [str(point[name]) for point in points] for name in self.grid}
        return best, {**tried, "score": scores, "chosen": [point is best for point in points]}

    def _score(
        self, estimator: Any, splits: Splits, inputs: np.ndarray, labels: Labels, context: Context
    ) -> float:
        """Return the mean score over inner folds, where higher is better."""
        from sklearn.metrics import get_scorer

        scores = []
        for train, held in splits:
            context.check_clock()
            fresh = estimators.clone_with(estimator, {})
            trial = estimators.fit(fresh, inputs[train], labels.take(train), context)
            truth = labels.take(held)
            if self.scoring:
                weights = {} if truth.weight is None else {"sample_weight": truth.weight}
                scores.append(get_scorer(self.scoring)(trial, inputs[held], truth.y, **weights))
            else:
                scores.append(estimators.score_by_default(trial, inputs[held], truth))
        return round(float(np.mean(scores)), 8)

    def _calibrate(self, estimator: Any, rows: View, labels: Labels, context: Context) -> Any:
        from sklearn.calibration import CalibratedClassifierCV

        by_default = not hasattr(estimator, "predict_proba")
        is_wanted = by_default if self.calibrate is None else self.calibrate
        if not is_wanted or labels.task.kind == "regression" or estimators.has_one_class(labels):
            return estimator
        splits = split_by_parents(rows, labels, CALIBRATION_FOLDS, context.seed)
        # scikit-learn pools held-out scores only if each row has one. Otherwise each fold has a
        # sigmoid of its own, which needs every class among its held-out rows too.
        by_fold, classes = isinstance(rows, ResampledView), len(np.unique(labels.y))
        sides = [side for split in splits for side in (split if by_fold else split[:1])]
        if any(len(np.unique(labels.y[side])) < classes for side in sides):
            return estimator
        return CalibratedClassifierCV(estimator, cv=splits, ensemble=by_fold)

    def predict(self, model: Fit, rows: View, task: Task, threads: int) -> np.ndarray:
        def predict_batch(start: int) -> np.ndarray:
            inputs = _transform(model.view, rows.take(slice(start, start + ROWS_PER_PREDICTION)))
            with estimators.limit_to_one_thread():
                predicted = estimators.predict(model.estimator, inputs, task)
            return predicted * model.spread + model.centre

        with ThreadPoolExecutor(threads) as pool:
            batches = pool.map(predict_batch, range(0, len(rows), ROWS_PER_PREDICTION))
            return np.concatenate(list(batches))

    def importance(self, model: Fit, width: int) -> np.ndarray:
        return np.asarray(model.importance)

    def save(self, model: Fit) -> Artifacts:
        return {
            "estimator.skops": skops_files.dump(model.estimator, self.kinds, self.trusted),
            **{f"view_{name}": value for name, value in model.view.items()},
            "target_scale": [model.centre, model.spread],
            "shares": model.importance,
            **({"shown": model.grid_scores} if model.grid_scores else {}),
        }

    def load(self, artifacts: Artifacts) -> Fit:
        view = {name[5:]: artifacts[name] for name in artifacts if name.startswith("view_")}
        estimator = skops_files.load(artifacts["estimator.skops"], self.kinds, self.trusted)
        centre, spread = artifacts["target_scale"]
        return Fit(estimator, view, centre, spread, artifacts["shares"], artifacts.get("shown"))

    def memory(self, shape: Shape) -> int:
        model_bytes = estimator_costs.estimate_memory(self.name, self.params, shape)
        return 30 * shape.rows * shape.width + model_bytes

    def seconds(self, shape: Shape) -> float:
        def cost(share: float) -> float:
            smaller = replace(shape, rows=max(2, round(shape.rows * share)))
            last = {name: values[-1] for name, values in self.grid.items()}
            return estimator_costs.estimate_seconds(self.name, self.params | last, smaller)

        points, folds = math.prod(map(len, self.grid.values())), self.grid_folds
        search = points * folds * cost(1 - 1 / folds) if points > 1 else 0
        lacks_probabilities = self.name.endswith(("SVC", "RidgeClassifier"))
        calibrates = lacks_probabilities if self.calibrate is None else self.calibrate
        calibrates = shape.task.is_pinball if shape.task.kind == "regression" else calibrates
        folds = CALIBRATION_FOLDS if calibrates else 0
        return search + cost(1) + folds * cost(1 - 1 / CALIBRATION_FOLDS)


def _find_quantile_shift(
    estimator: Any, rows: View, inputs: np.ndarray, labels: Labels, context: Context
) -> float:
    """Return the task's quantile of held-out residuals, since most estimators predict a mean."""
    residuals = np.full(len(labels), np.nan)
    for train, held in split_by_parents(rows, labels, CALIBRATION_FOLDS, context.seed):
        context.check_clock()
        fresh = estimators.clone_with(estimator, {})
        trial = estimators.fit(fresh, inputs[train], labels.take(train), context)
        residuals[held] = labels.y[held] - trial.predict(inputs[held]).ravel()
    quantile, weight = labels.task.quantile, labels.weight
    return float(np.nanquantile(residuals, quantile, weights=weight, method="inverted_cdf"))


def _fit_fill(rows: View, estimator: Any) -> Artifacts:
    from sklearn.utils import get_tags

    # Not every release's trees take missing values under constraints, whatever their tags say.
    signs = getattr(estimator, "monotonic_cst", None)
    is_constrained = hasattr(estimator, "criterion") and signs is not None
    if get_tags(estimator).input_tags.allow_nan and not is_constrained:
        return {"fill": np.full(len(rows.columns), np.nan, dtype=np.float32)}
    medians = [compute_quantiles(column, [0.5])[0] for column in rows.dense().T]
    return {"fill": np.array(medians, dtype=np.float32)}


def _transform(view: Artifacts, rows: View) -> np.ndarray:
    """Return the inputs in float64, so that a row's sums do not depend on its batch."""
    if "fill" not in view:
        return Scaling.from_artifacts(view).apply(rows).astype(np.float64)
    values = rows.dense()
    return np.where(np.isnan(values), view["fill"], values).astype(np.float64)


def _measure_importance(fit: Fit, rows: View, task: Task) -> np.ndarray:
    """Return the estimator's importances, or how far shuffling a column moves predictions."""
    width, estimator, view = len(rows.columns), fit.estimator, fit.view
    sources = np.arange(width) if "fill" in view else Scaling.from_artifacts(view).source_columns
    if hasattr(estimator, "feature_importances_"):
        sizes = np.nan_to_num(estimator.feature_importances_).clip(0)
        return np.bincount(sources, sizes, width)
    size = min(len(rows), max(4, PERMUTED_PREDICTIONS // width))
    inputs = _transform(view, rows.take(np.linspace(0, len(rows) - 1, size).astype(np.int64)))
    baseline, moved = estimators.predict(estimator, inputs, task), []
    for columns in np.array_split(np.arange(width), math.ceil(width / 64)):
        is_shuffled = (sources == columns[:, None])[:, None]
        shuffled = np.where(is_shuffled, np.roll(inputs, 1, axis=0), inputs)
        predicted = estimators.predict(estimator, shuffled.reshape(-1, inputs.shape[1]), task)
        changes = predicted.reshape(len(columns), size, -1) - baseline
        moved.append(np.square(changes).mean(axis=(1, 2)))
    return np.concatenate(moved)
