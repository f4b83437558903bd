"""What cross-validation takes, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldstack.cache.store import Entry, digest
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, StoredMatrix, View, list_columns_after, make_step_matrix
from foldstack.training.fold_fit import FoldFit
from foldstack.training.loaded import average_predictions
from foldstack.training.models import FittedModel, FoldModel
from foldstack.validation.extra_rows import ExtraRows, PseudoLabels
from foldstack.validation.folds import Folds, Split


@dataclass(frozen=True)
class Dataset:
    """The training rows and their folds, the rows to predict, and any others to train on.

    Without `predicts_test`, the test rows serve only for pseudo-labels and statistics.
    """

    train: StoredMatrix
    labels: Labels
    folds: Folds
    test: StoredMatrix | None = None
    extra: ExtraRows | None = None
    pseudo: PseudoLabels | None = None
    predicts_test: bool = True

    @property
    def to_predict(self) -> StoredMatrix | None:
        return self.test if self.predicts_test else None

    @property
    def added_rows(self) -> int:
        """The most rows that a fold trains on beside its own, counting each test row once."""
        extra = self.extra.count if self.extra and self.extra.are_trained_on else 0
        return extra + (self.pseudo.count if self.pseudo and not self.folds.is_forward else 0)

    def count_rows(self, split: Split) -> int:
        """Count the rows that this split trains on, each test row once."""
        extra = len(self.extra.select(split)) if self.extra and self.extra.are_trained_on else 0
        is_taught = self.pseudo and self.pseudo.find_teachers(split, self.labels)
        return len(split.train) + extra + (self.pseudo.count if self.pseudo and is_taught else 0)

    @property
    def size(self) -> int:
        return len(self.labels) + self.added_rows

    def view(self, split: Split, role: str, steps: Sequence[Entry]) -> View:
        """Return the split's own `train` or `valid` rows, with these fitted steps' columns."""
        rows = getattr(split, role)
        step_columns = [make_step_matrix(step[f"_{role}"][: len(rows)], step) for step in steps]
        return View(self.train.loaded, rows, step_columns)


@dataclass(frozen=True)
class Predictions:
    """One model's results. Arrays are rows by outputs, and are read when first asked for."""

    fitted: FittedModel
    data: Dataset
    validated: dict[Split, FoldModel]
    tested: tuple[Entry, ...]
    cached: bool
    early_stopping_fits: tuple[Entry, ...] = ()

    @property
    def name(self) -> str:
        return self.fitted.model.name

    @cached_property
    def key(self) -> str:
        return digest([member.model.key for member in self.validated.values()])

    @property
    def test_key(self) -> str:
        return digest([entry.key for entry in self.tested])

    @cached_property
    def oof(self) -> np.ndarray:
        """Each training row's mean over the splits that validate it, or NaN."""
        total = np.zeros((len(self.data.labels), self.fitted.model.task.outputs))
        count = np.zeros((len(total), 1))
        for split, member in self.validated.items():
            total[split.valid] += member.fit.valid_predictions
            count[split.valid] += 1
        return (total / np.where(count > 0, count, np.nan)).astype(self.fitted.model.task.dtype)

    @cached_property
    def test(self) -> np.ndarray:
        return average_predictions(entry["values"] for entry in self.tested)

    @property
    def seconds(self) -> float:
        """The time summed over fits and predictions, without the fold steps, which are shared."""
        fits = (member.model for member in (*self.validated.values(), *self.fitted.members))
        return float(sum({e.key: e["seconds"] for e in (*fits, *self.tested)}.values()))

    @property
    def rounds(self) -> list[int | None]:
        return [member.fit.rounds for member in self.validated.values()]

    @property
    def curves(self) -> list[np.ndarray]:
        """Each early-stopping fit's loss by round; there are none if the rounds were given."""
        return [FoldFit(entry).curve for entry in self.early_stopping_fits if entry.exists()]

    def view(self, split: Split) -> View:
        return self.data.view(split, "valid", self.validated[split].steps)

    def columns(self, split: Split) -> tuple[Column, ...]:
        return list_columns_after(self.data.train.columns, self.validated[split].steps)

    def importance(self) -> dict[Column, float]:
        """Return each feature's share, averaged over the splits."""
        shares: dict[Column, float] = {}
        for split, member in self.validated.items():
            values = member.fit.importance
            values = values / (values.sum() or 1) / len(self.validated)
            for column, value in zip(self.columns(split), values, strict=True):
                shares[column] = shares.get(column, 0) + float(value)
        return shares
