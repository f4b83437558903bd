"""Binning, selecting and fitting a card beside OptBinning.

    python -m benchmarks.scorecard CONTEST_FOLDER...

Each is one of benchmarks.arena's or benchmarks.tabarena's. Both get the main table in memory, one
thread and their imports done. Seconds are the best of --repeats, from the frame to a fitted card.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import in_new_process, print_table

Scorer = Callable[[Any], Any]


def ours(train: Any, bad: Any) -> Scorer:
    from foldstack.binning.options import Fitting
    from foldstack.binning.sample import Outcomes, read_series
    from foldstack.scorecard.card import fit_card

    card = fit_card([read_series(column) for column in train], Outcomes(bad), Fitting())
    return lambda test: -card.score(card.locate(map(read_series, test), test.height))


def optbinning(train: Any, bad: Any) -> Scorer:
    """Fit with its default bins, an IV of 0.02 or more, and empirical WOE for missing values."""
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression

    process = BinningProcess(
        list(train),
        categorical_variables=list(train.select_dtypes(exclude="number")),
        selection_criteria={"iv": {"min": 0.02}},
    )
    woe = process.fit_transform(train, bad, metric_missing="empirical")
    model = LogisticRegression(max_iter=1000).fit(woe, bad)
    return lambda test: model.decision_function(process.transform(test, metric_missing="empirical"))


def measure(fit: Callable[..., Scorer], contest: Path, repeats: int) -> tuple[float, float]:
    """Return the held-out AUC and the seconds."""
    import polars as pl
    from sklearn.metrics import roc_auc_score
    from threadpoolctl import threadpool_limits

    task = json.loads((contest / "task.json").read_text())
    answers = pl.read_csv(contest / "answers.csv")
    if "truth" in answers:
        files = (contest / "data" / f"{name}.parquet" for name in ("train", "test"))
        train, test = (pl.read_parquet(file).cast({pl.Categorical: pl.String}) for file in files)
        is_bad, truth = train[task["target"]].cast(pl.String) == task["positive"], answers["truth"]
    else:
        files = (contest / "data" / task[key] for key in ("train_file", "test_file"))
        train, test = (pl.read_csv(file, infer_schema_length=None) for file in files)
        answers = test.select(task["id"]).join(answers, on=task["id"], maintain_order="left")
        is_bad, truth = train[task["target"]], answers[task["target"]]
    bad, names = is_bad.to_numpy().astype("u1"), test.drop(task["id"]).columns
    train, test = (f[names].to_pandas() if fit is optbinning else f[names] for f in (train, test))
    scorer, seconds = fit(train, bad), []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.perf_counter()
            fit(train, bad)
            seconds.append(time.perf_counter() - start)
    return roc_auc_score(truth, scorer(test)), min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("contests", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()

    def row(contest: Path) -> list[str]:
        (auc, seconds), (their_auc, theirs) = (
            in_new_process(measure, fit, contest, given.repeats) for fit in (ours, optbinning)
        )
        figures = [f"{auc:.4f}", f"{their_auc:.4f}", f"{seconds:.3f}", f"{theirs:.3f}"]
        return [contest.name, *figures, f"{theirs / seconds:.1f}"]

    header = ["contest", "held-out AUC", "OptBinning's", "s", "OptBinning's s", "times as fast"]
    print_table(header, map(row, given.contests))


if __name__ == "__main__":
    main()
