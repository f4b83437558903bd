"""The whole pipeline as scikit-learn estimators."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from foldstack.cache import objects
from foldstack.core.pandas_frames import is_pandas
from foldstack.data.classes import choose_positive, find_class_by_figure, strip_zeros
from foldstack.data.loading import MIN_ROWS
from foldstack.data.tables.levels import PADDING
from foldstack.python import estimator_inputs as inputs
from foldstack.python import estimator_results as results
from foldstack.python.api import compose_config, run_config
from foldstack.python.estimator_inputs import InputError, raise_value_errors
from foldstack.python.result_frames import locate_training_rows
from foldstack.serving import outputs, saving
from foldstack.serving.predictor import Tables, load
from foldstack.serving.rows import convert_tables
from foldstack.system.terminal import QuietTerminal, Terminal
from foldstack.validation.metrics import get_metric

KEYS = ("preset", "model", "time_budget", "metric", "cv", "threads", "memory", "seed")
RUN_KEYS = {"step", "data_dir", "train", "test", "sample", "target", "task"}
# No file joins X, whose columns are by scikit-learn's convention those that `predict` will get.
ONLY_X = {"test": False, "sample": False, "find_tables": False, "features_known": True}


class _Stack(BaseEstimator):
    def __init__(
        self,
        preset: str | None = None,
        *,
        model: Any = None,
        time_budget: float | None = None,
        metric: Any = None,
        cv: Any = None,
        threads: int | None = None,
        memory: int | str | None = None,
        seed: int = 0,
        config: Mapping[str, Any] | None = None,
        output_dir: str | PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.preset, self.model, self.time_budget, self.metric = preset, model, time_budget, metric
        self.cv, self.threads, self.memory, self.seed = cv, threads, memory, seed
        self.config, self.output_dir, self.verbose = config, output_dir, verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, tables: Tables = None
    ) -> Self:
        """Build features, cross-validate the models and stack them.

        Rows of one of the `groups` stay in one fold. `tables` maps names to side tables, whose
        keys are found as a folder's are.
        """
        started = time.time()
        self.__dict__.pop("predictor_", None)
        with raise_value_errors():
            rows, self.tables_ = inputs.check_rows(self, X, reset=True), convert_tables(tables)
            self._columns = inputs.name_columns(rows)
            train, keys = self._make_training_table(rows, y, sample_weight, groups)
            with (
                nullcontext(self.output_dir)
                if self.output_dir
                else tempfile.TemporaryDirectory() as folder
            ):
                config = self._compose(keys | {"output_dir": str(folder)}, rows)
                terminal = Terminal() if self.verbose else QuietTerminal(shows_progress=True)
                frames = {**self.tables_, "train": train}
                result, origins = run_config(config, frames, started, terminal)
                assert result.folder is not None and result.oof is not None
                predictor = load(result.folder, self.threads)
                self._files = saving.read_files(result.folder, predictor.held)
        self.predictor_, self.scores_, self.oof_score_ = predictor, result.scores, result.score
        self.run_folder_ = result.folder if self.output_dir else None
        self._objects = objects.find_objects(repr(config))
        places = locate_training_rows(result.oof["id"], train, origins.ids or ())
        self.oof_predictions_ = self._arrange_oof(
            results.gather_oof(result.oof, places, len(train))
        )
        self.leaderboard_ = results.tabulate_models(result.scores)
        self.importances_ = results.list_importances(predictor)
        self.feature_importances_ = results.sum_by_column(self.importances_, self._columns)
        return self

    def _make_training_table(
        self, rows: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[pl.DataFrame, dict[str, Any]]:
        train = inputs.make_table(rows, keeps_index=bool(self.tables_))
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        name, labels = getattr(y, "name", None), inputs.check_column("y", y, len(train))
        if len(train) < MIN_ROWS:
            raise InputError(f"X has n_samples={len(train)}. Give at least {MIN_ROWS} rows.")
        keys: dict[str, Any] = {"id": inputs.find_id(train)}
        labels, of_task = self._read_labels(labels)
        train, target = inputs.add_column(
            train, name if name and type(name) is str else "target", labels
        )
        keys |= of_task | {"target": target}
        if labels.dtype == object:  # Even NA is then a class.
            keys["types"] = {target: "id"}
        if sample_weight is not None:
            weight = inputs.check_column("sample_weight", sample_weight, len(train))
            if len(np.unique(labels[weight != 0])) < 2:
                raise InputError(
                    "The rows whose sample_weight is not zero have fewer than two classes or "
                    "amounts. Give more rows a weight."
                )
            train, keys["weight"] = inputs.add_column(train, "sample_weight", weight)
        if groups is not None:
            names = inputs.check_column("groups", groups, len(train))
            train, group = inputs.add_column(train, "group", names)
            keys["cv"] = {"group": group}
        return train, keys

    def _compose(self, of_data: dict[str, Any], rows: Any) -> dict[str, Any]:
        """Compose the configuration. The user's `config` overrides what was read off the data."""
        if refused := RUN_KEYS & (self.config or {}).keys():
            raise InputError(f"An estimator's config cannot set {min(refused)}. Use foldstack.run.")
        keys = {key: getattr(self, key) for key in KEYS if getattr(self, key) is not None}
        keys |= {"output_dir": of_data.pop("output_dir"), **(self.config or {})}
        given = dict(keys.pop("competition", None) or {})
        types = {"types": of_data.get("types", {}) | given.get("types", {})}
        competition = ONLY_X | of_data | given | types
        return compose_config(competition, (), keys, not isinstance(rows, pl.DataFrame))

    def _read_labels(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the target's column, and the keys that describe the task."""
        raise NotImplementedError

    def _arrange_oof(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0]

    def _read_rows(self, X: Any, tables: Tables) -> tuple[Any, Tables]:
        check_is_fitted(self)
        rows = inputs.check_rows(self, X, reset=False)
        if isinstance(rows, np.ndarray) and self._columns != self.predictor_.columns:
            import pandas as pd

            rows = pd.DataFrame(rows, columns=self._columns)
        elif not isinstance(rows, np.ndarray) and inputs.name_columns(rows) != self._columns:
            names = dict(zip(rows.columns, self._columns, strict=True))
            rows = rows.rename(columns=names) if is_pandas(rows) else rows.rename(names)
        return rows, {**self.tables_, **(tables or {})}

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the run's folder, which `foldstack.load` and the command line open."""
        check_is_fitted(self)
        saving.check_stands_alone(self.predictor_.runs.values())
        return saving.save(self._files, self.predictor_.held, Path(path))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        objects.restore_objects(state.get("_objects", {}))
        super().__setstate__(state)

    def _repr_html_(self) -> str | None:
        if not self.__sklearn_is_fitted__():
            return None
        return results.render_summary(repr(self), self.scores_, self.leaderboard_)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if (page := self._repr_html_()) is None:
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "text/html": page}


class StackClassifier(ClassifierMixin, _Stack):
    """A stack of cross-validated models for two or more classes.

    The parameters are the command line's keys, and `config` is a dict of any others. Unless
    `output_dir` is set, nothing is cached and no file is left. With `verbose`, it prints as the
    command line does, and otherwise its notes are warnings.
    """

    def _read_labels(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        inputs.check_labels(y)
        check_classification_targets(y)
        if isinstance(self.metric, str) and get_metric(self.metric).kinds == ("regression",):
            raise self._explain_amounts()
        self.classes_ = np.unique(y)
        names = self._spell_classes()
        if len(names) < 2:
            raise InputError(f"y has only one class, {names[0]}, so there is nothing to learn.")
        if len(set(names)) < len(names) or "" in names:
            raise InputError("Some classes of y are blank, or differ only in spaces. Rename them.")
        keys: dict[str, Any] = {"task": "binary" if len(names) == 2 else "multiclass"}
        if len(names) == 2:
            keys["positive"] = choose_positive(names, None, ()) or names[1]
        return y if y.dtype.kind in "biuf" else y.astype(str).astype(object), keys

    def _spell_classes(self) -> list[str]:
        return [strip_zeros(str(label).strip(PADDING)) for label in self.classes_]

    def _explain_amounts(self) -> InputError:
        return InputError(
            "This metric is for amounts or ordered classes, which get no probabilities. Use "
            "StackRegressor, which under qwk predicts the classes."
        )

    def _arrange_oof(self, values: np.ndarray) -> np.ndarray:
        if not all(
            r.stack.model.task.predicts_probabilities for r in self.predictor_.runs.values()
        ):
            raise self._explain_amounts()
        trained = list(map(str, self.predictor_.classes_))
        names = self._spell_classes()
        self._places = [trained.index(str(find_class_by_figure(name, trained))) for name in names]
        return outputs.to_probabilities(values)[:, self._places]

    def predict(self, X: Any, tables: Tables = None) -> np.ndarray:
        """Return the likeliest classes, or those that a threshold or a metric on labels gives."""
        rows, tables = self._read_rows(X, tables)
        with raise_value_errors():
            predicted = self.predictor_.predict(rows, tables)
        is_class = predicted[:, None] == self.predictor_.classes_[self._places]
        return np.asarray(self.classes_[is_class.argmax(axis=1)])

    def predict_proba(self, X: Any, tables: Tables = None) -> np.ndarray:
        """Return rows by `classes_`. Side tables are those of `fit`, unless others are given."""
        rows, tables = self._read_rows(X, tables)
        with raise_value_errors():
            return self.predictor_.predict_proba(rows, tables)[:, self._places]


class StackRegressor(RegressorMixin, _Stack):
    """A stack of cross-validated models for an amount, with StackClassifier's parameters."""

    def _read_labels(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        inputs.check_labels(y)
        try:
            amounts = y if y.dtype.kind in "iuf" else y.astype(np.float64)
        except ValueError as error:
            raise InputError(
                f"y must hold numbers ({error}). For classes, use StackClassifier."
            ) from None
        return amounts, {"task": "regression"}

    def predict(self, X: Any, tables: Tables = None) -> np.ndarray:
        """Return the amounts. Side tables are those of `fit`, unless others are given."""
        rows, tables = self._read_rows(X, tables)
        with raise_value_errors():
            return self.predictor_.predict(rows, tables)
