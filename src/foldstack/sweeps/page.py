"""Reporting a sweep in sweep.html, trials.parquet, experiment.yaml and the terminal."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldstack.data import stand_in
from foldstack.learners.search_space import Space
from foldstack.reports.rendering import render
from foldstack.reports.summary import format_score
from foldstack.runs import folders
from foldstack.runs.scores import RunScores
from foldstack.runs.writer import write_yaml
from foldstack.sweeps.analysis import to_coordinate
from foldstack.sweeps.study import Params, Study, Trial
from foldstack.system.terminal import Terminal

PAGE, TRIALS, EXPERIMENT = "sweep.html", "trials.parquet", "experiment.yaml"
EXPERIMENT_HEADER = "@package _global_\n# To train the best trial, use experiment=THIS_FILE."
TRIALS_PRINTED, TRIALS_ON_PAGE = 5, 200


def tabulate_trials(trials: Sequence[Trial], space: Space) -> pl.DataFrame:
    """Return a row for each trial, in which a parameter left at its default is null."""

    def list_values(name: str) -> list[Any]:
        values = [trial.params.get(name) for trial in trials]
        if all(isinstance(choice, int | float) for choice in space[name].choices):
            return values
        return [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]

    outcomes = {
        "trial": [trial.number for trial in trials],
        "state": [trial.state for trial in trials],
        "oof": [trial.oof for trial in trials],
        "first_fold": [trial.previews[0] if trial.previews else None for trial in trials],
        "seconds": [trial.seconds for trial in trials],
    }
    table = pl.DataFrame(outcomes | {name: list_values(name) for name in space}, strict=False)
    return table.with_columns(reason=pl.Series([trial.reason for trial in trials], dtype=pl.String))


def write_files(study: Study, model: Params, seed: int, folder: Path, scores: RunScores) -> None:
    """Write the trials, the page, and an experiment that trains the winning `model`."""
    table = tabulate_trials(study.trials, study.space)
    table.write_parquet(folder / TRIALS)
    write_yaml(folder / EXPERIMENT, EXPERIMENT_HEADER, {"model": model, "seed": seed})
    sign, complete = study.sign, table.drop_nulls("oof")
    best = sign * np.maximum.accumulate(sign * complete["oof"].to_numpy())
    page = render(
        "sweeps/sweep.html",
        demo=scores["demo"],
        scores=scores,
        model=model["name"],
        sweep=scores["sweep"],
        findings=_list_findings(scores),
        counts=Counter(trial.state for trial in study.trials),
        history={
            "complete": (complete["trial"], complete["oof"]),
            "best so far": ([*complete["trial"], table.height - 1], [*best, best[-1]]),
        },
        first_folds=_plot_first_folds(study.trials, range(len(study.trials))),
        slices=_plot_slices(study, scores["sweep"]["importance"]),
        trials=table.sort("oof", "first_fold", descending=sign > 0, nulls_last=True)
        .head(TRIALS_ON_PAGE)
        .to_dict(as_series=False),
    )
    (folder / PAGE).write_text(page, encoding="utf-8")


def _plot_first_folds(trials: Sequence[Trial], x: Sequence[float]) -> dict[str, np.ndarray]:
    """Return the points (x, first fold's score), as a series for each state."""
    series: dict[str, list[tuple[float, float]]] = {"complete": [], "pruned": []}
    for trial, value in zip(trials, x, strict=True):
        if trial.previews and trial.state in series and not math.isnan(value):
            series[trial.state].append((value, trial.previews[0]))
    # The complete trials come first even if there is none, so that their colour never changes.
    states = [*series] if series["pruned"] else ["complete"] if series["complete"] else []
    return {state: np.reshape(series[state], (-1, 2)).T for state in states}


def _plot_slices(study: Study, names: Iterable[str]) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    for name in names:
        dimension = study.space[name]
        x = [to_coordinate(dimension, trial.params.get(name)) for trial in study.trials]
        if not dimension.choices and (points := _plot_first_folds(study.trials, x)):
            yield f"log10 of {name}" if dimension.log else name, points


def _list_findings(scores: RunScores) -> Iterator[str]:
    sweep, metric = scores["sweep"], scores["metric"]
    winner = f"Trial {sweep['winner']}" + ("" if sweep["winner"] else ", the defaults,")
    yield (
        f"{winner} has the best OOF {metric}, {format_score(sweep['selected'])}. As the best of "
        f"{sweep['trials']} trials, that is optimistic. The defaults score "
        f"{format_score(sweep['defaults'])}."
    )
    if sweep["unselected"] is not None:
        yield (
            f"Without selection bias, the estimate is {format_score(sweep['unselected'])}: the "
            "defaults' score, plus the gain from tuning on rows that the search never scored."
        )
    if "holdout" in scores["stack"]:
        yield f"On the holdout, the best trial scores {format_score(scores['stack']['holdout'])}."
    if stack := sweep.get("stack"):
        yield (
            f"A stack of {len(stack['trials'])} strong and diverse trials scores "
            f"{format_score(stack['oof'])}, which is optimistic too. It is the run {stack['run']}."
        )


def print_sweep(scores: RunScores, study: Study, folder: Path, terminal: Terminal) -> None:
    best = study.rank_trials()[:TRIALS_PRINTED]
    rows = [[str(t.number), format_score(t.oof), _format(t.params) or "defaults"] for t in best]
    terminal.table(["trial", f"OOF {scores['metric']}", "parameters"], rows)
    for finding in _list_findings(scores):
        terminal.say("Sweep", finding)
    for name in (PAGE, EXPERIMENT, folders.SUBMISSION):
        if (folder / name).exists():
            terminal.say("See", str(folder / name))
    if scores["demo"]:
        terminal.note(stand_in.LABEL)


def _format(params: Params) -> str:
    return " ".join(f"{n}={f'{v:.3g}' if isinstance(v, float) else v}" for n, v in params.items())
