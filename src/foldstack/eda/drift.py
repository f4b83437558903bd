"""How the test rows differ from the training rows."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from foldstack.config.competition import RAW
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.core.sampling import sample_rows, shuffle_rows
from foldstack.eda.frames import Frames
from foldstack.features.encoding import Layout
from foldstack.features.findings import MIN_ROWS_TO_COMPARE, measure_psi
from foldstack.fold_steps.small_booster import SmallBooster
from foldstack.learners.contract import Context
from foldstack.validation.metrics import auc

MAX_ROWS, ROUNDS, MAX_EXAMPLES = 20_000, 50, 5
MIN_AUC_GAIN, MIN_Z_SCORE = 0.05, 4
# After the first three these are LightGBM's own defaults, in place of the learner's.
PARAMS = {
    "num_leaves": 16, "learning_rate": 0.15, "max_bin": 63, "min_data_in_leaf": 20, "lambda_l2": 0,
    "feature_fraction": 1, "bagging_fraction": 1, "bin_construct_sample_cnt": 200_000,
    "feature_pre_filter": True, "is_enable_sparse": True, "enable_bundle": True,
}  # fmt: skip


class AdversarialValidation(NamedTuple):
    """A model's AUC at telling training rows from test rows, and each column's share of gain."""

    auc: float
    is_significant: bool
    importance: dict[str, float]
    rows: tuple[int, int]


class NewLevels(NamedTuple):
    """A text column's levels that only the test file has, and the `share` of its rows in them."""

    name: str
    distinct: int
    share: float
    examples: list[str]


def _get_comparable_test(frames: Frames) -> pl.DataFrame:
    """Return the test sample, or an empty frame if either file has too few rows to compare."""
    test = frames.test_sample
    return test if min(test.height, len(frames.rows)) >= MIN_ROWS_TO_COMPARE else pl.DataFrame()


def compute_psi(frames: Frames) -> dict[str, float]:
    """Return each column's population stability index, largest first."""
    psi = {c.name: measure_psi(frames.sample[c.name], c) for c in _get_comparable_test(frames)}
    return dict(sorted(psi.items(), key=lambda item: -item[1]))


def validate_adversarially(
    frames: Frames, ignored: Collection[str], threads: int
) -> AdversarialValidation | None:
    """Fit LightGBM on half of the training and test rows, and score it on the other half."""
    test = _get_comparable_test(frames)
    if not (names := [name for name in test.columns if name not in ignored]):
        return None
    sides = [f[names][sample_rows(f.height, MAX_ROWS)] for f in (frames.sample, test)]
    both, sizes = pl.concat(sides, how="vertical_relaxed"), (sides[0].height, sides[1].height)
    layout = Layout.fit((RAW, column) for column in both)
    # Without their levels, categories are split on as numbers.
    if not (columns := tuple(Column(column.name, "") for column in layout.columns)):
        return None
    rows = View.of(Matrix(layout.encode(both, both.height).values, columns))
    is_test = np.repeat([0, 1], sizes)
    train, valid = np.array_split(shuffle_rows(both.height, seed=0), 2)
    labels, context = Labels(Task("binary"), is_test[train]), Context(len(train), threads=threads)
    model = SmallBooster.fit_rounds(rows.take(train), labels, context, ROUNDS, **PARAMS)
    score, gains = auc(is_test[valid], model.predict(rows.take(valid), threads)[:, 0]), model.gains
    shares = {columns[at].name: float(gains[at] / (gains.sum() or 1)) for at in np.argsort(-gains)}
    margin = max(MIN_AUC_GAIN, MIN_Z_SCORE * math.sqrt(sum(2 / size for size in sizes) / 12))
    return AdversarialValidation(score, score - 0.5 > margin, shares, sizes)


def find_new_levels(frames: Frames) -> list[NewLevels]:
    """Return the columns with new levels, those with the most test rows in them first."""
    new = []
    for column in () if frames.test is None else frames.test:
        if column.dtype == pl.String and frames.train.schema.get(column.name) == pl.String:
            known = frames.train[column.name].unique().implode()
            unseen = column.drop_nulls().filter(~column.drop_nulls().is_in(known))
            if len(levels := unseen.unique().sort()):
                examples = [level[:40] for level in levels.head(MAX_EXAMPLES)]
                new.append(NewLevels(column.name, len(levels), len(unseen) / len(column), examples))
    return sorted(new, key=lambda levels: -levels.share)
