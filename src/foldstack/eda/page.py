"""eda.html: the findings in order of priority, and the table of columns."""

from typing import Any

from foldstack.eda import column_findings, joins, plots, target_findings
from foldstack.eda.analysis import Analysis
from foldstack.eda.findings import Finding
from foldstack.eda.named_columns import NamedColumns
from foldstack.eda.pair_plots import plot_pair
from foldstack.reports.rendering import format_percent, render

MIN_WEIGHT_BY_HEADING = {"What matters most": 60, "Worth knowing": 30, "Smaller things": 0}


def list_findings(analysis: Analysis) -> list[Finding]:
    checks = (*target_findings.CHECKS, *column_findings.CHECKS)
    findings = (finding for check in checks for finding in check(analysis))
    return sorted(findings, key=lambda finding: -finding.weight)


def render_page(
    analysis: Analysis, findings: list[Finding], named: NamedColumns | None, is_demo: bool
) -> str:
    return render(
        "eda/eda.html",
        demo=is_demo,
        analysis=analysis,
        frames=analysis.frames,
        sections=group_findings(findings),
        files=joins.describe_files(analysis.frames, analysis.joins),
        columns=describe_columns(analysis),
        sampled=describe_sampling(analysis),
        plots=plots,
        named=named,
        plot_pair=plot_pair,
        percent=format_percent,
    )


def group_findings(findings: list[Finding]) -> dict[str, list[Finding]]:
    sections: dict[str, list[Finding]] = {}
    for finding in findings:
        heading = next(h for h, low in MIN_WEIGHT_BY_HEADING.items() if finding.weight >= low)
        sections.setdefault(heading, []).append(finding)
    return sections


def describe_columns(analysis: Analysis) -> list[dict[str, Any]]:
    """Describe the main table's columns, strongest first, as scores.json holds them."""
    frames = analysis.frames
    return [
        {
            "column": column.name,
            "type": (profile := frames.profiles[column.name]).kind,
            "missing": profile.missing,
            "distinct": profile.distinct,
            "strength": column.strength,
            "pearson": column.pearson,
            "spearman": column.spearman,
            "with_class": column.class_name,
            "psi": analysis.psi.get(column.name),
            "values": profile.summary,
            "description": frames.describe(column.name),
        }
        for column in analysis.associations
    ]


def describe_sampling(analysis: Analysis) -> list[str]:
    """Return a sentence for each table of which only a sample was used."""
    frames, sentences = analysis.frames, []
    if len(frames.rows) < frames.train.height:
        sentences.append(
            f"Strengths, correlations, PSI and the charts of columns use {len(frames.rows):,} of "
            f"the {frames.train.height:,} training rows, drawn at random."
        )
    test, sample = frames.test, frames.test_sample
    if test is not None and 0 < sample.height < test.height:
        sentences.append(f"PSI and charts use {sample.height:,} of the {test.height:,} test rows.")
    if files := [f"{j.table.file} ({j.profiled:,})" for j in analysis.joins if j.profiled < j.rows]:
        sentences.append(f"Large tables are described from evenly spaced rows: {', '.join(files)}.")
    return sentences
