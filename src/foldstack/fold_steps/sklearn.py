"""Any scikit-learn transformer as a fold step."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags

from foldstack.cache import objects
from foldstack.core.column_statistics import compute_quantiles
from foldstack.core.labels import Labels
from foldstack.core.matrix import ROWS_PER_COPY, View
from foldstack.errors import UserError
from foldstack.fold_steps.columns import Names, ReshapingStep, as_list, match_columns
from foldstack.fold_steps.contract import INNER_FOLDS, Features, State, split_folds
from foldstack.learners import estimators, skops_files
from foldstack.learners.contract import Context

# Fitted transformers of scikit-learn's hold these types, which skops does not trust by default.
TRUSTED = (
    "numpy.dtype", "numpy.mean", "scipy.sparse._csr.csr_matrix",
    "scipy.interpolate._bsplines.BSpline", "scipy._lib.array_api_compat.numpy._aliases.asarray",
)  # fmt: skip


class Transformer(ReshapingStep):
    """A transformer's outputs as features named PREFIX_OUTPUT; a selector only drops columns.

    It gets the labels only if it needs them or is declared `supervised`, and is then cross-fitted.
    Unless it accepts missing values, they are filled with the training rows' medians.
    """

    def __init__(
        self,
        transformer: str | type,
        params: Mapping[str, Any] | None = None,
        columns: Names = None,
        replace: bool = False,
        prefix: str | None = None,
        supervised: bool = False,
        trusted: Sequence[str] = (),
    ) -> None:
        self.target, self.columns, self.replace = transformer, columns, replace
        self.trusted = [*TRUSTED, *as_list(trusted)]
        self.keeps_rows = estimators.keeps_rows([transformer, params])
        if objects.is_object(transformer) and not objects.find_objects(str(transformer)):
            # A saved run has the fitted transformer, and so does without the object.
            self.prefix = prefix or str(transformer).rpartition(".")[2].lower()
            return
        with self._explain_errors("Check the step's params."):
            self.template = estimators.build({**(params or {}), "_target_": transformer})
            nested = [self.template, *self.template.get_params().values()]
            nested = [_check_params(value) for value in nested if hasattr(value, "fit")]
        if not hasattr(self.template, "transform"):
            raise UserError(f"{transformer} cannot transform new rows. Name a class that can.")
        self.is_supervised = supervised or any(map(_is_supervised, nested))
        self.allows_nan = any(get_tags(estimator).input_tags.allow_nan for estimator in nested)
        self.prefix = prefix or type(self.template).__name__.lower()

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        if not (names := match_columns(rows, self.columns, self.kind, strict=False)):
            return {}, {}
        fill = [np.nan if self.allows_nan else compute_quantiles(rows[n], [0.5])[0] for n in names]
        state: dict[str, Any] = {"names": names, "fill": np.array(fill)}
        inputs = _read_inputs(rows, state)
        remedy = "Check the step's params and columns."
        with self._explain_errors(remedy), estimators.limit_to_one_thread():
            fitted = self._fit_clone(inputs, labels, context)
            if isinstance(fitted, SelectorMixin):
                return {"dropped": np.array(names)[~fitted.get_support()].tolist()}, {}
            state["transformer.skops"] = skops_files.dump(fitted, [self.target], self.trusted)
            state["dropped"] = names if self.replace else []
            if self.is_supervised:
                return state, self._cross_fit(fitted, inputs, names, labels, context)
            return state, self._apply(fitted, inputs, names)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        fitted = skops_files.load(state["transformer.skops"], [self.target], self.trusted)
        remedy = "Set params that accept new values."
        with self._explain_errors(remedy), estimators.limit_to_one_thread():
            return self._apply(fitted, _read_inputs(rows, state), state["names"])

    def _fit_clone(self, inputs: np.ndarray, labels: Labels, context: Context) -> Any:
        context.check_clock()
        given = self.template.get_params()
        unset: dict[str, Any] = dict(estimators.fill_seeds(self.template, context))
        if labels.task.kind == "regression":
            # TargetEncoder would take each whole-numbered amount for a class.
            unset |= {key: "continuous" for key in given if key.endswith("target_type")}
        y = labels.y if self.is_supervised else None
        return clone(self.template).set_params(**unset).fit(inputs.copy(), y)

    def _cross_fit(
        self, fitted: Any, inputs: np.ndarray, names: list[str], labels: Labels, context: Context
    ) -> Features:
        """Return each row's features from a fit to the other inner folds."""
        features = {n: np.full(len(inputs), np.nan) for n in self._apply(fitted, inputs[:1], names)}
        for train, held in split_folds(labels.partition(INNER_FOLDS, context.seed)):
            inner = self._fit_clone(inputs[train], labels.take(train), context)
            sample = inputs[train[:: len(train) // ROWS_PER_COPY + 1]]
            ours, theirs = (self._apply(model, sample, names) for model in (inner, fitted))
            for name, values in self._apply(inner, inputs[held], names).items():
                if name in features:
                    # A projection such as LDA's has an arbitrary sign, which must match new rows'.
                    is_flipped = np.nansum(ours[name] * theirs[name]) < 0
                    features[name][held] = -values if is_flipped else values
        return features

    def _apply(self, fitted: Any, inputs: np.ndarray, names: list[str]) -> Features:
        outputs = fitted.transform(inputs)
        outputs = outputs.astype(np.float32).toarray() if issparse(outputs) else outputs
        outputs = np.asarray(outputs, np.float32).reshape(len(inputs), -1)
        try:
            titles = fitted.get_feature_names_out(names)
        except AttributeError:
            titles = range(outputs.shape[1])
        return {f"{self.prefix}_{t}": values for t, values in zip(titles, outputs.T, strict=True)}

    @contextmanager
    def _explain_errors(self, remedy: str) -> Iterator[None]:
        try:
            yield
        except (AttributeError, TypeError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(f"The transformer {self.target} failed: {reason}. {remedy}") from error


def _check_params(estimator: Any) -> Any:
    """Validate the parameters before any fit, after restoring tuples, which YAML cannot write."""
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        if isinstance(parameter.default, tuple) and isinstance(getattr(estimator, name), list):
            setattr(estimator, name, tuple(getattr(estimator, name)))
    if hasattr(estimator, "_parameter_constraints"):
        estimator._validate_params()
    return estimator


def _is_supervised(estimator: Any) -> bool:
    """Return whether a fit needs labels, which the tags of selectors and of PLS do not say."""
    y = inspect.signature(estimator.fit).parameters.get("y")
    needs_y = get_tags(estimator).target_tags.required or (y is not None and y.default is y.empty)
    is_pls = type(estimator).__module__.startswith("sklearn.cross_decomposition")
    return needs_y or is_pls or isinstance(estimator, SelectorMixin)


def _read_inputs(rows: View, state: State) -> np.ndarray:
    """Return the file's own values in float64, so that a row's sums do not depend on its batch."""
    values = rows.read_columns(state["names"]).T
    offsets = [rows.get_column(name).offset for name in state["names"]]
    return np.asarray(np.where(np.isnan(values), state["fill"], values) + offsets)
