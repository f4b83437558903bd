"""Time seven targets against one, at two sizes.

    python -m benchmarks.targets [ROWS ...] [key=value ...]

The keys go to every run, as `preset=quick` or `metric=rmse` would. With `data_dir=DIR`, the
competition in that folder is timed in place of generated ones.
"""

import json
import resource
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table

SIZES, FEATURES, RATES = (10_000, 100_000), 25, (0.35, 0.25, 0.18, 0.08, 0.06, 0.03, 0.02)


def write_competition(folder: Path, rows: int) -> None:
    """Write binary targets of several rates, each of which follows its own mix of the features."""
    random, total = np.random.default_rng(0), rows + rows // 2
    x = random.normal(size=(total, FEATURES))
    hidden = np.tanh(x[:, :12] @ random.normal(size=(12, 10)) / 2)
    signals = hidden @ random.normal(size=(10, len(RATES)))
    signals += random.normal(0, 2, signals.shape)
    targets = {
        f"fault_{index}": (signal > np.quantile(signal, 1 - rate)).astype(int)
        for index, (signal, rate) in enumerate(zip(signals.T, RATES, strict=True))
    }
    features = {f"x{index}": column.round(3) for index, column in enumerate(x.T)}
    table = pl.DataFrame({"id": np.arange(total), **features, **targets})
    folder.mkdir()
    table[:rows].write_csv(folder / "train.csv")
    table[rows:].drop(targets).write_csv(folder / "test.csv")
    sample = table[rows:].select("id", **dict.fromkeys(targets, 0.5))
    sample.write_csv(folder / "sample_submission.csv")


def time_run(output: Path, keys: dict[str, object]) -> tuple[float, float, dict]:
    """Return a run's seconds on the clock and on the CPUs, and its scores.json."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    usual = {"competition": "custom", "metric": "auc", "output_dir": output, "run": "timed"}
    seconds, _ = measured(foldstack_command(usual | keys))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return (
        seconds,
        cpu,
        json.loads(next(output.glob("submissions/*/timed/scores.json")).read_text()),
    )


def compare(rows: int | None, keys: dict[str, object]) -> list[object]:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if rows:
            in_new_process(write_competition, folder / "data", rows)
            keys = {"data_dir": folder / "data", **keys}
        seconds, cpu, scores = time_run(folder / "all", keys)
        alone = {"target": next(iter(scores["targets"])), "sample": "false"}
        one_seconds, one_cpu, _ = time_run(folder / "one", keys | alone)
    figures = (one_seconds, seconds, seconds / one_seconds, one_cpu, cpu, cpu / one_cpu)
    described = f"{scores['rows']:,}", len(scores["targets"])
    return [*described, *(f"{each:.1f}" for each in figures), f"{scores['stack']['oof']:.4f}"]


def main() -> None:
    keys: dict[str, object] = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    sizes = [int(word) for word in sys.argv[1:] if "=" not in word] or SIZES
    header = ["rows", "targets", "one, s", "all, s", "ratio", "one, CPU s", "all, CPU s", "ratio"]
    cases = [None] if "data_dir" in keys else sizes
    print_table([*header, "mean OOF"], (compare(rows, keys) for rows in cases))


if __name__ == "__main__":
    main()
