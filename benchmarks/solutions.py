"""The Tianchi solutions: their scores on real rows, and their cost at official size.

    python -m benchmarks.solutions scores --used_car DIR --loan_default DIR [--repeats 3]
    python -m benchmarks.solutions size [--only used_car] [--scale 1] [--threads 2]

`scores` sets each solution beside competition=custom and the plain LightGBM script. In each repeat
all three predict the same five folds; the script is given no label of the fold that it predicts.
`size` runs preset=standard on each stand-in, in a fresh process with no cache. Both print Markdown.
"""

import argparse
import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from benchmarks.measuring import foldstack_command, measured, print_table

TASKS = {
    "used_car": {"id": "SaleID", "target": "price", "metric": "mae"},
    "loan_default": {"id": "id", "target": "isDefault", "metric": "auc"},
}
TRAINING_ROWS = {"used_car": 150_000, "loan_default": 800_000}
DIGITS = {"mae": 1, "auc": 4}
RESAMPLES = 1_000


def out_of_fold(name: str, folder: Path, seed: int, keys: dict[str, Any]) -> dict[str, Any]:
    """Return the labels, and each contender's predictions on the folds of this seed."""
    import foldstack

    keys = keys | {"data_dir": folder, "test": False, "cv": {"seed": seed}}
    with redirect_stdout(io.StringIO()):
        solution = foldstack.run(name, **keys).oof
        custom = foldstack.run("custom", **keys, **TASKS[name]).oof
    if not solution["fold"].equals(custom["fold"]):
        raise SystemExit(f"{name} and custom did not get the same folds.")
    return {
        "labels": solution["target"].to_numpy(),
        "solution": solution["stack"].to_numpy(),
        "`competition=custom`": custom["stack"].to_numpy(),
        "LightGBM script": by_script(folder, TASKS[name], solution["fold"].to_numpy()),
    }


def by_script(folder: Path, task: dict[str, str], fold: Any) -> Any:
    import numpy as np
    import polars as pl

    from benchmarks.arena.peers import script
    from foldstack.data.tables.options import ReadOptions
    from foldstack.data.tables.reading import read_table
    from foldstack.data.tables.sources import find_sources

    (source,) = (source for source in find_sources(folder) if "train" in source.name)
    table = read_table(source, ReadOptions())[0].drop(task["id"])
    # Dates are text to pandas.read_csv, with which the script reads its files.
    rows = table.cast({pl.Datetime: pl.String}).to_pandas()
    predicted = np.empty(len(rows))
    for number in np.unique(fold):
        valid = rows[fold == number].drop(columns=task["target"])
        values = script(rows[fold != number].copy(), valid, task, 0)
        predicted[fold == number] = values.reshape(len(valid), -1)[:, -1]
    return predicted


def score_rows(name: str, repeats: Sequence[dict[str, Any]]) -> Iterator[list[str]]:
    """Yield scores, with a bootstrap interval of the solution's lead for the fitted models."""
    import numpy as np

    from foldstack.validation.metrics import auc

    metric, labels = TASKS[name]["metric"], repeats[0]["labels"]
    digits, sign = DIGITS[metric], 1 if metric == "auc" else -1

    def scores(contender: str, rows: Any) -> list[float]:
        pairs = [(labels[rows], repeat[contender][rows]) for repeat in repeats]
        return [auc(y, p) if metric == "auc" else np.abs(y - p).mean() for y, p in pairs]

    draws = np.random.default_rng(0).integers(len(labels), size=(RESAMPLES, len(labels)))
    contenders = [contender for contender in repeats[0] if contender != "labels"]
    drawn = {c: np.mean([scores(c, rows) for rows in draws], axis=1) for c in contenders}
    for contender in contenders:
        each = scores(contender, slice(None))
        low, high = np.quantile(sign * (drawn["solution"] - drawn[contender]), [0.025, 0.975])
        yield [
            f"{name}, {len(labels):,} rows",
            contender,
            f"{metric.upper()} {np.mean(each):.{digits}f}",
            ", ".join(f"{score:.{digits}f}" for score in each),
            "" if contender == "solution" else f"{low:+.{digits}f} to {high:+.{digits}f}",
        ]


def scores(arguments: argparse.Namespace, scratch: Path) -> None:
    keys = {"output_dir": scratch, "threads": arguments.threads, "preset": arguments.preset}
    folders = {name: folder for name in TASKS if (folder := getattr(arguments, name))}
    if not folders:
        raise SystemExit("Give the folder of real rows with --used_car or --loan_default.")

    def rows() -> Iterator[list[str]]:
        for name, folder in folders.items():
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.repeats)
            yield from score_rows(name, [out_of_fold(name, folder, seed, keys) for seed in seeds])

    print_table(["data", "by", "mean", "each repeat", "solution's lead, 95% interval"], rows())


def size(arguments: argparse.Namespace, scratch: Path) -> None:
    def row(name: str) -> list[str]:
        keys = {"competition": name, "output_dir": scratch, "threads": arguments.threads}
        generating = {
            "step": "demo_data",
            "demo.scale": arguments.scale,
            "demo.dir": scratch / name,
        }
        measured(foldstack_command(keys | generating))
        running = {"data_dir": scratch / name, "preset": arguments.preset}
        seconds, megabytes = measured(foldstack_command(keys | running))
        rows = round(TRAINING_ROWS[name] * arguments.scale)
        return [name, f"{rows:,}", f"{seconds:,.0f}", f"{megabytes:,.0f}"]

    names = [arguments.only] if arguments.only else TASKS
    print_table(["stand-in", "training rows", "seconds", "peak MB"], map(row, names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    scoring, sizing = commands.add_parser("scores"), commands.add_parser("size")
    for command, action in ((scoring, scores), (sizing, size)):
        command.set_defaults(action=action)
        command.add_argument("--preset", default="standard")
        command.add_argument("--threads", type=int, default=2)
    for name in TASKS:
        scoring.add_argument(f"--{name}", type=Path, metavar="DIR")
    scoring.add_argument("--repeats", type=int, default=3)
    scoring.add_argument("--first-seed", type=int, default=0)
    sizing.add_argument("--only", choices=TASKS)
    sizing.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.action(arguments, Path(scratch))


if __name__ == "__main__":
    main()
