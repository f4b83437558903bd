"""Which real rows a sampler's rows came from, so that inner folds can keep relatives apart."""

from dataclasses import dataclass

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View


@dataclass(frozen=True, kw_only=True)
class ResampledView(View):
    """Resampled rows with their two real `parents`, the nearer first. A copy has one twice."""

    parents: np.ndarray

    @classmethod
    def trace(cls, rows: View) -> "ResampledView":
        if isinstance(rows, ResampledView):
            return rows
        parents = np.column_stack([np.arange(len(rows))] * 2)
        return cls(rows.matrix, rows.rows, rows.step_outputs, parents=parents)

    def take(self, positions: np.ndarray | slice) -> "ResampledView":
        taken, parents = super().take(positions), self.parents[positions]
        return ResampledView(taken.matrix, taken.rows, taken.step_outputs, parents=parents)


def split_by_parents(
    rows: View, labels: Labels, folds: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return training and held-out positions, where no training row has a held-out parent.

    A synthetic row is held out as its nearer parent, which leaves the classes their new shares.
    """
    near, far = ResampledView.trace(rows).parents.T
    real = np.flatnonzero(near == far)
    numbers, first = np.unique(near[real], return_index=True)
    # A parent that a later sampler dropped is in no fold.
    position, fold = np.full((2, max(near.max(), far.max()) + 1), -1)
    position[numbers] = real[first]
    fold[numbers] = labels.take(real[first]).partition(folds, seed)
    near_fold, far_fold = fold[near], fold[far]
    return [
        (np.flatnonzero((near_fold != k) & (far_fold != k)), position[near[near_fold == k]])
        for k in np.unique(fold[numbers])
    ]
