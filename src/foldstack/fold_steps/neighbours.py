"""The mean label of the nearest training rows."""

from collections.abc import Sequence

import numpy as np

from foldstack.fold_steps.contract import Features, label_columns
from foldstack.labels import Labels
from foldstack.learners.contract import Context
from foldstack.learners.scaled_view import Scaling
from foldstack.matrix import Column, Matrix, View
from foldstack.store import Parts

INNER_PARTS = 5
MOST_SHARE_OF_ROWS = 0.05
NEIGHBOURS_PER_QUERY = 1_000_000


class NeighbourLabels:
    """Distance is measured on the scaled `columns`, with missing values at the median. A training
    row's `count` neighbours come from the other inner parts.
    """

    def __init__(self, columns: Sequence[str], count: int = 100) -> None:
        self.columns = columns
        self.count = count

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Parts, Features]:
        names = [name for name in self.columns if name in rows]
        part = labels.partition(INNER_PARTS, context.seed)
        if not names or len(np.unique(part)) < 2:
            return {}, {}
        scaling = Scaling.fit(_narrowed(rows, names))
        points = _points(rows, names, scaling)
        outputs, targets = label_columns(labels)
        count = max(1, min(self.count, int(len(rows) * MOST_SHARE_OF_ROWS)))
        means = np.empty(targets.shape)
        for number in np.unique(part):
            own = part == number
            means[own] = _mean_nearby(points[~own], targets[~own], points[own], count, context)
        state = {
            **scaling.parts(),
            "measured": names,
            "features": [f"mean_{o}_of_neighbours_in_{'_'.join(names)}" for o in outputs],
            "count": count,
            "points": points,
            "targets": targets.astype(np.float32),
        }
        return state, dict(zip(state["features"], means.T, strict=True))

    def transform(self, rows: View, state: Parts, context: Context) -> Features:
        points = _points(rows, state["measured"], Scaling.from_parts(state))
        means = _mean_nearby(state["points"], state["targets"], points, state["count"], context)
        return dict(zip(state["features"], means.T, strict=True))


def _narrowed(rows: View, names: Sequence[str]) -> View:
    values = np.column_stack([rows[name] for name in names])
    return View.of(Matrix(values, tuple(Column(name, "") for name in names)))


def _points(rows: View, names: Sequence[str], scaling: Scaling) -> np.ndarray:
    return np.ascontiguousarray(scaling.apply(_narrowed(rows, names))[:, : len(names)])


def _mean_nearby(
    known: np.ndarray, targets: np.ndarray, points: np.ndarray, count: int, context: Context
) -> np.ndarray:
    from scipy.spatial import KDTree

    tree, count = KDTree(known, leafsize=32), min(count, len(known))
    means = []
    for chunk in np.array_split(points, len(points) * count // NEIGHBOURS_PER_QUERY + 1):
        context.check_clock()
        nearest = tree.query(chunk, count, workers=context.threads)[1].reshape(len(chunk), count)
        means.append(targets[nearest].mean(axis=1, dtype=np.float64))
    return np.concatenate(means)
