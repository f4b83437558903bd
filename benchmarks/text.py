"""TF-IDF under a logistic regression beside scikit-learn, and the splitting of codes, at two sizes.

    python -m benchmarks.text [--rows 5000 50000] [--file train.csv --column text --target target]

Each side gets the texts in memory and one thread, and predicts five folds with the same terms.
foldstack also fits the path of penalties that it chooses from; scikit-learn fits one penalty.
Without --file, the texts are generated. Times are CPU seconds.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from threadpoolctl import threadpool_limits

from benchmarks.measuring import print_table
from foldstack.blocks import codes, terms
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Matrix, View
from foldstack.features.encoding import Layout
from foldstack.learners.contract import Context, Job
from foldstack.learners.text_linear import TextLinear

FOLDS = KFold(5, shuffle=True, random_state=0)
VOCABULARY, WORDS_PER_TEXT = 30_000, 16


def generate_texts(rows: int) -> tuple[pl.Series, np.ndarray]:
    """Draw words by Zipf's law, and labels from the sum of their weights."""
    random, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(
        ["".join(random.choice(letters, n)) for n in random.integers(2, 9, VOCABULARY)]
    )
    shares = 1 / np.arange(10, VOCABULARY + 10)
    drawn = random.choice(VOCABULARY, (rows, WORDS_PER_TEXT), p=shares / shares.sum())
    signal = random.normal(size=VOCABULARY)[drawn].sum(axis=1) + random.logistic(size=rows)
    return pl.Series([" ".join(row) for row in words[drawn]]), (signal > 0).astype(int)


def predict_with_foldstack(texts: pl.Series, y: np.ndarray) -> np.ndarray:
    listed = terms.ngrams(texts.to_frame("text"), "text")
    details = Layout.fit(("text", feature) for feature in listed[:, 1:]).encode(listed, len(y))
    matrix = Matrix(np.empty((len(y), 0), np.float32), (), details={"text": details})
    labels, learner, fits = Labels(Task("binary", ("0", "1")), y), TextLinear(), []
    for train, valid in FOLDS.split(y):
        watched = View(matrix, valid), labels.take(valid)
        job = Job(View(matrix, train), labels.take(train), Context(len(y)), watched=watched)
        fits.append((*learner.fit(job), watched[0]))
    oof, best = np.empty(len(y)), [np.argmin(curve) + 1 for _, curve, _ in fits]
    for fold, (model, _, rows) in enumerate(fits):
        trimmed = learner.trim(model, int(np.median(np.delete(best, fold))))
        oof[rows.rows] = learner.predict(trimmed, rows, labels.task, 1)[:, 0]
    return oof


def predict_with_scikit_learn(texts: pl.Series, y: np.ndarray) -> np.ndarray:
    shared = {"min_df": 2, "sublinear_tf": True, "dtype": np.float32}
    words = TfidfVectorizer(ngram_range=(1, 2), **shared)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **shared)
    model = make_pipeline(make_union(words, characters), LogisticRegression(C=2))
    return cross_val_predict(model, texts.to_list(), y, cv=FOLDS, method="predict_proba")[:, 1]


def time_call(function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def compare(texts: pl.Series, y: np.ndarray) -> list[str]:
    ours, seconds = time_call(predict_with_foldstack, texts, y)
    theirs, their_seconds = time_call(predict_with_scikit_learn, texts, y)
    times = [f"{value:.1f}" for value in (seconds, their_seconds, their_seconds / seconds)]
    return [f"{len(y):,}", *times, *(f"{log_loss(y, oof):.4f}" for oof in (ours, theirs))]


def time_codes(rows: int) -> list[str]:
    number = pl.int_range(rows)
    frame = pl.select(cabin=pl.format("D{}/{}/S{}", number % 7, number % 1900, number % 2))

    def split() -> None:
        if code := codes.find_code(frame["cabin"].head(50_000)):
            codes.parts(frame, {"cabin": code})

    return [f"{rows:,}", f"{time_call(split)[1]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--file", type=Path, help="a CSV with a target of 0 and 1")
    parser.add_argument("--column", default="text")
    parser.add_argument("--target", default="target")
    given = parser.parse_args()
    if given.file:
        frame = pl.read_csv(given.file)
        corpora = [(frame[given.column].fill_null(""), frame[given.target].to_numpy())]
    else:
        corpora = [generate_texts(rows) for rows in given.rows]
    header = ["rows", "foldstack", "scikit-learn", "times faster", "log loss", "scikit-learn's"]
    with threadpool_limits(1):
        compare(*generate_texts(200))  # This does the imports.
        print_table(header, (compare(*corpus) for corpus in corpora))
    print()
    print_table(["codes", "seconds"], (time_codes(20 * rows) for rows in given.rows))


if __name__ == "__main__":
    main()
