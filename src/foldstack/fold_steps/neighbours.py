"""The mean label of the nearest training rows."""

import math
from collections.abc import Sequence

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.columns import as_list
from foldstack.fold_steps.contract import INNER_FOLDS, Features, State, make_targets, split_folds
from foldstack.learners.contract import Context
from foldstack.learners.scaled_view import Scaling

MAX_SHARE_OF_ROWS = 0.05
NEIGHBOURS_PER_QUERY = 300_000
# Beyond this many rows times neighbours, close rows are clustered; a query finds about CLUSTERS.
MAX_EXACT_PAIRS, CLUSTERS = 5_000_000, 32


class NeighbourLabels:
    """The cross-fitted mean label of the `count` nearest rows, for one count or several.

    Distance is measured on the scaled `columns`, with missing values at the median. With many rows
    and many neighbours, each small cluster of close rows is replaced by its centre.
    """

    keeps_rows = True

    def __init__(self, columns: Sequence[str], count: int | Sequence[int] = 100) -> None:
        self.columns = as_list(columns)
        self.counts = [count] if isinstance(count, int) else list(count)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        names = [name for name in self.columns if name in rows]
        fold = labels.partition(INNER_FOLDS, context.seed)
        if not names or len(np.unique(fold)) < 2:
            return {}, {}
        scaling = Scaling.fit(_view_as_numbers(rows, names))
        points = _scale_points(rows, names, scaling)
        outputs, targets = make_targets(labels)
        limit = min(int(len(rows) * MAX_SHARE_OF_ROWS), len(rows) - np.bincount(fold).max())
        counts = [max(1, min(count, int(limit))) for count in self.counts]
        is_large = len(rows) * max(counts) > MAX_EXACT_PAIRS
        cluster = _find_clusters(points, min(counts) // CLUSTERS if is_large else 1)
        means = np.empty((len(rows), len(counts) * len(outputs)))
        for train, held in split_folds(fold):
            centres = _average_clusters(cluster[train], points[train], targets[train])
            means[held] = _average_nearest(centres, points[held], counts, context)
        place = "_".join(names)
        titles = [f"mean_{o}_of_{k}_nearest_in_{place}" for k in self.counts for o in outputs]
        state = {**scaling.to_artifacts(), "measured": names, "features": titles, "counts": counts}
        state |= _average_clusters(cluster, points, targets)
        return state, dict(zip(titles, means.T, strict=True))

    def transform(self, rows: View, state: State, context: Context) -> Features:
        if not state:
            return {}
        points = _scale_points(rows, state["measured"], Scaling.from_artifacts(state))
        means = _average_nearest(state, points, state["counts"], context)
        return dict(zip(state["features"], means.T, strict=True))


def _view_as_numbers(rows: View, names: Sequence[str]) -> View:
    values = np.column_stack([rows[name] for name in names])
    return View.of(Matrix(values, tuple(Column(name, "") for name in names)))


def _scale_points(rows: View, names: Sequence[str], scaling: Scaling) -> np.ndarray:
    return np.ascontiguousarray(scaling.apply(_view_as_numbers(rows, names))[:, : len(names)])


def _find_clusters(points: np.ndarray, size: int) -> np.ndarray:
    """Return each point's leaf in a tree whose leaves hold about `size`, or more if equal."""
    from scipy.spatial import cKDTree

    cluster = np.arange(len(points))
    nodes = [cKDTree(points, leafsize=size * 3 // 2).tree] if size > 1 else []
    while nodes:
        node = nodes.pop()
        if node.lesser is None:
            cluster[node.indices] = node.indices[0]
        else:
            nodes += [node.lesser, node.greater]
    return cluster


def _average_clusters(cluster: np.ndarray, points: np.ndarray, targets: np.ndarray) -> State:
    sizes = np.bincount(cluster)

    def average(values: np.ndarray) -> np.ndarray:
        sums = np.column_stack([np.bincount(cluster, column) for column in values.T])
        return np.asarray(sums[sizes > 0] / sizes[sizes > 0, None], dtype=np.float32)

    kept = sizes[sizes > 0].astype(np.float32)
    return {"points": average(points), "targets": average(targets), "sizes": kept}


def _average_nearest(
    centres: State, points: np.ndarray, counts: list[int], context: Context
) -> np.ndarray:
    from scipy.spatial import KDTree

    tree = KDTree(centres["points"], leafsize=32, balanced_tree=False)
    sizes, targets = centres["sizes"], centres["targets"]
    limit = min(math.ceil(max(counts) / np.quantile(sizes, 0.25)), len(sizes))
    means = []
    for chunk in np.array_split(points, len(points) * limit // NEIGHBOURS_PER_QUERY + 1):
        context.check_clock()
        nearest = tree.query(chunk, limit, workers=context.threads)[1].reshape(-1, limit)
        size, values = sizes[nearest], targets[nearest]
        nearer = size.cumsum(axis=1) - size
        weights = (np.clip(count - nearer, 0, size)[..., None] for count in counts)
        means.append(np.hstack([(w * values).sum(1, np.float64) / w.sum(1) for w in weights]))
    return np.concatenate(means)
