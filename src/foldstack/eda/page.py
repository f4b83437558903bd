"""eda.html: the findings by importance, and the table of columns."""

from typing import Any

from foldstack.eda import joins, pictures
from foldstack.eda.on_columns import on_columns
from foldstack.eda.on_target import on_target
from foldstack.eda.remedies import Finding
from foldstack.eda.survey import Survey
from foldstack.reports.rendering import percent, render

# The least weight of a finding under each heading.
HEADINGS = {"What matters most": 60, "Worth knowing": 30, "Smaller things": 0}


def list_findings(survey: Survey) -> list[Finding]:
    return sorted([*on_target(survey), *on_columns(survey)], key=lambda finding: -finding.weight)


def render_page(survey: Survey, findings: list[Finding], is_demo: bool) -> str:
    return render(
        "eda/eda.html",
        demo=is_demo,
        survey=survey,
        study=survey.study,
        sections=group_findings(findings),
        files=joins.overview(survey.study, survey.joins),
        columns=describe_columns(survey),
        sampled=describe_sampling(survey),
        pictures=pictures,
        percent=percent,
    )


def group_findings(findings: list[Finding]) -> dict[str, list[Finding]]:
    sections: dict[str, list[Finding]] = {}
    for one in findings:
        heading = next(text for text, least in HEADINGS.items() if one.weight >= least)
        sections.setdefault(heading, []).append(one)
    return sections


def describe_columns(survey: Survey) -> list[dict[str, Any]]:
    """The main table's, strongest first."""
    study = survey.study
    return [
        {
            "column": one.name,
            "type": (own := study.profiles[one.name]).kind,
            "missing": own.missing,
            "distinct": own.distinct,
            "strength": one.strength,
            "pearson": one.pearson,
            "spearman": one.spearman,
            "with_class": one.towards,
            "psi": survey.shifts.get(one.name),
            "values": own.summary,
            "description": study.described(one.name),
        }
        for one in survey.relations
    ]


def describe_sampling(survey: Survey) -> list[str]:
    """Where less than a whole table was looked at."""
    study, found = survey.study, []
    if len(study.rows) < study.train.height:
        found.append(
            f"Strengths, correlations, PSI and the charts of columns use {len(study.rows):,} of "
            f"the {study.train.height:,} training rows, drawn at random."
        )
    test, some = study.test, study.test_sample
    if test is not None and some is not None and some.height < test.height:
        found.append(f"PSI and charts use {some.height:,} of the {test.height:,} test rows.")
    if parts := [f"{j.table.file} on {j.profiled:,}" for j in survey.joins if j.profiled < j.rows]:
        found.append(f"Columns are described on evenly spaced rows: {', '.join(parts)}.")
    return found
