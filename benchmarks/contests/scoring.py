"""The contests, and their metrics written independently of foldstack's."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

RESAMPLES = 1_000
LABEL_METRICS = ("accuracy", "error_rate", "f1")


@dataclass(frozen=True)
class Contest:
    """`keys` are all that foldstack is told besides the folder and the metric."""

    metric: str
    sample: str = "sample_submission.csv"
    keys: tuple[str, ...] = ()


CONTESTS = {
    "titanic": Contest("accuracy", "gender_submission.csv"),
    "house_prices": Contest("rmsle"),
    "spaceship_titanic": Contest("accuracy"),
    "disaster_tweets": Contest("f1"),
    "telstra": Contest("logloss"),
    "zindi_loans": Contest(
        "error_rate", "SampleSubmission.csv", ("submission.labels={Good:1,Bad:0}",)
    ),
    "s3e13_vector_borne_map3": Contest("map@3"),
    "s3e19_course_sales": Contest("smape"),
    "s3e26_cirrhosis": Contest("logloss"),
    "s4e3_steel_plate": Contest("auc"),
    "s5e7_introverts": Contest("accuracy"),
}


def score_map_at_3(answers: np.ndarray, guesses: np.ndarray) -> float:
    hits = guesses[:, :3] == answers[:, None]
    return (hits.any(axis=1) / (hits.argmax(axis=1) + 1)).mean()


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "accuracy": lambda y, p: np.mean(y == p),
    "error_rate": lambda y, p: np.mean(y != p),
    "f1": metrics.f1_score,
    "auc": metrics.roc_auc_score,
    "logloss": metrics.log_loss,
    "rmsle": metrics.root_mean_squared_log_error,
    "smape": lambda y, p: 100 * np.mean(np.abs(y - p) / ((np.abs(y) + np.abs(p)) / 2)),
    "map@3": score_map_at_3,
}


def read_answers(twin: Path) -> np.ndarray:
    return pd.read_csv(twin / "answers.csv", index_col=0).squeeze("columns").to_numpy()


def read_submission(twin: Path, file: Path) -> np.ndarray:
    """Return the predictions, or raise a ValueError if the contest would refuse the file."""
    contest, submission = CONTESTS[twin.name], pd.read_csv(file)
    sample = pd.read_csv(twin / "data" / contest.sample)
    if list(submission) != list(sample) or not submission.iloc[:, 0].equals(sample.iloc[:, 0]):
        raise ValueError("the submission's columns or ids are not the sample's")
    predicted = submission.iloc[:, 1:].squeeze("columns")
    if submission.isna().any(axis=None):
        raise ValueError("the submission has blanks")
    if contest.metric in LABEL_METRICS and not predicted.isin(read_answers(twin)).all():
        raise ValueError("the submission has values that are not labels")
    return (predicted.str.split(expand=True) if contest.metric == "map@3" else predicted).to_numpy()


def bootstrap_gap(metric: str, answers: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a 95% interval of a's score less b's, from the same resampled rows for both."""
    score, random = METRICS[metric], np.random.default_rng(0)
    samples = (random.integers(len(answers), size=len(answers)) for _ in range(RESAMPLES))
    gaps = [score(answers[rows], a[rows]) - score(answers[rows], b[rows]) for rows in samples]
    return np.percentile(gaps, [2.5, 97.5])
