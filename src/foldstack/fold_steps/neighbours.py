"""The mean label of the nearest training rows."""

import math
from collections.abc import Sequence

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps.contract import INNER_PARTS, Features, as_list, label_columns
from foldstack.learners.contract import Context
from foldstack.learners.scaled_view import Scaling

MOST_SHARE_OF_ROWS = 0.05
NEIGHBOURS_PER_QUERY = 300_000
# Beyond this many rows times neighbours, close rows are bundled, and a query finds about BUNDLES.
MOST_EXACT_PAIRS, BUNDLES = 5_000_000, 32


class NeighbourLabels:
    """Distance is measured on the scaled `columns`, with missing values at the median. `count` is
    a number of neighbours, or several. A training row's come from the other inner parts.

    With many rows and many neighbours, each small bundle of close rows stands at its centre.
    """

    def __init__(self, columns: Sequence[str], count: int | Sequence[int] = 100) -> None:
        self.columns = as_list(columns)
        self.counts = [count] if isinstance(count, int) else list(count)

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        names = [name for name in self.columns if name in rows]
        part = labels.partition(INNER_PARTS, context.seed)
        if not names or len(np.unique(part)) < 2:
            return {}, {}
        scaling = Scaling.fit(_narrowed(rows, names))
        points = _points(rows, names, scaling)
        outputs, targets = label_columns(labels)
        most = min(int(len(rows) * MOST_SHARE_OF_ROWS), len(rows) - np.bincount(part).max())
        counts = [max(1, min(count, int(most))) for count in self.counts]
        is_large = len(rows) * max(counts) > MOST_EXACT_PAIRS
        bundle = _bundles(points, min(counts) // BUNDLES if is_large else 1)
        means = np.empty((len(rows), len(counts) * len(outputs)))
        for number in np.unique(part):
            own = part == number
            known = _bundled(bundle[~own], points[~own], targets[~own])
            means[own] = _means_nearby(known, points[own], counts, context)
        place = "_".join(names)
        state = {
            **scaling.parts(),
            "measured": names,
            "features": [
                f"mean_{o}_of_{k}_nearest_in_{place}" for k in self.counts for o in outputs
            ],
            "counts": counts,
            **_bundled(bundle, points, targets),
        }
        return state, dict(zip(state["features"], means.T, strict=True))

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        if not state:
            return {}
        points = _points(rows, state["measured"], Scaling.from_parts(state))
        means = _means_nearby(state, points, state["counts"], context)
        return dict(zip(state["features"], means.T, strict=True))


def _narrowed(rows: View, names: Sequence[str]) -> View:
    values = np.column_stack([rows[name] for name in names])
    return View.of(Matrix(values, tuple(Column(name, "") for name in names)))


def _points(rows: View, names: Sequence[str], scaling: Scaling) -> np.ndarray:
    return np.ascontiguousarray(scaling.apply(_narrowed(rows, names))[:, : len(names)])


def _bundles(points: np.ndarray, size: int) -> np.ndarray:
    """Each point's leaf in a tree whose leaves hold about `size`, or more if they are equal."""
    from scipy.spatial import cKDTree

    bundle = np.arange(len(points))
    nodes = [cKDTree(points, leafsize=size * 3 // 2).tree] if size > 1 else []
    while nodes:
        node = nodes.pop()
        if node.lesser is None:
            bundle[node.indices] = node.indices[0]
        else:
            nodes += [node.lesser, node.greater]
    return bundle


def _bundled(bundle: np.ndarray, points: np.ndarray, targets: np.ndarray) -> Artifacts:
    sizes = np.bincount(bundle)

    def means(values: np.ndarray) -> np.ndarray:
        sums = np.column_stack([np.bincount(bundle, column) for column in values.T])
        return np.asarray(sums[sizes > 0] / sizes[sizes > 0, None], dtype=np.float32)

    kept = sizes[sizes > 0].astype(np.float32)
    return {"points": means(points), "targets": means(targets), "sizes": kept}


def _means_nearby(
    known: Artifacts, points: np.ndarray, counts: list[int], context: Context
) -> np.ndarray:
    from scipy.spatial import KDTree

    tree = KDTree(known["points"], leafsize=32, balanced_tree=False)
    sizes, targets = known["sizes"], known["targets"]
    most = min(math.ceil(max(counts) / np.quantile(sizes, 0.25)), len(sizes))
    means = []
    for chunk in np.array_split(points, len(points) * most // NEIGHBOURS_PER_QUERY + 1):
        context.check_clock()
        nearest = tree.query(chunk, most, workers=context.threads)[1].reshape(-1, most)
        size, values = sizes[nearest], targets[nearest]
        nearer = size.cumsum(axis=1) - size
        weights = (np.clip(count - nearer, 0, size)[..., None] for count in counts)
        means.append(np.hstack([(w * values).sum(1, np.float64) / w.sum(1) for w in weights]))
    return np.concatenate(means)
