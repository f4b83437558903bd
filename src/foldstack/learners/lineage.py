"""Which real rows a sampler's rows came from, so that inner folds can keep relatives apart."""

from dataclasses import dataclass

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View


@dataclass(frozen=True, kw_only=True)
class Descended(View):
    """`parents` numbers each row's two real rows, the nearer first. A copy has one row twice."""

    parents: np.ndarray

    @classmethod
    def tracing(cls, rows: View) -> "Descended":
        if isinstance(rows, Descended):
            return rows
        own = np.arange(len(rows))
        return cls(rows.matrix, rows.rows, rows.own, parents=np.column_stack([own, own]))

    def take(self, positions: np.ndarray | slice) -> "Descended":
        some = super().take(positions)
        return Descended(some.matrix, some.rows, some.own, parents=self.parents[positions])


def inner_splits(
    rows: View, labels: Labels, parts: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions to train on and to judge, where no training row descends from a judged one.

    A made-up row is judged as its nearer parent, which leaves the classes their new shares.
    """
    near, far = Descended.tracing(rows).parents.T
    real = np.flatnonzero(near == far)
    numbers, first = np.unique(near[real], return_index=True)
    # A parent that a later sampler dropped is in no part.
    position, part = np.full((2, max(near.max(), far.max()) + 1), -1)
    position[numbers] = real[first]
    part[numbers] = labels.take(real[first]).partition(parts, seed)
    return [
        (
            np.flatnonzero((part[near] != own) & (part[far] != own)),
            position[near[part[near] == own]],
        )
        for own in np.unique(part[numbers])
    ]
