"""The rows that one model has on each split: the split's own, and any extra and test rows.

Fold steps are fitted on the rows with true labels. They transform all the others as new rows, so a
pseudo-label never becomes a feature, and a test row has the features that it is predicted from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts, Entry, Store, digest
from foldstack.core.labels import Labels
from foldstack.core.matrix import Matrix, StoredMatrix, View, make_step_matrix
from foldstack.core.term_counts import TermCounts
from foldstack.fold_steps.contract import Features, FoldStep, State
from foldstack.learners.contract import Context
from foldstack.training.models import Model
from foldstack.training.predictions import Dataset
from foldstack.validation.extra_rows import join_labels
from foldstack.validation.folds import Split, goes_forward


class SplitRows:
    """One model's rows, numbered through the training rows, the extra rows and the test rows."""

    def __init__(self, data: Dataset, model: Model, store: Store) -> None:
        self.data, self.model, self.store = data, model, store
        self.labels = data.extra.labels if data.extra else data.labels
        self.sources = {n: getattr(step(), "fitted_on", "train") for n, step in model.steps.items()}
        self.test = data.test if data.pseudo or "all" in self.sources.values() else None

    @cached_property
    def key(self) -> str:
        """A key for the rows beside the training rows, and for how they are used."""
        parts = [part and part.key for part in (self.data.extra, self.data.pseudo, self.test)]
        return digest(parts, "all" in self.sources.values())

    def take_training(self, split: Split, steps: Sequence[Entry]) -> tuple[View, Labels]:
        """Return what the learner trains on."""
        fitted = self._list_fitted(split)
        view, labels = self._view("train", fitted, steps), self.labels.take(fitted)
        if not self.data.pseudo:
            return view, labels
        rows, drawn = self.data.pseudo.draw(split, self.labels)
        return self._gather(split, rows + len(self.labels), steps, view), join_labels(labels, drawn)

    def take_step_inputs(
        self, name: str, split: Split, earlier: Sequence[Entry]
    ) -> tuple[FoldStep, View, Labels, View]:
        """Return a new step, the rows and labels to fit it on, and the rows to transform."""
        step, fitted = self.model.steps[name](), self._list_fitted(split)
        labels = self.labels.take(fitted)
        if self.sources[name] == "extra":
            source = self._select_extra(split)
            theirs = self.labels.take(source).prepare_for_learner(labels.task.pointwise)
            step = _FittedOnOthers(step, self._gather(split, source, earlier), theirs)
        elif self.sources[name] == "all":
            source = np.union1d(fitted, self._list_unlabelled(split))
            unknown = Labels(labels.task, np.zeros(len(source), dtype=labels.y.dtype))
            step = _FittedOnOthers(step, self._gather(split, source, earlier), unknown)
        others = self._view("valid", self._list_others(split), earlier)
        labels = labels.prepare_for_learner(labels.task.pointwise)
        return step, self._view("train", fitted, earlier), labels, others

    @cached_property
    def matrix(self) -> StoredMatrix:
        extra = self.data.extra and self.data.extra.matrix
        parts = [part for part in (self.data.train, extra, self.test) if part]
        return join_matrices(parts, self.store) if len(parts) > 1 else parts[0]

    def _select_extra(self, split: Split) -> np.ndarray:
        return self.data.extra.select(split) if self.data.extra else split.train[:0]

    def _list_fitted(self, split: Split) -> np.ndarray:
        if not (self.data.extra and self.data.extra.are_trained_on):
            return split.train
        return np.concatenate([split.train, self._select_extra(split)])

    def _list_test(self) -> np.ndarray:
        return np.arange(len(self.labels), len(self.matrix.loaded))

    def _list_unlabelled(self, split: Split) -> np.ndarray:
        """List the rows that stand beside the training rows in a statistic of all rows.

        A forward fold has its validation rows in place of the test rows, and nothing later.
        """
        if len(split.valid) and goes_forward(split, self.data.labels):
            return split.valid
        return np.concatenate([np.arange(len(self.data.labels)), self._list_test()])

    def _list_others(self, split: Split) -> np.ndarray:
        """List the validation rows, and then the other rows that are read but not fitted on."""
        needed = [self._select_extra(split)]
        needed += [self._list_test()] if self.data.pseudo else []
        needed += [self._list_unlabelled(split)] if "all" in self.sources.values() else []
        if not any(map(len, needed)):
            return split.valid
        placed = np.concatenate([self._list_fitted(split), split.valid])
        return np.concatenate([split.valid, np.setdiff1d(np.concatenate(needed), placed)])

    def _view(self, role: str, rows: np.ndarray, steps: Sequence[Entry]) -> View:
        outputs = [make_step_matrix(step[f"_{role}"], step) for step in steps]
        return View(self.matrix.loaded, rows, outputs)

    def _gather(
        self, split: Split, rows: np.ndarray, steps: Sequence[Entry], after: View | None = None
    ) -> View:
        """Return any rows that the steps have fitted or transformed, `after` the fitted ones."""
        stored = np.concatenate([self._list_fitted(split), self._list_others(split)])
        position = np.zeros(len(self.matrix.loaded), dtype=np.int64)
        position[stored] = np.arange(len(stored))
        taken = np.concatenate([np.arange(len(after or ())), position[rows]])
        outputs = [
            make_step_matrix(np.concatenate([step["_train"], step["_valid"]])[taken], step)
            for step in steps
        ]
        return View(self.matrix.loaded, stored[taken], outputs)


@dataclass(frozen=True)
class _FittedOnOthers:
    """A step that learns from `source`, and to which the training rows outside that are new."""

    step: FoldStep
    source: View
    labels: Labels

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        state, fitted = self.step.fit(self.source, self.labels, context)
        is_fitted = np.isin(rows.rows, self.source.rows)
        positions = np.searchsorted(self.source.rows, rows.rows[is_fitted])
        if is_fitted.all() or not fitted:
            return state, {name: values[positions] for name, values in fitted.items()}
        features = self.step.transform(rows, state, context)
        for name, values in features.items():
            values[is_fitted] = fitted[name][positions]
        return state, features

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return self.step.transform(rows, state, context)


def join_matrices(parts: Sequence[StoredMatrix], store: Store) -> StoredMatrix:
    """Store matrices of one layout end to end, with their details."""

    def join(details: str | None) -> Artifacts:
        whole = [part.loaded for part in parts]
        pieces = [matrix.details[details] for matrix in whole] if details else whole
        joined = Matrix(np.concatenate([piece.values for piece in pieces]), pieces[0].columns)
        if details:
            starts = np.cumsum([0, *map(len, whole)])
            owners = [start + piece.owner for piece, start in zip(pieces, starts, strict=False)]
            terms = {n: TermCounts.join([p.terms[n] for p in pieces]) for n in pieces[0].terms}
            joined = replace(joined, owner=np.concatenate(owners), terms=terms)
        elif raws := [piece.raw for piece in pieces if piece.raw is not None]:
            joined = replace(joined, raw=pl.concat(raws, how="vertical_relaxed"))
        return joined.to_artifacts()

    def locate(details: str | None) -> Entry:
        inputs = ([part.key for part in parts], details, code_key(__name__))
        return store.entry("matrices", *inputs, build=partial(join, details))

    return StoredMatrix(locate(None), {name: locate(name) for name in parts[0].details})
