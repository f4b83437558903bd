"""The mean label of the nearest training rows."""

from collections.abc import Sequence

import numpy as np

from foldstack.fold_steps.contract import INNER_PARTS, Features, as_list, label_columns
from foldstack.labels import Labels
from foldstack.learners.contract import Context
from foldstack.learners.scaled_view import Scaling
from foldstack.matrix import Column, Matrix, View
from foldstack.store import Parts

MOST_SHARE_OF_ROWS = 0.05
NEIGHBOURS_PER_QUERY = 300_000


class NeighbourLabels:
    """Distance is measured on the scaled `columns`, with missing values at the median. `count` is
    a number of neighbours, or several. A training row's come from the other inner parts.
    """

    def __init__(self, columns: Sequence[str], count: int | Sequence[int] = 100) -> None:
        self.columns = as_list(columns)
        self.counts = [count] if isinstance(count, int) else list(count)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Parts, Features]:
        names = [name for name in self.columns if name in rows]
        part = labels.partition(INNER_PARTS, context.seed)
        if not names or len(np.unique(part)) < 2:
            return {}, {}
        scaling = Scaling.fit(_narrowed(rows, names))
        points = _points(rows, names, scaling)
        outputs, targets = label_columns(labels)
        most = min(int(len(rows) * MOST_SHARE_OF_ROWS), len(rows) - np.bincount(part).max())
        counts = [max(1, min(count, int(most))) for count in self.counts]
        means = np.empty((len(rows), len(counts) * len(outputs)))
        for number in np.unique(part):
            own = part == number
            means[own] = _means_nearby(points[~own], targets[~own], points[own], counts, context)
        place = "_".join(names)
        state = {
            **scaling.parts(),
            "measured": names,
            "features": [
                f"mean_{o}_of_{k}_nearest_in_{place}" for k in self.counts for o in outputs
            ],
            "counts": counts,
            "points": points,
            "targets": targets.astype(np.float32),
        }
        return state, dict(zip(state["features"], means.T, strict=True))

    def transform(self, rows: View, state: Parts, context: Context) -> Features:
        if not state:
            return {}
        points = _points(rows, state["measured"], Scaling.from_parts(state))
        means = _means_nearby(state["points"], state["targets"], points, state["counts"], context)
        return dict(zip(state["features"], means.T, strict=True))


def _narrowed(rows: View, names: Sequence[str]) -> View:
    values = np.column_stack([rows[name] for name in names])
    return View.of(Matrix(values, tuple(Column(name, "") for name in names)))


def _points(rows: View, names: Sequence[str], scaling: Scaling) -> np.ndarray:
    return np.ascontiguousarray(scaling.apply(_narrowed(rows, names))[:, : len(names)])


def _means_nearby(
    known: np.ndarray, targets: np.ndarray, points: np.ndarray, counts: list[int], context: Context
) -> np.ndarray:
    from scipy.spatial import KDTree

    tree, most = KDTree(known, leafsize=32, balanced_tree=False), max(counts)
    means = []
    for chunk in np.array_split(points, len(points) * most // NEIGHBOURS_PER_QUERY + 1):
        context.check_clock()
        nearest = targets[tree.query(chunk, most, workers=context.threads)[1].reshape(-1, most)]
        means.append(np.hstack([nearest[:, :k].mean(axis=1, dtype=np.float64) for k in counts]))
    return np.concatenate(means)
