"""How near a row is to the training rows of each class, over all columns at once."""

import numpy as np

from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.contract import INNER_FOLDS, MAX_CLASSES_ENCODED, Features, State
from foldstack.fold_steps.screening import Screen
from foldstack.learners.contract import Context, Shape
from foldstack.learners.scaled_view import Scaling

MAX_INPUTS = 128
# This many pairs of a row and a possible neighbour take a few seconds of matrix products.
MAX_PAIRS = 1_500_000_000
TARGET_BANDS = 6
ROWS_PER_QUERY = 256
NEAREST = (1, 2, 4, 8)
# Points are scaled to this length and rounded, so that float32 products are exact and a row's
# distances are the same in any batch.
MAX_LENGTH = 1_400


class Likeness:
    """The mean distance to the few nearest rows of each class, relative to the nearest class's.

    A regression's classes are bands of its target, and columns count by their importance. Only the
    nearest row of a class in each inner fold is a neighbour, which spares sorting the distances.
    A training row ignores neighbours from its own inner fold, and a new row those of one fold too.
    """

    keeps_rows = True

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        scaling = Scaling.fit(rows)
        gains = Screen(rows, labels, context).gains
        shares = np.array([gains[column] for column in rows.columns])[scaling.source_columns]
        inputs = np.argsort(-shares, kind="stable")[:MAX_INPUTS]
        band, names = _assign_bands(labels)
        fold = labels.partition(INNER_FOLDS, context.seed)
        reference = labels.sample(max(MAX_PAIRS // len(rows), 1_000), context.seed)
        reference = reference[band[reference] >= 0]
        cell = band[reference] * INNER_FOLDS + fold[reference]
        reference = reference[np.argsort(cell, kind="stable")]
        weights = (shares[inputs] + 0.2 * shares[inputs].mean() + 1e-9) ** 0.25
        scaled = scaling.apply(rows)[:, inputs]
        weights *= MAX_LENGTH / (np.linalg.norm(scaled * weights, axis=1).max(initial=0) + 1e-9)
        points = _round_points(scaled, weights)
        state = {
            **scaling.to_artifacts(),
            "inputs": inputs,
            "weights": weights,
            "names": names,
            "points": points[reference].astype(np.int16),
            "cells": np.sort(cell),
        }
        return state, _make_features(points, fold, state, context)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        scaled = Scaling.from_artifacts(state).apply(rows)[:, state["inputs"]]
        points = _round_points(scaled, state["weights"])
        fold = np.abs(points).sum(axis=1).astype(int) % INNER_FOLDS
        return _make_features(points, fold, state, context)

    def seconds(self, shape: Shape) -> float:
        pairs = 2 * min(shape.rows**2, MAX_PAIRS)
        return 0.3 + pairs * (0.4e-9 + min(shape.width, MAX_INPUTS) * 0.025e-9)


def _assign_bands(labels: Labels) -> tuple[np.ndarray, list[str]]:
    """Return each row's band, or -1 for a class too rare to have one, and the bands' names."""
    if labels.task.kind == "regression":
        edges = np.unique(np.quantile(labels.y, np.linspace(0, 1, TARGET_BANDS + 1)[1:-1]))
        return np.searchsorted(edges, labels.y), [f"band_{n}" for n in range(len(edges) + 1)]
    counts = np.bincount(labels.y)
    commonest = np.argsort(-counts, kind="stable")[: 3 * MAX_CLASSES_ENCODED]
    band = np.full(len(counts), -1)
    band[commonest] = np.arange(len(commonest))
    return band[labels.y], [f"class_{labels.task.classes[code]}" for code in commonest]


def _round_points(scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    points = scaled * weights
    length = np.linalg.norm(points, axis=1, keepdims=True)
    return np.rint(points * (MAX_LENGTH / np.maximum(length, MAX_LENGTH))).astype(np.float32)


def _make_features(
    points: np.ndarray, fold: np.ndarray, state: State, context: Context
) -> Features:
    reference, names = state["points"].astype(np.float32), state["names"]
    # With a column of ones, one product gives the squared distance less the row's own length.
    against = np.column_stack([-2 * reference, np.square(reference).sum(axis=1)]).T.copy()
    cells, starts = np.unique(state["cells"], return_index=True)
    closest = np.full((len(points), len(names) * INNER_FOLDS), np.inf, dtype=np.float32)
    for start in range(0, len(points), ROWS_PER_QUERY):
        context.check_clock()
        chunk = points[start : start + ROWS_PER_QUERY]
        distances = np.column_stack([chunk, np.ones(len(chunk), np.float32)]) @ against
        closest[start : start + len(chunk), cells] = np.minimum.reduceat(distances, starts, axis=1)
    closest += np.square(points).sum(axis=1, keepdims=True)
    by_band = closest.reshape(len(points), len(names), INNER_FOLDS)
    by_band[np.arange(len(points)), :, fold] = np.inf
    nearest = np.sqrt(np.minimum(np.sort(by_band, axis=2), (2 * MAX_LENGTH) ** 2))
    features = {}
    for count in NEAREST if len(names) < 5 else NEAREST[::2]:
        distance = nearest[:, :, :count].mean(axis=2)
        minimum = features[f"distance_to_{count}_nearest"] = distance.min(axis=1)
        for index, name in enumerate(names):
            ratio = (distance[:, index] + 1) / (minimum + 1)
            features[f"farther_to_{count}_nearest_of_{name}"] = ratio
    return features
