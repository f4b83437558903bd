"""The scores of several targets together, each of which is the mean over the targets."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from foldstack.cache.store import Entry
from foldstack.core.labels import Labels, Task
from foldstack.errors import UserError
from foldstack.runs.folders import RunFolder
from foldstack.runs.history import JACKKNIFE_PARTS, Comparison
from foldstack.runs.saved import FITTED
from foldstack.runs.scores import Figures, ModelScores, RunScores
from foldstack.runs.several_targets import open_targets, select_target
from foldstack.validation.intervals import estimate_gain_margin
from foldstack.validation.mean_metric import MeanMetric, average
from foldstack.validation.metrics import Metric


def average_scores(targets: Mapping[str, RunScores]) -> RunScores:
    """Average the stack, and each model that all the learned targets have.

    A target's constant stands in for each of its models.
    """
    learned = [scores for scores in targets.values() if "constant" not in scores]
    constants = [scores["stack"] for scores in targets.values() if "constant" in scores]
    models: dict[str, ModelScores] = {}
    for name in learned[0]["models"]:
        if all(name in scores["models"] for scores in learned):
            each = [scores["models"][name] for scores in learned]
            models[name] = {
                **_average_figures([*each, *constants]),
                "seconds": round(sum(model["seconds"] for model in each), 2),
                "cached": all(model["cached"] for model in each),
                "hurried": any(model["hurried"] for model in each),
            }
    mean: RunScores = {"models": models}
    if "stack" in learned[0]:
        mean["stack"] = {**_average_figures([*(scores["stack"] for scores in learned), *constants])}
    return mean


def average_new_scores(targets: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Average each target's scores on new rows, which `score_new_rows` gave."""
    if not (scored := list(targets.values())):
        return {}
    means = {m: average([each["scores"].get(m) for each in scored]) for m in scored[0]["scores"]}
    return {"rows": max(each["rows"] for each in scored), "scores": means, "targets": dict(targets)}


def _average_figures(figures: Sequence[Figures]) -> Figures:
    mean: Figures = {"oof": average([each["oof"] for each in figures])}
    # A target that lacks a fold cannot be lined up with the others.
    most = max(len(each["folds"]) for each in figures)
    by_fold = zip(*(each["folds"] for each in figures if len(each["folds"]) == most), strict=True)
    mean["folds"] = list(map(average, by_fold))
    if any("holdout" in each for each in figures):
        mean["holdout"] = average([each.get("holdout") for each in figures])
    if others := figures[0].get("also"):
        mean["also"] = {m: average([f.get("also", {}).get(m) for f in figures]) for m in others}
    return mean


def compare_means(run: RunFolder, other: RunFolder, metric: Metric) -> Comparison:
    """Compare two runs' mean scores, by a jackknife that leaves out whole rows."""
    is_alike = "targets" in run.scores and "targets" in other.scores
    is_alike = is_alike and run.scores["metric"] == other.scores["metric"]
    outcomes = [_open_outcome(each) for each in (run, other) if is_alike]
    if not outcomes or outcomes[0]["labels"] != outcomes[1]["labels"]:
        raise UserError(
            f"{run.name} and {other.name} were not scored by one metric on the same rows and "
            "targets, so their difference means nothing. Choose two such runs with run= and "
            "against=."
        )
    first, second = outcomes
    labels = Labels(Task("regression"), first["y"], first["weight"], first["group"])
    mean_metric = MeanMetric(**vars(metric))
    with select_target(run, open_targets(run).learned[0]).open().use_code():
        scored = first["scored"], second["scored"]
        margin = estimate_gain_margin(mean_metric, labels, *scored, JACKKNIFE_PARTS)
    if margin is None:
        raise UserError(
            f"{metric.name} cannot be taken on parts of these {len(labels):,} rows, so there is no "
            "interval: the groups or a class are too few. step=leaderboard shows both scores."
        )
    scores = run.scores["stack"]["oof"], other.scores["stack"]["oof"]
    return Comparison(cast(tuple[float, float], scores), margin)


def _open_outcome(run: RunFolder) -> Entry:
    key = open_targets(run).outcome
    return Entry(run.path / FITTED / key, key)
