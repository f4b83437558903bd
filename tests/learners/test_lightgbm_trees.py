"""The compiled trees against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest

from foldstack.learners.lightgbm_trees import LINKS, Trees

OBJECTIVES = [name.split()[0] for name in LINKS]


def draw(rows, seed):
    """A number, one with gaps, one on a grid, and categories of few and of many levels."""
    random = np.random.default_rng(seed)
    codes = random.integers([3, 5, 90], size=(rows, 3))
    x = np.column_stack([random.normal(size=(rows, 2)), codes]).astype(np.float32)
    signal = x[:, 0] + np.sin(x[:, 1:]).sum(axis=1) + np.sin(7 * x[:, 4])
    x[random.random(rows) < 0.2, 1] = np.nan
    x[random.random(rows) < 0.1, 4] = np.nan
    return x, signal


def train(objective, **params):
    x, signal = draw(1500, 0)
    is_list = objective in ("lambdarank", "rank_xendcg")
    y = np.digitize(signal, [0, 2]) if is_list or objective == "multiclass" else np.exp(signal / 3)
    y = signal > 1 if objective in ("binary", "cross_entropy") else y
    rows = lightgbm.Dataset(x, y, group=[10] * 150 if is_list else None, categorical_feature=[3, 4])
    usual = {"num_class": 3 if objective == "multiclass" else 1, "min_data_per_group": 5}
    usual |= {"objective": objective, "verbosity": -1, "num_threads": 1}
    return lightgbm.train(usual | params, rows, 12)


@pytest.mark.parametrize(
    ("objective", "params"),
    [
        *((objective, {}) for objective in OBJECTIVES),
        ("binary", {"use_missing": False}),
        ("binary", {"boosting": "dart"}),
        ("regression", {"min_data_in_leaf": 2000}),
        ("regression", {"min_data_in_leaf": 2, "num_leaves": 300}),
    ],
)
def test_the_kernel_predicts_as_the_library_does(objective, params):
    model = train(objective, **params)
    trees, x = Trees.parse(model.model_to_string()), draw(1100, 1)[0]
    # New rows may have gaps anywhere, new levels, and values on either side of a threshold.
    x[::7, 0], x[::11, 3:], x[::13, 2] = np.nan, (5, 200), 0
    features, thresholds = trees.arrays[1][:, 0], trees.arrays[2]
    for row, node in enumerate(np.flatnonzero(features == 0)[:200]):
        x[2 * row : 2 * row + 2, 0] = thresholds[node], np.nextafter(thresholds[node], np.inf)
    expected = model.predict(x, num_threads=1).reshape(len(x), -1)
    np.testing.assert_allclose(trees.predict(x, expected.shape[1]), expected, rtol=1e-14)
    np.testing.assert_allclose(trees.predict(x[:1], expected.shape[1]), expected[:1], rtol=1e-14)


@pytest.mark.parametrize(
    "params",
    [
        {"linear_tree": True},
        {"zero_as_missing": True},
        {"reg_sqrt": True},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
        {"objective": "binary", "sigmoid": 2},
    ],
)
def test_rarer_models_are_left_to_the_library(params):
    assert Trees.parse(train(**{"objective": "regression"} | params).model_to_string()) is None
