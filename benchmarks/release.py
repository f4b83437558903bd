"""Time and peak memory of this checkout beside those of an earlier one, from the command line.

    python -m benchmarks.release CHECKOUT [--only start predict] [--home-credit DIR]

Each command starts with no cache. Both sides predict with the same default run, which the earlier
checkout trained on generated rows, and then each with its own. DIR has Home Credit's files.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measuring import ROOT, foldstack_command, in_new_process, measured, print_table
from benchmarks.predicting import TRAINING_ROWS, write_rows

Figures = tuple[float, float]
Cases = Iterator[tuple[str, Figures, Figures]]
SMALLEST_ROWS, SHORT_REPEATS = 500, 5


def run_cold(checkout: Path, keys: dict[str, Any], repeats: int = 1) -> Figures:
    def run() -> Figures:
        for cache in ("features", "models"):
            shutil.rmtree(keys["output_dir"] / cache, ignore_errors=True)
        return measured(foldstack_command(keys, checkout))

    seconds, megabytes = zip(*(run() for _ in range(repeats)), strict=True)
    return median(seconds), median(megabytes)


def generate(folder: Path, rows: int, is_labelled: bool) -> Path:
    in_new_process(write_rows, file := folder / f"{rows}.csv", rows, is_labelled)
    return file


def start(old: Path, folder: Path, given: argparse.Namespace) -> Cases:
    train, row = generate(folder, SMALLEST_ROWS, True), generate(folder, 1, False)
    for model in ("linear", "lightgbm"):
        keys = {"competition": "custom", "output_dir": folder / model}
        for title, own in {
            f"{SMALLEST_ROWS} rows, model={model}": {
                "train": train,
                "target": "target",
                "model": model,
            },
            f"predicting one row, model={model}": {"step": "predict", "test": row},
        }.items():
            sides = (keys | own | {"output_dir": folder / model / side} for side in ("old", "new"))
            yield (
                title,
                *(run_cold(c, k, SHORT_REPEATS) for c, k in zip((old, ROOT), sides, strict=True)),
            )


def predict(old: Path, folder: Path, given: argparse.Namespace) -> Cases:
    train = {"train": generate(folder, TRAINING_ROWS, True), "target": "target"}
    theirs, ours = ({"competition": "custom", "output_dir": folder / n, "run": "a"} for n in "ab")
    run_cold(old, theirs | train)
    run_cold(ROOT, ours | train)
    for rows, repeats in ((1, SHORT_REPEATS), (given.rows, 1)):
        new = {"step": "predict", "test": generate(folder, rows, False)}
        before = run_cold(old, theirs | new, repeats)
        for title, keys in {"the same run": theirs, "each one's own run": ours}.items():
            yield f"predicting {rows:,} with {title}", before, run_cold(ROOT, keys | new, repeats)


def features(old: Path, folder: Path, given: argparse.Namespace) -> Cases:
    keys = {"competition": "home_credit", "data_dir": given.home_credit, "output_dir": folder}
    yield "Home Credit's features", *(run_cold(c, keys | {"step": "features"}) for c in (old, ROOT))


def memory(old: Path, folder: Path, given: argparse.Namespace) -> Cases:
    keys = {"competition": "home_credit", "data_dir": given.home_credit, "output_dir": folder}
    limited = keys | {"memory": "3GB"}
    yield "Home Credit, here with memory=3GB", run_cold(old, keys), run_cold(ROOT, limited)


GROUPS = {group.__name__: group for group in (start, predict, features, memory)}


def list_rows(given: argparse.Namespace) -> Iterator[list[str]]:
    for name in given.only or list(GROUPS)[: 4 if given.home_credit else 2]:
        with tempfile.TemporaryDirectory() as folder:
            for title, before, now in GROUPS[name](given.checkout, Path(folder), given):
                cells = ("{:.2f} s, {:,.0f} MB".format(*figures) for figures in (before, now))
                yield [title, *cells, f"{before[0] / now[0]:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS)
    parser.add_argument("--home-credit", type=Path, metavar="DIR")
    parser.add_argument("--rows", type=int, default=1_000_000)
    print_table(["work", "earlier", "now", "times as fast"], list_rows(parser.parse_args()))


if __name__ == "__main__":
    main()
