"""The pages of several targets: a run's report, and the overview that step=eda opens with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldstack.core.labels import Task
from foldstack.data.shared_rows import SharedRows
from foldstack.reports import findings, summary
from foldstack.reports.axes import format_number
from foldstack.reports.diagnostics import Diagnostics
from foldstack.reports.page import FEATURES_SHOWN, Report
from foldstack.reports.rendering import format_percent, render
from foldstack.reports.target_scores import tabulate_targets
from foldstack.runs.scores import RunScores
from foldstack.system.resources import format_bytes

MAX_TARGETS_DRAWN, MAX_TARGETS_EXPLORED, FEATURES_BY_TARGET = 20, 12, 10


@dataclass(frozen=True)
class TargetSection:
    """What the report shows of one target."""

    task: Task
    findings: list[tuple[str, str]]
    oof: Diagnostics
    roc: dict[str, np.ndarray]
    importance: list[tuple[str, float]]


def describe_target(report: Report) -> TargetSection:
    task, oof, roc = report.labels.task, report.diagnose(), report.stack_scores.roc
    features = [(column.name, share) for column, share in report.importance]
    found = [
        *findings.describe_score(report.scores),
        *findings.describe_threshold(report.scores),
        *findings.describe_errors(oof, task),
        *findings.describe_importance(features),
        *findings.describe_shift(report.measure_shift()),
    ]
    return TargetSection(task, found, oof, {"stack": np.transpose(roc)} if roc else {}, features)


def render_targets(
    scores: RunScores, sections: Mapping[str, TargetSection], values: pl.DataFrame, repeat: str
) -> str:
    """Fill report.html. Of many targets, those with the worst scores are drawn."""
    by_target = {name: each["stack"]["oof"] for name, each in scores["targets"].items()}
    known = [(name, score) for name, score in by_target.items() if score is not None]
    worst_first = sorted(known, key=lambda item: item[1], reverse=not scores["higher_is_better"])
    drawn = [name for name, _ in worst_first if name in sections][:MAX_TARGETS_DRAWN]
    shares: dict[str, float] = {}
    for name, share in (feature for section in sections.values() for feature in section.importance):
        shares[name] = shares.get(name, 0) + share / len(sections)
    return render(
        "reports/targets.html",
        demo=scores["demo"],
        scores=scores,
        score_table=tabulate_targets(scores),
        worst_first=worst_first,
        sections={name: section for name, section in sections.items() if name in drawn},
        sections_left_out=len(sections) - len(drawn),
        features=sorted(shares.items(), key=lambda item: -item[1])[:FEATURES_SHOWN],
        features_by_target=FEATURES_BY_TARGET,
        repeat=repeat,
        summary=summary,
        format_bytes=format_bytes,
        **_describe_labels(values),
    )


def render_overview(
    shared: SharedRows, scores: Mapping[str, RunScores], pages: Mapping[str, str], is_demo: bool
) -> str:
    """Fill eda.html, given each explored target's figures and the name of its own page."""
    return render(
        "reports/targets_overview.html",
        demo=is_demo,
        competition=shared.competition,
        scores=scores,
        pages=pages,
        **_describe_labels(shared.files.values),
    )


def _describe_labels(values: pl.DataFrame) -> dict[str, Any]:
    """Summarise each target, and correlate the first few on the rows that have both labels."""
    labels = [
        {
            "target": column.name,
            "labelled rows": column.count(),
            "distinct": column.drop_nulls().n_unique(),
            "values": _summarise(column.drop_nulls()),
        }
        for column in values
    ]
    ranks = [column.rank() for column in values.get_columns()[:MAX_TARGETS_DRAWN]]
    pairs = [
        pl.corr(a, b).alias(f"{i} {j}") for i, a in enumerate(ranks) for j, b in enumerate(ranks)
    ]
    matrix = pl.select(pairs).to_numpy().reshape(len(ranks), len(ranks))
    return {"labels": labels, "correlations": (matrix, [rank.name for rank in ranks])}


def _summarise(column: pl.Series) -> str:
    if column.dtype.is_numeric() and column.n_unique() > 2:
        numbers = column.to_numpy()
        low, mean, high = map(format_number, (numbers.min(), numbers.mean(), numbers.max()))
        return f"{low} to {high}, mean {mean}"
    value, count = min(sorted(column.alias("value").value_counts().rows()), key=lambda row: row[1])
    return f"{format_percent(count / len(column))} are {value}"
