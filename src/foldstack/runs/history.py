"""Looking back over runs: the leaderboard, and the paired comparison of two."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.store import Entry, digest
from foldstack.core.labels import Labels
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.runs.catalogue import describe_data, group_by_scoring
from foldstack.runs.folders import RunFolder
from foldstack.validation.intervals import estimate_gain_margin
from foldstack.validation.metrics import Metric
from foldstack.validation.scoring import Predicted

JACKKNIFE_PARTS = 50
MAX_DIFFERENCES_SHOWN = 6
MAX_MODELS_SHOWN = 8


def rank_runs(runs: Sequence[RunFolder]) -> list[list[RunFolder]]:
    """List runs best first, within each group that shares its rows, folds and metric."""
    return [sorted(group, key=_sort_key) for group in group_by_scoring(runs)]


def tabulate_runs(ranked: Sequence[Sequence[RunFolder]]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "run": run.name,
            "metric": run.scores["metric"],
            "oof": run.scores["stack"]["oof"],
            "demo": run.scores["demo"],
            "tuned": run.is_tuned,
            "data": describe_data(run),
            "folds": run.scores["fingerprint"][:6],
            # A group's best is set beside the best of the first group.
            "differs": describe_differences(run, group[0] if run != group[0] else ranked[0][0]),
        }
        for group in ranked
        for run in group
    )


def _sort_key(run: RunFolder) -> float:
    score = run.scores["stack"]["oof"]
    return np.inf if score is None else -score if run.scores["higher_is_better"] else score


def describe_differences(run: RunFolder, other: RunFolder) -> str:
    """Say how `run` differs from `other`, in its settings, its code or its data."""
    ours, theirs = (dict(_flatten(each.config)) for each in (run, other))
    names, other_names = (list(each.scores["models"]) for each in (run, other))
    changes = [] if names == other_names else [f"models={_list_models(names)}"]
    skipped = ["competition.code_dir", "stack.runs"]
    if ours.get("seeds") != theirs.get("seeds"):
        skipped += [f"models.{name}.seeds" for name in names]
    skipped += [f"models.{name}." for name in set(names) ^ set(other_names)]
    changes += [
        f"{key.removeprefix('competition.')}={ours.get(key, 'unset')}"
        for key in sorted(ours.keys() | theirs.keys())
        if ours.get(key) != theirs.get(key) and not key.startswith(tuple(skipped))
    ]
    keys, other_keys = run.scores["inputs"], other.scores["inputs"]
    changes += [
        f"{name} changed" for name in keys if other_keys.get(name, keys[name]) != keys[name]
    ]
    more = len(changes) - MAX_DIFFERENCES_SHOWN
    return "; ".join(changes[:MAX_DIFFERENCES_SHOWN] + ([f"{more} more"] if more > 0 else []))


def _list_models(names: Sequence[str]) -> str:
    more = len(names) - MAX_MODELS_SHOWN
    return ",".join(names[:MAX_MODELS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _flatten(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def record_outcome(data: CompetitionData, predicted: Predicted) -> Entry:
    """Store what a run must keep so that it can be compared with another."""
    rows, scores = data.folds.covered, data.scorer.scores(predicted)

    def build() -> dict[str, Any]:
        labels = data.labels.take(rows)
        return {
            "ids": digest("\n".join(data.ids.gather(rows))),
            "y": labels.y,
            "weight": labels.weight,
            "group": labels.group,
            "scored": scores.scored,
        }

    return data.scorer.store.entry("outcomes", scores.key, data.fingerprint, build=build)


@dataclass(frozen=True)
class Comparison:
    """Two runs' scores, and half the width of the 95% interval of their difference."""

    scores: tuple[float, float]
    margin: float

    @property
    def difference(self) -> float:
        return self.scores[0] - self.scores[1]


def compare_runs(run: RunFolder, other: RunFolder, metric: Metric) -> Comparison:
    """Compare two runs by a paired jackknife over rows, or over the groups of group folds."""
    saved = [each.open() for each in (run, other)]
    first, second = (each.outcome for each in saved)
    same_rows = first["ids"] == second["ids"] and np.array_equal(first["y"], second["y"])
    if not same_rows or run.scores["metric"] != other.scores["metric"]:
        raise UserError(
            f"{run.name} and {other.name} were not scored by one metric on the same rows, so their "
            "difference means nothing. Choose two such runs with run= and against=."
        )
    labels = Labels(saved[0].stack.model.task, first["y"], first["weight"], first["group"])
    with saved[0].use_code():
        scored, score = (first["scored"], second["scored"]), metric.load_score_function()
        margin = estimate_gain_margin(metric, labels, *scored, JACKKNIFE_PARTS)
        scores = score(labels, scored[0]), score(labels, scored[1])
    if margin is None:
        raise UserError(
            f"{metric.name} cannot be taken on parts of these {len(labels):,} rows, so there is no "
            "interval: the groups or a class are too few. step=leaderboard shows both scores."
        )
    return Comparison(scores, margin)
