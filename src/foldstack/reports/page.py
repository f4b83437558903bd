"""report.html: one file that opens offline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from foldstack import stand_in
from foldstack.command import Command
from foldstack.contest import Contest
from foldstack.matrix import Column
from foldstack.reports.summary import METHOD_NAMES, shown, spread
from foldstack.scoring import Judge
from foldstack.stacking.stack import Stack
from foldstack.training.predictions import Predictions

FEATURES_SHOWN = 30
CURVES_SHOWN = 5


def report_page(
    scores: Mapping[str, Any],
    own: Sequence[Predictions],
    stacked: Stack,
    judge: Judge,
    contest: Contest,
    command: Command,
) -> str:
    weights = stacked.weights()
    importance: dict[Column, float] = defaultdict(float)
    for one in own:
        for column, share in one.importance().items():
            importance[column] += share * weights[one.name]
    total = sum(importance.values()) or 1
    by_source: dict[str, float] = defaultdict(float)
    for column, share in importance.items():
        by_source[column.source] += share / total

    strongest = sorted(importance, key=lambda column: -importance[column])[:FEATURES_SHOWN]
    heaviest = sorted(stacked.inputs, key=lambda one: -weights[one.name])[:CURVES_SHOWN]
    curves = {one.name: judge.scores(one)["roc"] for one in heaviest}
    curves["stack"] = judge.scores(stacked.chosen)["roc"]
    sign = judge.metric.sign
    best = max(scores["models"].items(), key=lambda item: sign * (item[1]["oof"] or 0))

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(shown=shown, spread=spread)
    return environment.get_template("report.html").render(
        scores=scores,
        stack=scores["stack"],
        best=best,
        method_names=METHOD_NAMES,
        demo_label=stand_in.LABEL,
        curves=curves if curves["stack"] else {},
        features=[(c.name, importance[c] / total) for c in strongest],
        sources=sorted(by_source.items(), key=lambda item: -item[1]),
    )
