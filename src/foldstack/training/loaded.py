"""Fitted models in memory, which predict with no store."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from foldstack.cache.spill import allocate
from foldstack.core.matrix import Matrix, View
from foldstack.training import user_code
from foldstack.training.fold_fit import FoldFit, LoadedFit
from foldstack.training.models import FittedModel, FoldModel, Model, read_artifacts
from foldstack.training.scheduler import limit_blas
from foldstack.training.step_work import LoadedStep

# Fewer rows take less time than starting threads does.
MIN_THREADED_ROWS = 200
# A chunk's fold steps give about this many values, whatever the number of rows.
CELLS_PER_CHUNK, MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 10_000_000, 5_000, 50_000
Watch = Callable[[int], None]


class _Part:
    """A fitted fold step or learner, and the steps whose columns it sees.

    Neither a library's model nor the user's code need be safe to share, so each has a lock. The
    user's code may also change the columns that it reads, so it shares none with the others.
    """

    def __init__(
        self, apply: Callable[[View, int], Any], sees: tuple["_Part", ...], code: object
    ) -> None:
        self._apply, self.sees, self._lock = apply, sees, threading.Lock()
        self._is_users = user_code.is_users(code)

    def apply(self, view: View, threads: int) -> Any:
        view = replace(view, plain=None) if self._is_users else view
        with self._lock:
            return self._apply(view, threads)


class LoadedModels:
    """Models that apply a fold step once however many share it, and a refit once for all folds."""

    def __init__(self, models: Mapping[str, FittedModel]) -> None:
        self._steps: dict[object, _Part] = {}
        self._fits: dict[object, _Part] = {}
        self._step_width = 0
        self._members = {
            name: [self._load_member(fitted.model, member) for member in fitted.members]
            for name, fitted in models.items()
        }
        steps = list(self._steps.values())
        depths = sorted({len(step.sees) for step in steps})
        self._waves = [[step for step in steps if len(step.sees) == depth] for depth in depths]
        self._waves.append(list(self._fits.values()))

    def _load_member(self, model: Model, member: FoldModel) -> _Part:
        steps: tuple[_Part, ...] = ()
        fitted = zip(model.steps.values(), member.steps, model.visible_step_counts, strict=True)
        for recipe, state, visible in fitted:
            if (key := (state.key, steps[:visible])) not in self._steps:
                step = LoadedStep(recipe(), read_artifacts(state))
                self._steps[key] = _Part(step.apply, steps[:visible], step.step)
                self._step_width += len(step.columns)
            steps += (self._steps[key],)
        if (key := (member.model.key, steps)) not in self._fits:
            learner, fit = model.create_learner(), FoldFit(read_artifacts(member.model))
            self._fits[key] = _Part(LoadedFit(learner, fit, model.task).apply, steps, learner)
        return self._fits[key]

    def predict(
        self, matrix: Matrix, threads: int = 1, watch: Watch = lambda rows_done: None
    ) -> dict[str, np.ndarray]:
        if len(matrix) < MIN_THREADED_ROWS:
            return self._predict_chunk(matrix, np.arange(len(matrix)), map, 1)
        size = CELLS_PER_CHUNK // (len(matrix.columns) + self._step_width)
        size, predicted = min(max(size, MIN_CHUNK_ROWS), MAX_CHUNK_ROWS), dict[str, np.ndarray]()
        with limit_blas(), ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(matrix), size):
                if len(matrix) > size:
                    watch(start)
                rows = np.arange(start, min(start + size, len(matrix)))
                for name, values in self._predict_chunk(matrix, rows, pool.map, threads).items():
                    if name not in predicted:
                        predicted[name] = allocate((len(matrix), values.shape[1]), values.dtype)
                    predicted[name][start : start + size] = values
        return predicted

    def _predict_chunk(
        self, matrix: Matrix, rows: np.ndarray, run: Callable[..., Iterable[Any]], threads: int
    ) -> dict[str, np.ndarray]:
        results, plain = dict[_Part, Any](), View(matrix, rows)
        for wave in self._waves:
            views = {
                seen: View(matrix, rows, [results[step] for step in seen], plain=plain)
                for seen in dict.fromkeys(part.sees for part in wave)
            }
            apply = partial(_Part.apply, threads=max(1, threads // (len(wave) or 1)))
            results |= zip(wave, run(apply, wave, [views[p.sees] for p in wave]), strict=True)
        return {
            name: average_predictions([results[member] for member in members])
            for name, members in self._members.items()
        }


def average_predictions(predictions: Iterable[np.ndarray]) -> np.ndarray:
    """Sum in float64 and in order, holding one of the predictions at a time."""
    others = iter(predictions)
    first, count = next(others), 1
    total = first.astype(np.float64)
    for values in others:
        total += values
        count += 1
    return (total / count).astype(first.dtype)
