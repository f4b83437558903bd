"""Writing the Python objects among a call's keys as the `_target_` that each stands for."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from foldstack.cache import objects
from foldstack.core.names import split_words
from foldstack.errors import UserError
from foldstack.features.blocks import find_frame_library

TARGET = "_target_"
ESTIMATOR, PIPELINE = (
    "foldstack.learners.sklearn.Estimator",
    "foldstack.learners.pipeline.FramePipeline",
)
TRANSFORMER = "foldstack.fold_steps.sklearn.Transformer"
Path = tuple[object, ...]


class GivenSplits:
    """A splitter for pairs of training and validation positions."""

    def __init__(self, splits: Iterable[tuple[Any, Any]]) -> None:
        self.splits = [(np.asarray(train), np.asarray(valid)) for train, valid in splits]

    def split(self, *_: object) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return iter(self.splits)


def name_objects(value: Any, has_pandas: bool, path: Path = ()) -> Any:
    """Return the keys as YAML could hold them. A block gets pandas if the call `has_pandas`."""
    if path[-1:] == ("cv",):
        value = _read_cv(value)
    if _is_code(value):
        value = {TARGET: value}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [name_objects(item, has_pandas, (*path, None)) for item in value]
    if not isinstance(value, Mapping):
        return value
    keys = {k: name_objects(v, has_pandas, (*path, k)) for k, v in value.items() if k != TARGET}
    if TARGET not in value:
        return keys
    target = value[TARGET]
    described = _describe(target, has_pandas, path) if _is_code(target) else {TARGET: target}
    return described | keys


def _read_cv(cv: Any) -> Any:
    """Accept what scikit-learn does: a number of folds, a splitter, or the splits themselves."""
    if isinstance(cv, int | np.integer):
        return {"folds": cv}
    return GivenSplits(cv) if isinstance(cv, list | tuple | Iterator) else cv


def _is_code(value: object) -> bool:
    return callable(value) or objects.is_instance(value)


def _describe(code: Any, has_pandas: bool, path: Path) -> dict[str, Any]:
    """Return the keys for an object, which its place in the configuration gives a role."""
    section, is_sklearn = path[-2] if len(path) > 1 else None, hasattr(code, "get_params")
    if path == ("model",) or section in ("models", "preset"):
        title = split_words(getattr(code, "__name__", type(code).__name__))
        keys = _describe_estimator(code) if is_sklearn else {TARGET: objects.name_object(code)}
        return {"name": title, **keys} if path == ("model",) else keys
    if section == "fold_steps" and is_sklearn:
        if not hasattr(code, "transform"):
            raise UserError(
                f"The fold step {path[-1]} has no transform method. Give a transformer, or for a "
                "sampler, a step of foldstack.fold_steps.sampling."
            )
        return {TARGET: TRANSFORMER, "transformer": objects.name_object(_unfit(code))}
    if path[-1:] == ("metric",) and hasattr(code, "_score_func"):
        raise UserError("metric is a scorer. Give the function that make_scorer was given instead.")
    keys = {TARGET: objects.name_object(_unfit(code) if is_sklearn else code)}
    if section in ("blocks", "details") and "logs" not in path:
        return keys | ({"pandas": True} if has_pandas and not find_frame_library(code) else {})
    return keys


def _describe_estimator(code: Any) -> dict[str, Any]:
    from foldstack.learners.pipeline import reads_frames

    estimator = _unfit(code)
    learner = PIPELINE if reads_frames(estimator) else ESTIMATOR
    return {TARGET: learner, "estimator": objects.name_object(estimator)}


def _unfit(code: Any) -> Any:
    from sklearn.base import clone

    return code() if inspect.isclass(code) else clone(code)
