"""The default stack on the classic fraud study's split: false positives at a recall of 0.88.

    python -m benchmarks.studies creditcard.csv [--output DIR] [--threads 2]

The split is scikit-learn's 70/30 with seed 0. The run gets the 30% as a test file with no labels,
and chooses its threshold on the OOF predictions of the 70%. Prints a Markdown table.
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split

import foldstack
from benchmarks.measuring import print_table

RECALL = 0.88


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--output", type=Path, help="keep the run and its cache here")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()

    rows = pl.read_csv(given.file, schema_overrides={"Time": pl.Float64})
    train, test = (
        rows[part]
        for part in train_test_split(np.arange(rows.height), test_size=0.3, random_state=0)
    )
    with tempfile.TemporaryDirectory() as temporary:
        result = foldstack.run(
            "credit_fraud",
            f"threshold.recall={RECALL}",
            train=train,
            test=test.drop("Class"),
            output_dir=given.output or temporary,
            threads=given.threads,
        )
    predicted, is_fraud = result.submission["Class"].to_numpy(), test["Class"].to_numpy() == 1

    def row(name: str, called: np.ndarray) -> list[object]:
        caught, frauds = (called & is_fraud).sum(), is_fraud.sum()
        return [name, f"{caught}/{frauds}", f"{caught / frauds:.3f}", (called & ~is_fraud).sum()]

    last_needed = np.sort(predicted[is_fraud])[-math.ceil(RECALL * is_fraud.sum())]
    print_table(
        ["threshold", "frauds caught", "recall", "false positives"],
        [
            row(f"where the test rows reach {RECALL}", predicted >= last_needed),
            row("chosen on the training rows", predicted > result.scores["threshold"]["at"]),
        ],
    )
    print(
        f"\nAverage precision on the test rows: {average_precision_score(is_fraud, predicted):.4f}"
    )


if __name__ == "__main__":
    main()
