"""A LightGBM sweep beside the usual script: held-out AUC and seconds, over several seeds.

    python -m benchmarks.sweeps CONTEST [CONTEST ...] --trials 40 --seeds 3

A contest is a binary one's folder, as benchmarks.arena takes. The script is Optuna's TPE round five
folds of LGBMClassifier, each stopped early on its own rows, with our space, learning rate and
patience. It keeps the test predictions of its best trial, so it trains nothing twice.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.arena.contests import held_out_score
from benchmarks.measuring import ROOT, foldstack_command, in_new_process, measured, print_table


def our_settings(contest: Path) -> dict[str, Any]:
    from foldstack.core.labels import Task
    from foldstack.learners.boosting import choose_patience
    from foldstack.learners.contract import Shape
    from foldstack.learners.lightgbm import LightGBM

    task = json.loads((contest / "task.json").read_text())
    rows = (contest / "data" / task["train_file"]).read_bytes().count(b"\n") - 1
    rate = LightGBM().choose_rate(Shape(Task("binary"), rows, 1))
    space = {name: (d.low, d.high, d.log) for name, d in LightGBM.search_space.items()}
    return {**task, "space": space, "rate": rate, "patience": choose_patience(rate)}


def usual_script(contest: Path, given: dict[str, Any], trials: int, seed: int, out: Path) -> None:
    import lightgbm
    import numpy as np
    import optuna
    import pandas as pd
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    train, test = (
        pd.read_csv(contest / "data" / given[file], index_col=given["id"])
        for file in ("train_file", "test_file")
    )
    y, best = train.pop(given["target"]), {"score": 0.0}

    def objective(trial: optuna.Trial) -> float:
        params = {
            name: (trial.suggest_int if type(low) is int else trial.suggest_float)(
                name, low, high, log=log
            )
            for name, (low, high, log) in given["space"].items()
        }
        params |= {"n_estimators": 10_000, "learning_rate": given["rate"], "subsample_freq": 1}
        oof, models = np.zeros(len(y)), []
        for fit, valid in StratifiedKFold(5, shuffle=True, random_state=seed).split(train, y):
            model = lightgbm.LGBMClassifier(**params, random_state=seed, verbosity=-1).fit(
                train.iloc[fit],
                y.iloc[fit],
                eval_X=train.iloc[valid],
                eval_y=y.iloc[valid],
                callbacks=[lightgbm.early_stopping(given["patience"], verbose=False)],
            )
            oof[valid] = model.predict_proba(train.iloc[valid])[:, 1]
            models.append(model)
        if (score := float(roc_auc_score(y, oof))) > best["score"]:
            best.update(score=score, models=models)
        return score

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, trials)
    predicted = np.mean([model.predict_proba(test)[:, 1] for model in best["models"]], axis=0)
    pd.Series(predicted, test.index, name=given["target"]).to_csv(out)


def compare(contest: Path, trials: int, seed: int) -> list[float]:
    """Return the script's AUC and seconds, our two runs' AUCs, and our seconds cold and cached."""
    given = json.dumps(in_new_process(our_settings, contest))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        words = [contest, "--trials", trials, "--script", given, seed, scratch / "usual.csv"]
        theirs, _ = measured([sys.executable, "-m", "benchmarks.sweeps", *words], ROOT)
        keys = {"competition": "custom", "data_dir": contest / "data", "model": "lightgbm"}
        keys |= {"sweep": "bayes", "sweep.trials": trials, "run": "best"}
        keys |= dict.fromkeys(["seed", "cv.seed", "sweep.seed"], seed)
        ours, again = (measured([*foldstack_command(keys), "-m"], scratch)[0] for _ in range(2))
        winner, *stack = sorted(scratch.glob("submissions/*/*"))
        files = [scratch / "usual.csv", *(r / "submission.csv" for r in [winner, *stack, winner])]
        usual, won, stacked = (in_new_process(held_out_score, contest, f) for f in files[:3])
    return [usual, theirs, won, stacked, ours, again]


def rows(contests: list[Path], trials: int, seeds: int) -> Iterator[list[object]]:
    def row(name: str, seed: object, figures: list[float]) -> list[object]:
        usual, theirs, won, stacked, ours, again = figures
        scores = (f"{usual:.4f}", f"{theirs:.1f}", f"{won:.4f}", f"{stacked:.4f}", f"{ours:.1f}")
        return [name, seed, *scores, f"{theirs / ours:.1f}", f"{again:.1f}"]

    for contest in contests:
        results = []
        for seed in range(seeds):
            results.append(compare(contest.resolve(), trials, seed))
            yield row(contest.name, seed, results[-1])
        yield row(contest.name, "mean", list(map(statistics.mean, zip(*results, strict=True))))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("contests", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--script", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.script:
        settings, seed, out = given.script
        usual_script(given.contests[0], json.loads(settings), given.trials, int(seed), Path(out))
        return
    header = ["contest", "seed", "script", "s", "winner", "stack", "s", "times as fast", "again, s"]
    print_table(header, rows(given.contests, given.trials, given.seeds))


if __name__ == "__main__":
    main()
