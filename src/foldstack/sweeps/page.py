"""How a sweep is shown: sweep.html, trials.parquet, the winner's experiment, and the terminal."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.config.models import ModelSpec
from foldstack.data import stand_in
from foldstack.reports.rendering import render
from foldstack.reports.summary import format_score
from foldstack.runs import folders
from foldstack.runs.scores import RunScores
from foldstack.runs.writer import write_yaml
from foldstack.sweeps.spaces import Space
from foldstack.sweeps.study import Study, Trial
from foldstack.sweeps.trials import ranked
from foldstack.sweeps.verdict import place
from foldstack.system.terminal import Terminal

PAGE, TRIALS, EXPERIMENT = "sweep.html", "trials.parquet", "experiment.yaml"
TRIALS_PRINTED, TRIALS_ON_PAGE = 5, 200


def trial_table(trials: Sequence[Trial], space: Space) -> pl.DataFrame:
    """A parameter is null where the trial left it at its default."""

    def column(name: str) -> list[Any]:
        values = [one.params.get(name) for one in trials]
        if all(isinstance(choice, int | float) for choice in space[name].choices):
            return values
        return [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]

    outcomes = {
        "trial": [one.number for one in trials],
        "state": [one.state for one in trials],
        "oof": [one.oof for one in trials],
        "first_fold": [one.previews[0] if one.previews else None for one in trials],
        "seconds": [one.seconds for one in trials],
    }
    reasons = {"reason": pl.Series([one.reason for one in trials], dtype=pl.String)}
    return pl.DataFrame(outcomes | {name: column(name) for name in space} | reasons, strict=False)


def write_files(
    folder: Path, scores: RunScores, study: Study, winner: Mapping[str, ModelSpec],
    seed: int,
) -> None:  # fmt: skip
    table = trial_table(study.trials, study.space)
    table.write_parquet(folder / TRIALS)
    ((name, spec),) = winner.items()
    comment = (
        "@package _global_\n# To train the winner, give experiment=THIS_FILE in place of sweep=."
    )
    experiment = {"model": spec.to_plain() | {"name": name}, "seed": seed}
    write_yaml(folder / EXPERIMENT, comment, experiment)

    sign = 1 if scores["higher_is_better"] else -1
    complete = table.drop_nulls("oof")
    best_so_far = sign * np.maximum.accumulate(sign * complete["oof"].to_numpy())
    page = render(
        "sweeps/sweep.html",
        demo=scores["demo"],
        scores=scores,
        model=name,
        found=scores["sweep"],
        findings=_findings(scores),
        counts=Counter(one.state for one in study.trials),
        # Complete trials come first in every chart, which gives them one colour.
        history={
            "complete": (complete["trial"], complete["oof"]),
            "best so far": (
                [*complete["trial"], table.height - 1],
                [*best_so_far, best_so_far[-1]],
            ),
        },
        first_folds=_by_state(study.trials, lambda one: one.number),
        slices=_slices(study, list(scores["sweep"]["importance"])),
        trials=table.sort("oof", "first_fold", descending=sign > 0, nulls_last=True)
        .head(TRIALS_ON_PAGE)
        .to_dict(as_series=False),
    )
    (folder / PAGE).write_text(page, encoding="utf-8")


def _by_state(trials: Sequence[Trial], across: Any) -> dict[str, Any]:
    """First-fold scores, as a series for each state."""
    points = [(one.state, across(one), one.previews[0]) for one in trials if one.previews]
    known = [(state, x, y) for state, x, y in points if x == x]
    states = ("complete", "pruned") if any(p[0] == "pruned" for p in known) else ("complete",)
    return {
        state: np.reshape([(x, y) for own, x, y in known if own == state], (-1, 2)).T
        for state in states
        if known
    }


def _slices(study: Study, names: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    def one_slice(name: str) -> tuple[str, dict[str, Any]]:
        dimension = study.space[name]
        points = _by_state(study.trials, lambda one: place(dimension, one.params.get(name)))
        return f"log10 of {name}" if dimension.log else name, points

    slices = (one_slice(name) for name in names if not study.space[name].choices)
    return [(title, points) for title, points in slices if points]


def _findings(scores: RunScores) -> list[str]:
    found, metric = scores["sweep"], scores["metric"]
    winner = f"Trial {found['winner']}" + ("" if found["winner"] else ", the defaults,")
    findings = [
        f"{winner} has the best OOF {metric}, {format_score(found['selected'])}. It was selected "
        f"from {found['trials']} trials on that score, which therefore flatters it. The defaults "
        f"have {format_score(found['defaults'])}."
    ]
    if found["unselected"] is not None:
        findings.append(
            f"An estimate that was not selected is {format_score(found['unselected'])}: the "
            "defaults' score, plus what tuning gained on a part of the rows that the search "
            "never scored."
        )
    if "holdout" in scores["stack"]:
        findings.append(
            f"On the untouched holdout it has {format_score(scores['stack']['holdout'])}."
        )
    if stack := found.get("stack"):
        findings.append(
            f"A stack of {len(stack['trials'])} good and varied trials has "
            f"{format_score(stack['oof'])}, also flattered. It is the run {stack['run']}."
        )
    return findings


def print_sweep(
    scores: RunScores, trials: Sequence[Trial], folder: Path, terminal: Terminal
) -> None:
    best = ranked(trials, 1 if scores["higher_is_better"] else -1)[:TRIALS_PRINTED]
    rows = [
        [str(one.number), format_score(one.oof), _spelt(one.params) or "defaults"] for one in best
    ]
    terminal.table(["trial", f"OOF {scores['metric']}", "parameters"], rows)
    for finding in _findings(scores):
        terminal.say("Sweep", finding)
    for name in (PAGE, EXPERIMENT, folders.SUBMISSION):
        if (folder / name).exists():
            terminal.say("See", str(folder / name))
    if scores["demo"]:
        terminal.note(stand_in.LABEL)


def _spelt(params: Mapping[str, Any]) -> str:
    return " ".join(f"{n}={f'{v:.3g}' if isinstance(v, float) else v}" for n, v in params.items())
