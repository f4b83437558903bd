"""Every toolbox step at two sizes, beside scikit-learn, imbalanced-learn or pandas.

    POLARS_MAX_THREADS=1 python -m benchmarks.toolbox [--rows 20000,200000] [--only scale] [--cpu]

Each fits on generated rows of 30 numbers and 6 categories, and transforms those and a quarter as
many new ones, on one thread. foldstack's time includes writing its float32 matrix. Where the other
tool refuses missing values, it gets them filled beforehand, untimed. Each time is the best of up to
three. Prints a Markdown table.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from imblearn.over_sampling import SMOTENC, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn import decomposition, linear_model
from sklearn import feature_selection as select
from sklearn import preprocessing as prepare
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight
from threadpoolctl import threadpool_limits

from benchmarks.measuring import print_table
from foldstack.blocks import recoding
from foldstack.blocks.cleaning import sentinels
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.fold_steps import cleaning, encoding, filters, sampling, scaling, selection
from foldstack.learners.contract import Context
from foldstack.training.step_work import fit_step

NUMBERS, CODES = [f"x{i}" for i in range(30)], [f"c{i}" for i in range(6)]
LEVELS = [f"level {code}" for code in range(12)]
EDGES = [-2, -1, -0.5, 0, 0.5, 1, 2]
# A case that takes longer than this is timed once.
REPEATED_BELOW_SECONDS = 1


class Rows:
    """The same rows in each tool's format, with gaps in a third of the numbers."""

    def __init__(self, size: int) -> None:
        random, total = np.random.default_rng(0), size + size // 4
        numbers = random.normal(size=(total, len(NUMBERS))).round(3)
        y = (numbers[:, :5].sum(axis=1) + random.normal(size=total) > 3.5).astype(np.int64)
        numbers[:, ::3][random.random((total, len(NUMBERS) // 3)) < 0.1] = np.nan
        codes = random.integers(len(LEVELS), size=(total, len(CODES)))
        values = np.hstack([numbers, codes]).astype(np.float32)
        columns = [Column(name, "raw", len(LEVELS) * (name in CODES)) for name in NUMBERS + CODES]
        self.matrix, self.y = Matrix(values, tuple(columns)), y[:size]
        self.labels = Labels(Task("binary", ("0", "1")), self.y)
        self.splits = np.split(np.arange(total), [size])
        texts = {name: np.array(LEVELS)[c] for name, c in zip(CODES, codes.T, strict=True)}
        self.pandas = pd.DataFrame(numbers, columns=NUMBERS).assign(**texts)
        self.polars = pl.from_pandas(self.pandas)
        self.numbers = self._split(self.pandas[NUMBERS])
        self.filled = self._split(self.pandas[NUMBERS].fillna(0))
        self.codes = self._split(pd.DataFrame(codes, columns=CODES))
        self.coded = self._split(pd.DataFrame(values, columns=NUMBERS + CODES).fillna(0))

    def _split(self, frame: pd.DataFrame) -> list[pd.DataFrame]:
        return [frame.iloc[split].copy() for split in self.splits]


Case = Callable[[Rows], object]


def run_step(tool: Any) -> Case:
    def run(rows: Rows) -> object:
        train, new = (View(rows.matrix, split) for split in rows.splits)
        context = Context(len(train))
        if hasattr(tool, "resample"):
            return tool.resample(train, replace(rows.labels), context)
        return fit_step(tool, tool, "step", train, rows.labels, new, context, 1)

    return run


def run_sklearn(tool: Any, table: str = "numbers") -> Case:
    def run(rows: Rows) -> object:
        train, new = getattr(rows, table)
        return tool.fit_transform(train, rows.y), tool.transform(new)

    return run


def run_sampler(tool: Any) -> Case:
    return lambda rows: tool.fit_resample(rows.coded[0], rows.y)


def fit_fences(frame: pd.DataFrame, rule: str) -> tuple[pd.Series, pd.Series]:
    if rule == "sigma":
        mean, deviation = frame.mean(), frame.std()
        return mean - 3 * deviation, mean + 3 * deviation
    first, third = (row for _, row in frame.quantile([0.25, 0.75]).iterrows())
    return first - 1.5 * (third - first), third + 1.5 * (third - first)


def clip(rows: Rows, rule: str) -> object:
    low, high = fit_fences(rows.numbers[0], rule)
    return [frame.clip(low, high, axis=1) for frame in rows.numbers]


def drop_outliers(rows: Rows) -> object:
    train = rows.numbers[0]
    low, high = fit_fences(train, "box")
    return train[~((train < low) | (train > high)).any(axis=1)]


def count_levels(rows: Rows) -> object:
    sizes = {name: rows.codes[0][name].value_counts() for name in CODES}
    return [pd.DataFrame({n: frame[n].map(sizes[n]) for n in CODES}) for frame in rows.codes]


def correlate(rows: Rows, method: str) -> object:
    return rows.numbers[0].corrwith(pd.Series(rows.y), method=method).abs().nlargest(10)


def make_booster() -> LGBMClassifier:
    return LGBMClassifier(
        n_estimators=40, num_leaves=16, importance_type="gain", n_jobs=1, verbose=-1
    )


def fit_null_importance(rows: Rows) -> object:
    random = np.random.default_rng(0)
    targets = [rows.y, *(random.permutation(rows.y) for _ in range(10))]
    return [make_booster().fit(rows.coded[0], y).feature_importances_ for y in targets]


def run_binner(strategy: str) -> Case:
    return run_sklearn(prepare.KBinsDiscretizer(10, encode="ordinal", strategy=strategy), "filled")


ORDER = {level: place for place, level in enumerate(LEVELS)}
FORWARD = select.SequentialFeatureSelector(linear_model.LinearRegression(), n_features_to_select=5)
PCA = make_pipeline(SimpleImputer(), prepare.StandardScaler(), decomposition.PCA(10))
LASSO = select.SelectFromModel(linear_model.LassoCV(alphas=30))
CASES: dict[str, tuple[Case, Case]] = {
    "sentinels": (
        lambda rows: sentinels(rows.polars, {"x*": [0]}),
        lambda rows: (rows.pandas[NUMBERS].replace(0, np.nan), rows.pandas[NUMBERS] == 0),
    ),
    "ordinal": (
        lambda rows: recoding.ordinal(rows.polars, {"c*": LEVELS}),
        lambda rows: [rows.pandas[name].map(ORDER) for name in CODES],
    ),
    "given bins": (
        lambda rows: recoding.bins(rows.polars, {"x*": EDGES}),
        lambda rows: [pd.cut(rows.pandas[name], EDGES, labels=False) for name in NUMBERS],
    ),
    "log": (
        lambda rows: recoding.log(rows.polars, "x*"),
        lambda rows: np.sign(rows.pandas[NUMBERS]) * np.log1p(rows.pandas[NUMBERS].abs()),
    ),
    "outliers, box": (run_step(cleaning.Outliers()), lambda rows: clip(rows, "box")),
    "outliers, sigma": (
        run_step(cleaning.Outliers(rule="sigma")),
        lambda rows: clip(rows, "sigma"),
    ),
    "outliers, drop": (run_step(cleaning.DropOutliers()), drop_outliers),
    **{
        f"impute, {ours}": (
            run_step(cleaning.Impute("x*", ours)),
            run_sklearn(SimpleImputer(strategy=theirs)),
        )
        for ours, theirs in {"mean": "mean", "median": "median", "mode": "most_frequent"}.items()
    },
    "label": (run_step(encoding.Label()), run_sklearn(prepare.OrdinalEncoder(), "codes")),
    "one-hot": (
        run_step(encoding.OneHot()),
        run_sklearn(prepare.OneHotEncoder(sparse_output=False), "codes"),
    ),
    "dummy": (
        run_step(encoding.Dummy()),
        run_sklearn(prepare.OneHotEncoder(drop="first", sparse_output=False), "codes"),
    ),
    "count": (run_step(encoding.Count()), count_levels),
    "rank": (run_step(encoding.Rank()), lambda rows: rows.pandas[NUMBERS].rank(pct=True)),
    "bins, width": (run_step(scaling.Bins(method="width")), run_binner("uniform")),
    "bins, frequency": (run_step(scaling.Bins()), run_binner("quantile")),
    "scale, standard": (run_step(scaling.Scale()), run_sklearn(prepare.StandardScaler())),
    "scale, min-max": (
        run_step(scaling.Scale(method="min_max")),
        run_sklearn(prepare.MinMaxScaler()),
    ),
    "scale, quantile": (
        run_step(scaling.Scale(method="quantile")),
        run_sklearn(prepare.QuantileTransformer()),
    ),
    "PCA": (run_step(scaling.PCA(components=10)), run_sklearn(PCA)),
    "variance": (run_step(filters.Variance()), run_sklearn(select.VarianceThreshold())),
    "Pearson": (run_step(filters.Correlation(keep=10)), lambda rows: correlate(rows, "pearson")),
    "Spearman": (
        run_step(filters.Correlation(method="spearman", keep=10)),
        lambda rows: correlate(rows, "spearman"),
    ),
    "redundancy": (run_step(filters.Redundancy()), lambda rows: rows.numbers[0].corr()),
    "forward selection": (
        run_step(selection.Forward("x*", keep=5)),
        run_sklearn(FORWARD, "filled"),
    ),
    "Lasso": (run_step(selection.Lasso("x*")), run_sklearn(LASSO, "filled")),
    "tree importance": (
        run_step(selection.TreeImportance()),
        run_sklearn(select.SelectFromModel(make_booster()), "coded"),
    ),
    "null importance": (run_step(selection.NullImportance()), fit_null_importance),
    "class weights": (
        run_step(sampling.ClassWeights()),
        lambda rows: compute_sample_weight("balanced", rows.y),
    ),
    "under-sampling": (run_step(sampling.UnderSample()), run_sampler(RandomUnderSampler())),
    "over-sampling": (run_step(sampling.OverSample()), run_sampler(RandomOverSampler())),
    "SMOTE": (run_step(sampling.Smote()), run_sampler(SMOTENC(CODES))),
}


def time_case(case: Case, rows: Rows, clock: Callable[[], float]) -> float:
    times: list[float] = []
    while len(times) < 3 and min(times, default=0) < REPEATED_BELOW_SECONDS:
        start = clock()
        case(rows)
        times.append(clock() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", default="20000,200000")
    parser.add_argument("--only", default="", help="words in the steps' names")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    given = parser.parse_args()
    clock = time.process_time if given.cpu else time.perf_counter
    tables = [Rows(int(size)) for size in given.rows.split(",")]
    words = given.only.lower().split(",")

    def time_step(name: str) -> list[str]:
        cells = [name]
        for rows in tables:
            ours, theirs = (time_case(case, rows, clock) for case in CASES[name])
            cells += [f"{1e3 * ours:,.1f}", f"{1e3 * theirs:,.1f}", f"{theirs / ours:.1f}"]
        return cells

    header = [c for t in tables for c in (f"ms, {len(t.y):,} rows", "usual way", "times as fast")]
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        names = [name for name in CASES if any(word in name.lower() for word in words)]
        print_table(["step", *header], map(time_step, names))


if __name__ == "__main__":
    main()
