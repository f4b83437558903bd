"""How near a row is to the training rows of each class, over all columns at once."""

import numpy as np

from foldstack.cache.store import Artifacts
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import INNER_PARTS, MOST_CLASSES_ENCODED, Features
from foldstack.fold_steps.screening import Screen
from foldstack.learners.contract import Context, Shape
from foldstack.learners.scaled_view import Scaling

MOST_INPUTS = 128
# Rows to describe times rows to compare them with: a few seconds of matrix products.
MOST_PAIRS = 1_500_000_000
TARGET_BANDS = 6
ROWS_PER_QUERY = 256
NEAREST = (1, 2, 4, 8)
# Inputs are rounded to whole steps this small, so that float32 products are exact and a row's
# distances are the same in any batch.
LONGEST = 1_400


class Likeness:
    """For each class, or band of a regression's target: the mean distance to its few nearest rows,
    less that of the nearest class. Columns count by their importance.

    Each inner part offers only its nearest row of a class, which spares sorting the distances. A
    training row goes without its own part's offer; a new row goes without one part's too.
    """

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[Artifacts, Features]:
        scaling = Scaling.fit(rows)
        gains = Screen(rows, labels, context).gains
        shares = np.array([gains[column] for column in rows.columns])[scaling.source_columns]
        inputs = np.argsort(-shares, kind="stable")[:MOST_INPUTS]
        band, names = _bands(labels)
        part = labels.partition(INNER_PARTS, context.seed)
        known = labels.sample(max(MOST_PAIRS // len(rows), 1_000), context.seed)
        known = known[band[known] >= 0]
        cell = band[known] * INNER_PARTS + part[known]
        known = known[np.argsort(cell, kind="stable")]
        weights = (shares[inputs] + 0.2 * shares[inputs].mean() + 1e-9) ** 0.25
        scaled = scaling.apply(rows)[:, inputs]
        weights *= LONGEST / (np.linalg.norm(scaled * weights, axis=1).max(initial=0) + 1e-9)
        points = _points(scaled, weights)
        state = {
            **scaling.parts(),
            "inputs": inputs,
            "weights": weights,
            "names": names,
            "points": points[known].astype(np.int16),
            "cells": np.sort(cell),
        }
        return state, _features(points, part, state, context)

    def transform(self, rows: View, state: Artifacts, context: Context) -> Features:
        scaled = Scaling.from_parts(state).apply(rows)[:, state["inputs"]]
        points = _points(scaled, state["weights"])
        return _features(
            points, np.abs(points).sum(axis=1).astype(int) % INNER_PARTS, state, context
        )

    def seconds(self, shape: Shape) -> float:
        pairs = 2 * min(shape.rows**2, MOST_PAIRS)
        return 0.3 + pairs * (0.4e-9 + min(shape.width, MOST_INPUTS) * 0.025e-9)


def _bands(labels: Labels) -> tuple[np.ndarray, list[str]]:
    """Each row's band, or -1 for a class too rare to be among them, and the bands' names."""
    if labels.task.kind == "regression":
        edges = np.unique(np.quantile(labels.y, np.linspace(0, 1, TARGET_BANDS + 1)[1:-1]))
        return np.searchsorted(edges, labels.y), [f"band_{n}" for n in range(len(edges) + 1)]
    counts = np.bincount(labels.y)
    commonest = np.argsort(-counts, kind="stable")[: 3 * MOST_CLASSES_ENCODED]
    band = np.full(len(counts), -1)
    band[commonest] = np.arange(len(commonest))
    return band[labels.y], [f"class_{labels.task.classes[code]}" for code in commonest]


def _points(scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    points = scaled * weights
    length = np.linalg.norm(points, axis=1, keepdims=True)
    return np.rint(points * (LONGEST / np.maximum(length, LONGEST))).astype(np.float32)


def _features(
    points: np.ndarray, without: np.ndarray, state: Artifacts, context: Context
) -> Features:
    known, names = state["points"].astype(np.float32), state["names"]
    # With a column of ones, one product gives the squared distance less the row's own length.
    against = np.ascontiguousarray(np.column_stack([-2 * known, np.square(known).sum(axis=1)]).T)
    cells, starts = np.unique(state["cells"], return_index=True)
    offers = np.full((len(points), len(names) * INNER_PARTS), np.inf, dtype=np.float32)
    for start in range(0, len(points), ROWS_PER_QUERY):
        context.check_clock()
        chunk = points[start : start + ROWS_PER_QUERY]
        distances = np.column_stack([chunk, np.ones(len(chunk), np.float32)]) @ against
        offers[start : start + len(chunk), cells] = np.minimum.reduceat(distances, starts, axis=1)
    offers += np.square(points).sum(axis=1, keepdims=True)
    by_band = offers.reshape(len(points), len(names), INNER_PARTS)
    by_band[np.arange(len(points)), :, without] = np.inf
    nearest = np.sqrt(np.minimum(np.sort(by_band, axis=2), (2 * LONGEST) ** 2))
    features = {}
    for count in NEAREST if len(names) < 5 else NEAREST[::2]:
        distance = nearest[:, :, :count].mean(axis=2)
        least = features[f"distance_to_{count}_nearest"] = distance.min(axis=1)
        for index, name in enumerate(names):
            features[f"farther_to_{count}_nearest_of_{name}"] = (distance[:, index] + 1) / (
                least + 1
            )
    return features
