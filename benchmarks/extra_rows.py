"""The cost of extra rows, priors, pseudo-labels and counts with the test rows, at two sizes.

    python -m benchmarks.extra_rows [--rows 20000,200000] [--threads 2]

The test file and the extra file each have half as many rows as the training file. Every run is a
fresh process, and trains LightGBM for 100 rounds, so that the time shows the rows and not where
early stopping ended. Only the pseudo-labels start from a cache: that of the run that gives them.
Prints a Markdown table of seconds and peak megabytes.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table
from benchmarks.predicting import write_rows

ROUNDS = ",".join(f"fold {fold}:100" for fold in range(5))
COUNTS = "competition.fold_steps.counts"
CASES: dict[str, dict[str, object]] = {
    "plain": {},
    "pseudo-labels": {"pseudo_labels": "plain"},
    "extra rows": {"extra_train": "original.csv"},
    "priors": {"extra_train": "original.csv", "extra.use": "priors"},
    "counts with the test rows": {
        f"{COUNTS}._target_": "foldstack.fold_steps.encoding.Count",
        f"{COUNTS}.with_test": True,
    },
}


def measure_cases(rows: int, threads: int) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        data.mkdir()
        # The generator is seeded by the number of rows, so no two files may have the same.
        files = {"train": rows, "test": rows // 2, "original": rows // 2 + 1}
        for name, size in files.items():
            folder = Path(scratch) if name == "original" else data
            in_new_process(write_rows, folder / f"{name}.csv", size, name != "test")
        usual = {"competition": "custom", "data_dir": data, "threads": threads}
        usual |= {"model": "lightgbm", "model.rounds": f"{{{ROUNDS}}}"}
        results = []
        for name, keys in CASES.items():
            named = {
                "run": name.split()[0],
                "output_dir": keys.get("pseudo_labels", name.split()[0]),
            }
            results.append(measured(foldstack_command(usual | named | keys), Path(scratch)))
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", default="20000,200000")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    sizes = [int(rows) for rows in options.rows.split(",")]
    by_case = zip(*(measure_cases(rows, options.threads) for rows in sizes), strict=True)
    print_table(
        ["run", *(f"{rows:,} rows" for rows in sizes), "ratio"],
        (
            [
                name,
                *(f"{s:.1f} s, {mb:,.0f} MB" for s, mb in each),
                f"{each[-1][0] / each[0][0]:.1f}",
            ]
            for name, each in zip(CASES, by_case, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
