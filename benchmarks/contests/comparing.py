"""foldstack beside a plain notebook, on labelled twins of eleven real competitions.

    python -m benchmarks.contests FOLDER [NAME ...]

A twin is a download whose test rows were taken from its training file: FOLDER/NAME/data, with their
labels in FOLDER/NAME/answers.csv. foldstack is given the folder and the metric, and an empty cache.
The gap is its held-out score less the notebook's. The interval takes test rows to be independent,
so it is too narrow for a forecast. Times include starting Python.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.contests import scoring
from benchmarks.contests.scoring import CONTESTS, METRICS
from benchmarks.measuring import ROOT, foldstack_command, print_table

HEADER = ["contest", "metric", "reported", "held out", "notebook", "gap", "95% interval"]
HEADER += ["foldstack, s", "notebook, s"]


@dataclass(frozen=True)
class Entry:
    predicted: np.ndarray
    seconds: float


def enter(command: list[object], twin: Path, output: Path) -> Entry | None:
    """Run a command that writes a submission.csv under `output`, or print why it gave none."""
    output.mkdir(parents=True)
    start = time.perf_counter()
    process = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    (output / "log.txt").write_text(process.stdout + process.stderr)
    try:
        if process.returncode:
            raise ValueError(process.stderr.strip() or f"exit status {process.returncode}")
        (file,) = output.rglob("submission.csv")
        return Entry(scoring.read_submission(twin, file), seconds)
    except ValueError as error:
        print(f"{twin.name}: {output.name} gave no valid file: {error}", file=sys.stderr)
        return None


def compare(twin: Path, output: Path, with_foldstack: bool) -> list[str]:
    contest, answers, data = CONTESTS[twin.name], scoring.read_answers(twin), twin / "data"
    row, score = {"contest": twin.name, "metric": contest.metric}, METRICS[contest.metric]
    script = [sys.executable, "-m", "benchmarks.contests.notebooks", twin.name, data]
    if notebook := enter([*script, output / "notebook/submission.csv"], twin, output / "notebook"):
        row["notebook"] = f"{score(answers, notebook.predicted):.4f}"
        row["notebook, s"] = f"{notebook.seconds:.0f}"
    runs = output / "foldstack"
    keys = {"competition": "custom", "data_dir": data, "metric": contest.metric, "output_dir": runs}
    if with_foldstack and (ours := enter([*foldstack_command(keys), *contest.keys], twin, runs)):
        (scores,) = runs.glob("submissions/*/*/scores.json")
        row["reported"] = f"{json.loads(scores.read_text())['stack']['oof']:.4f}"
        row["held out"] = f"{score(answers, ours.predicted):.4f}"
        row["foldstack, s"] = f"{ours.seconds:.0f}"
        if notebook:
            pair = ours.predicted, notebook.predicted
            low, high = scoring.bootstrap_gap(contest.metric, answers, *pair)
            row["gap"] = f"{score(answers, pair[0]) - score(answers, pair[1]):+.4f}"
            row["95% interval"] = f"{low:+.4f} to {high:+.4f}"
    return [row.get(name, "") for name in HEADER]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(CONTESTS))
    parser.add_argument("--notebooks-only", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the runs and logs")
    given = parser.parse_args()
    folder = given.folder.resolve()
    present = [name for name in CONTESTS if (folder / name / "answers.csv").exists()]
    if not present or not set(given.names) <= set(present):
        parser.error(f"the twins in {folder} are: {', '.join(present) or 'none'}")
    names = given.names or present
    if given.keep and (taken := [name for name in names if (given.keep / name).exists()]):
        parser.error(f"{given.keep / taken[0]} exists, and its cache would shorten the times")
    with tempfile.TemporaryDirectory() as scratch:
        output, with_foldstack = (given.keep or Path(scratch)).resolve(), not given.notebooks_only
        print_table(HEADER, (compare(folder / n, output / n, with_foldstack) for n in names))
