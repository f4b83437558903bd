"""Held-out score, seconds and peak memory on a folder of contests, beside the peers'.

    python -m benchmarks.arena FOLDER foldstack:24 foldstack:120 script autogluon:240

Each contest is a folder with data/ (train, test and sample files), answers.csv, and task.json with
its id, target, metric, train_file and test_file. An entrant is NAME or NAME:SECONDS. Each peer is
installed in an environment of its own under FOLDER/.environments. Results are added to
FOLDER/results.jsonl, and all that it holds are printed, so with no entrant nothing is run.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import venv
from pathlib import Path
from typing import Any

from benchmarks.measuring import ROOT, foldstack_command, in_new_process, measured, print_table

PEERS = {
    "script": ["lightgbm==4.7.0", "pandas", "scikit-learn"],
    "autogluon": ["autogluon.tabular[lightgbm,catboost]==1.6.3", "torch==2.13.0"],
    "lightautoml": ["lightautoml==0.4.2", "torch==2.13.0"],
}
HIGHER_IS_BETTER = ("auc", "average_precision")
Result = dict[str, Any]


def python_of(peer: str, environments: Path) -> Path:
    folder = environments / peer
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[peer]], check=True)
        installed.touch()
    return python


def held_out_score(contest: Path, submission: Path) -> float:
    """Score a submission with scikit-learn, independently of foldstack's metrics."""
    import pandas as pd
    from sklearn import metrics

    task = json.loads((contest / "task.json").read_text())
    answers = pd.read_csv(contest / "answers.csv", index_col=task["id"])[task["target"]]
    predicted = pd.read_csv(submission, index_col=task["id"]).loc[answers.index]
    function = {
        "auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "logloss": metrics.log_loss,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }[task["metric"]]
    return float(function(answers, predicted.squeeze("columns")))


def enter(entrant: str, contest: Path) -> Result:
    name, _, seconds = entrant.partition(":")
    task = json.loads((contest / "task.json").read_text())
    result = {"contest": contest.name, "entrant": entrant, "metric": task["metric"]}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if name == "foldstack":
            # Only a contest with several tables needs a YAML; one table is left to `custom`.
            has_children = len(list((contest / "data").iterdir())) > 3
            is_shipped = (ROOT / "conf" / "competition" / f"{contest.name}.yaml").exists()
            competition = contest.name if has_children and is_shipped else "custom"
            keys = {"competition": competition, "data_dir": contest / "data"}
            keys |= {"metric": task["metric"], "time_budget": seconds or "null"}
            cost = measured(foldstack_command(keys), scratch)
            (submission,) = scratch.glob("submissions/*/*/submission.csv")
            scores = json.loads(submission.with_name("scores.json").read_text())
            result |= {"oof": scores["stack"]["oof"]}
        else:
            python, submission = (
                python_of(name, contest.parent / ".environments"),
                scratch / "s.csv",
            )
            peers = Path(__file__).with_name("peers.py")
            cost = measured([python, peers, name, contest, submission, seconds or 0], scratch)
        score = in_new_process(held_out_score, contest, submission)
    return result | {"score": score, "seconds": round(cost[0], 1), "megabytes": round(cost[1])}


def error(result: Result) -> float:
    return 1 - result["score"] if result["metric"] in HIGHER_IS_BETTER else result["score"]


def show(results: list[Result]) -> None:
    """Print the results, with the ratio of foldstack's error to the best peer's."""
    latest = {(run["contest"], run["entrant"]): run for run in results}
    ratios: dict[str, list[float]] = {}
    rows = []
    for (contest, entrant), run in sorted(latest.items()):
        peers = [error(r) for (c, _), r in latest.items() if c == contest and "oof" not in r]
        ratio = ""
        if "oof" in run and peers:
            ratios.setdefault(entrant, []).append(error(run) / min(peers))
            ratio = f"{ratios[entrant][-1]:.3f}"
        oof = f"{run['oof']:.5g}" if "oof" in run else ""
        cost = (run["seconds"], run.get("megabytes", ""))
        rows.append([contest, run["metric"], entrant, f"{run['score']:.5g}", oof, *cost, ratio])
    print_table(["contest", "metric", "entrant", "held out", "OOF", "s", "MB", "ratio"], rows)
    for entrant, values in ratios.items():
        ahead, mean = sum(ratio < 1 for ratio in values), statistics.geometric_mean(values)
        print(f"\n{entrant}: geometric mean ratio {mean:.3f}, ahead on {ahead} of {len(values)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("entrants", nargs="*", help=f"foldstack, {', '.join(PEERS)}")
    parser.add_argument("--only", nargs="+", metavar="CONTEST")
    given = parser.parse_args()
    if unknown := {e.partition(":")[0] for e in given.entrants} - {"foldstack", *PEERS}:
        parser.error(f"there is no entrant {min(unknown)}")
    log = given.folder / "results.jsonl"
    contests = sorted(task.parent.resolve() for task in given.folder.glob("*/task.json"))
    for entrant in given.entrants:
        for contest in contests:
            if not given.only or contest.name in given.only:
                result = enter(entrant, contest)
                with log.open("a") as file:
                    print(json.dumps(result), file=file)
    show([json.loads(line) for line in log.read_text().splitlines()] if log.exists() else [])
