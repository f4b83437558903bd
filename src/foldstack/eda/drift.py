"""How the test rows differ from the training rows."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import lightgbm
import numpy as np
import polars as pl

from foldstack.core.matrix import stored_columns
from foldstack.eda.study import Study
from foldstack.features.encoding import encode, learn_layout
from foldstack.features.findings import FEWEST_ROWS_TO_COMPARE, stability_index
from foldstack.reports.diagnostics import sample_rows
from foldstack.validation.metrics import auc

ADVERSARY_ROWS, ADVERSARY_ROUNDS = 20_000, 50
SMALLEST_EDGE, CLEAR = 0.05, 4
LEVELS_NAMED = 5


@dataclass(frozen=True)
class Adversary:
    """A model's `auc` at telling the files apart, and each column's share of its gain."""

    auc: float
    is_clear: bool
    shares: dict[str, float]
    rows: tuple[int, int]


@dataclass(frozen=True)
class NewLevels:
    """A text column's levels that only the test file has, and the `share` of its rows in them."""

    name: str
    count: int
    share: float
    examples: list[str]


def _comparable(study: Study) -> pl.DataFrame | None:
    test = study.test_sample
    enough = test is not None and min(test.height, len(study.rows)) >= FEWEST_ROWS_TO_COMPARE
    return test if enough else None


def shifts(study: Study) -> dict[str, float]:
    """Each column's PSI, largest first."""
    test = _comparable(study)
    found = (
        {c.name: stability_index(study.sample[c.name], c) for c in test} if test is not None else {}
    )
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def adversary(study: Study, left_out: Collection[str], threads: int) -> Adversary | None:
    """LightGBM is fitted on half of the rows, and scored on the other half."""
    test = _comparable(study)
    names = [] if test is None else [name for name in test.columns if name not in left_out]
    if test is None or not names:
        return None
    sides = [f[names][sample_rows(f.height, ADVERSARY_ROWS)] for f in (study.sample, test)]
    both, sizes = pl.concat(sides, how="vertical_relaxed"), (sides[0].height, sides[1].height)
    layout = learn_layout(("", column) for column in both)
    if not layout["columns"]:
        return None
    values, is_test = encode(both, layout, both.height).values, np.repeat([0, 1], sizes)
    fitted, held = np.array_split(np.random.default_rng(0).permutation(both.height), 2)
    params = {"objective": "binary", "num_leaves": 16, "learning_rate": 0.15, "max_bin": 63}
    params |= {"num_threads": threads, "deterministic": True, "force_col_wise": True, "verbose": -1}
    rows = lightgbm.Dataset(values[fitted], is_test[fitted], params=params)
    model = lightgbm.train(params, rows, ADVERSARY_ROUNDS)
    score = auc(is_test[held], np.asarray(model.predict(values[held], num_threads=threads)))
    gains, columns = model.feature_importance("gain"), stored_columns(layout)
    shares = {columns[at].name: float(gains[at] / (gains.sum() or 1)) for at in np.argsort(-gains)}
    by_chance = math.sqrt(sum(2 / size for size in sizes) / 12)
    return Adversary(score, score - 0.5 > max(SMALLEST_EDGE, CLEAR * by_chance), shares, sizes)


def new_levels(study: Study) -> list[NewLevels]:
    """The largest share first."""
    found = []
    for column in () if study.test is None else study.test:
        if column.dtype == pl.String and study.train.schema.get(column.name) == pl.String:
            known = study.train[column.name].unique().implode()
            new = column.drop_nulls().filter(~column.drop_nulls().is_in(known))
            if len(levels := new.unique().sort()):
                examples = [level[:40] for level in levels.head(LEVELS_NAMED)]
                found.append(NewLevels(column.name, len(levels), len(new) / len(column), examples))
    return sorted(found, key=lambda one: -one.share)
